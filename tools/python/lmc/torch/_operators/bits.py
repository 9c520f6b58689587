"""Operators on the bits of integers. lmc has none, but its products wrap, which shifts bits."""

from typing import Any

import torch

import lmc
from lmc import Value
from lmc.torch._operators.division import floor_divide
from lmc.torch._operators.table import Call, Operand, operator, unsqueeze
from lmc.torch._types import computed_as


def _powers(call: Call) -> tuple[list[int], int]:
    """What each bit is worth in the type that lmc computes in, and how many the result has."""
    width = 64 if call.dtype == torch.int64 else 32
    return [*(1 << i for i in range(width - 1)), -1 << (width - 1)], 8 * call.dtype.itemsize


def _common_bits(call: Call, a: Operand, b: Operand) -> Value:
    """Along a new axis, each bit is shifted into the sign."""
    powers, count = _powers(call)
    worth, to_sign = (
        lmc.constant_array(each[:count], computed_as(call.dtype)) for each in (powers, powers[::-1])
    )
    in_a, in_b = (unsqueeze(call.typed(x), -1) * to_sign < 0 for x in (a, b))
    return lmc.sum(lmc.select(in_a & in_b, worth, 0), [-1])


@operator("bitwise_and")
def both(call: Call, a: Operand, b: Operand) -> Any:
    return call.typed(a) & call.typed(b) if call.dtype == torch.bool else _common_bits(call, a, b)


@operator("bitwise_or")
def either(call: Call, a: Any, b: Any) -> Any:
    a, b = call.typed(a), call.typed(b)
    return a | b if call.dtype == torch.bool else a + b - _common_bits(call, a, b)


@operator("bitwise_xor")
def just_one(call: Call, a: Any, b: Any) -> Any:
    a, b = call.typed(a), call.typed(b)
    return a ^ b if call.dtype == torch.bool else a + b - 2 * _common_bits(call, a, b)


@operator("bitwise_not")
def inverted(call: Call, x: Value) -> Value:
    return ~x if call.dtype == torch.bool else -1 - x


def _factor(call: Call, places: Operand) -> Any:
    """2 ** places, or 0 if the type has no such bit."""
    powers, count = _powers(call)
    if isinstance(places, int):
        return call.typed(powers[places] if 0 <= places < count else 0)
    worth = lmc.constant_array(powers[:count], computed_as(call.dtype))
    is_chosen = unsqueeze(call.typed(places), -1) == lmc.iota([count], 0, worth.dtype)
    return lmc.sum(lmc.select(is_chosen, worth, 0), [-1])


@operator("bitwise_left_shift", "__lshift__")
def shift_left(call: Call, x: Operand, places: Operand) -> Any:
    return call.typed(x) * _factor(call, places)


@operator("bitwise_right_shift", "__rshift__")
def shift_right(call: Call, x: Any, places: Operand) -> Value:
    x, factor = call.typed(x), _factor(call, places)
    return lmc.select(factor > 0, floor_divide(x, factor), -call.typed(x < 0))
