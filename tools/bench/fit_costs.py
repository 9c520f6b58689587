#!/usr/bin/env python3
"""Fits the costs of a persistent kernel's delays, for compiler/target/costs.h.

`time` times the scans of several cells, sizes and tilings on this GPU, and writes them to a file.
`fit` reads that file on any machine, and needs SciPy. It prints the costs, and how well they and
the present ones predict the times.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Kernel = dict[str, Any]  # a line of time_tilings

CELLS = ["lstm", "gru", "layer-norm-lstm"]
SHAPES = [
    *((32, 8), (128, 64), (128, 640), (200, 20), (256, 1), (256, 256), (256, 512), (512, 32)),
    *((650, 20), (650, 128), (1024, 32), (1024, 128), (1500, 8), (1500, 32), (1500, 128)),
]
RANKS = [0, 1, 3, 7, 15, 31]
# How hard each cost is held to its present value, where the timings cannot tell it from another.
PULL = 0.02


def time_kernels(args: argparse.Namespace, folder: str) -> list[Kernel]:
    models = []
    for cell, (hidden, batch) in itertools.product(args.cells, SHAPES):
        models.append(f"{cell}-{hidden}-{batch}")
        settings = [f"cell={cell}", f"hidden={hidden}", f"batch={batch}", "layers=1"]
        new = [args.bin / "lmc", "new", "ptb-medium", "-o", f"{folder}/{models[-1]}"]
        subprocess.run(
            [*new, *(f"--set={pair}" for pair in settings)], check=True, stdout=subprocess.DEVNULL
        )

    def run(mode: str, *jobs: tuple[str, int]) -> list[Kernel]:
        words = [word for model, rank in jobs for word in (f"{folder}/{model}", str(rank))]
        command = [args.bin / "time_tilings", args.target, mode, *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(f"Some kernels are left out: {done.stderr.splitlines()[:1]}", file=sys.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]

    # Counting fills the kernel cache, side by side. Only then is the GPU used.
    jobs = list(itertools.product(models, RANKS))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counted = dict(zip(jobs, pool.map(lambda job: run("count", job), jobs), strict=True))
    distinct = {json.dumps(lines): job for job, lines in counted.items() if lines}.values()
    kernels = [kernel | {"model": job[0]} for job in distinct for kernel in counted[job]]
    # After a failure, those that were timed before it still count.
    return [a | b for a, b in zip(kernels, run("time", *distinct), strict=False)]


def fit(kernels: list[Kernel]) -> list[float]:
    """Non-negative least squares on relative error, for the factors of the present costs."""
    import numpy as np
    from scipy.optimize import nnls

    present = np.array(kernels[0]["costs"])
    shares = np.array([present * kernel["counts"] / (1e3 * kernel["us"]) for kernel in kernels])
    rows = np.vstack([shares, PULL * np.eye(len(present))])
    factors, _ = nnls(rows, np.concatenate([np.ones(len(kernels)), np.full(len(present), PULL)]))
    return [float(cost) for cost in factors * present]


def quality(kernels: list[Kernel], costs: list[float]) -> str:
    def estimate(kernel: Kernel) -> float:
        return float(sum(n * cost for n, cost in zip(kernel["counts"], costs, strict=True)) / 1e3)

    errors = sorted(abs(estimate(kernel) / kernel["us"] - 1) for kernel in kernels)
    tilings = defaultdict(list)
    for kernel in kernels:
        tilings[kernel["model"], kernel["scan"]].append(kernel)
    regret = max(
        min(each, key=estimate)["us"] / min(kernel["us"] for kernel in each) - 1
        for each in tilings.values()
    )
    return f"median error {errors[len(errors) // 2]:.0%}, chosen tiling at most {regret:.0%} slower"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("action", choices=["time", "fit"])
    add("timings", type=Path)
    add("--bin", type=Path, default=Path(__file__).resolve().parents[2] / "build/bin")
    add("--target", default="cuda:sm_90", help="this machine's GPU, by name")
    add("--cells", nargs="+", default=CELLS)
    args = parser.parse_args()
    if args.action == "time":
        with tempfile.TemporaryDirectory() as folder:
            kernels = time_kernels(args, folder)
        if not kernels:
            sys.exit("fit_costs.py: error: no kernel ran")
        args.timings.write_text(json.dumps(kernels))
        return
    kernels = json.loads(args.timings.read_text())
    costs = fit(kernels)
    print(f"{len(kernels)} kernels")
    print(f"present costs: {quality(kernels, kernels[0]['costs'])}")
    print(f"fitted costs:  {quality(kernels, costs)}")
    print(f".nanoseconds = {{{', '.join(f'{cost:.3g}' for cost in costs)}}},")


if __name__ == "__main__":
    main()
