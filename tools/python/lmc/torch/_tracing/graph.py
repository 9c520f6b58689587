"""A traced step, as plain data that can be compared with another."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch


@dataclass(frozen=True)
class Ref:
    """One result of a node."""

    node: int
    index: int = 0


class Meta(NamedTuple):
    shape: tuple[Any, ...]
    dtype: torch.dtype


class Node(NamedTuple):
    operator: str
    arguments: tuple[Any, ...]  # in the order of the operator's schema
    results: tuple[Meta, ...]


# Nodes that are not operators. The first three have no arguments, and come in this order.
CARRY, SLICE, OUTSIDE = "<carry>", "<slice>", "<outside>"
# The outputs of a torch.autograd.Function. Its arguments are their values, each input with its
# gradient, and the node of their cotangents. The nodes from that one on are the backward pass.
CUSTOM, COTANGENTS = "<custom>", "<cotangents>"
# The commonest operators whose results are elements of their first operand.
MOVES = {
    *("slice", "select", "view", "_unsafe_view", "permute", "transpose", "t", "squeeze"),
    *("unsqueeze", "expand", "clone", "alias", "detach", "index", "index_select", "gather"),
}


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    carries: tuple[Ref, ...]  # the next ones
    emits: tuple[Ref, ...]
    origins: tuple[str, ...] = field(compare=False)  # "softmax at model.py:41", for each node
    # -0.0 equals 0.0, so without these two graphs that divide by them would be equal too.
    signs_of_zeros: tuple[float, ...] = field(init=False)

    def __post_init__(self) -> None:
        zeros = (x for x in _leaves(self.nodes) if isinstance(x, float) and x == 0)
        object.__setattr__(self, "signs_of_zeros", tuple(math.copysign(1, x) for x in zeros))

    def meta(self, ref: Ref) -> Meta:
        return self.nodes[ref.node].results[ref.index]

    def places_of(self, kind: str) -> list[int]:
        return [i for i, node in enumerate(self.nodes) if node.operator == kind]

    def metas_of(self, kind: str) -> list[Meta]:
        return [self.meta(Ref(place)) for place in self.places_of(kind)]

    def with_emits_as_wide_as(self, other: "Graph") -> "Graph":
        """A stack has the widest type among its steps."""
        nodes, emits = list(self.nodes), list(self.emits)
        for place, (ref, others) in enumerate(zip(self.emits, other.emits, strict=True)):
            shape, own = self.meta(ref)
            if (dtype := torch.promote_types(own, other.meta(others).dtype)) != own:
                emits[place] = Ref(len(nodes))
                nodes.append(Node("_to_copy", (ref,), (Meta(shape, dtype),)))
        origins = self.origins + ("",) * (len(nodes) - len(self.nodes))
        return Graph(tuple(nodes), self.carries, tuple(emits), origins)

    def numbers(self) -> list[int | float]:
        """Every extent and every number among the arguments."""
        found: list[int | float] = []
        self.with_numbers(found.append)
        return found

    def with_numbers(self, replace: Callable[[Any], Any]) -> "Graph":
        def visit(item: Any) -> Any:
            if isinstance(item, tuple):
                parts = [visit(part) for part in item]
                return tuple(parts) if type(item) is tuple else type(item)(*parts)
            return replace(item) if type(item) in (int, float) else item

        return Graph(visit(self.nodes), self.carries, self.emits, self.origins)


def _leaves(item: Any) -> Iterator[Any]:
    if isinstance(item, tuple):
        for part in item:
            yield from _leaves(part)
    else:
        yield item


def refs_in(item: Any) -> Iterator[Ref]:
    return (leaf for leaf in _leaves(item) if isinstance(leaf, Ref))


def frozen(item: Any) -> Any:
    """Lists become tuples, and NaN becomes the one that equals itself in a tuple."""
    if isinstance(item, Sequence) and not isinstance(item, str):
        return tuple(frozen(part) for part in item)
    return math.nan if isinstance(item, float) and math.isnan(item) else item
