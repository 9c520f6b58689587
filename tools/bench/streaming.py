"""Times real models on one thread: lmc's plan, its emitted C and ONNX Runtime, in turn.

MODELS has a folder for each model, with model.onnx and one call's inputs in in.safetensors. An
output feeds the first unused input of its shape as a state, except for the first output and the
first input. A timed call reads and writes the caller's arrays.
"""

import argparse
import ctypes
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file

from native import Call, Loop, build_library

Arrays = dict[str, Any]
SECONDS_OF_A_ROUND = 0.002
TOLERANCE = 1e-4


@dataclass
class Model:
    path: Path
    inputs: Arrays
    outputs: Arrays  # as ONNX Runtime's Python package gives them
    states: dict[str, str]  # the output that feeds each

    @staticmethod
    def read(folder: Path, frames: int) -> "Model":
        """Every state starts at zero. A named axis of a model without state gets `frames`."""
        session = onnxruntime.InferenceSession(folder / "model.onnx")
        stored = load_file(folder / "in.safetensors")
        inputs = {x.name: stored[x.name] for x in session.get_inputs()}
        names = [y.name for y in session.get_outputs()]
        states: dict[str, str] = {}
        for name, y in zip(names[1:], session.run(names, inputs)[1:], strict=True):
            free = [key for key in list(inputs)[1:] if key not in states]
            if fitting := [key for key in free if inputs[key].shape == y.shape]:
                states[fitting[0]] = name
                inputs[fitting[0]] = np.zeros_like(y)
        for x in [] if states else session.get_inputs():
            for axis in (i for i, extent in enumerate(x.shape) if isinstance(extent, str)):
                inputs[x.name] = inputs[x.name].take(range(frames), axis, mode="wrap")
        outputs = dict(zip(names, session.run(names, inputs), strict=True))
        return Model(folder / "model.onnx", inputs, outputs, states)

    def frame(self) -> Arrays:
        """What lmc takes in each call. An input of integers becomes a constant."""
        floats = {name: x for name, x in self.inputs.items() if x.dtype == np.float32}
        return {name: x for name, x in floats.items() if name not in self.states}

    def import_options(self) -> list[str]:
        frame = self.frame()
        constants = [name for name in self.inputs if name not in frame and name not in self.states]
        return [
            *(f"--const={name}={self.inputs[name]}" for name in constants),
            *(f"--state={output}={name}" for name, output in self.states.items()),
            *(f"--shape={name}={','.join(map(str, x.shape))}" for name, x in frame.items()),
        ]

    def room_for_outputs(self, without: Iterable[str] = ()) -> Arrays:
        return {k: np.full_like(y, np.nan) for k, y in self.outputs.items() if k not in without}


class View(ctypes.Structure):
    """An lmc_view."""

    F32 = 4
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


class Options(ctypes.Structure):
    """An lmc_options."""

    _fields_ = (("size", ctypes.c_size_t), ("threads", ctypes.c_int32), ("gpu", ctypes.c_int32))


def create(function: Any, *arguments: Any) -> ctypes.c_void_p:
    """Both C APIs give a new object through the last argument, and return null for success."""
    handle = ctypes.c_void_p()
    function.restype = ctypes.c_void_p
    if function(*arguments, ctypes.byref(handle)):
        raise RuntimeError(f"{function} failed for {arguments}")
    return handle


def plan_calls(model: Model, plan: Path, programs: Path) -> tuple[list[Call], Arrays]:
    lmc = ctypes.CDLL(str(programs / "liblmc.so"))
    options = ctypes.byref(Options(ctypes.sizeof(Options), 1))
    instance = create(lmc.lmc_instance_create, create(lmc.lmc_plan_load, bytes(plan)), options)
    results = model.room_for_outputs(without=model.states.values())
    calls = []
    for name, x in model.frame().items():
        view = ctypes.pointer(View(x.ctypes.data, 0, View.F32, x.ndim, x.shape, x.strides))
        calls.append(Call(lmc.lmc_write, (instance, name.encode(), view)))
    calls.append(Call(lmc.lmc_run, (instance, b"forward")))
    for name, y in results.items():
        calls.append(Call(lmc.lmc_read, (instance, name.encode(), y.ctypes.data, y.nbytes)))
    return calls, results


def c_calls(model: Model, source: Path) -> tuple[list[Call], Arrays]:
    with source.open("a") as file:
        file.write("model_state timed_state;\n")
    library = build_library(source)
    state = ctypes.pointer(ctypes.c_char.in_dll(library, "timed_state"))
    library.model_init(state)
    results = model.room_for_outputs(without=model.states.values())
    arrays = [x.ctypes.data for x in (*model.frame().values(), *results.values())]
    return [Call(library.model_run_forward, (state, *arrays), "int")], results


