"""A plan at one size, run on PyTorch's memory and its current stream."""

import weakref
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lmc._core import _Call
from lmc.torch._running import explain
from lmc.torch._running.layout import Layout, dense, lying_as

Spec = tuple[list[int], torch.dtype]
Half = Callable[[list[int], list[int], int, int, int], None]

# An index out of range is the caller's to make at any time, so the next call waits for these.
_unchecked: set[_Call] = set()
_on_gpus: "weakref.WeakSet[SizedCall]" = weakref.WeakSet()


def synchronize() -> None:
    """Waits for all calls on GPUs, and raises a fault that one met."""
    _unchecked.clear()
    for plan in {call.plan for call in _on_gpus}:
        plan.check(wait=True)


class SizedCall:
    def __init__(
        self,
        plan: _Call,
        extents: list[int],
        device: torch.device,
        layouts: list[Layout | None],
        outputs: list[Spec],
        gradients: list[Spec | None],
        ignored: frozenset[int],
        replacement: Callable[[Sequence[Tensor | None]], "SizedCall | None"],
    ) -> None:
        """`replacement` gives the call for those cotangents, unless it is this one."""
        self.ignored, self._replacement = ignored, replacement
        self.plan, self.extents, self.device = plan, extents, device
        self.layouts, self.outputs, self.gradients = layouts, outputs, gradients
        self.saved_bytes, self._forward_bytes, self._backward_bytes = plan.sizes(extents)
        self._is_on_gpu = device.type == "cuda"
        self._has_indices = plan.has_indices
        if self._is_on_gpu:
            _on_gpus.add(self)

    def forward(self, inputs: Sequence[Tensor | None]) -> tuple[list[Tensor], Tensor]:
        """The outputs, and what the backward call needs besides the inputs."""
        if explain.listeners:
            explain.report(self.plan.explanation)
        outputs = [self._empty(*spec) for spec in self.outputs]
        saved = self._empty(self.saved_bytes)
        self._run(self.plan.forward, [*self._placed(inputs), *outputs], saved, self._forward_bytes)
        return outputs, saved

    def backward(
        self, inputs: Sequence[Tensor | None], saved: Tensor, cotangents: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        """There is a cotangent for each output, and a gradient for each input."""
        if other := self._replacement(cotangents):
            return other.backward(inputs, other.forward(inputs)[1], cotangents)
        tensors = self._placed(inputs)
        for index, (shape, dtype) in enumerate(self.outputs):
            if (cotangent := cotangents[index]) is not None:
                tensors.append(dense(cotangent))
            elif dtype.is_floating_point and index not in self.ignored:
                tensors.append(torch.zeros(shape, dtype=dtype, device=self.device))
        gradients = [spec and self._empty(*spec) for spec in self.gradients]
        tensors += [gradient for gradient in gradients if gradient is not None]
        self._run(self.plan.backward, tensors, saved, self._backward_bytes)
        return gradients

    def _empty(self, shape: list[int] | int, dtype: torch.dtype = torch.uint8) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def _placed(self, inputs: Sequence[Tensor | None]) -> list[Tensor]:
        pairs = zip(self.layouts, inputs, strict=True)
        return [lying_as(layout, tensor) for layout, tensor in pairs if tensor is not None]

    def _run(self, half: Half, tensors: list[Tensor], saved: Tensor, scratch_bytes: int) -> None:
        stream, is_watched = 0, False
        if self._is_on_gpu:
            stream = torch._C._cuda_getCurrentRawStream(self.device.index)
            if _unchecked or self._has_indices:
                is_watched = not torch.cuda.is_current_stream_capturing()
            while is_watched and _unchecked:
                _unchecked.pop().check(wait=True)
            self.plan.check(wait=False)
        workspace = self._empty(scratch_bytes)
        pointers = [tensor.data_ptr() for tensor in tensors]
        half(pointers, self.extents, saved.data_ptr(), workspace.data_ptr(), stream)
        if is_watched and self._has_indices:
            _unchecked.add(self.plan)
