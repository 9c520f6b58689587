"""Imported arithmetic at the edges of its domain. The expected values are PyTorch's."""

import numpy as np
from onnx import TensorProto, numpy_helper

from onnx_case import CPU, OnnxCase, floats, integers, model, node, run_onnx_runtime


class EdgesTest(OnnxCase):
    def test_tails_and_powers_also_after_export(self):
        nodes = [
            node("Softplus", "x", "softplus"),
            node("Elu", "x", "elu"),
            node("Pow", "x minus_two", "inverse_square"),
            node("Pow", "two x", "power_of_two"),
        ]
        constants = {"two": np.float32(2), "minus_two": np.float32(-2)}
        outputs = "softplus elu inverse_square power_of_two"
        self.imported(self.save(model(nodes, {"x": [5]}, outputs, constants)))
        inputs = {"x": np.float32([-60, -20, -1e-6, 1, 30])}
        x = inputs["x"].astype(np.float64)
        wanted = [np.log1p(np.exp(x)), np.where(x < 0, np.expm1(x), x), x**-2, 2**x]
        for found in self.call(inputs), run_onnx_runtime(self.exported(), inputs):
            for name, exact in zip(outputs.split(), wanted, strict=True):
                np.testing.assert_allclose(found[name], exact, rtol=1e-5, err_msg=name)

    def test_functions_and_logic_also_after_export(self):
        functions = ["Sin", "Cos", "Erf", "Floor", "Round", "Sign"]
        nodes = [node(name, "x", name) for name in functions]
        nodes += [node("Less", "x Sin", "a"), node("Less", "x Round", "b"), node("Not", "a", "Not")]
        nodes += [node(name, "a b", name) for name in ("And", "Or", "Xor")]
        path = self.save(model(nodes, {"x": [8]}, " ".join(functions) + " And Or Xor Not"))
        self.assert_round_trip(path, {"x": np.float32([-2.5, -1.25, -0.5, 0, 0.5, 1.5, 2.75, 1e6])})

    def test_batched_products_also_after_export(self):
        nodes = [node("MatMul", "a b", "product"), node("MatMul", "a v", "read")]
        nodes += [node("Einsum", "a a", "scores", equation="...ik,...jk->...ji")]
        inputs = {"a": floats(2, 3, 9, 8), "b": floats(3, 8, 10), "v": floats(8)}
        shapes = {"a": ["rows", 3, 9, 8], "b": [3, 8, 10], "v": [8]}
        self.assert_round_trip(self.save(model(nodes, shapes, "product read scores")), inputs)

    def test_running_sums_and_arrays_also_after_export(self):
        nodes = [node("Constant", "", "c", value=numpy_helper.from_array(floats(3, 4)))]
        nodes += [node("Mul", "x c", "terms")]
        nodes += [
            node("CumSum", "terms axis", f"y{e}{r}", exclusive=e, reverse=r)
            for e in (0, 1)
            for r in (0, 1)
        ]
        source = model(nodes, {"x": ["n", 3, 4]}, "y00 y01 y10 y11", {"axis": np.int64(-2)})
        self.assert_round_trip(self.save(source), {"x": floats(2, 3, 4)})

    def test_gelu_and_logsumexp_also_after_export(self):
        nodes = [
            node("Gelu", "x", "exact"),
            node("Gelu", "x", "approximate", approximate="tanh"),
            node("ReduceLogSumExp", "x first", "total"),
        ]
        source = model(
            nodes, {"x": [3, 4]}, "exact approximate total", {"first": integers(0)}, opset=20
        )
        self.assert_round_trip(self.save(source), {"x": 3 * floats(3, 4)})

    def test_integer_division_is_exact(self):
        inputs = {"x": (TensorProto.INT64, [2])}
        nodes = [node("Div", "x three", "y"), node("ReduceMean", "x", "mean", keepdims=0)]
        self.imported(self.save(model(nodes, inputs, "y mean", {"three": np.int64(3)})))
        found = self.call({"x": integers(2**62 + 5, -7)})
        self.assertEqual(found["y"].tolist(), [(2**62 + 5) // 3, -2])
        self.assertEqual(found["mean"].tolist(), 2**61 - 1)

    def test_nan_is_the_largest(self):
        nodes = [
            node("TopK", "x k", "top top_at"),
            node("TopK", "x k", "bottom bottom_at", largest=0),
            node("ArgMax", "x", "largest_at", keepdims=0),
        ]
        outputs = "top top_at bottom bottom_at largest_at"
        self.imported(self.save(model(nodes, {"x": [5]}, outputs, {"k": integers(4)})))
        found = self.call({"x": np.float32([1, np.nan, np.inf, np.nan, -2])})
        wanted = [
            [np.nan, np.nan, np.inf, 1],
            [1, 3, 2, 0],
            [-2, 1, np.inf, np.nan],
            [4, 0, 2, 1],
            1,
        ]
        for name, exact in zip(outputs.split(), wanted, strict=True):
            np.testing.assert_array_equal(found[name], exact, err_msg=name)

    def test_norms_and_powers_of_zero_have_no_gradient(self):
        nodes = [
            node("Mul", "x w", "v"),
            node("ReduceL2", "v", "norm", axes=[1]),
            node("Mul", "v v", "squares"),
            node("ReduceSum", "squares last", "sum"),
            node("Sqrt", "sum", "spelled"),
            node("Pow", "sum third", "root"),
            node("Pow", "sum more", "power"),
            node("Sum", "norm spelled root power", "y"),
        ]
        weights = {"w": np.float32([1, 2]), "last": integers(1)}
        weights |= {"third": np.float32(1 / 3), "more": np.float32(1.5)}
        self.imported(self.save(model(nodes, {"x": ["batch", 2]}, "y", weights)), "--loss=mse")
        examples = {"x": np.zeros((80, 2), np.float32), "target": np.ones((80, 1), np.float32)}
        self.save_tensors("examples", examples)
        self.ok("lmrun", "train", "model", "--data=examples", "--out=run", "--epochs=1", *CPU)
        np.testing.assert_array_equal(self.tensors("run/weights.safetensors")["w"], [1, 2])