def onnx_runtime_calls(model: Model, copy: Path) -> tuple[list[Call], Arrays]:
    """Its wheel has the C library but no header. Places in the table OrtApi never change."""
    # It checks the caller's arrays against the outputs' declared shapes, which are often wrong.
    source = onnx.load(model.path)
    for output in source.graph.output:
        output.ClearField("type")
    onnx.save(source, copy)
    library = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    pointer = ctypes.c_void_p
    get_base = ctypes.CDLL(str(library)).OrtGetApiBase
    get_base.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.POINTER(pointer), ctypes.c_uint32))
    table = get_base()[0](1)
    create_env, create_session, run, create_options, set_threads, create_tensor, create_memory = (
        ctypes.CFUNCTYPE(pointer)(table[place]) for place in (3, 7, 9, 10, 24, 49, 69)
    )
    errors_only, element_types = 3, {"float32": 1, "int32": 6, "int64": 7}
    env, options = create(create_env, errors_only, b"lmc"), create(create_options)
    if set_threads(options, 1):
        raise RuntimeError("ONNX Runtime refused to use one thread")
    session = create(create_session, env, bytes(copy), options)
    memory = create(create_memory, 0, 0)

    def tensor(x: Any) -> ctypes.c_void_p:
        data = (pointer(x.ctypes.data), ctypes.c_size_t(x.nbytes))
        shape = (x.ctypes.shape, ctypes.c_size_t(x.ndim))
        return create(create_tensor, memory, *data, *shape, element_types[x.dtype.name])

    def listed(arrays: Arrays) -> tuple[Any, Any]:
        names = (ctypes.c_char_p * len(arrays))(*(name.encode() for name in arrays))
        return names, (pointer * len(arrays))(*map(tensor, arrays.values()))

    results = model.room_for_outputs()
    names, values = listed(results)
    arguments = (session, 0, *listed(model.inputs), len(model.inputs), names, len(results), values)
    return [Call(run, arguments)], results


def time_model(model: Model, programs: Path, rounds: int, folder: Path) -> list[float]:
    """Microseconds a call of the plan, the C and ONNX Runtime, once each first call is right."""
    imported, plan, source = folder / "imported", folder / "plan", folder / "model.c"
    for words in (
        ["import", str(model.path), *model.import_options(), "-o", str(imported)],
        ["compile", str(imported), "--target=cpu", "-o", str(plan)],
        ["compile", str(imported), "--emit=c", "-o", str(source)],
    ):
        done = subprocess.run([programs / "lmc", *words], capture_output=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.decode())
    contenders = {
        "plan": plan_calls(model, plan, programs),
        "c": c_calls(model, source),
        "onnxruntime": onnx_runtime_calls(model, folder / "peer.onnx"),
    }
    loops = []
    for contender, (calls, results) in contenders.items():
        loops.append(Loop(calls, folder / f"time_{contender}.c"))
        loops[-1].seconds(1)
        for name, y in results.items():
            where = f"{name} from {contender}"
            np.testing.assert_allclose(y, model.outputs[name], TOLERANCE, TOLERANCE, err_msg=where)
    counts = [1 + int(SECONDS_OF_A_ROUND / loop.seconds(3)) for loop in loops]
    times = [list(map(Loop.seconds, loops, counts)) for _ in range(rounds)]
    return [1e6 * min(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="time only these folders")
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="lmc and liblmc.so")
    parser.add_argument("--frames", type=int, default=100, help="for a model without state")
    parser.add_argument("--rounds", type=int, default=50, help="the quickest one counts")
    args = parser.parse_args()
    names = args.only or sorted(path.parent.name for path in args.models.glob("*/model.onnx"))
    if not names:
        parser.error(f"no folder in {args.models} has a model.onnx")

    print("| model | ONNX Runtime, µs | plan, µs | C, µs | plan's speed-up | C's speed-up |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    speedups = []
    for name in names:
        model = Model.read(args.models / name, args.frames)
        with tempfile.TemporaryDirectory() as folder:
            plan, c, peer = time_model(model, args.bin.resolve(), args.rounds, Path(folder))
        speedups.append((peer / plan, peer / c))
        cells = f"{peer:,.1f} | {plan:,.1f} | {c:,.1f} | {peer / plan:.2f} | {peer / c:.2f}"
        print(f"| {name} | {cells} |", flush=True)
    plan, c = map(statistics.geometric_mean, zip(*speedups, strict=True))
    print(f"| geometric mean | | | | {plan:.2f} | {c:.2f} |")


if __name__ == "__main__":
    main()
