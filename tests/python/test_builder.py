"""Recording from Python: the values that the ops give, and what a mistake says."""

import math
import sys
import threading
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import lmc
from harness import ToolCase


def record(function):
    builder = lmc.Builder()
    builder.entry_point("f", function)
    return builder.finish()


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


X = np.array([[0.5, -1, 2], [3, 0.25, -0.75]])
IDS = np.array([2, 0])
# Each is a function of x and ids, and its value.
OPS = [
    (lambda x, i: (1 - x) / (x - 5) + 2 / x + (3 + x) * (2 * -x), None),
    (lambda x, i: abs(x) @ lmc.transpose(x), abs(X) @ X.T),
    (lambda x, i: lmc.select(x < 0.5, x, 9), np.where(X < 0.5, X, 9)),
    (lambda x, i: lmc.select(x <= 0.5, x, 9), np.where(X <= 0.5, X, 9)),
    (lambda x, i: lmc.select(x > 0.5, x, 9), np.where(X > 0.5, X, 9)),
    (lambda x, i: lmc.select(x >= 0.5, x, 9), np.where(X >= 0.5, X, 9)),
    (lambda x, i: lmc.cast(lmc.equal(x, 2), "i64"), X == 2),
    (lambda x, i: lmc.maximum(x, 0) - 3 * lmc.minimum(1, x), X.clip(0) - 3 * X.clip(max=1)),
    (lambda x, i: lmc.exp(x) + lmc.log(x * x), np.exp(X) + np.log(X * X)),
    (lambda x, i: lmc.sqrt(x + 2) - lmc.rsqrt(x + 3), (X + 2) ** 0.5 - (X + 3) ** -0.5),
    (lambda x, i: lmc.tanh(x) - lmc.sigmoid(x), np.tanh(X) - 1 / (1 + np.exp(-X))),
    (lambda x, i: lmc.log_sigmoid(x), -np.log1p(np.exp(-X))),
    (lambda x, i: lmc.softplus(x) + lmc.expm1(x), np.log1p(np.exp(X)) + np.expm1(X)),
    (lambda x, i: lmc.log1p(x**2) + 2**x, np.log1p(X**2) + 2**X),
    (lambda x, i: lmc.sin(x) - 2 * lmc.cos(x), np.sin(X) - 2 * np.cos(X)),
    (lambda x, i: lmc.erf(x), np.vectorize(math.erf)(X)),
    (lambda x, i: lmc.floor(x) + 10 * lmc.round(x), np.floor(X) + 10 * X.round()),
    (lambda x, i: lmc.sign(x), np.sign(X)),
    (lambda x, i: (x > 0) & ~(x > 2) | (x == -1), None),
    (lambda x, i: True ^ (x > 0) ^ (x > 1), None),
    (lambda x, i: lmc.norm(x, [1]), np.linalg.norm(X, axis=1)),
    (lambda x, i: x * (x != 2) + (x == x * 1) + (3 == x), X * (X != 2) + 1 + (X == 3)),  # noqa: SIM300
    (lambda x, i: x * np.float32(0.5) + np.int64(2) + True, X / 2 + 3),
    (lambda x, i: lmc.cast(i, "i64") + (2**62 + 1) - 2**62, IDS + 1),
    (lambda x, i: lmc.constant(2**63 - 1, [], "i64") - (2**63 - 4), 3),
    (lambda x, i: lmc.sum(x), X.sum()),
    (lambda x, i: lmc.mean(x, [0]), X.mean(0)),
    (lambda x, i: lmc.max(x, [-1], keep_axes=True), X.max(-1, keepdims=True)),
    (lambda x, i: lmc.min(x, [1]), X.min(1)),
    (lambda x, i: lmc.concat(lmc.split(x, 3)[::-1]), X[:, ::-1]),
    (lambda x, i: lmc.pad(lmc.slice(x, 1, 1, 2), [3, 2]), np.pad(X[:, 1:], [(0, 1), (0, 0)])),
    (lambda x, i: lmc.broadcast(lmc.reshape(x, [6]), [2, 6]), [X.ravel()] * 2),
    (lambda x, i: lmc.iota(x.shape, 1) + lmc.extent_of(x.shape[0], "i32"), [[2, 3, 4]] * 2),
    (lambda x, i: lmc.embedding(i, lmc.transpose(x, [1, 0])), X.T[IDS]),
    (lambda x, i: x * lmc.constant_array(X[::-1, ::-1]), X * X[::-1, ::-1]),
    (lambda x, i: lmc.select(lmc.constant_array(X > 0), x, 9), np.where(X > 0, X, 9)),
    (lambda x, i: lmc.gather(x, lmc.constant_array([1, 1, 0])), X[[1, 1, 0]]),
    (lambda x, i: lmc.constant_array([2**62 + 1, 2**62], "i64") - 2**62, [1, 0]),
    (lambda x, i: lmc.cumsum(x, 0) + lmc.cumsum(x, -1), X.cumsum(0) + X.cumsum(1)),
    (lambda x, i: lmc.cumsum(x > 0, 1, reverse=True), [[2, 1, 1], [2, 1, 0]]),
    (lambda x, i: lmc.pad(x, 1, 2, 1, 7), np.pad(X, [(0, 0), (2, 1)], constant_values=7)),
    (lmc.pick, [2, 3]),
    (lambda x, i: lmc.scatter_add(lmc.zeros([3, 3]), i, x), [X[1], [0, 0, 0], X[0]]),
    (lambda x, i: lmc.linear(x, x, lmc.constant(7, [2])), X @ X.T + 7),
    (lambda x, i: lmc.softmax(x) + lmc.log_softmax(x), softmax(X) + np.log(softmax(X))),
    (lmc.softmax_cross_entropy, -np.log(softmax(X)[[0, 1], IDS])),
    (lambda x, i: lmc.argmax(x), [2, 0]),
    (lambda x, i: lmc.mask_padding(lmc.transpose(x), i, 7), [[0.5, 7], [-1, 7], [7, 7]]),
    (lambda x, i: lmc.gradient(lmc.sum(x * lmc.stop_gradient(x)), [x])[0], X),
    (lambda x, i: lmc.clip_by_global_norm([x], 1)[0], X / np.linalg.norm(X)),
    (lambda x, i: lmc.clip_by_value([x], 1)[0], X.clip(-1, 1)),
]


