"""Convolution and pooling, against ONNX's own cases and ONNX Runtime."""

import importlib

import numpy as np
import onnx
from onnx.backend.test.case import node as node_cases

from onnx_case import CPU, OnnxCase, floats, model, node, run_onnx_runtime

MODULES = "conv convtranspose maxpool averagepool globalmaxpool globalaveragepool"
CASES = 60
# Its stored output counts what ceil_mode adds as padding. ONNX Runtime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def own_cases():
    """A module makes its cases when it is imported. To collect all operators' would take long."""
    for name in MODULES.split():
        importlib.import_module(f"{node_cases.__name__}.{name}")
    return [case for case in node_cases._NodeTestCases if not case.name.endswith("uint8")]


class ConvolutionTest(OnnxCase):
    def test_onnxs_own_cases(self):
        """Side by side in one graph, which is compiled once."""
        cases, nodes, inputs, wanted = own_cases(), [], {}, {}
        self.assertGreaterEqual(len(cases), CASES)
        for case in cases:
            graph = onnx.compose.add_prefix_graph(case.model.graph, f"{case.name}.")
            given, expected = case.data_sets[0]
            if case.name == DISPUTED:
                expected = run_onnx_runtime(self.save(case.model), {"x": given[0]}).values()
            nodes += graph.node
            inputs.update(zip([each.name for each in graph.input], given, strict=True))
            wanted.update(zip([each.name for each in graph.output], expected, strict=True))
        shapes = {name: list(tensor.shape) for name, tensor in inputs.items()}
        self.imported(self.save(model(nodes, shapes, " ".join(wanted), opset=22)))
        found = self.call(inputs)
        for name, tensor in wanted.items():
            with self.subTest(name):
                # As ONNX's own runner allows: some outputs are stored with four digits.
                np.testing.assert_allclose(found[name], tensor, 1e-3, 1e-6, strict=True)

    def test_strides_over_a_dynamic_axis(self):
        nodes = [
            node("Conv", "x w b", "c", strides=[2], pads=[1, 0], dilations=[20]),
            node("Conv", "c d", "same", strides=[3], auto_pad="SAME_LOWER", group=4),
            node("MaxPool", "same", "most", kernel_shape=[2], strides=[2], ceil_mode=1),
            node("AveragePool", "c", "mean", kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER"),
            node("ConvTranspose", "most w", "up", strides=[2], pads=[1, 0], output_padding=[1]),
        ]
        weights = {"w": floats(4, 2, 3), "b": floats(4), "d": floats(4, 1, 4)}
        path = self.save(model(nodes, {"x": ["n", 2, "t"]}, "up mean", weights))
        self.assert_round_trip(path, {"x": floats(2, 2, 71)}, {"x": floats(1, 2, 56)})
        exported = onnx.load(self.folder / "out.onnx")
        operators = [each.op_type for each in exported.graph.node]
        self.assertEqual((operators.count("Conv"), operators.count("ConvTranspose")), (2, 1))
        self.assert_round_trip(self.save(exported), {"x": floats(1, 2, 61)})

    def test_an_input_may_be_as_long_as_a_quotient(self):
        nodes = [node("Conv", "x w", "c", strides=[2]), node("Mul", "c mask", "y")]
        shapes = {"x": [1, 2, "t"], "mask": [1, 1, "frames"]}
        inputs = {"x": floats(1, 2, 9), "mask": floats(1, 1, 4)}
        for order in list(shapes), list(shapes)[::-1]:
            with self.subTest(order):
                declared = {name: shapes[name] for name in order}
                source = model(nodes, declared, "y", {"w": floats(3, 2, 3)})
                self.assert_round_trip(self.save(source), inputs)
                self.call_refused("frames|mask", inputs | {"mask": floats(1, 1, 3)})

    def test_a_decoder_meets_its_encoder_along_a_dynamic_axis(self):
        nodes = [
            node("Conv", "x w", "half", strides=[2], pads=[1, 1]),
            node("Conv", "half w", "quarter", strides=[2], pads=[1, 1]),
            node("ConvTranspose", "quarter w", "up", strides=[2], pads=[1, 1]),
            node("Add", "up half", "sum"),
            node("ConvTranspose", "sum w", "top", strides=[2], pads=[1, 1]),
            node("Concat", "top x", "y", axis=1),
        ]
        path = self.save(model(nodes, {"x": [1, 2, "t"]}, "y", {"w": floats(2, 2, 3)}))
        self.assert_round_trip(path, {"x": floats(1, 2, 9)})
        self.call_refused("must_be_t", {"x": floats(1, 2, 10)})

    def test_training_finds_a_strided_filter(self):
        nodes = [node("Conv", "x w", "y", strides=[2])]
        source = model(nodes, {"x": ["batch", 1, "t"]}, "y", {"w": floats(1, 1, 2)})
        self.imported(self.save(source), "--loss=mse")
        x = floats(640, 1, 7)
        self.save_tensors("examples", {"x": x, "target": 3 * x[..., 0:6:2] - x[..., 1::2]})
        settings = ("--set=optimizer=sgd", "--set=lr=0.5", "--epochs=3")
        self.ok("lmrun", "train", "model", "--data", "examples", "--out", "run", *settings, *CPU)
        self.assert_close(self.tensors("run/weights.safetensors"), {"w": np.float32([[[3, -1]]])})

    def test_refusals(self):
        for pattern, attributes in {
            "does not fit .* in 2 groups": {"group": 2},
            '"strides" must have 1 number': {"strides": [1, 1]},
            "the stride and the dilation must be from 1": {"strides": [0]},
            "the padding must be at least 0": {"pads": [-1, 0]},
            "a window that spans 9 does not fit axis 2": {"dilations": [4]},
            "kernel_shape must be the weight's": {"kernel_shape": [2]},
            'auto_pad is "SAME"': {"auto_pad": "SAME"},
        }.items():
            with self.subTest(pattern):
                nodes = [node("Conv", "x w", "y", **attributes)]
                source = model(nodes, {"x": [1, 2, 8]}, "y", {"w": floats(4, 2, 3)})
                self.import_refused(pattern, source)
