#!/usr/bin/env python3
"""Times the cases of recurrences.py on a GPU, forward and backward, under bf16 autocast.

The peer is the step under torch.compile. It runs at most 256 steps, and its time is scaled. Both
sides replay as CUDA graphs, and lmc.torch.scan is also timed as called. Errors are the worst
relative ones against the loop in f64, of the output and of the gradients over those steps.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import lmc.torch
import recurrences
from torch_timing import graphed, milliseconds, peak_megabytes, worst_error

USUAL_CASES = ["mogrifier", "ppo-lstm", "ea-lstm", "cfc", "alif"]
IN_F32 = "kalman", "biquad"  # Nobody runs these in 16 bits.
LOOP_STEPS = 256


class Case:
    def __init__(self, name: str) -> None:
        kind, (sizes, self.steps, batch), _ = recurrences.CASES[name]
        torch.manual_seed(0)
        with torch.device("cuda"):
            self.module = kind(*sizes)
            self.inputs = self.module.inputs(self.steps, batch)
        self.inputs |= {n: self.inputs[n].bfloat16() for n in getattr(self.module, "narrow", ())}
        self.autocast = name not in IN_F32

    def make_pass(
        self, module: Any, steps: int, dtype: torch.dtype | None = None
    ) -> Callable[[], Sequence[Tensor]]:
        """The pass gives the output, and then all gradients."""
        given = {n: x[:steps] if n in module.sequences else x for n, x in self.inputs.items()}
        floats = {
            n: x.detach().to(dtype).requires_grad_()
            for n, x in given.items()
            if x.is_floating_point()
        }
        leaves = [*module.parameters(), *floats.values()]
        cotangents: list[Tensor] = []

        def forward_and_backward() -> Sequence[Tensor]:
            is_on = self.autocast and dtype is None
            with torch.autocast("cuda", torch.bfloat16, enabled=is_on, cache_enabled=False):
                y = module(**given | floats)
            if not cotangents:
                generator = torch.Generator("cuda").manual_seed(1)
                cotangents.append(torch.randn(y.shape, device="cuda", generator=generator).to(y))
            return y.detach(), *torch.autograd.grad(y, leaves, cotangents, materialize_grads=True)

        return forward_and_backward

    def compiled_loop(self) -> Any:
        module = copy.deepcopy(self.module)
        module.step = torch.compile(module.step, dynamic=False)
        return module


def compare(name: str) -> float:
    """Prints a row, and returns the speed-up."""
    case = Case(name)
    short = min(case.steps, LOOP_STEPS)
    exact = case.make_pass(copy.deepcopy(case.module).double(), short, torch.float64)()
    loop_error = worst_error(case.make_pass(case.module, short)(), exact)
    peer = case.make_pass(case.compiled_loop(), short)
    loop_ms = milliseconds(graphed(peer)) * case.steps / short
    with mock.patch.object(recurrences, "scan", lmc.torch.scan):
        ours = case.make_pass(case.module, case.steps)
        start = time.perf_counter()
        ours()
        first_call = time.perf_counter() - start
        error = worst_error(case.make_pass(case.module, short)(), exact)
        megabytes, called_ms, ms = (
            peak_megabytes(ours),
            milliseconds(ours),
            milliseconds(graphed(ours)),
        )
    print(
        f"| {name} | {loop_ms:.2f} | {ms:.2f} | {loop_ms / ms:.1f} | {called_ms:.2f} "
        f"| {loop_error:.1e} | {error:.1e} | {megabytes:.0f} | {first_call:.1f} |",
        flush=True,
    )
    return loop_ms / ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=USUAL_CASES, help=", ".join(recurrences.CASES))
    args = parser.parse_args()
    if unknown := set(args.cases) - set(recurrences.CASES):
        parser.error(f"there is no case {unknown.pop()}")
    torch.cuda.set_stream(torch.cuda.Stream())
    print(
        f"| {torch.cuda.get_device_name()} | loop, ms | lmc, ms | speed-up | lmc as called, ms "
        "| loop's error | lmc's error | lmc's MiB | first call, s |\n| --- |" + " ---: |" * 8
    )
    speed_ups = [compare(name) for name in args.cases]
    print(f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups):.2f}.")


if __name__ == "__main__":
    main()
