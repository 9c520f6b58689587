"""lmc.torch.scan under torch.compile.

Dynamo traces a step, between markers, into a graph whose inputs are all that the step reads. When
that graph runs, the part between the markers becomes the step of a scan. Dynamo fixes the shapes
and types that it sees, so a step that changes those of its carry has a part for each.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch._higher_order_ops.wrap import dynamo_bypassing_wrapper

from lmc.torch._tracing import trees
from lmc.torch._tracing.step import Step
from lmc.torch._tracing.tracer import StepError


@torch.compiler.allow_in_graph
def _step_starts(carries: list[Tensor], sequences: list[Tensor], dim: int, *_: Any) -> list[Tensor]:
    """Dynamo drops an autograd.Function's backward if no input requires a gradient, and a later
    step's carry may where the first does not. Extents are fixed, so parts share no symbols."""

    def like(x: Tensor, has_gradient: bool) -> Tensor:
        return x.new_empty([int(n) for n in x.shape], requires_grad=has_gradient).clone()

    slices = [like(x.select(dim, 0), x.requires_grad) for x in sequences]
    return [like(x, x.is_floating_point()) for x in carries] + slices


@torch.compiler.allow_in_graph
def _step_ends(
    carries: list[Tensor], emits: list[Tensor], first_emits: list[Tensor], like: Tensor, dim: int
) -> list[Tensor]:
    pairs = zip(emits, first_emits, strict=True)
    widest = [y.to(torch.promote_types(y.dtype, first.dtype)) for y, first in pairs]
    stacks = [y.unsqueeze(dim).repeat_interleave(like.shape[dim], dim) for y in widest]
    return [x.clone(memory_format=torch.contiguous_format) for x in carries + stacks]


@torch.compiler.assume_constant_result
def _draws_in_python() -> int:
    from torch._dynamo.symbolic_convert import InstructionTranslator

    return len(InstructionTranslator.current_tx().output.random_calls)


def _kinds(tensors: list[Tensor]) -> list[tuple[torch.Size, torch.dtype]]:
    return [(x.shape, x.dtype) for x in tensors]


def scan_in_graph(
    step: Step,
    init: Any,
    xs: Any,
    dim: int,
    reverse: bool,
    precision: str | None,
    lengths: Any,
    resets: Tensor | None,
    reset_to: Any,
) -> tuple[Any, Any]:
    firsts: list[Tensor] = []
    sequences: list[Tensor] = []
    fresh: list[Tensor] = []
    first_spec = trees.flatten(init, firsts, "init")
    slice_spec = trees.flatten(xs, sequences, "xs")
    trees.flatten(reset_to, fresh, "reset_to")
    rest = reverse, precision, lengths, resets, fresh

    def marked() -> tuple[Any, Any]:
        carries, spec = firsts, first_spec
        first_emits: list[Tensor] = []
        for _ in range(len(firsts) + 2):
            leaves = iter(_step_starts(carries, sequences, dim, *rest))
            carry, y = step(trees.unflatten(spec, leaves), trees.unflatten(slice_spec, leaves))
            nexts: list[Tensor] = []
            emits: list[Tensor] = []
            spec = trees.flatten(carry, nexts, "the carry that a step returns")
            emit_spec = trees.flatten(y, emits, "the y that a step returns")
            first_emits = first_emits or emits
            is_steady = _kinds(nexts) == _kinds(carries)  # Its nodes belong between the markers.
            results = iter(_step_ends(nexts, emits, first_emits, sequences[0], dim))
            if is_steady:
                break
            carries = nexts
        return trees.unflatten(spec, results), trees.unflatten(emit_spec, results)

    draws = _draws_in_python()
    carry, ys = dynamo_bypassing_wrapper(_as_scan, marked)
    if _draws_in_python() != draws:
        raise StepError("a step cannot draw a random number in Python: use torch.rand")
    return carry, ys


def _as_scan(module: fx.GraphModule) -> Callable[..., Any]:
    nodes = list(module.graph.nodes)
    starts, ends = (
        [i for i, node in enumerate(nodes) if node.target is marker]
        for marker in (_step_starts, _step_ends)
    )

    def run(*inputs: Any) -> Any:
        from lmc.torch._scan import run as scan

        outer = fx.Interpreter(module)
        outer.args_iter = iter(inputs)
        _evaluate(outer, nodes[: starts[0]])
        carries, sequences, dim, reverse, precision, lengths, resets, fresh = (
            outer.fetch_args_kwargs_from_env(nodes[starts[0]])[0]
        )
        firsts = _kinds(carries)

        def step(carry: list[Tensor], x: list[Tensor]) -> Any:
            part = 0 if _kinds(carry) == firsts else -1
            start, end = starts[part], ends[part]
            inner = fx.Interpreter(module)
            inner.env = outer.env | {nodes[start]: [*carry, *x]}
            _evaluate(inner, nodes[start + 1 : end])
            nexts, emits = inner.map_nodes_to_values(nodes[end].args[:2], nodes[end])
            return list(nexts), list(emits)

        reset_to = list(fresh) or None
        carry, ys = scan(
            step, list(carries), list(sequences), dim, reverse, precision, lengths, resets, reset_to
        )
        outer.env[nodes[ends[-1]]] = carry + ys
        _evaluate(outer, nodes[ends[-1] + 1 :])
        return outer.env[nodes[-1]]

    return run


def _evaluate(interpreter: fx.Interpreter, nodes: list[fx.Node]) -> None:
    for node in nodes:
        interpreter.env[node] = interpreter.run_node(node)
