#!/usr/bin/env python3
"""Times the cases of recurrences.py on a GPU, forward and backward, under bf16 autocast.

The peer is the step under torch.compile. It runs at most 256 steps, and its time is scaled. Both
sides replay as CUDA graphs, and lmc.torch.scan is also timed as called. Errors are the worst
relative ones against the loop in f64, of the output and of the gradients, over all steps.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Iterator
from multiprocessing.synchronize import Lock

import torch

import recurrences
from side_by_side import print_table, run_side_by_side
from timed_case import Case, compiled_by_lmc
from torch_timing import graphed, milliseconds, peak_megabytes, worst_error

USUAL_CASES = ["mogrifier", "ppo-lstm", "ea-lstm", "cfc", "alif"]
LOOP_STEPS = 256


def compare(name: str, _: Lock) -> Iterator[str | None]:
    torch.cuda.set_stream(torch.cuda.Stream())
    case = Case(name)
    ours = case.make_pass()
    with compiled_by_lmc():
        start = time.perf_counter()
        results = [case.checked_rows(ours())]
        first_call = time.perf_counter() - start
        results.append(case.checked_rows(case.make_pass(dtype=torch.float32)()))
    exact = case.exact()
    errors = [worst_error(each, exact) for each in (case.make_pass(is_whole=False)(), *results)]
    looped = copy.deepcopy(case.module)
    looped.step = torch.compile(looped.step, dynamic=False)
    short = min(case.steps, LOOP_STEPS)
    peer = graphed(case.make_pass(looped, short))
    yield None

    loop_ms = milliseconds(peer) * case.steps / short
    with compiled_by_lmc():
        megabytes, called_ms = peak_megabytes(ours), milliseconds(ours)
        ms = milliseconds(graphed(ours))
    yield (
        f"| {name} | {loop_ms:.2f} | {ms:.2f} | {loop_ms / ms:.1f} | {called_ms:.2f} | "
        + " | ".join(f"{error:.1e}" for error in errors)
        + f" | {megabytes:.0f} | {first_call:.1f} | {torch.cuda.get_device_name()} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=USUAL_CASES, help=", ".join(recurrences.CASES))
    args = parser.parse_args()
    if unknown := set(args.cases) - set(recurrences.CASES):
        parser.error(f"there is no case {unknown.pop()}")
    rows = run_side_by_side(compare, args.cases, stages=2)
    columns = [
        *("case", "loop, ms", "lmc, ms", "speed-up", "lmc as called, ms", "loop's error"),
        *("lmc's error", "lmc's error in f32", "lmc's MiB", "first call, s", "GPU"),
    ]
    print_table(columns, rows)
    speed_ups = [float(row.split("|")[4]) for row in rows]
    print(f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups):.2f}.")


if __name__ == "__main__":
    main()
