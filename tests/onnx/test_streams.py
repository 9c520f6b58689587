"""`lmc import --const`, `--state` and `--shape`, and real models a frame at a time."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto
from safetensors.numpy import load_file

from onnx_case import CPU, RANDOM, OnnxCase, floats, graph, model, node, run_onnx_runtime

FRAMES = 1000 if os.environ.get("LMC_TEST_LARGE") else 50
CACHES = ("conv_cache", "inter_cache")
# The output that feeds each state.
STATES = {
    "amp16": {"h": "hn", "c": "cn"},
    "amp32": {"h": "hn", "c": "cn"},
    "amp40": {"h": "hn", "c": "cn"},
    "dfn3_enc": {},
    "dtln_1": {"input_3": "tf_op_layer_stack_2"},
    "dtln_2": {"input_5": "tf_op_layer_stack_5"},
    "gtcrn": {name: f"{name}_out" for name in (*CACHES, "tra_cache")},
    "silero_vad_v6": {"state": "stateN"},
    "ul_unas": {name: f"{name}_out" for name in (*CACHES, "tfa_cache")},
}
LMC_F32 = 4


class View(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("memory", ctypes.c_int),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 8),
        ("byte_strides", ctypes.c_int64 * 8),
        ("allocation", ctypes.c_void_p),
        ("allocation_bytes", ctypes.c_size_t),
    )


class Stream:
    """An instance of a plan of f32 tensors, through the C API: `lmrun call` keeps no state."""

    def __init__(self, case, plan):
        self.library = ctypes.CDLL(str(Path(os.environ["LMC_BIN"], "liblmc.so")))
        self.plan, self.instance = ctypes.c_void_p(), ctypes.c_void_p()
        self.check("lmc_plan_load", bytes(plan), ctypes.byref(self.plan))
        case.addCleanup(self.library.lmc_plan_destroy, self.plan)
        self.check("lmc_instance_create", self.plan, None, ctypes.byref(self.instance))
        case.addCleanup(self.library.lmc_instance_destroy, self.instance)

    def check(self, name, *arguments):
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p
        if status := function(*arguments):
            self.library.lmc_status_message.restype = ctypes.c_char_p
            raise RuntimeError(self.library.lmc_status_message(ctypes.c_void_p(status)))

    def run(self, inputs, like):
        """Reads a tensor for each array of `like`."""
        for name, x in inputs.items():
            view = View(x.ctypes.data, 0, LMC_F32, x.ndim, x.shape, x.strides)
            self.check("lmc_write", self.instance, name.encode(), ctypes.byref(view))
        self.check("lmc_run", self.instance, b"forward")
        results = {name: np.empty_like(y) for name, y in like.items()}
        for name, y in results.items():
            data, size = ctypes.c_void_p(y.ctypes.data), ctypes.c_size_t(y.nbytes)
            self.check("lmc_read", self.instance, name.encode(), data, size)
        return results


def running_sum():
    """Only `rate` decides the branch, and the two differ in shape."""
    nodes = [
        node("Equal", "rate usual", "is_usual"),
        node(
            "If",
            "is_usual",
            "frame",
            then_branch=graph([node("Mul", "x gain", "yes")], {}, "yes"),
            else_branch=graph([node("ReduceSum", "x", "no", keepdims=0)], {}, "no"),
        ),
        node("Add", "sum frame", "next"),
        node("Neg", "next", "y"),
    ]
    inputs = {"sum": [None, 3], "x": ["n", "m"], "gain": ["m"], "rate": (TensorProto.INT64, [])}
    return model(nodes, inputs, "y next", {"usual": np.int64(16000)})


class OptionsTest(OnnxCase):
    def test_a_caller_feeds_frames_and_nothing_else(self):
        fixed = ("--const", "rate=16000", "--const=gain=1,2,0.5", "--state", "next=sum")
        words = (*fixed, "--shape", "x=1,3", self.save(running_sum()), "-o", "model")
        printed = self.ok("lmc", "import", *words).stdout
        self.assertEqual(printed, "input  x: f32[1,3]\noutput y: f32[1,3]\nstate  sum: f32[1,3]\n")
        self.assertNotIn("dynamic", self.ok("lmc", "compile", "model", "-o", "plan", *CPU).stderr)
        stream, total = Stream(self, self.folder / "plan"), np.zeros((1, 3), np.float32)
        for x in floats(3, 1, 3):
            total += x * np.float32([1, 2, 0.5])
            self.assert_close(stream.run({"x": x}, {"y": total}), {"y": -total})

    def test_an_axis_that_nobody_bound_is_named(self):
        words = ("--const=rate=16000", "--const=gain=2", "--state=next=sum")
        self.imported(self.save(running_sum()), *words)
        compile_ = ("lmc", "compile", "model", "-o", "plan", *CPU)
        note = "the dynamic axis 'n' (axis 0 of 'x') is not bound, so the plan fixes it at 32"
        self.assertIn(note, self.ok(*compile_).stderr)
        self.assertNotIn("dynamic", self.ok(*compile_, "--dim=n=32").stderr)
        emit = ("lmc", "compile", "model", "--emit=c", "-o", "m.c")
        self.assertIn(note.replace("the plan", "the C"), self.ok(*emit).stderr)
        self.assertNotIn("dynamic", self.ok(*emit, "--dim=n=32").stderr)

    def test_a_constant_leaves_no_axis_that_nothing_decides(self):
        source = model([node("Add", "x h", "y")], {"x": [1, 3], "h": [None, 3]}, "y")
        self.imported(self.save(source), "--const=h=2")
        x = floats(1, 3)
        self.assert_close(self.call({"x": x}), {"y": x + 2})

    def test_a_state_follows_the_axis_that_it_is_made_from(self):
        nodes = [node("Pad", "x pads", "next"), node("Neg", "last", "y")]
        source = model(nodes, {"last": [None], "x": ["n"]}, "y next", {"pads": np.int64([0, 1])})
        printed = self.ok("lmc", "import", self.save(source), "-o", "model", "--state=next=last")
        self.assertIn("state  last: f32[n+1]", printed.stdout)

    def test_what_does_not_suit_the_model(self):
        rate = "--const=rate=16000"
        for pattern, words in {
            "its branches give .* decide it with --const": [],
            '--const names "sr", but its inputs are "sum", "x", "gain", "rate"': ["--const=sr=1"],
            'names "sum", but its outputs are "y", "next"': ["--state=sum=next"],
            'the input "rate": its element type cannot hold 0.5': ["--const=rate=0.5"],
            r"it is i64\[\], but --const gives 2 numbers": ["--const=rate=1,2"],
            'gives "x" 1 extent, but it has 2': ["--shape=x=3"],
            'axis 1 of "sum" the extent 4, but the file fixes it at 3': ["--shape=sum=1,4"],
            "so they cannot be one state": [rate, "--state=next=gain"],
            '--const and --state both name "sum"': ["--const=sum=0", "--state=next=sum"],
        }.items():
            self.import_refused(pattern, running_sum(), *words)

    def test_misuse(self):
        for pattern, words in {
            "--const: expected INPUT=VALUE": ["--const=rate=fast"],
            "--state: expected OUTPUT=INPUT": ["--state=next"],
            "--shape: expected INPUT=N,N": ["--shape=x=1,-3"],
            "the input 'sum' is given twice": ["--state=y=sum", "--state=next=sum"],
            "excludes": ["--state=next=sum", "--loss=mse"],
        }.items():
            path = self.save(running_sum())
            self.refused(pattern, "lmc", "import", path, "-o", "model", *words, status=2)


class EmittedStreamTest(OnnxCase):
    def test_c_and_plan_agree_on_convolutions_with_a_cache(self):
        nodes = [
            node("Concat", "cache x", "window", axis=2),
            node("Slice", "window from to axis", "cache_out"),
            node("Conv", "window depthwise", "spread", group=6, dilations=[2]),
            node("Conv", "spread w b", "mixed", strides=[2], pads=[1, 1]),
            node("Add", "mixed h", "sum"),
            node("Tanh", "sum", "h_out"),
            node("ConvTranspose", "h_out up", "y", strides=[2]),
        ]
        weights = {"depthwise": floats(6, 1, 3), "w": floats(9, 6, 3) / 4, "b": floats(9)}
        weights |= {"up": floats(9, 2, 2), "from": [-4], "to": [99], "axis": [2]}
        inputs = {"x": [1, 6, "t"], "cache": [1, 6, 4], "h": [1, 9, None]}
        path = self.save(model(nodes, inputs, "y cache_out h_out", weights))
        self.imported(path, "--state=cache_out=cache", "--state=h_out=h", "--shape=x=1,6,10")
        self.ok("lmc", "compile", "model", "-o", "plan", *CPU)
        self.ok("lmc", "compile", "model", "--emit=c", "-o", "m.c")
        self.write("state.c", '#include "m.h"\nm_state state;\n')
        build = "cc -O2 -shared -fPIC m.c state.c -o m.so"
        subprocess.run(build.split(), cwd=self.folder, check=True)
        emitted = ctypes.CDLL(str(self.folder / "m.so"))
        emitted.m_init(emitted.state)

        stream = Stream(self, self.folder / "plan")
        state = {"cache": np.zeros((1, 6, 4), np.float32), "h": np.zeros((1, 9, 5), np.float32)}
        y = np.empty((1, 2, 10), np.float32)
        for x in floats(20, 1, 6, 10):
            self.assertEqual(emitted.m_run_forward(emitted.state, x.ctypes, y.ctypes), 0)
            self.assert_close({"y": y}, stream.run({"x": x}, {"y": y}))
            wanted = run_onnx_runtime(path, state | {"x": x})
            self.assert_close({"y": y}, {"y": wanted["y"]})
            state = {name: wanted[f"{name}_out"] for name in state}


class RealModelTest(OnnxCase):
    def assert_near(self, found, wanted, growing=()):
        """An LSTM's cell may grow without bound, and its rounding errors with it."""
        for name, tensor in wanted.items():
            share = 1e-5 if name in growing else 0
            np.testing.assert_allclose(found[name], tensor, share, 1e-4, err_msg=name, strict=True)

    def check(self, name):
        """One plan serves for the stream and, with its state written, for the stored call."""
        folder = self.outside_data(f"data/real-models/{name}")
        stored, states = load_file(folder / "in.safetensors"), STATES[name]
        constants = {key: x for key, x in stored.items() if x.dtype != np.float32}
        frame = {key: x for key, x in stored.items() if key not in states | constants}
        words = [f"--const={key}={x}" for key, x in constants.items()]
        words += [f"--state={output}={key}" for key, output in states.items()]
        words += [f"--shape={key}={','.join(map(str, x.shape))}" for key, x in frame.items()]
        self.imported(folder / "model.onnx", *words)
        self.ok("lmc", "compile", "model", "-o", "plan", *CPU)
        stream = Stream(self, self.folder / "plan")

        def as_in_plan(outputs):
            renamed = {output: key for key, output in states.items()}
            return {renamed.get(key, key): y for key, y in outputs.items()}

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        peer = onnxruntime.InferenceSession(folder / "model.onnx", options)
        names = [output.name for output in peer.get_outputs()]
        state = {key: np.zeros_like(stored[key]) for key in states}
        for _ in range(FRAMES if states else 0):
            inputs = {k: x * np.float32(RANDOM.uniform(0, 2, x.shape)) for k, x in frame.items()}
            outputs = peer.run(names, inputs | state | constants)
            wanted = as_in_plan(dict(zip(names, outputs, strict=True)))
            self.assert_near(stream.run(inputs, wanted), wanted, growing=states)
            state = {key: wanted[key] for key in states}

        wanted = as_in_plan(load_file(folder / "out.safetensors"))
        self.assert_near(stream.run(frame | {key: stored[key] for key in states}, wanted), wanted)

    def test_every_model(self):
        for name in STATES:
            with self.subTest(name):
                self.check(name)