class ValuesTest(unittest.TestCase):
    def test_equality_is_never_taken_for_a_number(self):
        def function(entry):
            x = entry.input("x", [2, 3])
            self.assertEqual({x: 1}[x], 1)
            self.assertNotIn(x, [None])
            with self.assertRaises(TypeError):
                x * (x != [0, 0, 0])
            with self.assertRaisesRegex(lmc.Error, "no truth value"):
                bool(x == x * 2)
            with self.assertRaisesRegex(lmc.Error, "i64 cannot hold"):
                lmc.cast(x, "i64") + 2**63

        record(function)

    def test_ops(self):
        def function(entry):
            x, ids = entry.input("x", [2, 3]), entry.input("ids", [2], "i32")
            for index, (op, _) in enumerate(OPS):
                entry.output(f"y{index}", op(x, ids))

        instance = lmc.Instance(lmc.compile(record(function), precision="f64"))
        instance.write("x", X)
        instance.write("ids", IDS)
        instance.run("f")
        for index, (op, expected) in enumerate(OPS):
            expected = op(X, IDS) if expected is None else np.array(expected)
            result = instance.read(f"y{index}")
            self.assertEqual(result.shape, expected.shape, index)
            assert_allclose(result, expected.astype(float), rtol=1e-12, err_msg=str(index))

    def test_a_scan_with_symbolic_steps_and_lengths(self):
        builder = lmc.Builder()
        steps = builder.dimension("steps", 9)
        self.assertEqual((2 * steps + 1 - steps, steps - steps), (steps + 1, 0))

        def function(entry):
            x, lengths = entry.input("x", [steps + 1, 2]), entry.input("lengths", [2], "i32")
            (total,), (sums,) = lmc.scan(
                [lmc.zeros([2])], [x], lambda s, x: ([s + x], [s]), reverse=True, lengths=lengths
            )
            entry.output("total", total)
            entry.output("sums", sums)

        builder.entry_point("f", function)
        instance = lmc.Instance(lmc.compile(builder.finish(), dim={"steps": 2}))
        instance.write("x", [[1, 10], [2, 20], [4, 40]])
        instance.write("lengths", [3, 2])
        instance.run("f")
        self.assertEqual(instance.read("total").tolist(), [7, 30])
        self.assertEqual(instance.read("sums").tolist(), [[6, 20], [4, 0], [0, 0]])

    def test_each_optimizer_gets_its_options(self):
        rules = {
            # The first step from w = 2, with a gradient of 3 and a rate of 0.1.
            "sgd": ({"momentum": 0.5, "nesterov": True, "weight_decay": 0.25}, 2 - 0.35 * 1.5),
            "rmsprop": ({"smoothing": 0.75, "epsilon": 1, "weight_decay": 0.5}, 2 - 0.4 / 3),
            "adam": ({"epsilon": 1, "weight_decay": 0.5, "decoupled": True}, 1.9 - 0.3 / 4),
        }

        def function(entry):
            for name, (options, _) in rules.items():
                w = entry.parameter(name, [], lmc.filled_with(2))
                getattr(lmc, name)(entry, [w], lmc.gradient(3 * w, [w]), 0.1, **options)

        instance = lmc.Instance(lmc.compile(record(function)))
        instance.run("f")
        for name, (_, expected) in rules.items():
            self.assertAlmostEqual(float(instance.read(name)), expected, places=5, msg=name)

    def test_a_python_cell_records_the_graph_of_its_cpp_twin(self):
        def elman(layer):
            gates = layer.gates(1)
            return layer.run([layer.state("h")], lambda h, x: lmc.tanh(gates(x, h)))

        def functions(model):
            return str(model).partition("func @")[2]

        for recipe in "ptb-small", "classifier", "forecaster":
            ours, stock = (lmc.new(recipe, cell=cell, hidden=8) for cell in (elman, "elman"))
            self.assertIn("scan", functions(ours))
            self.assertEqual(functions(ours), functions(stock))


