"""A recorded entry point as a differentiable function of PyTorch tensors."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from lmc._commands import compile_for
from lmc._core import (
    _OWN_STREAM,
    Error,
    Instance,
    Model,
    Plan,
    TensorInfo,
    _gradient_function,
    _has_indices,
    _pure_function,
)

ENTRY = "call"
MOST_PLANS = 64
MOST_UNCHECKED_RUNS = 32
ALIGNMENT = 64  # elements, so that kernels may store whole vectors
DTYPES = {
    "bool": torch.bool,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
Stacks = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Variant:
    """All that decides a plan. Models count as equal only if they are one object."""

    model: Model
    dimensions: tuple[tuple[str, int], ...]
    device: torch.device
    precision: str | None

    def compile(self, function: Model) -> Plan:
        options = {
            "target": self.device.type,
            "precision": self.precision,
            "dim": dict(self.dimensions),
        }
        return compile_for(self.device.index or 0, function, options)


class Block:
    """Buffers of one dtype in one allocation, so that one launch copies them all."""

    def __init__(self, infos: Sequence[TensorInfo], device: torch.device) -> None:
        self.places = {}
        size = 0
        for info in infos:
            dense = torch.empty(info.shape, device="meta")
            self.places[info.name] = dense.shape, dense.stride(), size
            size += -(-dense.numel() // ALIGNMENT) * ALIGNMENT
        self.memory = torch.empty(size, dtype=DTYPES[infos[0].dtype], device=device)

    def parts(self, memory: Tensor) -> dict[str, Tensor]:
        return {name: memory.as_strided(*place) for name, place in self.places.items()}


class FaultWatch:
    """Raises the faults of an instance on a GPU, and waits for it as seldom as it can.

    An index out of range is the caller's to make at any time, so a plan that has indices is waited
    for. Any other fault means a kernel that stalled, and is looked for once the run has ended.
    """

    def __init__(self, instance: Instance, has_indices: bool) -> None:
        self.instance = instance
        self.patience = 1 if has_indices else MOST_UNCHECKED_RUNS
        self.unchecked = 0
        self.ended = torch.cuda.Event()

    def note_run(self, stream: "torch.cuda.Stream") -> None:
        self.ended.record(stream)
        self.instance.set_stream(_OWN_STREAM)  # so that a wait is not for PyTorch's later work
        self.unchecked += 1

    def check(self) -> None:
        if self.unchecked and (self.unchecked >= self.patience or self.ended.query()):
            self.unchecked = 0
            self.instance.wait()


class Call:
    """A plan's entry point, from tensors to new tensors, on PyTorch's current stream.

    Each set of addresses costs a GPU a new CUDA graph. So only the `steady` inputs, which stay put
    from call to call, are used where they lie. The rest pass through buffers that are bound once.
    Each copy is a launch that the host must make, so the steady inputs' gradients share one.
    """

    def __init__(self, variant: Variant, function: Model, steady: Collection[str]) -> None:
        self.device = device = variant.device
        self.lock = threading.Lock()
        on_gpu = device.type == "cuda"
        if on_gpu:  # lmc allocates from the driver, which counts PyTorch's cache as in use.
            torch.cuda.empty_cache()
        plan = variant.compile(function)
        self.instance = Instance(plan, threads=torch.get_num_threads(), gpu=device.index or 0)
        self.watch = FaultWatch(self.instance, _has_indices(function)) if on_gpu else None
        self.steady = [info.name for info in plan.inputs(ENTRY) if info.name in steady]
        self.bound: dict[str, Hashable] = {}
        weight_gradients = {f"{name}.gradient" for name in steady}
        together = [info for info in plan.outputs(ENTRY) if info.name in weight_gradients]
        with torch.inference_mode(False):  # or no later call outside that mode could write them
            self.inputs = self._buffers(plan.inputs(ENTRY), but=steady)
            self.outputs = self._buffers(plan.outputs(ENTRY), but=weight_gradients)
            self.block = Block(together, device) if together else None
        shared = self.block.parts(self.block.memory) if self.block else {}
        for name, buffer in (self.inputs | self.outputs | shared).items():
            self.instance.bind(name, to_dlpack(buffer))

    def __call__(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """An input that is left out is zero."""
        with self.lock:
            if self.watch:
                # This comes first: it orders the stream after the last call's use of the buffers.
                stream = torch.cuda.current_stream(self.device)
                self.instance.set_stream(stream.cuda_stream)
            for name in self.steady:
                self._follow(name, inputs[name])
            for name, buffer in self.inputs.items():
                if name in inputs:
                    buffer.copy_(inputs[name])
                else:
                    buffer.zero_()
            self.instance.run(ENTRY)
            if not self.watch:
                self.instance.wait()  # reports a fault
            results = {name: buffer.clone() for name, buffer in self.outputs.items()}
            if self.block:
                results |= self.block.parts(self.block.memory.clone())
            if self.watch:
                self.watch.note_run(stream)
            return results

    def check(self) -> None:
        """Raises a fault that an earlier call met on a GPU."""
        if self.watch and self.watch.unchecked:
            with self.lock:
                self.watch.check()

    def _buffers(self, infos: Sequence[TensorInfo], but: Collection[str]) -> dict[str, Tensor]:
        return {
            info.name: torch.empty(info.shape, dtype=DTYPES[info.dtype], device=self.device)
            for info in infos
            if info.name not in but
        }

    def _follow(self, name: str, tensor: Tensor) -> None:
        # The binding keeps the memory alive, so no other tensor can come to have its address.
        place = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
        if self.bound.get(name) != place:
            self.instance.bind(name, to_dlpack(tensor.detach()))
            self.bound[name] = place


class Calls:
    """The plans that a module has used last, each compiled when it was first needed.

    Each of `stacks` names states that come and go as one tensor.
    """

    def __init__(self, steady: Collection[str], stacks: Stacks) -> None:
        self.steady, self.stacks = frozenset(steady), stacks
        self.lock = threading.Lock()
        self.kept: OrderedDict[Hashable, Call] = OrderedDict()

    def __reduce__(self) -> tuple[type["Calls"], tuple[frozenset[str], Stacks]]:
        return Calls, (self.steady, self.stacks)

    def apply(
        self, variant: Variant, inputs: Mapping[str, Tensor], outputs: tuple[str, ...]
    ) -> tuple[Tensor, ...]:
        """The named outputs, which autograd can differentiate."""
        if variant.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise Error("lmc.torch replays CUDA graphs of its own, so it cannot be captured in one")
        return tuple(Function.apply(self, variant, tuple(inputs), outputs, *inputs.values()))

    def forward(self, variant: Variant) -> Call:
        return self._find(variant, (), lambda: _pure_function(variant.model, ENTRY, self.stacks))

    def backward(self, variant: Variant, outputs: tuple[str, ...], inputs: tuple[str, ...]) -> Call:
        def record() -> Model:
            return _gradient_function(variant.model, ENTRY, self.stacks, outputs, inputs)

        return self._find(variant, (outputs, inputs), record)

    def wait(self) -> None:
        with self.lock:
            for call in self.kept.values():
                call.instance.wait()

    def _find(self, variant: Variant, purpose: Hashable, record: Callable[[], Model]) -> Call:
        key = variant, purpose
        with self.lock:
            for call in self.kept.values():
                call.check()
            if key not in self.kept:
                self.kept[key] = Call(variant, record(), self.steady)
            self.kept.move_to_end(key)
            if len(self.kept) > MOST_PLANS:
                self.kept.popitem(last=False)[1].instance.wait()
            return self.kept[key]


class Function(torch.autograd.Function):
    """Keeps only its inputs, so any number of calls may wait for their backward pass."""

    @staticmethod
    def forward(
        ctx: Any,
        calls: Calls,
        variant: Variant,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        *tensors: Tensor,
    ) -> tuple[Tensor, ...]:
        ctx.description = calls, variant, inputs, outputs
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        results = calls.forward(variant)(dict(zip(inputs, tensors, strict=True)))
        return tuple(results[name] for name in outputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        calls, variant, inputs, outputs = ctx.description
        others = len(ctx.description)
        needs = ctx.needs_input_grad[others:]
        wanted = tuple(name for name, is_needed in zip(inputs, needs, strict=True) if is_needed)
        given = {name: c for name, c in zip(outputs, cotangents, strict=True) if c is not None}
        gradients = {}
        if given:
            tensors = dict(zip(inputs, ctx.saved_tensors, strict=True))
            tensors |= {f"{name}.cotangent": cotangent for name, cotangent in given.items()}
            call = calls.backward(variant, tuple(given), wanted)
            with torch.no_grad():
                results = call(tensors)
            values = [results[f"{name}.gradient"] for name in wanted]
            if torch.is_grad_enabled():  # create_graph=True
                values = Undifferentiable.apply(values, *tensors.values())
            gradients = dict(zip(wanted, values, strict=True))
        return *[None] * others, *[gradients.get(name) for name in inputs]


class Undifferentiable(torch.autograd.Function):
    """Ties gradients to their sources, so that autograd cannot take them for constants."""

    @staticmethod
    def forward(ctx: Any, gradients: Sequence[Tensor], *sources: Tensor) -> tuple[Tensor, ...]:
        return tuple(gradient.clone() for gradient in gradients)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> NoReturn:
        raise Error(
            "lmc.torch has no second derivatives, so a gradient that passed through it cannot be "
            "differentiated\n  to fix: detach that gradient, or write this cell in PyTorch"
        )
