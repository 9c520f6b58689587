"""Operators that address one tensor by the integers in another."""

import functools
import math
from typing import Any

import lmc
from lmc import Value
from lmc.torch._operators.division import divide
from lmc.torch._operators.elementwise import WIDTHS
from lmc.torch._operators.reductions import product
from lmc.torch._operators.table import (
    Call,
    Operand,
    as_number,
    as_type,
    axis_of,
    fixed,
    moved,
    operator,
    positions,
    rank,
    unsqueeze,
)

# topk sorts an axis of which it takes at least one element in so many.
SHARE_TO_SORT = 32


def take_along(x: Value, dim: int, indices: Value) -> Value:
    """The two have the same extents along all other axes."""
    rows, wanted = unsqueeze(moved(x, dim, -1), -2), moved(indices, dim, -1)
    return moved(lmc.pick(lmc.broadcast(rows, [*wanted.shape, x.shape[dim]]), wanted), -1, dim)


def _cropped(x: Value, like: Value, but: int | None = None) -> Value:
    for axis, extent in enumerate(like.shape):
        x = x if axis == but else lmc.slice(x, axis, 0, extent)
    return x


def _checked(indices: Value, extent: Any) -> Value:
    """The lookup reports one that is out of range."""
    return lmc.gather(lmc.iota([extent], 0, "i64"), indices)


def _shared(found: Value, x: Value, is_tied: Value, axes: list[int]) -> Value:
    """What was found in x along the axes, with its gradient in equal shares for those that tie."""
    if x.dtype[0] != "f":
        return found
    count = lmc.sum(lmc.cast(is_tied, x.dtype), axes, keep_axes=True)
    return lmc.custom_gradient(
        found, [x], lambda _, dy: [lmc.select(is_tied, lmc.reshape(dy, count.shape) / count, 0)]
    )


@operator("gather")
def gather(_: Call, x: Value, dim: int, indices: Value, __: bool) -> Value:
    return take_along(_cropped(x, indices, axis_of(x, dim)), dim, indices) if x.shape else x


@operator("flip")
def flip(_: Call, x: Value, dims: list[int]) -> Value:
    for dim in dims if x.shape else ():
        x = take_along(x, dim, as_type(x.shape[dim] - 1, "i64") - positions(x, dim))
    return x


@operator("embedding")
def embedding(_: Call, table: Value, ids: Value, padding: int, by_count: bool, __: bool) -> Value:
    if by_count:
        raise lmc.Error("lmc does not scale an embedding's gradient by frequency")
    rows = lmc.gather(table, ids)
    if padding < 0:
        return rows
    return lmc.select(unsqueeze(ids == padding, -1), lmc.stop_gradient(rows), rows)


@operator("index_select")
def index_select(_: Call, x: Value, dim: int, indices: Value) -> Value:
    indices = lmc.reshape(indices, [math.prod(indices.shape)])
    return moved(lmc.gather(moved(x, dim, 0), indices), 0, dim) if x.shape else x


class Indexed:
    """x[indices], with the indexed axes as one in front."""

    def __init__(self, x: Value, indices: list[Value | None]) -> None:
        given = {axis: each for axis, each in enumerate(indices) if each is not None}
        if any(each.dtype == "bool" for each in given.values()):
            raise lmc.Error("a mask gives a shape that depends on its values: use torch.where")
        others = [axis for axis in range(rank(x)) if axis not in given]
        self.order = [*given, *others]
        self.ordered = lmc.transpose(x, self.order)
        self.rest = [x.shape[axis] for axis in others]
        self.table = lmc.reshape(self.ordered, [math.prod(x.shape[i] for i in given), *self.rest])
        self.rows = as_type(0, "i64")
        for axis, each in given.items():
            extent, each = as_type(x.shape[axis], "i64"), lmc.cast(each, "i64")
            each = lmc.select(each < 0, each + extent, each)
            self.rows = self.rows * extent + _checked(each, x.shape[axis])
        # As in NumPy, the indices' axes go in front unless the indexed ones are neighbours.
        first, count = min(given), rank(self.rows)
        before = first if max(given) - first + 1 == len(given) else 0
        rest = list(range(count, count + len(others)))
        self.result_order = [*rest[:before], *range(count), *rest[before:]]

    def restored(self, table: Value) -> Value:
        return lmc.transpose(lmc.reshape(table, self.ordered.shape), _inverse(self.order))


def _inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


@operator("index", "_unsafe_index")
def index(_: Call, x: Value, indices: list[Value | None]) -> Value:
    indexed = Indexed(x, indices)
    return lmc.transpose(lmc.gather(indexed.table, indexed.rows), indexed.result_order)


