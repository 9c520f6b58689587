#!/usr/bin/env python3
"""Times cases of recurrences.py on the CPU in f32, forward and backward, beside the plain loop.

The error is the worst relative one against the loop in f64, of the output and of the gradients.
"""

import argparse
import copy
import time
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import lmc.torch
import recurrences
from torch_timing import worst_error

Pass = Callable[[], Sequence[Tensor]]


def make_pass(module: Any, inputs: dict[str, Tensor], dtype: torch.dtype) -> Pass:
    """The pass gives the output, and then all gradients."""
    module = copy.deepcopy(module).to(dtype)
    floats = {
        name: x.to(dtype, copy=True).requires_grad_()
        for name, x in inputs.items()
        if x.is_floating_point()
    }
    leaves = [*module.parameters(), *floats.values()]
    cotangents: list[Tensor] = []

    def forward_and_backward() -> Sequence[Tensor]:
        y = module(**inputs | floats)
        if not cotangents:
            generator = torch.Generator().manual_seed(1)
            cotangents.append(torch.randn(y.shape, generator=generator).to(y))
        return y.detach(), *torch.autograd.grad(y, leaves, cotangents, materialize_grads=True)

    return forward_and_backward


def milliseconds(call: Pass) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def compare(name: str, most_steps: int, rounds: int) -> None:
    kind, (sizes, steps, batch), _ = recurrences.CASES[name]
    torch.manual_seed(0)
    module = kind(*sizes)
    inputs = module.inputs(min(steps, most_steps), batch)
    loop = make_pass(module, inputs, torch.float32)
    ours = mock.patch.object(recurrences, "scan", lmc.torch.scan)(loop)
    first_call = milliseconds(ours) / 1e3
    error = worst_error(ours(), make_pass(module, inputs, torch.float64)())
    times = [(milliseconds(loop), milliseconds(ours)) for _ in range(rounds)]
    loop_ms, ms = map(min, zip(*times, strict=True))
    cells = f"{loop_ms:,.0f} | {ms:,.1f} | {loop_ms / ms:.1f} | {error:.1e} | {first_call:.1f}"
    print(f"| {name} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=["mamba", "gla-64"], help=", ".join(recurrences.CASES)
    )
    parser.add_argument("--steps", type=int, default=256, help="the most that a case runs")
    parser.add_argument("--rounds", type=int, default=5, help="the quickest one counts")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(recurrences.CASES):
        parser.error(f"there is no case {unknown.pop()}")
    print(
        f"| {torch.get_num_threads()} threads | loop, ms | lmc, ms | speed-up | lmc's error "
        "| first call, s |\n| --- |" + " ---: |" * 5
    )
    for name in args.cases:
        compare(name, args.steps, args.rounds)


if __name__ == "__main__":
    main()
