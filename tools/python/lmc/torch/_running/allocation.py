"""Memory from PyTorch's allocator, at a fraction of the host's time that torch.empty takes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch._C._dynamo import guards

# The code that Inductor generates allocates with these. They use the current GPU.
ALLOCATORS: dict[str, Callable[..., Tensor]] = {
    "cpu": guards._empty_strided_cpu,
    "cuda": guards._empty_strided_cuda,
}


KEPT_ZEROS = 1 << 20  # bytes
_zeros: dict[int, Tensor] = {}  # on each GPU


class Spec(NamedTuple):
    """An allocator's arguments."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    def size(self) -> int:
        return math.prod(self.shape) * int(self.dtype.itemsize)


def dense_spec(shape: Sequence[int], dtype: torch.dtype = torch.uint8) -> Spec:
    strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Spec(tuple(shape), tuple(strides), dtype)


def within(memory: Tensor, spec: Spec) -> Tensor:
    """A tensor on the first of those bytes."""
    return memory[: spec.size()].view(spec.dtype).view(spec.shape).detach()


def zero_bytes(size: int, gpu: int | None) -> Tensor:
    """At least so many, to be read. A few are kept on each GPU, which saves a launch."""
    if gpu is None or size > KEPT_ZEROS:
        return ALLOCATORS["cpu" if gpu is None else "cuda"](*dense_spec([size])).zero_()
    if gpu in _zeros:
        return _zeros[gpu]
    zeros = ALLOCATORS["cuda"](*dense_spec([KEPT_ZEROS])).zero_()
    if not torch.cuda.is_current_stream_capturing():
        torch.cuda.current_stream().synchronize()  # Any stream may read them from now on.
        _zeros[gpu] = zeros
    return zeros
