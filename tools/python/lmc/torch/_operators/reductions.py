"""Operators that combine the elements along an axis."""

import math
from collections.abc import Callable
from typing import Any

import lmc
from lmc import Value
from lmc.torch._operators.table import (
    OPERATORS,
    Call,
    as_number,
    as_type,
    axis_of,
    fixed,
    moved,
    operator,
    positions,
    rank,
    unsqueeze,
)

# Up to this extent, a running sum is one masked sum, which needs no loop of its own.
LONGEST_MASKED_SUM = 256


def axes_of(x: Value, dims: Any) -> list[int]:
    """None, an empty list and a dtype in its place all mean every axis."""
    dims = [dims] if type(dims) is int else dims if isinstance(dims, list) else []
    return [axis_of(x, dim) for dim in dims if x.shape] if dims else list(range(rank(x)))


def _over(reduce: Callable[[Value, list[int]], Value]) -> Callable[..., Value]:
    return lambda call, x, dims=None, *_: reduce(call.number(x), axes_of(x, dims))


OPERATORS |= {
    "sum": _over(lmc.sum),
    "mean": _over(lmc.mean),
    "amax": _over(lmc.max),
    "amin": _over(lmc.min),
    "any": _over(lambda x, axes: lmc.sum(x, axes) > 0),
    "all": _over(lambda x, axes: lmc.sum(as_number(x == 0), axes) == 0),
    "logsumexp": _over(lmc.logsumexp),
    "_softmax": lambda call, x, dim, _: lmc.softmax(call.typed(x), dim) if x.shape else 1,
    "_log_softmax": lambda call, x, dim, _: lmc.log_softmax(call.typed(x), dim) if x.shape else 0,
}


@operator("_safe_softmax")
def attention_weights(call: Call, x: Value, dim: int, _: Any) -> Value:
    """A row that is all masked has no weights, and no gradient."""
    x = call.typed(x)
    is_masked = lmc.max(lmc.stop_gradient(x), [dim], keep_axes=True) == -math.inf
    return lmc.select(is_masked, 0, lmc.softmax(lmc.select(is_masked, 0, x), dim))


@operator("argmax")
def argmax(_: Call, x: Value, dim: int | None, *__: Any) -> Value:
    rows = lmc.reshape(x, [math.prod(x.shape)]) if dim is None or not x.shape else moved(x, dim, -1)
    return lmc.argmax(as_number(rows))


@operator("argmin")
def argmin(call: Call, x: Value, dim: int | None, *_: Any) -> Value:
    return argmax(call, -as_number(x), dim)


def _extreme(reduce: Callable[..., Value], find: Callable[..., Value]) -> Callable[..., Any]:
    """Along an axis, only the element that it names gets a gradient."""

    def entry(call: Call, x: Value, dim: int | None = None, *_: Any) -> Any:
        if dim is None:
            return reduce(as_number(x))
        indices = find(call, x, dim)
        rows = moved(as_number(x), dim, -1)
        is_found = lmc.iota(rows.shape, -1) == unsqueeze(indices, -1)
        return lmc.sum(lmc.select(is_found, rows, 0), [-1]), indices

    return entry


OPERATORS |= {"max": _extreme(lmc.max, argmax), "min": _extreme(lmc.min, argmin)}


@operator("var_mean")
def variance_and_mean(
    _: Call, x: Value, dims: Any, correction: Any, __: bool
) -> tuple[Value, Value]:
    axes = axes_of(x, dims)
    mean = lmc.mean(x, axes, keep_axes=True)
    count = as_type(math.prod(x.shape[axis] for axis in axes), x.dtype)
    freedom = lmc.maximum(count - as_type(1 if correction is None else correction, x.dtype), 0)
    return lmc.sum((x - mean) * (x - mean), axes) / freedom, mean


@operator("var")
def variance(call: Call, *arguments: Any) -> Value:
    return variance_and_mean(call, *arguments)[0]


@operator("std")
def deviation(call: Call, *arguments: Any) -> Value:
    squared = variance(call, *arguments)
    return lmc.select(squared == 0, 0, lmc.sqrt(lmc.select(squared == 0, 1, squared)))


