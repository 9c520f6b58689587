"""--precision int8, from a trained folder to a plan that stands alone."""

import math
import random
import struct
import sys
from pathlib import Path

from harness import BIN, ROOT, ToolCase
from weights_file import Tensor, parse, serialize

INT8 = ("--target", "cpu", "--precision", "int8")
# Only @rows and @columns can be stored in int8: the others are also read in another way.
SHAPES = {"rows": [33, 31], "columns": [31, 35], "both": [31, 31], "tied": [31, 31]}
PRODUCTS = """
parameter @rows : f32[33,31]
parameter @columns : f32[31,35]
parameter @both : f32[31,31]
parameter @tied : f32[31,31]

func @forward(%x: f32[9,31]) {
  %rows = load @rows : f32[33,31]
  %columns = load @columns : f32[31,35]
  %both = load @both : f32[31,31]
  %tied = load @tied : f32[31,31]
  %rows_t = transpose %rows permutation=[1,0]
  %both_t = transpose %both permutation=[1,0]
  %h = matmul %x, %both
  %i = matmul %h, %both_t
  %j = matmul %i, %tied
  %a = matmul %j, %rows_t
  %b = matmul %x, %columns
  %c = tanh %tied
  return %a, %b, %c
}
"""


def drawn(shape: list[int]) -> Tensor:
    source = random.Random(str(shape))
    return Tensor(shape, [source.uniform(-1, 1) for _ in range(math.prod(shape))])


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

    def stored_and_rounded_later(self, weights):
        """The outputs of a plan with these weights, and of the model, which never stores them."""
        self.write("m.lmir", PRODUCTS)
        self.write("w", serialize(weights))
        self.write("in", serialize({"x": drawn([9, 31])}))
        self.ok("lmc", "compile", "m.lmir", "--weights=w", "-o", "m.plan", *INT8)
        self.ok("lmrun", "call", "m.plan", "--inputs=in", "--outputs=stored")
        self.ok("lmrun", "call", "m.lmir", "--weights=w", "--inputs=in", "--outputs=later", *INT8)
        return self.read("stored"), self.read("later")

    def test_a_plan_stores_int8_weights_and_gives_the_same_bits(self):
        weights = {name: drawn(shape) for name, shape in SHAPES.items()}
        weights["rows"].values[:31] = [0] * 31
        self.assertEqual(*self.stored_and_rounded_later(weights))
        _, size, _, _ = struct.unpack("<4Q", self.read("m.plan")[-32:])
        data = 33 * (31 + 4) + (31 + 4) * 35 + 2 * 4 * 31 * 31
        self.assertLess(abs(size - data), 600)

    def test_a_weight_that_is_not_finite_still_gives_nan(self):
        weights = {name: drawn(shape) for name, shape in SHAPES.items()}
        weights["columns"].values[0] = math.inf
        stored, later = self.stored_and_rounded_later(weights)
        self.assertEqual(stored, later)
        self.assertTrue(math.isnan(parse(stored)["b"].values[0]))

    def test_malformed_int8_weights_are_refused(self):
        weights = {name: drawn(shape) for name, shape in SHAPES.items()}
        self.stored_and_rounded_later(weights)
        self.write("w", serialize(weights | {"rows magnitudes": drawn([33, 1])}))
        call = ("call", "m.plan", "--weights=w", "--inputs=in", "--outputs=out")
        self.refused(r"holds 'rows' in int8, but not as the model's f32\[33,31\]", "lmrun", *call)

    def test_training_is_refused(self):
        words = ("--data", "data", "--out", "run", *INT8)
        self.refused("int8 is for inference", "lmrun", "train", "model.fbs", *words)
