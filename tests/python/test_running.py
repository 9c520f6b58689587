"""Compiling, training and running from Python, on other libraries' arrays."""

import contextlib
import functools
import gc
import importlib
import io
import os
import signal
import subprocess
import sys
import threading
import time
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import lmc
import manual
from harness import ROOT, TINY, ToolCase, has_gpu


@functools.cache
def summing_plan(target="cpu"):
    """Each call adds `scale` times x to a sum, which it gives as y."""

    def add(entry):
        total = entry.state("sum", [2, 3])
        y = total + entry.parameter("scale", [], lmc.filled_with(2)) * entry.input("x", [2, 3])
        entry.update(total, y)
        entry.output("y", y)

    builder = lmc.Builder()
    builder.entry_point("add", add)
    return lmc.compile(builder.finish(), target=target)


def optional(test, name):
    try:
        return importlib.import_module(name)
    except ImportError:
        test.skipTest(f"{name} is not installed")


class ArraysTest(unittest.TestCase):
    def setUp(self):
        self.model = lmc.Instance(summing_plan(), threads=1)

    def check_in_place(self, model, library, **where):
        x, whole = (
            library.zeros((3, 2), dtype=library.float32, **where),
            library.ones((2, 6), dtype=library.float32, **where),
        )
        model.bind("x", x.T)
        model.bind("y", whole[:, ::2])
        x[2, 0] = 21  # after the binding, so a copy would not have it
        model.run("add")
        self.assertEqual(whole.tolist(), [[0, 1, 0, 1, 42, 1], [0, 1, 0, 1, 0, 1]])

    def test_numpy_in_place(self):
        self.check_in_place(self.model, np)

    def test_pytorch_in_place(self):
        self.check_in_place(self.model, optional(self, "torch"))

    def test_pytorch_in_place_on_the_gpu(self):
        torch = optional(self, "torch")
        if not (has_gpu() and torch.cuda.is_available()):
            self.skipTest("there is no GPU")
        self.check_in_place(lmc.Instance(summing_plan("cuda")), torch, device="cuda")
        model, stream = lmc.Instance(summing_plan("cuda")), torch.cuda.Stream()
        model.set_stream(stream.cuda_stream)
        with torch.cuda.stream(stream):
            self.check_in_place(model, torch, device="cuda")

    def test_f16_rounds_as_numpy_does(self):
        def function(entry):
            x = entry.input("x", [2**16], "f16")
            entry.output("y", x * 0.3 + x * x)

        builder = lmc.Builder()
        builder.entry_point("f", function)
        model = lmc.Instance(lmc.compile(builder.finish(), target="cpu"))
        x = np.arange(2**16, dtype=np.uint16).view(np.float16)
        model.bind("x", x)
        model.run("f")
        self.assertEqual(model.read("y").dtype, np.float16)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(model.read("y"), x * np.float16(0.3) + x * x)

    def test_jax_in_place(self):
        jax = optional(self, "jax")
        room = np.zeros(32, np.float32)
        memory = room[-room.ctypes.data % 64 // 4 :][:6].reshape(2, 3)  # aligned, as JAX needs
        x = jax.dlpack.from_dlpack(memory, copy=False)
        self.model.bind("x", x)
        memory[1, 1] = 4
        self.model.run("add")
        self.assertEqual(self.model.read("y").tolist(), [[0, 0, 0], [0, 8, 0]])
        with self.assertRaisesRegex(lmc.Error, "read-only"):
            self.model.bind("y", x)

    def test_jax_on_the_gpu(self):
        jax = optional(self, "jax")
        if not (has_gpu() and jax.default_backend() == "gpu"):
            self.skipTest("there is no GPU")
        model = lmc.Instance(summing_plan("cuda"))
        model.bind("x", jax.numpy.arange(6.0).reshape(2, 3))
        model.run("add")
        self.assertEqual(model.read("y").tolist(), [[0, 2, 4], [6, 8, 10]])
        with self.assertRaisesRegex(lmc.Error, "read-only"):
            model.bind("y", jax.numpy.zeros((2, 3)))

    def test_a_read_only_array_serves_only_as_an_input(self):
        ones = np.broadcast_to(np.float32(1), (2, 3))
        self.model.bind("x", ones)
        self.model.run("add")
        self.assertEqual(self.model.read("y").tolist(), [[2] * 3] * 2)
        with self.assertRaisesRegex(lmc.Error, "cannot bind y: .*read-only"):
            self.model.bind("y", np.frombuffer(bytes(24), np.float32).reshape(2, 3))

    def test_dlpack_alone_can_mark_an_array_read_only(self):
        if np.lib.NumpyVersion(np.__version__) < "2.1.0":
            self.skipTest("this NumPy has no read-only flag in DLPack")
        frozen = np.ones((2, 3), np.float32)
        frozen.flags.writeable = False

        class Exporter:
            def __dlpack__(self, **options):
                return frozen.__dlpack__(**options)

        for export in (Exporter, lambda: frozen.__dlpack__(max_version=(1, 0))):
            with self.assertRaisesRegex(lmc.Error, "cannot bind y: .*read-only"):
                self.model.bind("y", export())
            self.model.bind("x", export())
            self.model.run("add")
        self.assertEqual(self.model.read("y").tolist(), [[4] * 3] * 2)
        self.assertEqual(frozen.tolist(), [[1] * 3] * 2)

    def test_a_binding_keeps_its_array_and_a_refused_one_changes_nothing(self):
        x = np.ones((2, 3), np.float32)
        watched = weakref.ref(x)
        self.model.bind("x", x)
        del x
        for kind, pattern, wrong in [
            (lmc.Error, "only lmc_write converts", np.ones((2, 3))),
            (lmc.Error, r"f32\[2,3\], and the view is f32\[6\]", np.ones(6, np.float32)),
            (lmc.Error, "none of lmc's", np.ones((2, 3), np.uint8)),
            (TypeError, "this list is not one", [[1.0] * 3] * 2),
        ]:
            with self.assertRaisesRegex(kind, pattern):
                self.model.bind("x", wrong)
        self.assertIsNotNone(watched())
        self.model.run("add")
        self.assertEqual(self.model.read("y").sum(), 12)
        self.model.bind("x", None)
        self.assertIsNone(watched())


class ShapeValuesTest(ToolCase):
    """The plan takes the first two elements, so `counts` must start with 2."""

    MODEL = """
    dim size = 2
    func @head(%x: f32[4], %counts: i64[2]) {
      %first = slice %x axis=0 start=0 : f32[size]
      return first = %first
    }
    func @head.dimensions(%counts: i64[2]) {
      %a = slice %counts axis=0 start=0 : i64[1]
      %b = slice %counts axis=0 start=1 : i64[1]
      %size = reshape %a : i64[]
      %limit = reshape %b : i64[]
      %fits = less_equal %size, %limit
      return size = %size, within_limit = %fits
    }
    """

    def check(self, target, library, **where):
        self.write("head.lmir", self.MODEL)
        model = lmc.Instance(lmc.compile(self.folder / "head.lmir", target=target, dim={"size": 2}))
        model.write("x", [1.0, 2, 3, 4])
        memory = library.zeros(4, dtype=library.int64, **where)
        model.bind("size", library.zeros((), dtype=library.int64, **where))

        def store(counts):
            memory[0], memory[2] = counts

        def try_values(give):
            for counts, message in {
                (3, 9): "'counts' make size=3 in @head, but the plan has size=2",
                (2, 1): "break a condition of @head: within_limit",
            }.items():
                give(counts)
                with self.assertRaisesRegex(lmc.Error, message):
                    model.run("head")
            give((2, 9))
            model.run("head")
            self.assertEqual(model.read("first").tolist(), [1, 2])

        try_values(lambda counts: model.write("counts", counts))
        model.bind("counts", memory[::2])
        try_values(store)

    def test_written_or_bound(self):
        self.check("cpu", np)

    def test_written_or_bound_on_the_gpu(self):
        if not has_gpu():
            self.skipTest("there is no GPU")
        self.check("cuda", np)
        torch = optional(self, "torch")
        if torch.cuda.is_available():
            self.check("cuda", torch, device="cuda")


class InstanceTest(ToolCase):
    def test_state_weights_and_sharing(self):
        plan = summing_plan()
        self.assertEqual((plan.device, plan.precision, plan.entries), ("cpu", "f32", ["add"]))
        self.assertEqual(
            repr(plan.inputs("add") + plan.outputs("add")),
            "[input x : f32[2,3], output y : f32[2,3]]",
        )
        model = lmc.Instance(plan)
        model.write("scale", 3)
        model.save_weights(self.folder / "weights")
        model.write("x", np.ones((2, 3)))
        model.run("add")
        model.save_state().save(self.folder / "state")

        model.initialize(1)
        model.load_weights(self.folder / "weights")
        other = model.share()
        del model, plan
        summing_plan.cache_clear()
        gc.collect()
        other.restore_state(lmc.State.load(self.folder / "state"))
        other.write("x", [[10] * 3] * 2)
        other.run("add")
        self.assertEqual(other.read("y")[0, 0], 33)

    def test_a_forked_child_runs_an_instance_and_destroys_it(self):
        model = lmc.Instance(summing_plan(), threads=2)
        model.write("x", np.ones((2, 3), np.float32))
        time.sleep(0.1)  # for the worker to fall asleep
        if (child := os.fork()) == 0:
            signal.alarm(20)
            model.run("add")
            total = model.read("y").sum()
            del model
            os._exit(int(total))
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 12)

    def test_threads_take_turns(self):
        model = lmc.Instance(summing_plan())
        model.write("x", np.ones((2, 3)))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: [model.run("add") for _ in range(500)], range(8)))
        self.assertEqual(model.read("y").tolist(), [[8000] * 3] * 2)

    def test_other_threads_run_during_a_call(self):
        # The call waits for nothing, so this looks for its first result before its last.
        def count(entry):
            def step(h):
                return [lmc.tanh(h) + 1], [h]

            _, (every,) = lmc.scan([lmc.constant(1, [1])], [], step, steps=2_000_000)
            entry.output("y", every)

        builder = lmc.Builder()
        builder.entry_point("count", count)
        model = lmc.Instance(lmc.compile(builder.finish(), target="cpu"), threads=1)
        y = np.zeros((2_000_000, 1), np.float32)
        model.bind("y", y)
        for _ in range(100):
            y[:] = 0
            thread = threading.Thread(target=model.run, args=["count"])
            thread.start()
            was_inside = False
            while thread.is_alive() and not was_inside:
                was_inside = y[1, 0] != 0 and y[-1, 0] == 0
            thread.join()
            if was_inside:
                return
        self.fail("no Python code ran during a call")


