"""PyTorch's rules for operands of uint8, int8 and int16, which lmc computes as int32."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lmc.torch._types import SMALL_INTEGERS

# Wrapping their result is not the same as wrapping their operands first.
CLAMPS = {"clamp", "clamp_min", "clamp_max"}
WRAP_OPERANDS = {
    *("eq", "ne", "lt", "le", "gt", "ge", "maximum", "minimum", "fmax", "fmin", *CLAMPS),
    *("floor_divide", "remainder", "fmod"),
    *("bitwise_left_shift", "bitwise_right_shift", "__lshift__", "__rshift__"),
}
# Which argument may be a mask, or a list with masks.
MASKS = {"where": 0, "index": 1, "index_put": 1}


def as_pytorch_reads(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
    """An index of uint8 is a mask. A scalar takes the type of its neighbour, so -1 may be 255."""
    if name in MASKS:
        return [_as_mask(x) if i == MASKS[name] else x for i, x in enumerate(args)]
    wraps = name in WRAP_OPERANDS or (name == "div" and kwargs.get("rounding_mode"))
    if not wraps or SMALL_INTEGERS.isdisjoint(map(_dtype, args)):
        return args
    dtype = min((torch.result_type(args[0], x) for x in args[1:] if x is not None), key=_is_small)
    if not _is_small(dtype):
        return args
    limits = torch.iinfo(dtype)

    def wrapped(x: Any) -> Any:
        if type(x) is int and name not in CLAMPS:
            return (x - limits.min) % (1 << limits.bits) + limits.min
        return x.to(dtype) if isinstance(x, Tensor) and not x.dim() else x

    return [wrapped(x) for x in args]


def _as_mask(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return [_as_mask(each) for each in x]
    return x.bool() if _dtype(x) == torch.uint8 else x


def _dtype(x: Any) -> torch.dtype | None:
    return x.dtype if isinstance(x, Tensor) else None


def _is_small(dtype: torch.dtype) -> bool:
    return dtype in SMALL_INTEGERS
