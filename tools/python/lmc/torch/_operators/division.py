"""Division with its quotient rounded, and what that leaves."""

import math
from typing import Any

import lmc
from lmc import Value
from lmc.torch._operators.elementwise import is_negative, truncated
from lmc.torch._operators.table import Call, Operand, operator


def _halves(x: Value) -> tuple[Value, Value]:
    """Veltkamp's split. Each part has half of the digits, so the product of two is exact."""
    spread = x * (2.0**27 + 1 if x.dtype == "f64" else 2.0**12 + 1)
    high = spread - (spread - x)
    return high, x - high


def _less_product(x: Value, a: Value, b: Value) -> Value:
    """x - a * b without the product's rounding, which Dekker's method finds."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    return x - product - lmc.select(error == error, error, 0)  # A split may overflow.


def _float_fmod(a: Value, b: Value) -> Value:
    """It is exact for a quotient of up to twice the type's digits."""
    rest, unit = lmc.abs(a), lmc.abs(b)
    for _ in range(2):
        rest = _less_product(rest, lmc.round(rest / unit), unit)
    rest = lmc.select(rest < 0, rest + unit, rest)
    return lmc.select(lmc.abs(a) < unit, a, lmc.select(is_negative(a), -rest, rest))


def _opposes(rest: Value, b: Value) -> Value:
    return (rest != 0) & ((rest < 0) != (b < 0))


def floor_divide(a: Value, b: Value) -> Value:
    if a.dtype[0] != "f":
        toward_zero = lmc.quotient(a, b)
        return toward_zero - _opposes(a - toward_zero * b, b)
    # As in PyTorch, it agrees with the remainder, where a / b may round up to a whole number.
    rest = _float_fmod(a, b)
    near = (a - rest) / b - _opposes(rest, b)
    whole = lmc.floor(near) + (near - lmc.floor(near) > 0.5)
    return lmc.stop_gradient(lmc.select(b == 0, a / b, lmc.select(near == 0, 0 * (a / b), whole)))


def _truncating_divide(a: Value, b: Value) -> Value:
    return truncated(a / b) if a.dtype[0] == "f" else lmc.quotient(a, b)


@operator("div")
def divide(call: Call, a: Operand, b: Operand, rounding: str | None = None) -> Any:
    how: Any = {None: lmc.divide, "floor": floor_divide, "trunc": _truncating_divide}[rounding]
    return how(call.typed(a), call.typed(b))


@operator("floor_divide")
def divide_down(call: Call, a: Operand, b: Operand) -> Value:
    return floor_divide(call.typed(a), call.typed(b))


@operator("fmod")
def fmod(call: Call, a: Any, b: Any, rounding: str = "trunc") -> Value:
    a, b = call.typed(a), call.typed(b)
    if not call.dtype.is_floating_point:
        return lmc.subtract(a, divide(call, a, b, rounding) * b)
    is_exact = lmc.abs(a) <= lmc.abs(b) * (2.0**104 if a.dtype == "f64" else 2.0**46)
    rest = lmc.select(is_exact, _float_fmod(a, b), math.nan)
    if rounding == "floor":
        rest = lmc.select(_opposes(rest, b), rest + b, rest)
    inputs = [lmc.broadcast(each, call.shape) for each in (a, b)]
    return lmc.custom_gradient(rest, inputs, lambda _, dy: [dy, -dy * divide(call, a, b, rounding)])


@operator("remainder")
def remainder(call: Call, a: Operand, b: Operand) -> Value:
    return fmod(call, a, b, "floor")
