"""one_hot with its check of the classes, which PyTorch leaves out of a trace."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lmc.torch._tracing.graph import MOVES, Node, Ref
from lmc.torch._tracing.tracer import Tracer

CHOOSE_ALONG_AN_AXIS = {"argmax", "argmin", "max", "min"}


def one_hot(tracer: Tracer, tensor: Tensor, num_classes: int = -1) -> Tensor:
    rows = torch.nn.functional.one_hot(tensor, num_classes)
    # The check costs a wait between calls, which a step's own choice does not need.
    if _is_chosen_among(tracer.nodes, tracer.ref(tensor), num_classes):
        return rows
    classes = torch.arange(num_classes, device=tensor.device)
    return (classes.expand_as(rows).gather(-1, tensor[..., None]) == classes).to(rows.dtype)


def _is_chosen_among(nodes: Sequence[Node], ref: Ref, count: int) -> bool:
    """Whether the integers are places along an axis of at most so many elements."""
    while (node := nodes[ref.node]).operator in MOVES:
        ref = node.arguments[0]
    if node.operator == "multinomial":
        source, axis = node.arguments[0], -1
    elif node.operator in CHOOSE_ALONG_AN_AXIS and ref.index == len(node.results) - 1:
        source, axis, *_ = *node.arguments, None
    else:
        return False
    shape = nodes[source.node].results[source.index].shape
    return isinstance(axis, int) and bool(shape) and shape[axis] <= count
