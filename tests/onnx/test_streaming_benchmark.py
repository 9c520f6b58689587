"""tools/bench/streaming.py, on a tiny model with a state."""

import os
import subprocess
import sys

import onnx
from safetensors.numpy import save_file

from harness import ROOT
from onnx_case import OnnxCase, floats, model, node


class StreamingBenchmarkTest(OnnxCase):
    def test_it_prints_a_row_for_each_model(self):
        folder = self.folder / "models/tiny"
        folder.mkdir(parents=True)
        nodes = [node("MatMul", "x w", "xw"), node("Add", "xw h", "next"), node("Neg", "next", "y")]
        source = model(nodes, {"x": [2, 3], "h": [2, 5]}, "y next", {"w": floats(3, 5)})
        onnx.save(source, folder / "model.onnx")
        save_file({"x": floats(2, 3), "h": floats(2, 5)}, folder / "in.safetensors")
        command = [sys.executable, "-B", ROOT / "tools/bench/streaming.py", folder.parent]
        options = ["--bin", os.environ["LMC_BIN"], "--rounds=1"]
        table = subprocess.check_output([*command, *options], text=True)
        self.assertRegex(table, r"\n\| tiny( \| [\d,.]+){5} \|\n\| geometric mean ")
