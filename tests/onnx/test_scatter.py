"""ScatterElements with no reduction, where an index repeats."""

import numpy as np
from onnx import TensorProto

from onnx_case import RANDOM, OnnxCase, floats, model, node, run_onnx_runtime

INDICES = (TensorProto.INT64, ["rows", "n"])


class ScatterTest(OnnxCase):
    def test_the_last_update_wins_and_nothing_else_shows(self):
        nodes = [
            node("ScatterElements", "x ids updates", "y", axis=1),
            node("Less", "x updates_0", "_flags"),
            node("Less", "updates updates_0", "_new_flags"),
            node("ScatterElements", "_flags ids _new_flags", "flags", axis=1),
        ]
        inputs = {"x": ["rows", 3000], "ids": INDICES, "updates": ["rows", "n"]}
        path = self.save(model(nodes, inputs, "y flags", {"updates_0": np.float32(0)}))
        self.imported(path)
        ids = RANDOM.integers(-2000, 2000, (2, 70_000))
        ids[1, 5:] = 7
        x, updates = floats(2, 3000), floats(*ids.shape)
        x[:, ::3], updates[:, ::5], updates[:, 1::5] = np.nan, np.inf, np.nan
        case = {"x": x, "ids": ids, "updates": updates}
        wanted = run_onnx_runtime(path, case)
        for found in (self.call(case), run_onnx_runtime(self.exported(), case)):
            np.testing.assert_equal(found, wanted)

    def test_only_what_is_in_the_result_has_a_gradient(self):
        nodes = [node("ScatterElements", "table ids updates", "_set"), node("Mul", "x _set", "y")]
        weights = {"table": np.float32([1, 2, 3]), "updates": np.float32([4, 5, 6])}
        source = model(nodes, {"x": ["batch", 3]}, "y", weights | {"ids": np.int64([2, 0, 2])})
        self.imported(self.save(source), "--loss=mse")
        ones = np.ones((1, 3), np.float32)
        self.take_a_step({"x": ones, "target": 0 * ones}, rate=0.75)
        wanted = {"table": np.float32([1, 1, 3]), "updates": np.float32([4, 2.5, 3])}
        self.assert_close(self.tensors("run/weights.safetensors"), wanted)
