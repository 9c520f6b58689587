"""lmc.torch.scan under torch.compile.

Dynamo traces one step, between two markers, into a graph whose inputs are all that the step reads.
When that graph runs, the part between the markers becomes the step of a scan.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch._higher_order_ops.wrap import dynamo_bypassing_wrapper

from lmc.torch._tracing import trees
from lmc.torch._tracing.step import Step


@torch.compiler.allow_in_graph
def _first_step(carries: list[Tensor], sequences: list[Tensor], dim: int, *_: Any) -> list[Tensor]:
    return [x.clone() for x in carries] + [x.select(dim, 0).clone() for x in sequences]


@torch.compiler.allow_in_graph
def _all_steps(carries: list[Tensor], emits: list[Tensor], like: Tensor, dim: int) -> list[Tensor]:
    stacks = [y.unsqueeze(dim).repeat_interleave(like.shape[dim], dim) for y in emits]
    return [x.clone(memory_format=torch.contiguous_format) for x in carries + stacks]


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
    carries: list[Tensor] = []
    sequences: list[Tensor] = []
    fresh: list[Tensor] = []
    carry_spec = trees.flatten(init, carries, "init")
    slice_spec = trees.flatten(xs, sequences, "xs")
    trees.flatten(reset_to, fresh, "reset_to")
    rest = reverse, precision, lengths, resets, fresh

    def marked() -> tuple[Any, Any]:
        leaves = iter(_first_step(carries, sequences, dim, *rest))
        carry, y = step(trees.unflatten(carry_spec, leaves), trees.unflatten(slice_spec, leaves))
        nexts: list[Tensor] = []
        emits: list[Tensor] = []
        next_spec = trees.flatten(carry, nexts, "the carry that a step returns")
        emit_spec = trees.flatten(y, emits, "the y that a step returns")
        results = iter(_all_steps(nexts, emits, sequences[0], dim))
        return trees.unflatten(next_spec, results), trees.unflatten(emit_spec, results)

    carry, ys = dynamo_bypassing_wrapper(_as_scan, marked)
    return carry, ys


def _as_scan(module: fx.GraphModule) -> Callable[..., Any]:
    nodes = list(module.graph.nodes)
    first, last = (
        next(i for i, node in enumerate(nodes) if node.target is marker)
        for marker in (_first_step, _all_steps)
    )

    def run(*inputs: Any) -> Any:
        from lmc.torch._scan import run as scan

        outer = fx.Interpreter(module)
        outer.args_iter = iter(inputs)
        _evaluate(outer, nodes[:first])
        carries, sequences, dim, reverse, precision, lengths, resets, fresh = (
            outer.fetch_args_kwargs_from_env(nodes[first])[0]
        )

        def step(carry: list[Tensor], x: list[Tensor]) -> Any:
            inner = fx.Interpreter(module)
            inner.env = outer.env | {nodes[first]: [*carry, *x]}
            _evaluate(inner, nodes[first + 1 : last])
            nexts, emits, *_ = inner.fetch_args_kwargs_from_env(nodes[last])[0]
            return list(nexts), list(emits)

        reset_to = list(fresh) or None
        carry, ys = scan(
            step, list(carries), list(sequences), dim, reverse, precision, lengths, resets, reset_to
        )
        outer.env[nodes[last]] = carry + ys
        _evaluate(outer, nodes[last + 1 :])
        return outer.env[nodes[-1]]

    return run


def _evaluate(interpreter: fx.Interpreter, nodes: list[fx.Node]) -> None:
    for node in nodes:
        interpreter.env[node] = interpreter.run_node(node)
