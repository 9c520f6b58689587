"""Operators that make tensors from nothing, or rearrange their elements."""

import math
from typing import Any

import lmc
from lmc import Value, _core
from lmc.torch._operators.table import (
    OPERATORS,
    Call,
    Operand,
    as_number,
    axis_of,
    fixed,
    moved,
    operator,
    positions,
    rank,
    unsqueeze,
)
from lmc.torch._types import computed_as

for filler, kinds in (0, ["zeros", "empty"]), (1, ["ones"]):
    for kind in kinds:
        names = kind, f"new_{kind}", f"{kind}_like"
        OPERATORS |= dict.fromkeys(names, lambda *_, filler=filler: filler)
OPERATORS |= dict.fromkeys(["empty_strided", "new_empty_strided"], lambda *_: 0)
OPERATORS |= {
    "scalar_tensor": lambda call, number, *_: call.typed(number),
    "full": lambda call, _, number, *__: call.typed(number),
    "full_like": lambda call, _, number, *__: call.typed(number),
    "new_full": lambda call, _, __, number, *___: call.typed(number),
    "eye": lambda call, *_: lmc.iota(call.shape, 0) == lmc.iota(call.shape, 1),
    "expand": lambda call, x, *_: lmc.broadcast(x, call.shape),
    "t": lambda _, x: lmc.transpose(x) if rank(x) == 2 else x,
    "permute": lambda _, x, order: lmc.transpose(x, order),
}


@operator("constant")
def constant(call: Call, elements: list[Any]) -> Any:
    if len(elements) == 1:
        return call.typed(elements[0])
    if any(isinstance(element, Value | lmc.Dim) for element in elements):
        return lmc.concat([lmc.reshape(call.typed(element), [1]) for element in elements])
    return lmc.reshape(lmc.constant_array(elements, computed_as(call.dtype)), call.shape)


@operator("arange")
def arange(call: Call, *arguments: Any) -> Any:
    numbers = arguments[:-4]  # The rest are the type, the layout, the device and pinning.
    start, step = numbers[0] if len(numbers) > 1 else 0, numbers[2] if len(numbers) > 2 else 1
    return call.typed(start) + call.typed(step) * call.typed(lmc.iota(call.shape, 0))


@operator("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze")
def reshape(call: Call, x: Value, *_: Any) -> Value:
    return lmc.reshape(x, call.shape)


@operator("transpose")
def transpose(_: Call, x: Value, a: int, b: int) -> Value:
    order = list(range(rank(x)))
    if order:
        order[a], order[b] = order[b], order[a]
    return lmc.transpose(x, order)


def _start(x: Value, axis: int, start: Any) -> Any:
    """Counted from the front, and within the axis."""
    extent = x.shape[axis]
    if isinstance(start, lmc.Dim):  # a multiple of the batch
        return start if _core._evaluate(start, {"batch": 1}) > 0 else extent + start
    if not start:
        return 0
    if not isinstance(extent, int):
        return start if start > 0 else extent + start
    return min(max(start if start > 0 else extent + start, 0), extent)


def _along(x: Value, axis: int, *extents: Any) -> Value:
    """With that axis as several."""
    return lmc.reshape(x, [*x.shape[:axis], *extents, *x.shape[axis + 1 :]])


@operator("slice")
def take_slice(call: Call, x: Value, dim: int, start: Any, _: Any, step: int) -> Value:
    axis = axis_of(x, dim)
    size = call.shape[axis]
    if size == x.shape[axis]:  # Its start may lie outside an axis whose extent is not fixed.
        return x
    if step == 1 or size in (0, 1):
        return lmc.slice(x, axis, _start(x, axis, start), size)
    span = lmc.slice(x, axis, _start(x, axis, start), (size - 1) * step + 1)
    return lmc.slice(_along(lmc.pad(span, axis, 0, step - 1), axis, size, step), axis + 1, 0, 1)


@operator("select")
def select(_: Call, x: Value, dim: int, index: Any) -> Value:
    return lmc.slice(x, dim, _start(x, dim, index), 1)


