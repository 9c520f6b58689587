"""Functions of each element for which lmc has no op, as series and iterations."""

import functools
import math
from typing import Any

import lmc
from lmc import Value
from lmc.torch._operators.elementwise import is_negative
from lmc.torch._operators.table import Call, operator

# B(2), B(4) and so on. From SHIFT up, Stirling's series needs no more for f64.
BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6
SHIFT = 8
ERF_SLOPE = 2 / math.sqrt(math.pi)  # at zero
WINITZKI = 0.147


@operator("atan2")
def angle(call: Call, y: Any, x: Any) -> Value:
    y, x = (lmc.broadcast(call.typed(each), call.shape) for each in (y, x))
    rise, run = lmc.abs(y), lmc.abs(x)
    is_steep = rise > run
    slope = lmc.select(is_steep, run / rise, rise / run)
    slope = lmc.select(rise == run, lmc.cast(rise > 0, x.dtype), slope)
    found = math.pi / 4 * slope
    for _ in range(3 if x.dtype == "f64" else 2):  # Each round cubes the error, at first 0.07.
        sine, cosine = lmc.sin(found), lmc.cos(found)
        found += (slope * cosine - sine) / (cosine + slope * sine)
    found = lmc.select(is_steep, math.pi / 2 - found, found)
    found = lmc.select(is_negative(x), math.pi - found, found)

    def backward(_: Value, dy: Value) -> list[Value]:
        squared = x * x + y * y
        scale = lmc.select(squared == 0, 0, dy / squared)
        return [scale * x, -scale * y]

    return lmc.custom_gradient(lmc.select(is_negative(y), -found, found), [y, x], backward)


@operator("atan")
def arctangent(call: Call, x: Value) -> Value:
    return angle(call, x, 1)


@operator("asin")
def arcsine(call: Call, x: Value) -> Value:
    x = call.typed(x)
    return angle(call, x, lmc.sqrt((1 - x) * (1 + x)))


@operator("acos")
def arccosine(call: Call, x: Value) -> Value:
    x = call.typed(x)
    return angle(call, lmc.sqrt((1 - x) * (1 + x)), x)


@operator("asinh")
def area_sine(call: Call, x: Value) -> Value:
    x = call.typed(x)
    size = lmc.abs(x)
    found = lmc.log1p(size + size * (size / (1 + lmc.sqrt(1 + x * x))))
    found = lmc.select(size > 1e9, lmc.log(size) + math.log(2), found)  # The square may overflow.
    return lmc.custom_gradient(
        lmc.select(x < 0, -found, found), [x], lambda _, dy: [dy * lmc.rsqrt(1 + x * x)]
    )


@operator("acosh")
def area_cosine(call: Call, x: Value) -> Value:
    x = call.typed(x)
    return lmc.log1p(x - 1 + lmc.sqrt(x - 1) * lmc.sqrt(x + 1))


@operator("sinc")
def sinc(call: Call, x: Value) -> Value:
    turn = math.pi * lmc.select(x == 0, 1, call.typed(x))
    return lmc.select(x == 0, 1, lmc.sin(turn) / turn)


def _scaled_tail(x: Value) -> Value:
    """erfc(|x|) exp(x^2), as an integral by the midpoint rule, with a term for its pole."""
    size = lmc.abs(x)
    spacing, count = (0.5, 12) if x.dtype == "f64" else (0.7, 6)
    squares = [((i + 0.5) * spacing) ** 2 for i in range(count)]
    integral = sum(math.exp(-square) / (square / size + size) for square in squares)
    pole = 2 * lmc.exp(x * x) / (1 + lmc.exp(2 * math.pi / spacing * size))
    return lmc.select(size < math.pi / spacing, pole, 0) + 2 * spacing / math.pi * integral


@operator("erfc")
def complementary_error(call: Call, x: Value) -> Value:
    x = call.typed(x)
    bell = lmc.exp(-x * x)
    found = lmc.select(x < 0.5, 1 - lmc.erf(x), bell * _scaled_tail(x))
    return lmc.custom_gradient(found, [x], lambda _, dy: [-ERF_SLOPE * bell * dy])


