"""Traces a step, and checks that the trace is true of every step of the loop."""

import contextlib
import contextvars
import sys
import threading
import types
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from lmc.torch._tracing import trees
from lmc.torch._tracing.custom_functions import tracing_custom_functions
from lmc.torch._tracing.graph import CARRY, SLICE, Graph, Meta
from lmc.torch._tracing.interceptor import Interceptor
from lmc.torch._tracing.library_state import (
    DerivedAttributes,
    sets_the_seed,
    without_checks_of_distributions,
)
from lmc.torch._tracing.reads import Code, Reads
from lmc.torch._tracing.stores import Stores
from lmc.torch._tracing.tracer import StepError, Tracer, is_stand_in

Step = Callable[[Any, Any], tuple[Any, Any]]

_lock = threading.Lock()
_local = threading.local()


class Arguments(NamedTuple):
    """What a step is called with."""

    carry_spec: trees.Spec
    carries: tuple[Meta, ...]
    slice_spec: trees.Spec
    slices: tuple[Meta, ...]
    device: torch.device
    autocast: torch.dtype | None


class Trace(NamedTuple):
    graph: Graph
    outside: list[Tensor]
    carry_spec: trees.Spec
    emit_spec: trees.Spec

    def carries(self) -> tuple[Meta, ...]:
        return tuple(map(self.graph.meta, self.graph.carries))


def is_tracing() -> bool:
    return getattr(_local, "is_tracing", False)


def name_of(step: Step) -> str:
    code = getattr(step, "__code__", None)
    return (
        f"{code.co_name} at {code.co_filename}:{code.co_firstlineno}"
        if code
        else type(step).__name__
    )


def trace_step(step: Step, arguments: Arguments, code: Code) -> Trace:
    """It calls the step twice, and adds what that runs to `code`."""
    stores = Stores()
    try:
        return _trace_twice(step, arguments, code, stores)
    except BaseException:
        stores.undo(code.names)
        raise


def _trace_twice(step: Step, arguments: Arguments, code: Code, stores: Stores) -> Trace:
    grad_mode = code.grad_mode()
    first = _in_a_thread(step, arguments, code, stores)
    if code.grad_mode() != grad_mode:
        return _trace_twice(step, arguments, code, stores)
    known = code.copy()
    before = Reads(step, known).state()
    second = _in_a_thread(step, arguments, code, stores)
    after = Reads(step, known)
    if after.state() != before or any(map(is_stand_in, after.tensors)):
        raise StepError(
            f"the step {name_of(step)} changes something outside itself, or draws a random number "
            "in Python, and lmc.torch.scan does not call it for each step"
            "\n  to fix: make that value a carry or an output, or draw it with torch.rand"
        )
    if any(isinstance(x, threading.local) and code.names & vars(x).keys() for x in after.opaque):
        raise StepError(
            f"the step {name_of(step)} reads a threading.local, and lmc traces it in another thread"
            "\n  to fix: read that value before the scan"
        )
    if first.graph != second.graph or list(map(id, first.outside)) != list(map(id, second.outside)):
        raise StepError(
            f"the step {name_of(step)} does not compute the same each time that it is called"
            "\n  to fix: make what changes a carry or a sequence"
        )
    return second


def _in_a_thread(step: Step, arguments: Arguments, code: Code, stores: Stores) -> Trace:
    """A new thread is free of the caller's modes, transforms, hooks and tracers."""
    device, grad_mode = torch.get_default_device(), code.grad_mode()
    with _lock, ThreadPoolExecutor(1) as pool:
        run = contextvars.copy_context().run
        return pool.submit(run, _trace, step, arguments, code, stores, device, grad_mode).result()


def _trace(
    step: Step,
    arguments: Arguments,
    code: Code,
    stores: Stores,
    default_device: torch.device,
    grad_mode: bool,
) -> Trace:
    _local.is_tracing = True
    torch.set_grad_enabled(grad_mode)
    torch._C._set_only_lift_cpu_tensors(True)  # so that torch.tensor copies nothing to a GPU
    device, tracer = arguments.device, Tracer()
    carries = [tracer.placeholder(CARRY, meta, device, "its carry") for meta in arguments.carries]
    slices = [tracer.placeholder(SLICE, meta, device, "its input") for meta in arguments.slices]
    carry = trees.unflatten(arguments.carry_spec, iter(carries))
    x = trees.unflatten(arguments.slice_spec, iter(slices))
    if arguments.autocast:
        torch.set_autocast_enabled(device.type, True)
        torch.set_autocast_dtype(device.type, arguments.autocast)
    derived = DerivedAttributes()

    def note(frame: types.FrameType, event: str, _: object) -> None:
        if event == "call":
            code.note(frame)
            stores.note(frame)
            derived.note(frame)
            if sets_the_seed(frame):
                tracer.function = frame.f_code.co_name
                tracer.refuse("each step draws new numbers", "seed, or draw, before the scan")

    with contextlib.ExitStack() as stack:
        stack.callback(derived.restore)
        if default_device.type != "cpu":
            stack.enter_context(default_device)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        for context in (
            sdpa_kernel(SDPBackend.MATH),
            without_checks_of_distributions(),
            tracing_custom_functions(tracer),
            tracer.fakes,
            tracer,
            Interceptor(tracer),
        ):
            stack.enter_context(context)
        sys.setprofile(note)
        try:
            result = step(carry, x)
        finally:
            sys.setprofile(None)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"the step {name_of(step)} must return a pair: the next carry, and y")
        next_carries: list[Tensor] = []
        emits: list[Tensor] = []
        carry_spec = trees.flatten(result[0], next_carries, "the carry that a step returns")
        emit_spec = trees.flatten(result[1], emits, "the y that a step returns")
        refs = [tuple(map(tracer.ref, tensors)) for tensors in (next_carries, emits)]
    if trees.outline(carry_spec) != trees.outline(arguments.carry_spec):
        raise TypeError(
            f"the step {name_of(step)} must return a carry of the same structure as init"
        )
    graph = Graph(tuple(tracer.nodes), refs[0], refs[1], tuple(tracer.origins))
    return Trace(graph, tracer.outside, carry_spec, emit_spec)