@operator("slice_scatter")
def slice_scatter(
    call: Call, x: Value, part: Value, dim: int, start: Any, _: Any, step: int
) -> Value:
    axis = axis_of(x, dim)
    start, size = _start(x, axis, start), part.shape[axis]
    part = call.typed(part)
    if step > 1 and size not in (0, 1):
        spread = lmc.pad(_along(part, axis, size, 1), axis + 1, 0, step - 1)
        spread = lmc.reshape(spread, [*x.shape[:axis], size * step, *x.shape[axis + 1 :]])
        spread = lmc.slice(spread, axis, 0, (size - 1) * step + 1)
        place = positions(spread, axis)
        old = lmc.slice(x, axis, start, spread.shape[axis])
        part = lmc.select(lmc.quotient(place, step) * step == place, spread, old)
    end = start + part.shape[axis]
    parts = [lmc.slice(x, axis, 0, start), part, lmc.slice(x, axis, end, x.shape[axis] - end)]
    joined: Value = concatenate(call, parts, axis)
    return joined


@operator("select_scatter")
def select_scatter(call: Call, x: Value, part: Value, dim: int, index: Any) -> Value:
    return slice_scatter(call, x, unsqueeze(part, axis_of(x, dim)), dim, index, None, 1)


@operator("cat")
def concatenate(call: Call, parts: list[Value], dim: int) -> Any:
    parts = [call.typed(part) for part in parts if 0 not in part.shape]
    return lmc.concat(parts, dim) if parts else 0


@operator("constant_pad_nd")
def pad(call: Call, x: Value, margins: list[int], filler: Operand) -> Value:
    for place in range(len(margins) // 2):
        axis, (before, after) = -1 - place, margins[2 * place : 2 * place + 2]
        x = lmc.pad(x, axis, max(before, 0), max(after, 0), call.typed(filler))
        x = lmc.slice(x, axis, max(-before, 0), call.shape[axis])
    return x


@operator("repeat")
def repeat(call: Call, x: Value, counts: list[Any]) -> Value:
    shape = [1] * (len(counts) - rank(x)) + list(x.shape)
    x = lmc.reshape(x, [n for extent in shape for n in (1, extent)])
    x = lmc.broadcast(x, [n for pair in zip(counts, shape, strict=True) for n in pair])
    return lmc.reshape(x, call.shape)


@operator("roll")
def roll(call: Call, x: Value, shifts: list[int], dims: list[int]) -> Value:
    if not dims:
        flat = lmc.reshape(x, [math.prod(x.shape)])
        return lmc.reshape(roll(call, flat, shifts, [0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        extent = fixed(x.shape[dim])
        cut = -shift % max(extent, 1)
        x = concatenate(
            call, [lmc.slice(x, dim, cut, extent - cut), lmc.slice(x, dim, 0, cut)], dim
        )
    return x


def _diagonal_of(x: Value, offset: int, a: int, b: int) -> Value:
    return positions(x, b) - positions(x, a) == offset


@operator("tril")
def lower(call: Call, x: Value, offset: int) -> Value:
    return lmc.select(positions(x, -1) - positions(x, -2) <= offset, x, call.typed(0))


@operator("triu")
def upper(call: Call, x: Value, offset: int) -> Value:
    return lmc.select(positions(x, -1) - positions(x, -2) >= offset, x, call.typed(0))


def _to_last(x: Value, a: int, b: int) -> Value:
    a, b = axis_of(x, a), axis_of(x, b)
    return lmc.transpose(x, [*(axis for axis in range(rank(x)) if axis not in (a, b)), a, b])


@operator("diagonal")
def diagonal(call: Call, x: Value, offset: int, a: int, b: int) -> Value:
    x = _to_last(as_number(x), a, b)
    rows = lmc.sum(lmc.select(_diagonal_of(x, offset, -2, -1), x, 0), [-1])
    return lmc.slice(rows, -1, max(-offset, 0), call.shape[-1])


@operator("diagonal_scatter")
def diagonal_scatter(call: Call, x: Value, part: Value, offset: int, a: int, b: int) -> Value:
    a, b = axis_of(x, a), axis_of(x, b)
    before = max(-offset, 0)
    rows = lmc.pad(call.typed(part), -1, before, x.shape[a] - before - part.shape[-1])
    rows = unsqueeze(moved(rows, -1, a - (a > b)), b)
    return lmc.select(_diagonal_of(x, offset, a, b), rows, x)


@operator("diag_embed")
def embed_diagonal(call: Call, part: Value, offset: int, a: int, b: int) -> Value:
    return diagonal_scatter(call, lmc.zeros(call.shape, part.dtype), part, offset, a, b)
