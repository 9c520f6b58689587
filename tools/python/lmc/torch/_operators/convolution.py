"""Convolution, pooling and other sliding windows."""

from functools import partial
from typing import Any

import lmc
from lmc import Value
from lmc.torch._operators.table import OPERATORS, Call, fixed, operator, unsqueeze


@operator("convolution")
def convolution(call: Call, x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    stride, padding, dilation, is_transposed, output_padding, groups = options
    x, weight, bias = call.typed(x), call.typed(weight), None if bias is None else call.typed(bias)
    shared = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if is_transposed:
        return lmc.transposed_convolution(x, weight, bias, output_padding=output_padding, **shared)
    return lmc.convolution(x, weight, bias, **shared)


def _for_each(axes: int, size: list[int]) -> list[int]:
    return list(size) * (axes // len(size))


def max_pool(axes: int, _: Call, x: Value, size: list[int], *options: Any) -> tuple[Value, Value]:
    stride, padding, dilation, ceil_mode = options
    shared = {"stride": stride, "padding": padding, "dilation": dilation, "ceil_mode": ceil_mode}
    size = _for_each(axes, size)
    return lmc.max_pool(x, size, **shared), lmc.max_pool_indices(x, size, **shared)


def average_pool(axes: int, _: Call, x: Value, size: list[int], *options: Any) -> Value:
    names = "stride", "padding", "ceil_mode", "count_include_pad", "divisor"
    return lmc.average_pool(x, _for_each(axes, size), **dict(zip(names, options, strict=True)))


# PyTorch pools along one axis as along two.
for count in 2, 3:
    OPERATORS[f"max_pool{count}d_with_indices"] = partial(max_pool, count)
    OPERATORS[f"avg_pool{count}d"] = partial(average_pool, count)


@operator("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(_: Call, x: Value, counts: list[int]) -> tuple[Value, Value]:
    pairs = list(zip(map(fixed, x.shape[-len(counts) :]), counts, strict=True))
    if any(count == 0 or extent % count for extent, count in pairs):
        raise lmc.Error(f"its sizes {counts} must divide the last axes of {x.shape}")
    size = [extent // count for extent, count in pairs]
    return lmc.max_pool(x, size), lmc.max_pool_indices(x, size)


@operator("unfold")
def windows(_: Call, x: Value, dim: int, size: int, step: int) -> Value:
    return lmc.sliding_windows(x if x.shape else unsqueeze(x, 0), dim, size, step)
