"""The exponential of a small matrix."""

import math

import lmc
from lmc import Value
from lmc.torch._operators.linalg import LARGEST_MATRIX
from lmc.torch._operators.table import Call, fixed, operator, positions

# Up to that norm, Taylor's series of that degree is exact in f64, and so is its gradient.
SERIES_NORM, DEGREE = 0.25, 12
MOST_SQUARINGS = 18


@operator("linalg_matrix_exp")
def exponential(_: Call, a: Value) -> Value:
    """By scaling and squaring, in f64 since each squaring doubles the error.

    A matrix whose norm needs more squarings gives NaN.
    """
    if fixed(a.shape[-1]) > LARGEST_MATRIX:
        raise lmc.Error(f"lmc takes matrices of at most {LARGEST_MATRIX} rows, not {a.shape[-1]}")
    a = lmc.cast(a, "f64")
    column_sums = lmc.sum(lmc.abs(lmc.stop_gradient(a)), [-2], keep_axes=True)
    norm = lmc.max(column_sums, [-1], keep_axes=True)
    scale = lmc.select(
        norm <= SERIES_NORM * 2**MOST_SQUARINGS, lmc.constant(1, [], "f64"), math.nan
    )
    is_halved = [norm > SERIES_NORM * 2**i for i in range(MOST_SQUARINGS)]
    for each in is_halved:
        scale = lmc.select(each, scale / 2, scale)
    a, identity = a * scale, lmc.cast(positions(a, -1) == positions(a, -2), "f64")
    found = identity + a / DEGREE
    for power in range(DEGREE - 1, 0, -1):
        found = identity + a @ found / power
    for each in is_halved:
        found = lmc.select(each, found @ found, found)
    return found