def _scattered(x: Value, dim: int, indices: Value, updates: Value, adds: bool) -> Value:
    """Indices and updates have x's extents along all other axes. The last of several wins."""
    hits = unsqueeze(moved(indices, dim, -1), -2) == lmc.iota([x.shape[dim], 1], 0, "i64")
    is_taken = hits
    if not adds:
        order = lmc.select(hits, positions(hits, -1), -1)
        is_taken = hits & (order == lmc.max(order, [-1], keep_axes=True))
    terms = lmc.select(is_taken, unsqueeze(moved(as_number(updates), dim, -1), -2), 0)
    sums = moved(lmc.sum(terms, [-1]), -1, dim)
    if adds:
        return lmc.cast(x, sums.dtype) + sums
    is_hit = moved(lmc.max(lmc.cast(hits, "i32"), [-1]), -1, dim) > 0
    return lmc.select(is_hit, lmc.cast(sums, x.dtype), x)


def _aligned(call: Call, x: Value, dim: int, indices: Value, source: Operand) -> list[Value]:
    """x, and the indices and updates with its extents along all other axes."""
    x, indices = (each if each.shape else unsqueeze(each, 0) for each in (x, indices))
    updates = call.typed(source)
    updates = _cropped(updates, indices) if updates.shape else lmc.broadcast(updates, indices.shape)
    indices = _checked(indices, x.shape[dim])
    for axis, extent in enumerate(x.shape):
        if axis != axis_of(x, dim):
            margin = extent - indices.shape[axis]
            indices, updates = (
                lmc.pad(indices, axis, 0, margin, -1),
                lmc.pad(updates, axis, 0, margin),
            )
    return [x, indices, updates]


@operator("scatter")
def scatter(
    call: Call, x: Value, dim: int, indices: Value, source: Operand, how: Any = None
) -> Value:
    if how == "multiply":
        return scatter_reduce(call, x, dim, indices, source, "prod", True)
    x, indices, updates = _aligned(call, x, dim, indices, source)
    return _scattered(x, dim, indices, updates, adds=how is not None)


operator("scatter_add")(functools.partial(scatter, how="add"))


@operator("scatter_reduce")
def scatter_reduce(
    call: Call, x: Value, dim: int, indices: Value, source: Operand, how: str, includes_x: bool
) -> Value:
    """Each element of x reduces a row of all the updates and itself, of which some are taken."""
    x, indices, updates = (moved(each, dim, -1) for each in _aligned(call, x, dim, indices, source))
    hits = unsqueeze(indices, -2) == lmc.iota([x.shape[-1], 1], 0, "i64")
    count = lmc.sum(lmc.cast(hits, "i32"), [-1], keep_axes=True)
    own, keeps = unsqueeze(x, -1), count >= 0 if includes_x else count == 0
    is_taken = lmc.concat([hits, keeps])
    own = lmc.select(keeps, own, lmc.stop_gradient(own))
    terms = as_number(lmc.concat([lmc.broadcast(unsqueeze(updates, -2), hits.shape), own]))
    if how == "prod":
        found = product(call, lmc.select(is_taken, terms, 1), -1)
    elif how in ("sum", "mean"):
        found = lmc.sum(lmc.select(is_taken, terms, 0), [-1], keep_axes=True)
        if how == "mean":
            rounding = None if call.dtype.is_floating_point else "floor"
            found = divide(call, found, count + keeps, rounding)
    else:
        best, worst = (lmc.max, lmc.min) if how == "amax" else (lmc.min, lmc.max)
        filler = math.inf * (-1 if how == "amax" else 1)
        rest = filler if x.dtype[0] == "f" else worst(terms, [-1], keep_axes=True)
        found = best(lmc.select(is_taken, terms, rest), [-1], keep_axes=True)
        # As in PyTorch, x counts among those that tie even if it is not included.
        found = _shared(found, terms, (terms == found) & lmc.concat([hits, count >= 0]), [-1])
    return moved(lmc.reshape(found, x.shape), -1, dim)


@operator("index_put", "_unsafe_index_put")
def index_put(call: Call, x: Value, indices: list[Any], source: Value, adds: bool) -> Value:
    *leading, mask = indices
    if mask is not None and mask.dtype == "bool" and all(each is None for each in leading):
        if math.prod(source.shape) != 1:
            raise lmc.Error("through a mask, lmc can assign only one number: use torch.where")
        mask = lmc.reshape(mask, [*mask.shape, *[1] * (rank(x) - rank(mask) - len(leading))])
        number = call.typed(lmc.reshape(source, []))
        return lmc.select(mask, x + number if adds else number, x)
    indexed = Indexed(x, indices)
    shape = [*indexed.rows.shape, *indexed.rest]
    wanted = [shape[axis] for axis in indexed.result_order]
    source = lmc.reshape(source, source.shape[max(rank(source) - len(wanted), 0) :])
    updates = lmc.transpose(
        lmc.broadcast(call.typed(source), wanted), _inverse(indexed.result_order)
    )
    flat = [math.prod(indexed.rows.shape), *indexed.rest]
    rows = lmc.broadcast(lmc.reshape(indexed.rows, [flat[0], *[1] * len(indexed.rest)]), flat)
    return indexed.restored(_scattered(indexed.table, 0, rows, lmc.reshape(updates, flat), adds))