@operator("special_erfcx")
def scaled_complementary_error(call: Call, x: Value) -> Value:
    x = call.typed(x)
    tail = _scaled_tail(x)
    found = lmc.select(x < 0, 2 * lmc.exp(x * x) - tail, tail)
    return lmc.custom_gradient(found, [x], lambda y, dy: [(2 * x * y - ERF_SLOPE) * dy])


@operator("special_log_ndtr")
def log_normal_cdf(call: Call, x: Value) -> Value:
    """Far above zero, PyTorch's rule for it has a NaN gradient."""
    x = call.typed(x)
    t = -x * math.sqrt(0.5)
    scaled = scaled_complementary_error(call, t)
    above = lmc.log1p(-lmc.exp(-t * t) * _scaled_tail(t) / 2)
    found = lmc.select(x < 0, lmc.log(scaled / 2) - t * t, above)
    return lmc.custom_gradient(found, [x], lambda _, dy: [math.sqrt(2 / math.pi) / scaled * dy])


@operator("erfinv")
def inverse_error(call: Call, x: Value) -> Value:
    """Winitzki's estimate, and then Halley's method. Near 1, only erfc has the digits for that."""
    x = call.typed(x)
    size, depth = lmc.abs(x), -lmc.log1p(-x * x)
    middle = 2 / (math.pi * WINITZKI) - depth / 2
    found = lmc.sqrt(lmc.sqrt(middle * middle + depth / WINITZKI) - middle)
    found = lmc.select(size < 0.1, size / ERF_SLOPE, found)
    for _ in range(3 if x.dtype == "f64" else 2):
        growth = lmc.exp(found * found)
        in_tail = (1 - size) * growth - _scaled_tail(found)
        step = lmc.select(size < 0.5, (lmc.erf(found) - size) * growth, in_tail) / ERF_SLOPE
        found -= step / (1 + found * step)
    found = lmc.select(size == 1, math.inf, found) * lmc.sign(x)
    return lmc.custom_gradient(found, [x], lambda y, dy: [lmc.exp(y * y) / ERF_SLOPE * dy])


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    """They are of x, of its square, and so on."""
    first, *rest = coefficients
    return x * (first + _polynomial(x, rest) if rest else first)


def _reflected(x: Value) -> tuple[Value, Value]:
    """For a negative x, 1 - x and an angle that is like pi x."""
    is_below = x < 0
    return lmc.select(is_below, 1 - x, x), math.pi * lmc.select(is_below, x - lmc.round(x), 0.5)


@operator("digamma")
def digamma(call: Call, x: Value) -> Value:
    near, turn = _reflected(call.typed(x))
    far = near + SHIFT
    series = _polynomial(1 / (far * far), [b / (2 * n) for n, b in enumerate(BERNOULLI, 1)])
    found = lmc.log(far) - 0.5 / far - series - sum(1 / (near + i) for i in range(SHIFT))
    below = lmc.select(turn == 0, math.nan, found - math.pi * lmc.cos(turn) / lmc.sin(turn))
    return lmc.select(x < 0, below, found)


@operator("lgamma")
def log_gamma(call: Call, x: Value) -> Value:
    x = call.typed(x)
    near, turn = _reflected(x)
    far = near + SHIFT
    terms = [b / (2 * n * (2 * n - 1)) for n, b in enumerate(BERNOULLI, 1)]
    found = far * _polynomial(1 / (far * far), terms) + math.log(2 * math.pi) / 2
    # Gamma(near) is Gamma(far) over the factors between them. As shares of far, none overflows.
    shares = functools.reduce(lmc.multiply, [(near + i) / far for i in range(SHIFT)])
    found += (near - 0.5) * lmc.log(far) - far - lmc.log(shares)
    found = lmc.select(x < 0, lmc.log(math.pi / lmc.abs(lmc.sin(turn))) - found, found)
    found = lmc.select(lmc.abs(x) == math.inf, math.inf, found)
    return lmc.custom_gradient(found, [x], lambda _, dy: [dy * digamma(call, x)])
