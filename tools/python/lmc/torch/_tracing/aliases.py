"""Takes in-place changes out of a trace: one to a view becomes a new value of what it views."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from lmc.torch._tracing.graph import Ref
from lmc.torch._tracing.saved_values import Use

aten = torch.ops.aten


def _unpermute(_: Tensor, part: Tensor, order: list[int]) -> Tensor:
    return part.permute(sorted(range(len(order)), key=lambda axis: order[axis] % len(order)))


def _reshape(whole: Tensor, part: Tensor, *_: Any) -> Tensor:
    return part.reshape(whole.shape)


# For each view: its operand with the view's elements replaced.
WRITE_BACK: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(
        ["view", "squeeze", "unsqueeze", "alias", "detach", "_reshape_alias"], _reshape
    ),
    "t": lambda _, part: part.t(),
    "transpose": lambda _, part, a, b: part.transpose(a, b),
    "permute": _unpermute,
    "slice": aten.slice_scatter,
    "select": aten.select_scatter,
    "index_select": lambda whole, part, dim, place: whole.index_copy(dim, place, part),
    "diagonal": aten.diagonal_scatter,
}


@dataclass
class Storage:
    """What a tensor and its views share."""

    owner: str | None = None  # such as "its carry", if the step did not make it
    version: int = 0
    uses: list[Use] = field(default_factory=list)
    is_in_context: bool = False  # of an autograd.Function


@dataclass
class Alias:
    """What a trace knows about one tensor."""

    ref: Ref
    storage: Storage
    version: int = 0  # of the storage, when `ref` was right
    # Of a view: the operator, and its arguments, of which the first is what it views.
    operator: Any = None
    arguments: tuple[Any, ...] = ()
    has_gradient: bool = True  # unless the view was made under no_grad
    has_own_history: bool = False  # as a detached tensor has, once a gradient is written to it
    is_data: bool = False  # as `.data` is, whose changes autograd does not notice

    def is_stale(self) -> bool:
        return self.version != self.storage.version
