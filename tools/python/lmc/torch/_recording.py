"""Records the loop over a traced step with lmc's builder."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

import lmc
from lmc import _core
from lmc.torch._operators import OPERATORS, Call
from lmc.torch._operators.division import floor_divide
from lmc.torch._operators.table import moved
from lmc.torch._running.function import APART, ENTRY, UNREACHED
from lmc.torch._tracing.dependence import live_nodes, reached_by_gradient, results_apart
from lmc.torch._tracing.families import PerRow, Scalar
from lmc.torch._tracing.graph import CARRY, CUSTOM, MOVES, OUTSIDE, SLICE, Graph, Meta, Ref, refs_in
from lmc.torch._tracing.tracer import StepError
from lmc.torch._types import SMALL_INTEGERS, Shape, computed_as, passed_as


class Loop(NamedTuple):
    """All but the step."""

    sequence_axes: tuple[int, ...]
    dim: int
    reverse: bool
    has_lengths: bool
    has_resets: bool
    has_reset_to: bool


class StepRecorder:
    """Records nodes when their values are first asked for, and after what they need."""

    def __init__(self, graph: Graph, entry: lmc.EntryPoint, batch: lmc.Dim | None) -> None:
        self.graph, self.entry, self.batch = graph, entry, batch
        self.values: dict[int, Sequence[lmc.Value]] = {}
        self.scalars: lmc.Value | None = None

    def give(self, kind: str, values: Sequence[lmc.Value | None]) -> None:
        places = self.graph.places_of(kind)
        self.values |= {i: [x] for i, x in zip(places, values, strict=True) if x is not None}

    def shape(self, meta: Meta) -> Shape:
        return list(self._resolved(meta.shape))

    def results(self, refs: Sequence[Ref]) -> list[lmc.Value]:
        needed, pending = set(), [ref.node for ref in refs]
        while pending:
            index = pending.pop()
            if index not in needed and index not in self.values:
                needed.add(index)
                pending += [ref.node for ref in refs_in(self._needs(index))]
        for index in sorted(needed):
            self.values[index] = self._record(index)
        return [self.values[ref.node][ref.index] for ref in refs]

    def _needs(self, index: int) -> Any:
        node = self.graph.nodes[index]
        if node.operator != CUSTOM:
            return node.arguments
        values, pairs, _ = node.arguments
        return values, tuple(x for x, _ in pairs)

    def _resolved(self, item: Any) -> Any:
        if isinstance(item, Ref):
            return self.values[item.node][item.index]
        if isinstance(item, PerRow) and self.batch is not None:
            return item.factor * self.batch
        if isinstance(item, Scalar) and self.scalars is not None:
            return lmc.reshape(lmc.slice(self.scalars, 0, item.index, 1), [])
        return [self._resolved(part) for part in item] if isinstance(item, tuple) else item

    def _record(self, index: int) -> Sequence[lmc.Value]:
        node = self.graph.nodes[index]
        if node.operator == CUSTOM:
            return self._record_custom(*node.arguments)
        shapes = [self.shape(meta) for meta in node.results]
        call = Call(self.entry, shapes[0], node.results[0].dtype)
        _core._set_origin(self.graph.origins[index])
        try:
            found = OPERATORS[node.operator](call, *self._resolved(node.arguments))
            found = found if isinstance(found, tuple | list) else [found]
            results = [
                _conformed(value, shape, computed_as(meta.dtype))
                for value, shape, meta in zip(found, shapes, node.results, strict=True)
            ]
            if call.dtype in SMALL_INTEGERS and node.operator not in MOVES:
                results[0] = _wrapped(results[0], torch.iinfo(call.dtype))
            return results
        except lmc.Error as error:
            raise StepError(
                f"lmc.torch.scan cannot take {self.graph.origins[index]}: {error}"
            ) from None
        finally:
            _core._set_origin("")

    def _record_custom(
        self, values: Sequence[Ref], pairs: Sequence[tuple[Ref, Ref]], cotangents: Ref
    ) -> list[lmc.Value]:
        """lmc's rule has one result, so several are joined."""
        outputs = self.results(values)
        inputs = self.results([x for x, _ in pairs])

        def apart(joined: lmc.Value) -> list[lmc.Value]:
            if len(outputs) == 1:
                return [joined]
            parts = []
            start: int | lmc.Dim = 0
            for y in outputs:
                part = lmc.slice(joined, -1, start, math.prod(y.shape[len(leading) :]))
                parts.append(lmc.cast(lmc.reshape(part, y.shape), y.dtype))
                start += part.shape[-1]
            return parts

        def backward(_: lmc.Value, cotangent: lmc.Value) -> list[lmc.Value]:
            self.values[cotangents.node] = apart(cotangent)
            gradients = self.results([gradient for _, gradient in pairs])
            return [lmc.cast(dx, x.dtype) for dx, x in zip(gradients, inputs, strict=True)]

        if not outputs:
            return []
        joined = outputs[0]
        leading = joined.shape[:1] if all(y.shape[:1] == joined.shape[:1] for y in outputs) else []
        if len(outputs) > 1:
            dtype = max(y.dtype for y in outputs)
            rows = [lmc.reshape(y, [*leading, math.prod(y.shape[len(leading) :])]) for y in outputs]
            joined = lmc.concat([lmc.cast(row, dtype) for row in rows])
        return apart(lmc.custom_gradient(joined, inputs, backward))


