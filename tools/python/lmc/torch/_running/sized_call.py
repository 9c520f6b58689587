"""A plan at one size, run on PyTorch's memory and its current stream."""

import weakref
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import NamedTuple

import torch
from torch import Tensor

from lmc._core import _Call
from lmc.torch._running import explain
from lmc.torch._running.allocation import ALLOCATORS, Spec, dense_spec, within, zero_bytes
from lmc.torch._running.layout import Layout, place

Half = Callable[[list[int], list[int], int, int, int], None]

_keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph

# An index out of range is the caller's to make at any time, so the next call waits for these.
_unchecked: set[_Call] = set()
# A CUDA graph holds a plan's kernels, and may be replayed after the caches have let go of the plan.
_captured: set[_Call] = set()
_on_gpus: "weakref.WeakSet[SizedCall]" = weakref.WeakSet()


def synchronize() -> None:
    """Waits for all calls on GPUs, and raises a fault that one met."""
    _unchecked.clear()
    for plan in {call.plan for call in _on_gpus}:
        plan.check(wait=True)


class Reach(NamedTuple):
    """Which gradients exist at all. An optimizer decays a parameter whose gradient is zeros."""

    inputs: list[set[int]]  # of each output, among those that want a gradient

    def constants(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        return [y for y, reached in zip(outputs, self.inputs, strict=False) if not reached]

    def kept(
        self, gradients: Sequence[Tensor | None], cotangents: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        used = zip(self.inputs, cotangents, strict=False)
        reached = {place for places, dy in used if dy is not None for place in places}
        return [each if place in reached else None for place, each in enumerate(gradients)]


class SizedCall:
    """It takes only the inputs that are there, and has a layout and a gradient's spec for each."""

    def __init__(
        self,
        plan: _Call,
        extents: list[int],
        device: torch.device,
        layouts: list[Layout | None],
        outputs: list[Spec],
        gradients: list[Spec | None],
        reach: Reach | None,
        ignored: frozenset[int],
        replacement: Callable[[Sequence[Tensor | None], bool], "SizedCall | None"] | None,
    ) -> None:
        """`replacement` gives the call for those cotangents, unless it is this one. With no
        `reach`, each output reaches each input."""
        self.plan, self.has_gradients, self.reach = plan, any(gradients), reach
        self._extents, self._gradients, self._replacement = extents, gradients, replacement
        self._layouts = layouts if any(layouts) else None
        saved, self._forward_workspace, self._backward_workspace = (
            dense_spec([size]) for size in plan.sizes(extents)
        )
        self.results = [*outputs, saved]
        self._cotangents = {
            index: spec.size()
            for index, spec in enumerate(outputs)
            if spec.dtype.is_floating_point and index not in ignored
        }
        wanted = [place for place, spec in enumerate(gradients) if spec]
        self._heir = None if plan.heir is None else wanted[plan.heir]
        self._allocate, self._gpu = ALLOCATORS[device.type], None
        self._has_indices = plan.has_indices
        if device.type == "cuda":
            self._gpu = device.index
            _on_gpus.add(self)

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs, and last what the backward call needs besides the inputs."""
        if self._gpu is not None and torch._C._cuda_getDevice() != self._gpu:
            with torch.cuda.device(self._gpu):
                return self.forward(inputs)
        if explain.listeners:
            explain.report(self.plan.explanation)
        inputs, pointers = place(inputs, self._layouts)
        results = list(starmap(self._allocate, self.results))
        pointers += map(Tensor.data_ptr, results)
        saved = pointers.pop()
        self._run(self.plan.forward, pointers, saved, self._forward_workspace)
        return results

    def backward(
        self,
        inputs: Sequence[Tensor],
        saved: Tensor,
        cotangents: Sequence[Tensor | None],
        is_eager: bool = False,
    ) -> list[Tensor | None]:
        """There is a cotangent for each output, and a gradient for each input.

        An eager call may use up `saved`, unless autograd keeps the graph.
        """
        if self._gpu is not None and torch._C._cuda_getDevice() != self._gpu:
            with torch.cuda.device(self._gpu):
                return self.backward(inputs, saved, cotangents, is_eager)
        if self._replacement and (other := self._replacement(cotangents, is_eager)):
            return other.backward(inputs, other.forward(inputs)[-1], cotangents, is_eager)
        inputs, pointers = place(inputs, self._layouts)
        given, more = place(self._filled(cotangents), None)
        gradients = self._new_gradients(saved if is_eager else None)
        pointers += more + [each.data_ptr() for each in gradients if each is not None]
        self._run(self.plan.backward, pointers, saved.data_ptr(), self._backward_workspace)
        del given  # Any copies have had to live until here.
        return gradients

    def _new_gradients(self, spent: Tensor | None) -> list[Tensor | None]:
        if self._heir is None or spent is None or _keeps_graph():
            return [spec and self._allocate(*spec) for spec in self._gradients]
        return [
            spec and (within(spent, spec) if place == self._heir else self._allocate(*spec))
            for place, spec in enumerate(self._gradients)
        ]

    def _filled(self, cotangents: Sequence[Tensor | None]) -> list[Tensor]:
        return [
            zero_bytes(size, self._gpu) if cotangents[index] is None else cotangents[index]
            for index, size in self._cotangents.items()
        ]

    def _run(self, half: Half, pointers: list[int], saved: int, scratch: Spec) -> None:
        stream, is_watched = 0, False
        if self._gpu is not None:
            stream = torch._C._cuda_getCurrentRawStream(self._gpu)
            is_watched = not torch._C._cuda_isCurrentStreamCapturing()
            if not is_watched:
                _captured.add(self.plan)
            while is_watched and _unchecked:
                _unchecked.pop().check(wait=True)
            self.plan.check(False)
        workspace = self._allocate(*scratch)
        half(pointers, self._extents, saved, workspace.data_ptr(), stream)
        if is_watched and self._has_indices:
            _unchecked.add(self.plan)
