#!/usr/bin/env python3
"""Times lmc beside PyTorch and JAX, and prints Markdown tables.

Everything compiles at once, up front; then one job at a time has the device. Each time goes to
standard error as it comes. The exit status is 1 if any job failed.
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from cases import (
    CELLS_WITH_PEERS,
    OTHER_CELLS,
    PEERS,
    RECIPES,
    RIVAL_PRECISIONS,
    TOKENS_PER_CALL,
    TRAINING,
    Comparison,
    Job,
    Result,
    all_comparisons,
    rivals_of,
)
from plans import Plan, Plans, add_options, announce, check_options
from table import Figures, report
from worker import Peer

HERE = Path(__file__).resolve().parent
# torch.compile is slow to prepare and the likeliest to fail, so it has a process of its own.
PROCESSES = [
    ("torch_step.py", {"torch-eager", "torch-graph", "torch-padded"}),
    ("jax_step.py", {"jax", "jax-unrolled"}),
    ("torch_step.py", {"torch-compiled"}),
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    add = parser.add_argument
    add("--python", default=sys.executable, help="the interpreter that has PyTorch and JAX")
    add("--sizes", nargs="+", choices=list(RECIPES), default=list(RECIPES))
    add("--cells", nargs="+", choices=CELLS_WITH_PEERS + OTHER_CELLS, default=["lstm"])
    add("--batches", nargs="+", type=int, default=[20], metavar="N")
    add("--precisions", nargs="+", choices=list(RIVAL_PRECISIONS), help="lmc's; default: its own")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    add("--extended", action="store_true", help="add more cells and sizes, and a summary")
    add("--scan", default="auto", help="lmc's scan strategy")
    add("--json", action="store_true", help="end with one line of JSON that has every figure")
    args = parser.parse_args()
    check_options(parser, args)
    args.device = args.target.partition(":")[0]
    if args.extended and args.device != "cuda":
        parser.error("--extended compares on a GPU, so it needs --target cuda")
    return args


def choose_rivals(args: argparse.Namespace, comparisons: list[Comparison]) -> dict[Job, list[Job]]:
    """Each of lmc's jobs, with the peers' jobs that it is compared with."""
    rivals = {
        each.case: rivals_of(each.case, [peer for peer in each.peers if peer in args.peers])
        for each in comparisons
    }
    precisions = args.precisions or ["bf16" if args.device == "cuda" else "f32"]
    for size, cell, batch, precision in itertools.product(
        args.sizes, args.cells, args.batches, precisions
    ):
        case = Job("lmc", size, cell, batch, precision, args.device)
        rivals.setdefault(case, rivals_of(case, args.peers))
    return rivals


def plan_for(case: Job, scan: str) -> Plan:
    # Inference has batch 1 in any plan, so it shares the one that trains at the recipe's batch.
    batch = case.batch if case.entry == TRAINING else Job.batch
    return Plan(case.size, (f"cell={case.cell}", f"batch={batch}"), case.precision, scan)


def measure(args: argparse.Namespace, rivals: dict[Job, list[Job]]) -> Iterator[tuple[Job, Result]]:
    # JAX would take most of the GPU's memory, and would settle for the CPU.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_PLATFORMS=args.device)
    theirs = dict.fromkeys(itertools.chain(*rivals.values()))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        peers = []
        for program, runners in PROCESSES:
            if jobs := [job for job in theirs if job.runner in runners]:
                peers.append(Peer([args.python, str(HERE / program)], jobs, args.timeout))
                cleanup.callback(peers[-1].close)
        plans = Plans((plan_for(case, args.scan) for case in rivals), folder, args)
        for peer in peers:
            peer.wait_until_ready()

        for entry in (TRAINING, *TOKENS_PER_CALL):
            cases = [case for case in rivals if case.entry == entry]
            results = plans.time([plan_for(case, args.scan) for case in cases], "--entry", entry)
            yield from zip(cases, results, strict=True)
        for peer in peers:
            yield from peer.results()


def main() -> int:
    args = parse_arguments()
    comparisons = [c for c in all_comparisons() if args.extended and c.case.size in args.sizes]
    figures = Figures(choose_rivals(args, comparisons), {})
    for job, result in measure(args, figures.rivals):
        announce(job, result)
        figures.results[job] = result
    print(report(figures, comparisons))
    if args.json:
        jobs = [asdict(job) | asdict(result) for job, result in figures.results.items()]
        cases = [
            asdict(case)
            | {
                "ms": figures.ms(case),
                "fastest_peer_ms": figures.ms(figures.fastest_peer(case)),
                "speed_up": figures.speed_up(case),
            }
            for case in figures.rivals
        ]
        print(json.dumps({"jobs": jobs, "cases": cases}))
    return int(any(result.error for result in figures.results.values()))


if __name__ == "__main__":
    sys.exit(main())