class MistakesTest(unittest.TestCase):
    def refused(self, kind, pattern, function):
        with self.assertRaisesRegex(kind, pattern):
            record(lambda entry: function(entry.input("x", [2, 3])))

    def test_messages(self):
        self.refused(lmc.Error, r"%x \(f32\[2,3\]\)", lambda x: x @ x)
        self.refused(lmc.Error, "%x has no truth value.*lmc.select", bool)
        self.refused(lmc.Error, "float32", lambda x: lmc.cast(x, "float32"))
        self.refused(TypeError, "unsupported operand", lambda x: x + "1")
        self.refused(TypeError, "two lists.*not .*Value", lambda x: lmc.scan([], [x], lambda x: x))
        self.refused(lmc.Error, "cannot record a stock model", lambda x: lmc.new("ptb-small"))
        self.refused(lmc.Error, "cannot finish a model", lambda x: lmc.Builder().finish())
        for pattern, cell in {
            "a cell must return a Value, not NoneType": lambda layer: None,
            "the next states, not int": lambda layer: layer.run([], lambda x: 1),
            "at least one state": lambda layer: layer.run([], lambda x: []),
            "cell": "lstn",
        }.items():
            with self.assertRaisesRegex((TypeError, lmc.Error), pattern):
                lmc.new("ptb-small", cell=cell)

    def test_nothing_outlives_its_recording(self):
        kept = []

        def cell(layer):
            kept.extend([layer.input, layer.entry, layer])
            return layer.input

        def leak_from_a_step(x):
            lmc.scan([], [x], lambda row: kept.append(row) or ([], [row]))
            return kept[-1] + 1

        def use_on_another_thread(x):
            thread = threading.Thread(target=lambda: kept.append(self.failure(lambda: x.shape)))
            thread.start()
            thread.join()

        lmc.new("ptb-small", cell=cell)
        value, entry, layer = kept[:3]
        for use in lambda: value.shape, lambda: entry.input("y", []), lambda: layer.state("h"):
            self.assertIn("no longer being recorded", self.failure(use))
        self.refused(lmc.Error, "this Value belongs", lambda x: x + value)
        self.refused(lmc.Error, "this Value belongs", leak_from_a_step)
        record(lambda entry: use_on_another_thread(entry.input("x", [])))
        self.assertIn("another thread", kept[-1])
        self.assertTrue(self.failure(lambda: lmc.zeros([2])))

    def failure(self, action):
        with self.assertRaises(lmc.Error) as caught:
            action()
        return str(caught.exception)

    def test_an_exception_leaves_the_model_as_it_was(self):
        def fail(entry):
            entry.parameter("w", [2], lmc.normal(0, 1))
            raise KeyError("mine")

        builder = lmc.Builder()
        with self.assertRaisesRegex(KeyError, "mine"):
            builder.entry_point("f", fail)
        builder.entry_point("f", lambda entry: entry.output("y", lmc.zeros([])))
        self.assertEqual(builder.finish().parameters, [])


