"""Finds out whether autograd has saved a tensor, which a write through `.data` would change."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from lmc.torch._tracing.dependence import has_gradient
from lmc.torch._tracing.graph import Meta, Node, Ref


@dataclass(frozen=True)
class Operand:
    meta: Meta
    ref: Ref


class Use(NamedTuple):
    """A tensor's part in a call that autograd would record."""

    operator: Any
    arguments: tuple[Sequence[Any], dict[str, Any]]  # with an Operand for each tensor
    place: int  # among the leaves of the arguments and the result


def is_saved_by_any(uses: Sequence[Use], nodes: Sequence[Node]) -> bool:
    # Autograd is out of the tracing thread's reach.
    with ThreadPoolExecutor(1) as pool:
        return any(pool.map(lambda use: _is_saved(use, nodes), uses))


def _is_saved(use: Use, nodes: Sequence[Node]) -> bool:
    def twin(operand: Operand) -> Tensor:
        leaf = torch.empty(operand.meta.shape, dtype=operand.meta.dtype, device="meta")
        return leaf.requires_grad_(has_gradient(nodes, operand.ref)).clone()

    arguments = tree_map_only(torch.device, lambda _: torch.device("meta"), use.arguments)
    args, kwargs = tree_map_only(Operand, twin, arguments)
    saved: list[Tensor] = []
    try:
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda x: x):
            result = use.operator(*args, **kwargs)
    except RuntimeError:  # It takes no gradient for an operand, such as a loss's weights.
        return True
    tensor = tree_leaves((args, kwargs, result))[use.place]
    return any(torch._C._is_alias_of(tensor, each) for each in saved)