class CommandsTest(ToolCase):
    def test_the_example_in_the_docs(self):
        manual.extract(ROOT / "docs/python.md", self.folder)
        self.assertRegex(self.ok(sys.executable, "train.py").stdout, r"porch\n$")
        self.assertRegex(self.ok(sys.executable, "fit.py").stdout, r"^\[2\. 3\.\]\n$")

    def test_a_failure_is_an_error_with_the_commands_words(self):
        model = lmc.new("ptb-small", **TINY)
        with self.assertRaisesRegex(lmc.Error, "^--dim beans=2: .* has no dimension 'beans'"):
            lmc.compile(model, dim={"beans": 2})
        with self.assertRaisesRegex(lmc.Error, "--colour"):
            lmc.compile(model, colour="red")
        with self.assertRaisesRegex(lmc.Error, "absent"):
            lmc.train(model, data=self.folder / "absent", out=self.folder / "run")

    def test_ctrl_c_leaves_a_checkpoint_to_resume(self):
        self.new(epochs=100_000)
        code = (
            "import lmc, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
            "lmc.train('model.fbs', data='data', out='run')"
        )
        with subprocess.Popen(
            [sys.executable, "-c", code],
            cwd=self.folder,
            stderr=subprocess.PIPE,
            text=True,
        ) as child:
            self.addCleanup(child.kill)
            next(line for line in child.stderr if line.startswith("epoch"))
            child.send_signal(signal.SIGINT)
            rest = child.stderr.read()
        self.assertRegex(rest, "(?s)--resume.*KeyboardInterrupt\n$")
        steps = self.metrics()[-1]["steps"] + 1000
        with contextlib.redirect_stderr(io.StringIO()):
            result = lmc.train(resume=self.folder / "run", max_steps=steps)
        self.assertEqual(result["steps"], steps)
