"""Models in FLOAT16, against ONNX Runtime on the same values in FLOAT."""

import numpy as np
from onnx import TensorProto, helper

from onnx_case import CPU, OnnxCase, floats, model, node, run_onnx_runtime

HALF = TensorProto.FLOAT16


def halves(*shape):
    return floats(*shape).astype(np.float16)


def widened(tensors):
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


class F16Test(OnnxCase):
    def assert_matches_f32(self, nodes, inputs, outputs, weights):
        """Both in lmc, and in ONNX Runtime after an export."""
        shapes = {name: list(x.shape) for name, x in inputs.items()}
        wide = self.save(model(nodes, shapes, outputs, widened(weights)), "wide.onnx")
        wanted = run_onnx_runtime(wide, widened(inputs))
        types = {name: (HALF, shape) for name, shape in shapes.items()}
        self.imported(self.save(model(nodes, types, outputs, weights)))
        for found in self.call(inputs), run_onnx_runtime(self.exported(), inputs):
            for name, tensor in wanted.items():
                self.assertEqual(found[name].dtype, np.float16)
                np.testing.assert_allclose(found[name], tensor, rtol=2e-3, atol=2e-3, err_msg=name)
        self.ok("lmc", "check", "model", *CPU)

    def test_a_classifier(self):
        nodes = [
            node("LayerNormalization", "x gain", "normal"),
            node("Gemm", "normal w b", "logits", transB=1),
            node("Mul", "logits scale", "scaled"),
            node("Softmax", "scaled", "y"),
            node("ReduceMean", "x", "mean"),
        ]
        weights = {"gain": halves(9), "w": halves(4, 9), "b": halves(4), "scale": np.float16(0.3)}
        self.assert_matches_f32(nodes, {"x": halves(5, 9)}, "y mean", weights)
        self.assertEqual(self.tensors("model/weights.safetensors")["w"].dtype, np.float16)

    def test_recurrent_layers(self):
        for operator, gates in ("LSTM", 4), ("GRU", 3), ("RNN", 1):
            with self.subTest(operator):
                rows = 6 * gates
                weights = {"W": halves(1, rows, 4), "R": halves(1, rows, 6) / 2}
                weights["B"] = halves(1, 2 * rows)
                nodes = [node(operator, "x W R B - h0", "y h", hidden_size=6)]
                inputs = {"x": halves(7, 3, 4), "h0": halves(1, 3, 6)}
                self.assert_matches_f32(nodes, inputs, "y h", weights)

    def test_a_constant_keeps_its_bits(self):
        values = np.float16([6e-8, -6.1e-5, 65504, 0.1, -np.inf])
        constant = helper.make_tensor("c", HALF, [5], values)  # not as raw data
        nodes = [node("Constant", "", "c", value=constant), node("Mul", "x c", "y")]
        self.imported(self.save(model(nodes, {"x": (HALF, [5])}, "y")))
        np.testing.assert_array_equal(self.call({"x": np.ones(5, np.float16)})["y"], values)

    def test_adam_moves_each_weight_by_the_rate(self):
        # Squared gradients of 1e-8, and Adam's epsilon, are both 0 in f16.
        weights = {"w": np.zeros((2, 1), np.float16)}
        source = model([node("MatMul", "x w", "y")], {"x": (HALF, ["batch", 2])}, "y", weights)
        self.imported(self.save(source), "--loss=mse")
        self.save_tensors("batch", {"x": np.float16([[0.01, 0]]), "target": np.float16([[0.005]])})
        files = [f"--{split}=batch" for split in ("train", "valid", "test")]
        settings = ("--set=optimizer=adam", "--set=lr=0.125", "--epochs=1", "--dim=batch=1")
        self.ok("lmrun", "train", "model", "--out=run", *files, *settings, *CPU)
        self.assertEqual(self.tensors("run/weights.safetensors")["w"].tolist(), [[0.125], [0]])
