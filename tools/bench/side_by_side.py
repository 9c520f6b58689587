"""Prepares GPU benchmarks in a process each, since compiling takes most of their time."""

import multiprocessing
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.synchronize import Barrier, Lock
from typing import Any

# It yields after each stage, and last its row of figures.
Job = Callable[[str, Lock], Iterator[str | None]]


def run_side_by_side(job: Job, names: Sequence[str], stages: int) -> list[str]:
    """All jobs finish a stage before any starts the next, and they take the last stage in turn.

    Each gets a lock for anything else that needs the GPU alone. The row of one that fails is empty.
    """
    context = multiprocessing.get_context("fork")
    barrier, lock, rows = context.Barrier(len(names)), context.Lock(), context.SimpleQueue()
    workers = [
        context.Process(target=_work, args=(job(name, lock), name, stages, barrier, lock, rows))
        for name in names
    ]
    for worker in workers:
        worker.start()
    found = dict(rows.get() for _ in workers)
    for worker in workers:
        worker.join()
    return [found[name] or "" for name in names]


def print_table(columns: Sequence[str], rows: Sequence[str]) -> None:
    """In Markdown. Exits if a job failed."""
    print(f"| {' | '.join(columns)} |\n| --- |" + " ---: |" * (len(columns) - 1))
    print(*filter(None, rows), sep="\n", flush=True)
    if not all(rows):
        raise SystemExit("some cases failed")


def _work(
    job: Iterator[str | None], name: str, stages: int, barrier: Barrier, lock: Lock, rows: Any
) -> None:
    def advance() -> str | None:
        try:
            return next(job, None)
        except Exception:  # The others must not wait for this one.
            print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
            return None

    for _ in range(stages - 1):
        advance()
        barrier.wait()
    with lock:
        rows.put((name, advance()))
