"""How an input lies in memory, so that a plan can read it there."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import lmc
from lmc.torch._types import Shape

ALIGNMENT = 16  # bytes


class Layout(NamedTuple):
    """Dense but for the order of its axes, and for a gap after each row."""

    order: tuple[int, ...]  # of the axes, from the outermost in memory
    pitch: int | None

    def declare(self, entry: lmc.EntryPoint, name: str, shape: Shape, dtype: str) -> lmc.Value:
        stored = [shape[axis] for axis in self.order]
        x = entry.input(name, [*stored[:-1], self.pitch or stored[-1]], dtype)
        x = lmc.slice(x, -1, 0, stored[-1])
        return lmc.transpose(x, [self.order.index(axis) for axis in range(len(shape))])

    def copy_of(self, tensor: Tensor) -> Tensor:
        permuted = tensor.permute(self.order)
        *outer, width = permuted.shape
        copy = tensor.new_empty([*outer, self.pitch or width])[..., :width].copy_(permuted)
        return copy.permute([self.order.index(axis) for axis in range(tensor.dim())])


def dense(tensor: Tensor) -> Tensor:
    if tensor.is_contiguous() and tensor.data_ptr() % ALIGNMENT == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def layout_of(tensor: Tensor) -> Layout | None:
    """None if it is contiguous, or must be copied."""
    if tensor.is_contiguous() or tensor.data_ptr() % ALIGNMENT != 0:
        return None
    sizes, strides = tensor.shape, tensor.stride()
    order = sorted(range(len(sizes)), key=lambda axis: (sizes[axis] > 1, -strides[axis]))
    inner, *outer = (axis for axis in reversed(order) if sizes[axis] > 1)
    if strides[inner] != 1 or strides[outer[0]] < sizes[inner]:
        return None
    pitch = expected = strides[outer[0]]
    for axis in outer:
        if strides[axis] != expected:
            return None
        expected *= sizes[axis]
    return Layout(tuple(order), pitch if pitch > sizes[inner] else None)


def lying_as(layout: Layout | None, tensor: Tensor) -> Tensor:
    if layout is None:
        return dense(tensor)
    return tensor if layout_of(tensor) == layout else layout.copy_of(tensor)


def place(
    tensors: Sequence[Tensor], layouts: Sequence[Layout | None] | None
) -> tuple[Sequence[Tensor], list[int]]:
    """Each tensor, or a copy that lies as it should, and their addresses."""
    pointers = list(map(Tensor.data_ptr, tensors))
    if layouts or math.gcd(*pointers) % ALIGNMENT or not all(map(Tensor.is_contiguous, tensors)):
        tensors = list(map(lying_as, layouts or [None] * len(tensors), tensors))
        pointers = list(map(Tensor.data_ptr, tensors))
    return tensors, pointers
