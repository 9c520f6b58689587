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
