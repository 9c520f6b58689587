"""Which of a file's weights are one parameter."""

import json

import numpy as np

from onnx_case import PYTORCH, OnnxCase, floats, model, node


class SharingTest(OnnxCase):
    def parameters(self, path, *words):
        self.imported(path, "--loss=mse", *words)
        return sorted(self.tensors("model/weights.safetensors"))

    def test_a_step_of_training_is_pytorchs(self):
        step = json.loads((PYTORCH / "shared.json").read_text())
        tokens, wanted = np.int64(step["tokens"]), {"scores": np.float32(step["scores"])}

        def check(path, *words):
            self.imported(path, "--loss=cross-entropy")
            self.take_a_step({"tokens": tokens, "target": tokens}, *words, rate=0.5)
            self.assert_close(self.call({"tokens": tokens}, "run"), wanted)

        # Only dynamo marks a buffer.
        check(PYTORCH / "shared_dynamo.onnx")
        check(PYTORCH / "shared.onnx", "--set=freeze=center")
        check(self.exported(), "--set=freeze=center")

    def test_a_layer_that_is_called_twice_keeps_pytorchs_names(self):
        for name in ("shared.onnx", "shared_dynamo.onnx"):
            found = self.parameters(PYTORCH / name)
            recurrent = [each for each in found if each.startswith("rnn.weight_hh")]
            self.assertEqual(recurrent, ["rnn.weight_hh_l0", "rnn.weight_hh_l1"])
            self.assertLessEqual({"first.weight", "second.weight"}, set(found))

    def test_clones_or_tied_layers_need_an_answer(self):
        for path in (PYTORCH / "clones.onnx", PYTORCH / "clones_dynamo.onnx"):
            question = "have equal values.*--equal-weights shared"
            self.refused(question, "lmc", "import", path, "-o", "new", "--loss=mse")
            self.assertEqual(len(self.parameters(path, "--equal-weights=shared")), 4)
            self.assertEqual(len(self.parameters(path, "--equal-weights=separate")), 8)
            self.imported(path)  # with no loss, it makes no difference

    def test_any_other_file_shares_what_its_graph_does(self):
        nodes = [
            node("Identity", "w", "w_again"),
            node("Identity", "zeros", "more_zeros"),
            node("Gemm", "x w zeros", "a"),
            node("Gemm", "a w_again zeros", "b"),
            node("Gemm", "b equal more_zeros", "c"),
            node("MatMul", "c turned", "y"),
        ]
        w = floats(3, 3)
        weights = {"w": w, "equal": w, "turned": w.T, "zeros": np.zeros(3, np.float32)}
        path = self.save(model(nodes, {"x": ["batch", 3]}, "y", weights))
        self.assertEqual(self.parameters(path), ["equal", "more_zeros", "w", "zeros"])
        x = floats(2, 3)
        self.assert_close(self.call({"x": x}), {"y": x @ w @ w @ w @ w.T})
