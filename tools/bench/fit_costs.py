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

CELLS = ["lstm", "gru", "layer-norm-lstm", "elman"]
SHAPES = [(32, 8), (96, 256), (200, 20), (256, 1), (650, 20), (650, 96), (1024, 32), (1500, 8)]
# How hard each cost is held to its present value, where the timings cannot tell it from another.
PULL = 0.02


def time_kernels(args: argparse.Namespace, folder: str) -> list[Kernel]:
    models = []
    for cell, (hidden, batch) in itertools.product(args.cells, SHAPES):
        models.append(f"{cell}-{hidden}-{batch}")
        settings = [f"cell={cell}", f"hidden={hidden}", f"batch={batch}", "layers=1"]
        new = [args.bin / "lmc", "new", "ptb-medium", "-o", f"{folder}/{models[-1]}"]
        subprocess.run([*new, *(f"--set={pair}" for pair in settings)], check=True)

    def run(job: tuple[str, int], mode: str) -> list[Kernel]:
        model, rank = job
        command = [args.bin / "time_tilings", f"{folder}/{model}", args.target, str(rank), mode]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(f"{model} is left out: {done.stderr.splitlines()[:1]}", file=sys.stderr)
        return [json.loads(line) | {"model": model} for line in done.stdout.splitlines()]

    # Compiling fills the kernel cache, side by side. Only then is the GPU used, by one at a time.
    jobs = list(itertools.product(models, range(args.tilings)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counted = list(pool.map(lambda job: run(job, "count"), jobs))
    distinct = {json.dumps(lines): job for job, lines in zip(jobs, counted, strict=True) if lines}
    return [kernel for job in distinct.values() for kernel in run(job, "time")]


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
    add("--tilings", type=int, default=10, help="the most for each scan")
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
