"""Logarithms of probabilities. PyTorch's rules for them are right at 0 and 1 only in value."""

from collections.abc import Callable
from typing import Any

import lmc
from lmc import Value
from lmc.torch._operators.table import OPERATORS, Call, Operand, operator

# PyTorch's bounds in binary_cross_entropy. The second is 1e-12 in f32.
LOWEST_LOG = -100
LEAST_VARIANCE = 9.999999960041972e-13


def _times_log(log: Callable[[Value], Value], pole: int) -> Callable[..., Value]:
    def entry(call: Call, a: Operand, b: Operand) -> Value:
        x, y = (lmc.broadcast(call.typed(each), call.shape) for each in (a, b))

        def times_log(factor: Value) -> Value:
            return lmc.select((factor == 0) & (y == y), 0, factor * log(y))

        def backward(_: Value, dy: Value) -> list[Value]:
            dx = lmc.select((x == 0) & (y <= pole), 0, times_log(dy))
            return [dx, dy * x / (y - pole)]

        return lmc.custom_gradient(times_log(x), [x, y], backward)

    return entry


OPERATORS |= {"xlogy": _times_log(lmc.log, 0), "special_xlog1py": _times_log(lmc.log1p, -1)}


@operator("logit")
def logit(call: Call, x: Value, margin: Any) -> Value:
    """Unlike clamp, it has a gradient on a bound in every version of PyTorch."""
    p = call.typed(x)
    if margin is not None:
        low = call.typed(margin)
        p = lmc.select(p < low, low, lmc.select(p > 1 - low, 1 - low, p))
    return lmc.log(p / (1 - p))


@operator("binary_cross_entropy")
def binary_cross_entropy(call: Call, p: Value, target: Value, weight: Any, reduction: int) -> Value:
    p, target = call.typed(p), lmc.reshape(call.typed(target), p.shape)
    if_true, if_false = lmc.log(p), lmc.log1p(-p)

    def backward(_: Value, dy: Value) -> list[Value]:
        variance = lmc.maximum(p * (1 - p), LEAST_VARIANCE)
        return [dy * (p - target) / variance, dy * (if_false - if_true)]

    losses = (target - 1) * lmc.maximum(if_false, LOWEST_LOG)
    losses -= target * lmc.maximum(if_true, LOWEST_LOG)
    losses = lmc.custom_gradient(losses, [p, target], backward)
    losses = losses if weight is None else losses * call.typed(weight)
    return (lmc.mean, lmc.sum)[reduction - 1](losses) if reduction else losses
