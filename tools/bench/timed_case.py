"""A case of recurrences.py on a GPU, as a forward and a backward pass."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import lmc.torch
import recurrences

IN_F32 = "kalman", "biquad"  # Nobody runs these in 16 bits.

Pass = Callable[[], Sequence[Tensor]]


@contextlib.contextmanager
def compiled_by_lmc() -> Iterator[None]:
    with mock.patch.object(recurrences, "scan", lmc.torch.scan):
        yield


class Case:
    """Only its first and its last row have a cotangent, so a loop over those two is a reference."""

    def __init__(self, name: str, steps: int | None = None, batch: int | None = None) -> None:
        kind, (sizes, usual_steps, usual_batch), _ = recurrences.CASES[name]
        self.steps, self.batch = steps or usual_steps, batch or usual_batch
        torch.manual_seed(0)
        with torch.device("cuda"):
            self.module = kind(*sizes)
            self.inputs = self.module.inputs(self.steps, self.batch)
        self.inputs |= {n: self.inputs[n].bfloat16() for n in getattr(self.module, "narrow", ())}
        self.autocast = name not in IN_F32
        self.rows = torch.tensor(sorted({0, self.batch - 1}), device="cuda")

    def cotangent(self, y: Tensor, is_whole: bool = True) -> Tensor:
        """Its numbers fit 16 bits, so that every precision gets the same."""
        generator = torch.Generator("cuda").manual_seed(1)
        shape = (len(y), len(self.rows), *y.shape[2:])
        part = torch.randn(shape, device="cuda", generator=generator).bfloat16().to(y.dtype)
        return torch.zeros_like(y).index_copy(1, self.rows, part) if is_whole else part

    def make_pass(
        self,
        module: Any = None,
        steps: int | None = None,
        dtype: torch.dtype | None = None,
        is_whole: bool = True,
    ) -> Pass:
        """The pass gives the output, and then the gradients of the inputs and the parameters.

        With a `dtype` there is no autocast. Unless it `is_whole`, it has only the two rows.
        """
        module = module or copy.deepcopy(self.module).to(dtype)
        given = {n: x[:steps] if n in module.sequences else x for n, x in self.inputs.items()}
        if not is_whole:
            given = {n: self._rows_of(n, x) for n, x in given.items()}
        floats = {
            n: x.detach().to(dtype).requires_grad_()
            for n, x in given.items()
            if x.is_floating_point()
        }
        leaves = [*floats.values(), *module.parameters()]
        cotangents: list[Tensor] = []

        def forward_and_backward() -> Sequence[Tensor]:
            is_on = self.autocast and dtype is None
            with torch.autocast("cuda", torch.bfloat16, enabled=is_on, cache_enabled=False):
                y = module(**given | floats)
            if not cotangents:
                cotangents.append(self.cotangent(y.detach(), is_whole))
            return y.detach(), *torch.autograd.grad(y, leaves, cotangents, materialize_grads=True)

        return forward_and_backward

    def checked_rows(self, results: Sequence[Tensor]) -> list[Tensor]:
        """What a pass over the two rows would give."""
        y, *gradients = results
        names = [n for n, x in self.inputs.items() if x.is_floating_point()]
        of_inputs = [self._rows_of(n, x) for n, x in zip(names, gradients, strict=False)]
        return [y.index_select(1, self.rows), *of_inputs, *gradients[len(names) :]]

    def exact(self) -> Sequence[Tensor]:
        return self.make_pass(dtype=torch.float64, is_whole=False)()

    def _rows_of(self, name: str, x: Tensor) -> Tensor:
        return x.index_select(1 if name in self.module.sequences else 0, self.rows)