@operator("sort")
def sort(_: Call, x: Value, *options: Any) -> tuple[Value, Value]:
    """Each element's rank is the count of those before it, so the time is quadratic."""
    dim, is_descending = options[-2:]
    x = x if x.shape else unsqueeze(x, 0)
    rows = moved(lmc.stop_gradient(x), dim, -1)
    own, other = unsqueeze(rows, -1), unsqueeze(rows, -2)
    low, high = (own, other) if is_descending else (other, own)
    is_tied = (own == other) | ((own != own) & (other != other))
    is_earlier = positions(is_tied, -1) < positions(is_tied, -2)
    comes_first = (low < high) | ((low == low) & (high != high)) | (is_tied & is_earlier)
    ranks = unsqueeze(lmc.sum(lmc.cast(comes_first, "i64"), [-1]), -2)
    order = lmc.select(ranks == positions(is_tied, -2), positions(is_tied, -1), 0)
    indices = moved(lmc.sum(order, [-1]), -1, dim)
    return take_along(x, dim, indices), indices


@operator("topk")
def top(call: Call, x: Value, count: int, dim: int, is_largest: bool, _: bool) -> list[Value]:
    """A few of a long axis, such as a vocabulary, are found one by one."""
    rows = moved(lmc.stop_gradient(x), dim, -1)
    extent = rows.shape[-1]
    if x.dtype[0] != "f" or not isinstance(extent, int) or not 0 < count * SHARE_TO_SORT < extent:
        return [lmc.slice(each, dim, 0, count) for each in sort(call, x, dim, is_largest)]
    # NaN is the largest. `tiers` settles what the keys leave equal, and is 0 for those found.
    is_nan = rows != rows
    keys = lmc.select(is_nan, math.inf, rows) * (1 if is_largest else -1)
    tiers = 1 + lmc.cast(is_nan if is_largest else ~is_nan, "i32")
    found = []
    for _round in range(count):
        best = lmc.max(lmc.select(tiers > 0, keys, -math.inf), [-1], keep_axes=True)
        found.append(unsqueeze(lmc.argmax(lmc.select(keys == best, tiers, 0)), -1))
        tiers = lmc.select(lmc.iota(rows.shape, -1) == found[-1], 0, tiers)
    indices = moved(lmc.concat(found), -1, dim)
    return [take_along(x, dim, indices), indices]


@operator("kthvalue")
def kth_smallest(call: Call, x: Value, place: int, dim: int, _: bool) -> list[Value]:
    return [lmc.slice(each, dim, place - 1, 1) for each in sort(call, x, dim, False)]


@operator("median")
def median(call: Call, x: Value, dim: int | None = None, *_: Any) -> Any:
    """Of an axis with a NaN, it is the last in order, which is a NaN."""
    if dim is None:
        found = lmc.reshape(median(call, lmc.reshape(x, [math.prod(x.shape)]), 0)[0], [])
        return _shared(found, x, (x == found) | (x != x), list(range(rank(x))))
    rows = moved(x, dim, -1)
    extent = fixed(rows.shape[-1])
    has_nan = lmc.sum(lmc.cast(rows != rows, "i32"), [-1], keep_axes=True) > 0
    return [
        lmc.select(has_nan, *(lmc.slice(each, -1, i, 1) for i in (extent - 1, (extent - 1) // 2)))
        for each in sort(call, rows, -1, False)
    ]


@operator("searchsorted")
def search(call: Call, ordered: Value, x: Operand, _: bool, is_right: bool, *options: Any) -> Value:
    side, order = options
    if order is not None:
        raise lmc.Error("lmc takes no sorter: sort the sequence first")
    wanted = x if isinstance(x, Value) else as_type(x, "f64")
    common = max(wanted.dtype, ordered.dtype, key=WIDTHS.index)
    wanted = unsqueeze(lmc.cast(wanted, common), -1)
    rows = unsqueeze(lmc.cast(ordered, common), -2)
    is_after = rows > wanted if is_right or side == "right" else rows >= wanted
    return lmc.sum(call.typed(~is_after), [-1])