def _conformed(value: lmc.Value | float, shape: Shape, dtype: str) -> lmc.Value:
    """Operators leave it to this to repeat their result, and to add or drop axes of extent 1."""
    if not isinstance(value, lmc.Value):
        return lmc.constant(value, shape, dtype)
    value = lmc.cast(value, dtype)
    if [n for n in value.shape if n != 1] == [n for n in shape if n != 1]:
        return lmc.reshape(value, shape)
    return lmc.broadcast(value, shape)


def _wrapped(x: lmc.Value, limits: torch.iinfo) -> lmc.Value:
    period = lmc.constant(1 << limits.bits, [], x.dtype)
    return x - floor_divide(x - limits.min, period) * period


def record_loop(graph: Graph, loop: Loop, scalars: int, batch_size: int) -> lmc.Model:
    """The inputs are the carries, the sequences, the live tensors from outside, the scalars, and
    those of lengths, resets, reset_to and a seed that there are. Then come the loop's results."""
    builder = lmc.Builder()
    steps = builder.dimension("steps", 1)
    extents = (n for node in graph.nodes for meta in node.results for n in meta.shape)
    has_batch = any(isinstance(extent, PerRow) for extent in extents)
    batch = builder.dimension("batch", batch_size) if has_batch else None
    live = set(live_nodes(graph))

    def record(entry: lmc.EntryPoint) -> None:
        recorder = StepRecorder(graph, entry, batch)

        def take(name: str, meta: Meta, axis: int | None = None) -> lmc.Value:
            shape = recorder.shape(meta)
            if axis is None:
                return entry.input(name, shape, computed_as(meta.dtype))
            shape.insert(axis, steps)
            return moved(entry.input(name, shape, computed_as(meta.dtype)), axis, 0)

        carries = graph.metas_of(CARRY)
        init = [take(f"init{i}", meta) for i, meta in enumerate(carries)]
        slices = zip(graph.metas_of(SLICE), loop.sequence_axes, strict=True)
        xs = [take(f"xs{i}", meta, axis) for i, (meta, axis) in enumerate(slices)]
        outside = zip(graph.places_of(OUTSIDE), graph.metas_of(OUTSIDE), strict=True)
        read = [take(f"read{i}", meta) if i in live else None for i, meta in outside]
        recorder.give(OUTSIDE, read)
        recorder.scalars = entry.input("scalars", [scalars], "f64") if scalars else None

        options: dict[str, Any] = {}
        rows = next(iter(recorder.shape((carries or graph.metas_of(SLICE))[0])), batch_size)
        if loop.has_lengths:
            options["lengths"] = entry.input("lengths", [rows], "i32")
        if loop.has_resets:
            options["resets"] = entry.input("resets", [steps, rows], "bool")
            options["reset_to"] = [
                take(f"reset_to{i}", meta) if loop.has_reset_to else lmc.zeros(x.shape, x.dtype)
                for i, (meta, x) in enumerate(zip(carries, init, strict=True))
            ]

        def body(*arguments: lmc.Value) -> tuple[list[lmc.Value], list[lmc.Value]]:
            recorder.give(CARRY, arguments[: len(init)])
            recorder.give(SLICE, arguments[len(init) :])
            results = recorder.results(graph.carries + graph.emits)
            return results[: len(init)], results[len(init) :]

        finals, stacks = lmc.scan(init, xs, body, reverse=loop.reverse, steps=steps, **options)
        outputs = {f"carry{i}": final.named(f"carry{i}") for i, final in enumerate(finals)}
        for i, stack in enumerate(stacks):
            outputs[f"ys{i}"] = moved(stack.named(f"ys{i}"), 0, loop.dim % len(stack.shape))
        for (name, y), ref in zip(outputs.items(), graph.carries + graph.emits, strict=True):
            entry.output(name, lmc.cast(y, passed_as(graph.meta(ref).dtype)))

    builder.entry_point(ENTRY, record)
    builder.property(APART, json.dumps(results_apart(graph)))
    builder.property(UNREACHED, json.dumps(_unreached_inputs(graph, loop, live)))
    return _core._pure_function(builder.finish(), ENTRY, [])


def _unreached_inputs(graph: Graph, loop: Loop, live: set[int]) -> list[list[str]]:
    """For each result, the inputs that the plain loop's gradient of it would leave at None."""
    carries = graph.places_of(CARRY)
    nodes = {f"init{i}": node for i, node in enumerate(carries)}
    nodes |= {f"reset_to{i}": node for i, node in enumerate(carries) if loop.has_reset_to}
    nodes |= {f"xs{i}": node for i, node in enumerate(graph.places_of(SLICE))}
    nodes |= {f"read{node}": node for node in graph.places_of(OUTSIDE) if node in live}
    # A row that runs no step keeps its carry, and so does one that is reset last.
    is_masked = loop.has_lengths or loop.has_resets
    lasts = tuple(map(Ref, carries)) if is_masked else graph.carries
    reached = (reached_by_gradient(graph, ref) for ref in lasts + graph.emits)
    return [[name for name, node in nodes.items() if node not in each] for each in reached]


def matmul_types(graph: Graph) -> set[torch.dtype]:
    names = "matmul", "linear", "einsum", "mm", "bmm", "addmm", "convolution"
    nodes = (graph.nodes[index] for index in live_nodes(graph))
    return {node.results[0].dtype for node in nodes if node.operator in names}
