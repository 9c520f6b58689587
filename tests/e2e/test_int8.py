"""--precision int8, from a trained folder to a plan that stands alone."""

import sys
from pathlib import Path

from harness import BIN, ROOT, ToolCase

INT8 = ("--target", "cpu", "--precision", "int8")


class QuantizedTest(ToolCase):
    def setUp(self) -> None:
        super().setUp()
        if " avx2 " not in Path("/proc/cpuinfo").read_text():
            self.skipTest("int8 needs AVX2")
        self.new()

    def test_perplexity_barely_moves(self):
        self.train("--target", "cpu")
        exact = self.result("eval", "run", "--text", "data/test.txt", "--target", "cpu")
        self.ok("lmc", "compile", "run", "-o", "int8.plan", *INT8)
        rounded = self.result("eval", "int8.plan", "--text", "data/test.txt")
        self.assertNotEqual(rounded["perplexity"], exact["perplexity"])
        self.assertAlmostEqual(rounded["perplexity"] / exact["perplexity"], 1, delta=0.01)
        self.assertIn("passed", self.ok("lmc", "check", "int8.plan").stdout)

        words = (
            "--bin",
            BIN,
            "--only",
            "perplexity",
            "--trained",
            "run",
            "--text",
            "data/test.txt",
        )
        table = self.ok(sys.executable, "-B", ROOT / "tools/bench/cpu.py", *words).stdout
        ratio = exact["perplexity"] / rounded["perplexity"]
        self.assertIn(f"| f32 | {exact['perplexity']:.2f} | {ratio:.3f} |\n", table)

    def test_training_is_refused(self):
        words = ("--data", "data", "--out", "run", *INT8)
        self.refused("int8 is for inference", "lmrun", "train", "model.fbs", *words)
