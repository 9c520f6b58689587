"""Matmuls, and the inverses and factors of small matrices."""

from typing import Any, NamedTuple

import lmc
from lmc import Value
from lmc.torch._operators.elementwise import scaled
from lmc.torch._operators.table import Call, Operand, fixed, moved, operator, positions, rank

# Elimination is written out for each column.
LARGEST_MATRIX = 32


@operator("matmul", "mm", "bmm", "mv", "dot", "vdot")
def matmul(call: Call, a: Value, b: Value) -> Value:
    return lmc.matmul(call.typed(a), call.typed(b))


@operator("addmm")
def add_matmul(call: Call, bias: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    product = scaled(call, matmul(call, a, b), alpha)
    ignores_bias = not isinstance(beta, Value) and beta == 0
    return product if ignores_bias else product + scaled(call, bias, beta)


@operator("linear")
def linear(call: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    product = matmul(call, x, lmc.transpose(weight) if rank(weight) == 2 else weight)
    return product if bias is None else product + call.typed(bias)


@operator("einsum")
def einsum(call: Call, equation: str, operands: list[Value], *_: Any) -> Value:
    return lmc.einsum(equation, *map(call.typed, operands))


def _transposed(a: Value) -> Value:
    return moved(a, -1, -2)


def _side(a: Value) -> int:
    if fixed(a.shape[-1]) > LARGEST_MATRIX:
        raise lmc.Error(f"lmc factors matrices of at most {LARGEST_MATRIX} rows, not {a.shape[-1]}")
    return fixed(a.shape[-1])


class Elimination(NamedTuple):
    inverse: Value
    sign: Value  # of the determinant, with two axes of extent 1
    log_size: Value
    failure: Value  # LAPACK's info: the first column with no pivot, from 1, or else 0


def _first_failure(earlier: Value, fails: Value, column: int) -> Value:
    return lmc.select((earlier == 0) & fails, column + 1, earlier)


def eliminate(a: Value) -> Elimination:
    """Gauss and Jordan's, with partial pivoting. Rows stay in place, so it needs no lookup."""
    side, a = _side(a), lmc.stop_gradient(a)
    both = lmc.concat([a, lmc.cast(positions(a, -1) == positions(a, -2), a.dtype)])
    row = lmc.iota([*a.shape[:-1], 1], -2)
    is_used = row < 0
    pivot_rows: list[Value] = []
    sign = log_size = lmc.zeros([*a.shape[:-2], 1, 1], a.dtype)
    sign, failure = sign + 1, lmc.zeros(sign.shape, "i32")

    def row_of(is_chosen: Value, matrix: Value) -> Value:
        return lmc.sum(lmc.select(is_chosen, matrix, 0), [-2], keep_axes=True)

    for column in range(side):
        entries = lmc.slice(both, -1, column, 1)
        best = lmc.argmax(_transposed(lmc.select(is_used, -1, lmc.abs(entries))))
        best = lmc.reshape(best, sign.shape)
        is_pivot = row == best
        pivot = row_of(is_pivot, entries)
        scaled_row = row_of(is_pivot, both) / pivot
        both = lmc.select(is_pivot, scaled_row, both - entries * scaled_row)
        for earlier in pivot_rows:
            sign = lmc.select(earlier > best, -sign, sign)
        sign, log_size = sign * lmc.sign(pivot), log_size + lmc.log(lmc.abs(pivot))
        failure = _first_failure(failure, pivot == 0, column)
        is_used |= is_pivot
        pivot_rows.append(best)
    right = lmc.slice(both, -1, side, side)
    inverse = lmc.concat([row_of(row == best, right) for best in pivot_rows], -2)
    return Elimination(inverse, sign, lmc.select(failure > 0, -float("inf"), log_size), failure)


def invert(a: Value) -> Elimination:
    """Its inverse has a gradient."""

    def backward(y: Value, dy: Value) -> list[Value]:
        return [-(_transposed(y) @ dy @ _transposed(y))]

    found = eliminate(a)
    return found._replace(inverse=lmc.custom_gradient(found.inverse, [a], backward))


@operator("linalg_inv_ex")
def inverse(_: Call, a: Value, __: bool) -> tuple[Value, Value]:
    found = invert(a)
    return found.inverse, found.failure


@operator("_linalg_solve_ex")
def solve(_: Call, a: Value, b: Value, is_left: bool, __: bool) -> tuple[Value, int, int, Value]:
    found = invert(a)
    if rank(b) == 1 or b.shape == a.shape[:-1]:
        return found.inverse @ lmc.reshape(b, [*b.shape, 1]), 0, 0, found.failure
    return found.inverse @ b if is_left else b @ found.inverse, 0, 0, found.failure


@operator("linalg_solve_triangular")
def solve_triangular(
    _: Call, a: Value, b: Value, is_upper: bool, is_left: bool, is_unit: bool
) -> Value:
    row, column = positions(a, -2), positions(a, -1)
    a = lmc.select(row <= column if is_upper else row >= column, a, 0)
    a = lmc.select(row == column, 1, a) if is_unit else a
    return invert(a).inverse @ b if is_left else b @ invert(a).inverse


@operator("_linalg_slogdet")
def log_determinant(_: Call, a: Value) -> tuple[Value, Value, int, int]:
    found = eliminate(a)
    log_size = lmc.custom_gradient(
        found.log_size, [a], lambda _, dy: [dy * _transposed(found.inverse)]
    )
    return found.sign, log_size, 0, 0


@operator("_linalg_det")
def determinant(_: Call, a: Value) -> tuple[Value, int, int]:
    """As in PyTorch, a singular matrix of several rows has a gradient of zero."""
    if _side(a) == 1:
        return a, 0, 0
    found = eliminate(a)

    def backward(y: Value, dy: Value) -> list[Value]:
        return [lmc.select(found.failure > 0, 0, dy * y * _transposed(found.inverse))]

    return lmc.custom_gradient(found.sign * lmc.exp(found.log_size), [a], backward), 0, 0


@operator("linalg_cholesky_ex")
def cholesky(_: Call, a: Value, is_upper: bool, __: bool) -> tuple[Value, Value]:
    """It reads one triangle. PyTorch shares the gradient between both."""
    rest = _transposed(a) if is_upper else a
    rest = lmc.custom_gradient(rest, [a], lambda _, dy: [(dy + _transposed(dy)) / 2])
    columns, failure = [], lmc.zeros([*a.shape[:-2], 1, 1], "i32")
    for index in range(_side(a)):
        entries = lmc.slice(rest, -1, index, 1)
        pivot = lmc.slice(entries, -2, index, 1)
        column = entries * lmc.rsqrt(pivot)
        failure = _first_failure(failure, ~(pivot > 0), index)
        columns.append(lmc.select(positions(column, -2) >= index, column, 0))
        rest = rest - columns[-1] * _transposed(columns[-1])
    lower = lmc.concat(columns)
    return _transposed(lower) if is_upper else lower, failure
