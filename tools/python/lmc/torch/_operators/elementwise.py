"""Operators on each element alone."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

import lmc
from lmc import Value
from lmc.torch._operators.table import OPERATORS, Call, Operand, as_type, operator

WIDTHS = ["bool", "i32", "i64", "f32", "f64"]


def _without_slope(rounding: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: rounding(x) if x.dtype[0] == "f" else x


def _ceil(x: Value) -> Value:
    return -lmc.floor(-x)


def truncated(x: Value) -> Value:
    return lmc.select(x < 0, _ceil(x), lmc.floor(x))


def _sign(x: Value) -> Value:
    return lmc.cast(x > 0, x.dtype) - lmc.cast(x < 0, x.dtype)


def is_negative(x: Value) -> Value:
    """So is -0.0."""
    return (x < 0) | (1 / x < 0) if x.dtype[0] == "f" else x < 0


def _hypotenuse(a: Value, b: Value) -> Value:
    """In units of the longer side, no square overflows or vanishes."""
    longer = lmc.stop_gradient(lmc.maximum(lmc.abs(a), lmc.abs(b)))
    unit = lmc.select((longer > 0) & (longer < math.inf), longer, 1)
    a, b = a / unit, b / unit
    return unit * lmc.sqrt(a * a + b * b)


# The operands have the result's type.
IN_RESULT_TYPE: dict[str, Callable[..., Value]] = {
    **{
        name: getattr(lmc, name)
        for name in (
            *("abs", "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "sin", "cos", "erf"),
            *("tanh", "sigmoid", "relu", "silu"),
        )
    },
    "neg": lambda x: -x,
    "reciprocal": lambda x: 1 / x,
    "exp2": lambda x: lmc.exp(x * math.log(2)),
    "log2": lambda x: lmc.log(x) / math.log(2),
    "log10": lambda x: lmc.log(x) / math.log(10),
    "tan": lambda x: lmc.sin(x) / lmc.cos(x),
    "sinh": lambda x: (lmc.expm1(x) - lmc.expm1(-x)) / 2,
    "cosh": lambda x: (lmc.exp(x) + lmc.exp(-x)) / 2,
    "atanh": lambda x: (lmc.log1p(x) - lmc.log1p(-x)) / 2,
    "mish": lambda x: x * lmc.tanh(lmc.softplus(x)),
    "hypot": _hypotenuse,
    "floor": _without_slope(lmc.floor),
    "ceil": _without_slope(_ceil),
    "trunc": _without_slope(truncated),
    "logical_and": lmc.logical_and,
    "logical_or": lmc.logical_or,
    "logical_xor": lmc.logical_xor,
    "logical_not": lmc.logical_not,
}
# Likewise, but a bool becomes a number.
IN_ORDER: dict[str, Callable[..., Value]] = {
    "maximum": lmc.maximum,
    "minimum": lmc.minimum,
    "fmax": lambda a, b: lmc.select((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: lmc.select((a <= b) | (b != b), a, b),
    "sign": _sign,
    "sgn": _sign,
}
COMPARISONS: dict[str, Callable[..., Value]] = {
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "signbit": is_negative,
    "isnan": lambda x: x != x,
    "isinf": lambda x: lmc.abs(lmc.cast(x, "f64")) == math.inf,
}


def _in_result_type(function: Callable[..., Value], call: Call, *operands: Operand) -> Value:
    return function(*map(call.typed, operands))


def _in_order(function: Callable[..., Value], call: Call, *operands: Operand) -> Value:
    return function(*map(call.number, operands))


def _compare(function: Callable[..., Value], _: Call, *operands: Any) -> Value:
    """As in PyTorch, a scalar widens the others only if it is of a higher kind."""

    def width(x: Any) -> int:
        if isinstance(x, Value):
            return WIDTHS.index(x.dtype)
        return {bool: 0, float: 3}.get(type(x), 2)

    tensors = [x for x in operands if isinstance(x, Value)]
    widest = max(map(width, [x for x in tensors if x.shape] or tensors))
    if widest < WIDTHS.index("f32"):
        widest = max(map(width, operands))
    return function(*(as_type(x, WIDTHS[widest]) for x in operands))


OPERATORS |= {name: functools.partial(_in_result_type, f) for name, f in IN_RESULT_TYPE.items()}
OPERATORS |= {name: functools.partial(_in_order, f) for name, f in IN_ORDER.items()}
OPERATORS |= {name: functools.partial(_compare, f) for name, f in COMPARISONS.items()}


def is_one(x: Operand) -> bool:
    return not isinstance(x, Value) and x == 1


def scaled(call: Call, x: Operand, factor: Operand) -> Value:
    value: Value = call.typed(x)
    return value if is_one(factor) else value * call.typed(factor)


@operator("add")
def add(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Any:
    if call.dtype == torch.bool:
        return call.typed(a) | (call.typed(b) if alpha else call.typed(False))
    return call.typed(a) + scaled(call, b, alpha)


@operator("sub")
def subtract(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Any:
    return call.typed(a) - scaled(call, b, alpha)


@operator("rsub")
def subtract_from(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Any:
    return subtract(call, b, a, alpha)


@operator("mul")
def multiply(call: Call, a: Operand, b: Operand) -> Any:
    a, b = call.typed(a), call.typed(b)
    return lmc.logical_and(a, b) if call.dtype == torch.bool else lmc.multiply(a, b)


def _integer_power(base: Value, exponent: Value, bits: int) -> Value:
    """By squaring. As in PyTorch, a negative exponent gives 0 unless the base is 1 or -1."""
    found = lmc.cast((exponent >= 0) | (lmc.abs(base) == 1), base.dtype)
    for _ in range(bits):
        half = lmc.quotient(exponent, 2)
        found *= lmc.select(exponent == 2 * half, 1, base)
        base, exponent = base * base, half
    return found


@operator("pow")
def power(call: Call, base: Operand, exponent: Operand) -> Any:
    x = call.typed(base)
    if not isinstance(exponent, Value):
        if exponent == 0:
            return 1
        if exponent in (1, 2, 3) or (x.dtype[0] != "f" and exponent > 0):
            return functools.reduce(lmc.multiply, [x] * int(exponent))
        if exponent in (0.5, -0.5):
            return lmc.sqrt(x) if exponent > 0 else lmc.rsqrt(x)
    if x.dtype[0] != "f":
        return _integer_power(x, call.typed(exponent), 8 * call.dtype.itemsize)
    return lmc.pow(x, call.typed(exponent))


@operator("round")
def round_to(_: Call, x: Value, decimals: int = 0) -> Value:
    if x.dtype[0] != "f":
        return x
    return lmc.round(x * 10.0**decimals) / 10.0**decimals


@operator("fake_quantize_per_tensor_affine_cachemask")
@operator("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def fake_quantize(
    call: Call, x: Value, scale: Any, zero: Any, *options: Any
) -> tuple[Value, Value]:
    """As in PyTorch, the scale and the result are f32 whatever x is."""
    *is_enabled, low, high = options
    scale, zero = as_type(scale, "f32"), call.typed(zero)
    level = lmc.round(x * call.typed(1 / scale)) + zero
    is_inside = (level >= low) & (level <= high)
    y = call.typed(as_type(lmc.clamp(level, low, high) - zero, "f32") * scale)
    y = lmc.custom_gradient(y, [x], lambda _, dy: [lmc.select(is_inside, dy, 0)])
    return lmc.select(is_enabled[0] != 0, y, x) if is_enabled else y, is_inside


@operator("lerp")
def lerp(call: Call, start: Value, end: Value, weight: Operand) -> Any:
    return start + call.typed(weight) * (end - start)


@operator("where")
def where(call: Call, condition: Value, a: Operand, b: Operand) -> Value:
    return lmc.select(condition, call.typed(a), call.typed(b))


@operator("masked_fill")
def masked_fill(call: Call, x: Value, mask: Value, filler: Operand) -> Value:
    return where(call, mask, filler, x)


@operator("clamp", "clamp_min")
def clamp(call: Call, x: Value, low: Any = None, high: Any = None) -> Value:
    low, high = (None if bound is None else call.number(bound) for bound in (low, high))
    return lmc.clamp(call.number(x), low, high)


@operator("clamp_max")
def clamp_max(call: Call, x: Value, high: Operand) -> Value:
    return clamp(call, x, None, high)


@operator("hardtanh")
def hardtanh(call: Call, x: Value, low: Any, high: Any) -> Value:
    """Unlike clamp, it has no gradient on a bound."""
    low, high = call.typed(low), call.typed(high)
    return lmc.select(x <= low, low, lmc.select(x >= high, high, x))


@operator("hardsigmoid")
def hardsigmoid(call: Call, x: Value) -> Value:
    return (hardtanh(call, x, -3, 3) + 3) / 6


@operator("hardswish")
def hardswish(call: Call, x: Value) -> Value:
    return x * hardsigmoid(call, x)


@operator("leaky_relu", "_prelu_kernel")
def leaky_relu(call: Call, x: Value, slope: Operand) -> Value:
    return lmc.select(x > 0, x, x * call.typed(slope))


@operator("elu")
def elu(call: Call, x: Value, alpha: Operand, scale: Operand, input_scale: Operand) -> Value:
    below = lmc.expm1(scaled(call, lmc.select(x > 0, 0, x), input_scale))
    return scaled(call, lmc.select(x > 0, x, scaled(call, below, alpha)), scale)


@operator("celu")
def celu(call: Call, x: Value, alpha: Operand) -> Value:
    return elu(call, x, alpha, 1, 1 / alpha)


@operator("gelu")
def gelu(_: Call, x: Value, approximate: str) -> Value:
    return lmc.gelu_tanh(x) if approximate == "tanh" else lmc.gelu(x)


@operator("softplus")
def softplus(call: Call, x: Value, beta: Operand, threshold: Operand) -> Value:
    z = scaled(call, x, beta)
    curve = lmc.softplus(z) if is_one(beta) else lmc.softplus(z) / call.typed(beta)
    return lmc.select(z > call.typed(threshold), x, curve)


@operator("log_sigmoid_forward")
def log_sigmoid(_: Call, x: Value) -> tuple[Value, float]:
    return lmc.log_sigmoid(x), 0.0


@operator("logaddexp")
def logaddexp(call: Call, a: Value, b: Value) -> Value:
    a, b = call.typed(a), call.typed(b)
    larger, smaller = lmc.select(a < b, b, a), lmc.select(a < b, a, b)
    gap = lmc.select((a == b) & (lmc.abs(a) == math.inf), 0, smaller - larger)
    return larger + lmc.log1p(lmc.exp(gap))


@operator("_to_copy", "clone", "alias")
def copy(_: Call, x: Value, *__: Any) -> Value:
    return x


@operator("_to_rounded")
def cast_as_written(call: Call, x: Value, *_: Any) -> Value:
    """Unlike autocast's casts, one that the user wrote does round."""
    narrow = {torch.float16: "f16", torch.bfloat16: "bf16"}.get(call.dtype)
    return lmc.cast(x, narrow) if narrow else x


@operator("copy", "fill")
def copy_from(_: Call, __: Value, source: Operand, *___: Any) -> Operand:
    return source


@operator("detach")
def detach(_: Call, x: Value) -> Value:
    return lmc.stop_gradient(x)


@operator("overwrite")
def overwrite(_: Call, old: Value, new: Value) -> Value:
    """A change that autograd does not see."""
    return lmc.custom_gradient(new, [old], lambda _, dy: [dy]) if old.dtype[0] == "f" else new
