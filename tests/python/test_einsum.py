"""einsum and matmul against NumPy's, and the reasons that name a line of Python."""

import inspect
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import lmc

EQUATIONS = {
    "ij,jk": [(3, 4), (4, 5)],
    "Ba, aC": [(3, 4), (4, 5)],
    "ji": [(3, 4)],
    "ij->": [(3, 4)],
    "iji->j": [(3, 4, 3)],
    "ii->i": [(3, 3)],
    "i,j->ji": [(3,), (4,)],
    ",i": [(), (4,)],
    "ij,ij->ij": [(3, 1), (1, 4)],
    "ij,jk->ik": [(3, 1), (4, 5)],
    "...ik,...kj": [(2, 1, 9, 8), (3, 8, 10)],
    "i...,i...->...": [(3, 2, 4), (3, 4)],
    "bhk,hkn->bhn": [(9, 3, 8), (3, 8, 10)],
    "abc,cd,db->da": [(2, 3, 4), (4, 5), (5, 3)],
    "ab,cd,bc->ad": [(2, 3), (4, 5), (3, 4)],
    "abx,bcy->ca": [(2, 3, 4), (3, 5, 2)],
}
MATMULS = [[(4,), (4,)], [(3, 4), (4,)], [(4,), (2, 4, 5)], [(3, 4), (2, 4, 5)]]


def evaluate(jobs, dtype):
    """Each job is a function and the arrays that it takes."""
    inputs = {}

    def record(entry):
        for i, (function, arrays) in enumerate(jobs):
            named = {f"x{i}_{j}": array for j, array in enumerate(arrays)}
            inputs.update(named)
            values = [entry.input(name, list(x.shape), dtype) for name, x in named.items()]
            entry.output(f"y{i}", function(*values))

    builder = lmc.Builder()
    builder.entry_point("forward", record)
    instance = lmc.Instance(lmc.compile(builder.finish(), target="cpu"))
    for name, array in inputs.items():
        instance.write(name, array)
    instance.run("forward")
    return [instance.read(f"y{i}") for i in range(len(jobs))]


def refusal(function, *shapes):
    def record(entry):
        function(*(entry.input(f"x{i}", shape) for i, shape in enumerate(shapes)))

    try:
        lmc.Builder().entry_point("forward", record)
    except lmc.Error as error:
        return str(error)
    return "no error"


class EinsumTest(unittest.TestCase):
    def test_gives_numpys_results(self):
        rng = np.random.default_rng(0)
        for dtype, kind in ("f32", np.float32), ("i32", np.int32):
            jobs, expected = [], []
            for equation, shapes in [*EQUATIONS.items(), *((None, each) for each in MATMULS)]:
                arrays = [np.array(rng.integers(-9, 9, shape), kind) for shape in shapes]
                if equation is None:
                    jobs.append((lambda a, b: a @ b, arrays))
                    expected.append(np.matmul(*arrays))
                else:
                    jobs.append((lambda *x, text=equation: lmc.einsum(text, *x), arrays))
                    expected.append(np.einsum(equation, *arrays))
            for found, wanted in zip(evaluate(jobs, dtype), expected, strict=True):
                self.assertEqual(found.shape, wanted.shape)
                assert_allclose(found, wanted)

    def test_says_what_does_not_fit(self):
        for equation, shapes, message in (
            ("ij,jk", [[3, 4]], "it has 2 terms for 1 operands"),
            ("ij", [[3]], r"'ij' does not have a letter for each axis of %x0"),
            ("ij,jk", [[3, 4], [5, 6]], r"'j' is 4 in %x0 .*, but 5 in %x1"),
            ("ii", [[1, 3]], "'i' is 1 in"),
            ("i1", [[3, 4]], "must be letters"),
            ("...i...", [[3, 4]], "at most one"),
            ("ij->ik", [[3, 4]], "'k' must be once in the result, and in an operand"),
            ("ij->ii", [[3, 4]], "'i' must be once"),
        ):
            found = refusal(lambda *x, text=equation: lmc.einsum(text, *x), *shapes)
            self.assertRegex(found, message)
            self.assertIn(f"einsum '{equation}': ", found)
        self.assertIn("matmul: a leading axis is 2", refusal(lmc.matmul, [2, 3, 4], [5, 4, 3]))
        self.assertIn("cannot multiply", refusal(lmc.matmul, [2, 3, 4], [2, 1, 3]))


class ReasonTest(unittest.TestCase):
    def reason(self, step):
        def record(entry):
            r = entry.parameter("r", [4, 32, 32], lmc.uniform(-1, 1))
            xs = entry.input("xs", [50, 8, 4, 32])
            carries, _ = lmc.scan(
                [lmc.zeros([8, 4, 32])], [xs], lambda h, x: ([step(h, r) + x], [])
            )
            entry.output("last", carries[0])

        builder = lmc.Builder()
        builder.entry_point("forward", record)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.fbs"
            builder.finish().save(path)
            self.assertNotIn(str(Path(__file__).parent).encode(), path.read_bytes())
            command = [
                Path(os.environ["LMC_BIN"]) / "lmc",
                "opt",
                path,
                "--target=cuda:sm_90",
                "--through=lay-out",
            ]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def test_names_the_function_and_its_line(self):
        def sampling(h, r):
            return lmc.one_hot(lmc.argmax(lmc.einsum("bhk,hkn->bhn", h, r)), 32)

        def fast_weights(h, r):
            return lmc.einsum("bhk,hkn->bhn", h, r + lmc.sum(h))

        for step, function, cause in (
            (sampling, "argmax", "reduces i32"),
            (fast_weights, "einsum", "change from step to step"),
        ):
            line = inspect.getsourcelines(step)[1] + 1
            self.assertIn(f"{function} at test_einsum.py:{line} {cause}", self.reason(step))


if __name__ == "__main__":
    unittest.main()