class StoredTest(ToolCase):
    def results(self, function):
        """The output y for x = X, from a model file and from text IR."""
        model = record(lambda entry: entry.output("y", function(entry.input("x", [2, 3]))))
        model.save(self.folder / "m.fbs")
        self.write("m.lmir", str(model).encode())
        for name in "m.fbs", "m.lmir":
            loaded = lmc.Model.load(self.folder / name)
            self.assertEqual(str(loaded), str(model))
            instance = lmc.Instance(lmc.compile(loaded, precision="f64"))
            instance.write("x", X)
            instance.run("f")
            yield instance.read("y")

    def test_an_array_keeps_every_number(self):
        elements = np.array([0.1, -0.0, 3, 1e-300, -np.inf, np.nan])
        for y in self.results(lambda x: lmc.constant_array(elements, "f64")):
            self.assertEqual(y.tobytes(), elements.tobytes())

    def test_a_spike_has_its_surrogate_gradient_in_a_scan(self):
        def step(v, x):
            v = v + x
            fired = lmc.cast(v > 1, "f32")
            spike = lmc.custom_gradient(fired, [v, x], lambda _, dy: [dy / (1 + v * v), None])
            return [v], [spike]

        def function(x):
            _, (spikes,) = lmc.scan([lmc.zeros([3])], [x], step)
            return lmc.concat([spikes, *lmc.gradient(lmc.sum(spikes), [x])])

        slopes = 1 / (1 + X.cumsum(0) ** 2)
        for y in self.results(function):
            assert_allclose(y, np.hstack([X.cumsum(0) > 1, slopes[::-1].cumsum(0)[::-1]]))

    def test_mistakes_are_named(self):
        mistakes = {
            "i32 cannot hold 0.5": lambda x: lmc.constant_array(X, "i32"),
            "make it a parameter": lambda x: lmc.constant_array(np.zeros(2**20 + 1)),
            "gives 0 gradients": lambda x: lmc.custom_gradient(x, [x], lambda y, dy: []),
            "cannot be the gradient of %x": lambda x: lmc.custom_gradient(
                x, [x], lambda y, dy: [lmc.sum(dy)]
            ),
            "slice it instead": lambda x: lmc.pad(x, 0, -1, 0),
            "cumsum: .* has no axis 2": lambda x: lmc.cumsum(x, 2),
            "needs bools": lambda x: (x > 0) & x,
        }
        for message, mistake in mistakes.items():
            with self.assertRaisesRegex(lmc.Error, message):
                list(self.results(mistake))


class StubsTest(ToolCase):
    def test_the_stubs_are_those_of_the_module(self):
        kept = Path(lmc.__file__).with_name("_core.pyi").read_text()
        self.ok(sys.executable, "-m", "nanobind.stubgen", "-P", "-m", "lmc._core", "-o", "made.pyi")
        self.assertEqual(kept, self.read("made.pyi").decode(), "build the target lmc_python_stubs")
