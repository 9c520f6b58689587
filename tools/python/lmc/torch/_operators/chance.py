"""Random numbers. Each step draws anew, from a seed that PyTorch's generator gives each call."""

import itertools
import math
from typing import Any

import torch

import lmc
from lmc import Value
from lmc.torch._operators.indexing import top
from lmc.torch._operators.table import OPERATORS, Call, Operand, as_type, fixed, operator
from lmc.torch._types import Shape

SMALLEST_DRAW = 2.0**-25  # half the spacing of the draws


def _refuse_generator(arguments: tuple[Any, ...]) -> None:
    if any(isinstance(each, torch.Generator) for each in arguments):
        raise lmc.Error("lmc follows torch.manual_seed, and takes no generator")


def uniform(call: Call, shape: Shape | None = None) -> Value:
    """Above 0 and below 1."""
    return lmc.maximum(call.entry.random_uniform(shape or call.shape), SMALLEST_DRAW)


def standard_normal(call: Call) -> Any:
    radius = lmc.sqrt(-2 * lmc.log(uniform(call)))
    return call.typed(radius * lmc.cos(2 * math.pi * uniform(call)))


def _drawing(draw: Any) -> Any:
    def entry(call: Call, *arguments: Any) -> Any:
        _refuse_generator(arguments)
        return draw(call, *arguments)

    return entry


def _bernoulli(call: Call, x: Value, probability: Any = None, *_: Any) -> Value:
    return uniform(call) < as_type(x if probability is None else probability, "f32")


def _between(call: Call, _: Value, low: Operand, high: Operand, *__: Any) -> Any:
    return call.typed(low) + (call.typed(high) - call.typed(low)) * call.typed(uniform(call))


def _normal(call: Call, mean: Operand, deviation: Operand, *_: Any) -> Any:
    """As in PyTorch, no gradient reaches either."""
    return lmc.stop_gradient(call.typed(mean) + call.typed(deviation) * standard_normal(call))


def _geometric(call: Call, _: Value, probability: Operand, *__: Any) -> Value:
    """PyTorch 2.11's rule always gives 1 for a tensor of integers."""
    return lmc.floor(lmc.log(uniform(call)) / lmc.log1p(-as_type(probability, "f32"))) + 1


def _integers(call: Call, *arguments: Any) -> Value:
    bounds = arguments[isinstance(arguments[0], Value) :]
    numbers = itertools.takewhile(lambda each: isinstance(each, int | lmc.Dim | Value), bounds)
    low, high = [0, *map(fixed, numbers)][-2:]
    return _in_range(call, low, high)


def _refill(call: Call, _: Value, *options: Any) -> Value:
    """With no upper bound, random_ reaches the last integer that the type holds exactly."""
    *bounds, _generator = options
    low, high = [0, *(bounds or [None])][-2:]
    if high is None and call.dtype.is_floating_point:
        high = round(2 / torch.finfo(call.dtype).eps) + 1
    elif high is None:
        high = 2 if call.dtype == torch.bool else torch.iinfo(call.dtype).max + 1
    return _in_range(call, fixed(low), fixed(high))


def _in_range(call: Call, low: int, high: int) -> Value:
    if high - low > 1 << 16:
        raise lmc.Error("lmc draws integers from a range of at most 65,536")
    return low + lmc.cast(lmc.floor(lmc.cast(uniform(call), "f64") * (high - low)), "i64")


def _multinomial(call: Call, weights: Value, count: int, replaces: bool, *_: Any) -> Value:
    *rows, classes = weights.shape
    if count != 1 and not replaces:
        speeds = lmc.cast(weights, "f32") / -lmc.log(uniform(call, weights.shape))
        return top(call, speeds, count, -1, True, True)[1]
    waits = -lmc.log(uniform(call, [*rows, count, classes]))
    return lmc.argmax(lmc.reshape(lmc.cast(weights, "f32"), [*rows, 1, classes]) / waits)


DRAWS = {
    **dict.fromkeys(["rand", "rand_like"], lambda call, *_: uniform(call)),
    **dict.fromkeys(["randn", "randn_like"], lambda call, *_: standard_normal(call)),
    **dict.fromkeys(["randint", "randint_like"], _integers),
    "random": _refill,
    "bernoulli": _bernoulli,
    "uniform": _between,
    "normal": _normal,
    "normal_functional": lambda call, _, *parameters: _normal(call, *parameters),
    "exponential": lambda call, _, rate, *__: (
        call.typed(-lmc.log(uniform(call))) / call.typed(rate)
    ),
    "geometric": _geometric,
    "multinomial": _multinomial,
    "randperm": lambda call, count, *_: top(call, uniform(call), count, 0, True, True)[1],
}
OPERATORS |= {name: _drawing(draw) for name, draw in DRAWS.items()}


@operator("native_dropout")
def dropout(call: Call, x: Value, rate: Operand, is_training: bool | None) -> tuple[Value, Any]:
    if is_training is False:
        return x, 1
    is_kept = uniform(call) >= as_type(rate, "f32")
    scale = lmc.select(call.typed(rate) < 1, 1 / (1 - call.typed(rate)), 0)
    return x * lmc.select(is_kept, scale, 0), is_kept