@operator("linalg_vector_norm")
def norm(call: Call, x: Value, order: float, dims: Any, *_: Any) -> Value:
    x, axes = call.typed(x), axes_of(x, dims)
    if order == 2:
        return lmc.norm(x, axes)
    if order in (0, 1):
        return lmc.sum(lmc.abs(x) if order else call.typed(x != 0), axes)
    if math.isinf(order):
        return (lmc.max if order > 0 else lmc.min)(lmc.abs(x), axes)
    total = lmc.sum(lmc.abs(x) ** order, axes)
    root = lmc.select(total == 0, 1, total) ** (1 / order)
    return lmc.select(total == 0, 0 if order > 0 else math.inf, root)


@operator("native_layer_norm")
def layer_norm(
    call: Call, x: Value, shape: list[int], gain: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, Value, Value]:
    width = math.prod(shape)
    rows = lmc.reshape(call.typed(x), [*x.shape[: -len(shape)], width])
    gain = call.typed(1) if gain is None else lmc.reshape(call.typed(gain), [width])
    y = lmc.reshape(lmc.layer_norm(rows, gain, epsilon), x.shape)
    spread, mean = variance_and_mean(call, rows, [-1], 0, True)
    return y if bias is None else y + call.typed(bias), mean, lmc.rsqrt(spread + epsilon)


def _prefixes(x: Value, dim: int, filler: float) -> Value:
    """[..., n, n], whose row i has the elements up to i along the axis, and then the filler."""
    rows = moved(x, dim, -1)
    terms = lmc.broadcast(unsqueeze(rows, -2), [*rows.shape, rows.shape[-1]])
    return lmc.select(positions(terms, -1) <= positions(terms, -2), terms, filler)


@operator("cumsum")
def running_sum(call: Call, x: Value, dim: int, *_: Any) -> Any:
    x = call.typed(x)
    if not x.shape or fixed(x.shape[dim]) > LONGEST_MASKED_SUM:
        return lmc.cumsum(x, dim) if x.shape else x
    return moved(lmc.sum(_prefixes(x, dim, 0), [-1]), -1, dim)


@operator("logcumsumexp")
def running_logsumexp(call: Call, x: Value, dim: int) -> Value:
    return moved(lmc.logsumexp(_prefixes(call.typed(x), dim, -math.inf), [-1]), -1, dim)


def _running_extreme(beats: Callable[[Value, Value], Value]) -> Callable[..., Any]:
    """Each round doubles the elements that one has met. Of equals, the later wins."""

    def entry(_: Call, x: Value, dim: int) -> list[Value]:
        rows, reach = moved(as_number(x), dim, -1), 1
        best, extent = [rows, positions(rows, -1)], fixed(rows.shape[-1])
        while reach < extent:
            others = [
                lmc.pad(lmc.slice(each, -1, 0, extent - reach), -1, reach, 0) for each in best
            ]
            own, other = best[0], others[0]
            loses = beats(other, own) | ((other != other) & (own == own))
            loses &= positions(rows, -1) >= reach
            best = [lmc.select(loses, *pair) for pair in zip(others, best, strict=True)]
            reach *= 2
        return [moved(each, -1, dim) for each in best]

    return entry


OPERATORS |= {"cummax": _running_extreme(Value.__gt__), "cummin": _running_extreme(Value.__lt__)}


@operator("cumprod")
def running_product(call: Call, x: Value, dim: int, *_: Any) -> Any:
    """Each round doubles the factors that an element has."""
    x, reach = call.number(x), 1
    while x.shape and reach < fixed(x.shape[dim]):
        x = x * lmc.pad(lmc.slice(x, dim, 0, x.shape[dim] - reach), dim, reach, 0, 1)
        reach *= 2
    return x


@operator("prod")
def product(call: Call, x: Value, dims: Any = None, *_: Any) -> Any:
    for axis in axes_of(x, dims):
        x = lmc.slice(running_product(call, x, axis), axis, x.shape[axis] - 1, 1)
    return x
