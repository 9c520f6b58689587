"""Lets traces that differ only in their batch, or in floats, share one plan."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from lmc.torch._tracing.graph import Graph

MOST_MEMBERS = 32


@dataclass(frozen=True)
class PerRow:
    """An integer that is this multiple of the batch."""

    factor: int


@dataclass(frozen=True)
class Scalar:
    """A float that is an input of the plan."""

    index: int


class Template(NamedTuple):
    graph: Graph  # with those two in the place of some numbers
    scalars: list[float]  # their present values


class Family:
    """The traces with one structure. Each new one is held against the earlier ones, number by
    number, so a template never stands for more than the trace that it was made from."""

    def __init__(self) -> None:
        self._members: list[tuple[int, list[Any]]] = []  # each one's batch and numbers
        self._changing: set[int] = set()

    def generalise(self, graph: Graph, batch: int) -> Template:
        numbers = graph.numbers()
        per_row: dict[int, int] = {}
        for other_batch, others in self._members:
            differing = [i for i, (a, b) in enumerate(zip(numbers, others, strict=True)) if a != b]
            integers = [i for i in differing if type(numbers[i]) is int]
            if all(numbers[i] * other_batch == others[i] * batch for i in integers) and all(
                numbers[i] % batch == 0 for i in integers
            ):
                per_row = per_row or {i: int(numbers[i]) // batch for i in integers}
                self._changing.update(
                    i for i in differing if i not in integers and not math.isnan(numbers[i])
                )
        self._members = [*self._members[:1], *self._members[1:][-MOST_MEMBERS:], (batch, numbers)]

        changing = sorted(self._changing)
        marks: dict[int, Any] = {i: PerRow(factor) for i, factor in per_row.items()}
        marks |= {place: Scalar(index) for index, place in enumerate(changing)}
        marked = iter(marks.get(i, number) for i, number in enumerate(numbers))
        return Template(graph.with_numbers(lambda _: next(marked)), [numbers[i] for i in changing])


@functools.lru_cache(256)
def _family(structure: Graph, step: object) -> Family:
    return Family()


def generalise(graph: Graph, batch: int, step: object) -> Template:
    """`step` tells the user's functions apart."""
    return _family(graph.with_numbers(type), step).generalise(graph, max(batch, 1))
