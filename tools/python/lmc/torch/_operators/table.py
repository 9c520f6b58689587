"""The table of operators, and what its entries share.

An entry takes a Call and then the arguments of the operator's schema, with a Value for each tensor.
Its result is cast and broadcast to the operator's, and may have other axes of extent 1. An extent
may be a Dim, and a float a scalar Value.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

import lmc
from lmc import Value
from lmc.torch._types import Shape, computed_as

Operand = Value | int | float
Entry = TypeVar("Entry", bound=Callable[..., Any])


class Call(NamedTuple):
    entry: lmc.EntryPoint
    shape: Shape  # of the first result
    dtype: torch.dtype

    def typed(self, x: Any) -> Any:
        """In the result's type."""
        return as_type(x, computed_as(self.dtype))

    def number(self, x: Any) -> Value:
        """Likewise, but lmc has no arithmetic on bools."""
        return as_number(self.typed(x))


OPERATORS: dict[str, Callable[..., Any]] = {}


def operator(*names: str) -> Callable[[Entry], Entry]:
    def add(entry: Entry) -> Entry:
        OPERATORS.update(dict.fromkeys(names, entry))
        return entry

    return add


def as_type(x: Any, dtype: str) -> Value:
    if isinstance(x, lmc.Dim):
        return lmc.extent_of(x, dtype)
    if isinstance(x, Value):
        return lmc.cast(x, dtype)
    return lmc.constant(x if dtype[0] == "f" else int(x != 0 if dtype == "bool" else x), [], dtype)


def as_number(x: Value) -> Value:
    return lmc.cast(x, "i32") if x.dtype == "bool" else x


def rank(x: Value) -> int:
    return len(x.shape)


def axis_of(x: Value, dim: int) -> int:
    return dim % max(rank(x), 1)


def fixed(extent: Any) -> int:
    if not isinstance(extent, int):
        raise lmc.Error(f"it needs the extent {extent} to be fixed")
    return extent


def unsqueeze(x: Value, axis: int) -> Value:
    shape = list(x.shape)
    shape.insert(axis % (len(shape) + 1), 1)
    return lmc.reshape(x, shape)


def moved(x: Value, source: int, destination: int) -> Value:
    """As in PyTorch, a scalar has an axis for whoever names one."""
    x = x if x.shape else unsqueeze(x, 0)
    order = [axis for axis in range(rank(x)) if axis != source % rank(x)]
    order.insert(destination % rank(x), source % rank(x))
    return lmc.transpose(x, order)


def positions(x: Value, axis: int) -> Value:
    """Each element's index along the axis."""
    return lmc.iota(x.shape, axis, "i64")
