#!/usr/bin/env python3
"""Times lmc on a CPU, each job beside its peer, and prints a Markdown table.

The peers need torch, numpy, onnx and onnxruntime, and the rows of x'Ay need the package lmc. A
machine's speed drifts, so the sides of a row take turns, and each figure is their median.
"""

import argparse
import functools
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cases import RECIPES, Job
from child import complaint
from plans import check_options
from worker import median_ms

Timer = Callable[[], float]  # gives milliseconds

# A name, the recipe and the cell.
TRAINED_MODELS = [
    ("small", "small", "lstm"),
    ("medium", "medium", "lstm"),
    ("large", "large", "lstm"),
    ("layer-norm", "medium", "layer-norm-lstm"),
]
BARE_PRODUCT = """\
func @product(%a: f32[2048,2048], %b: f32[2048,2048]) {
  %c = matmul %a, %b
  return %c
}
"""
# Until then, the idle threads of the side that ran last may still spin.
SETTLING_SECONDS = 0.3


@dataclass(frozen=True)
class Row:
    job: str
    ours: str
    peer: str
    theirs: str
    ratio: float

    def __str__(self) -> str:
        return f"| {self.job} | {self.ours} | {self.peer} | {self.theirs} | {self.ratio:.3f} |"


def duration(ms: float) -> str:
    return f"{ms:.1f} ms" if ms >= 10 else f"{1e3 * ms:.0f} µs"


class Benchmark:
    """Each public method measures one group of rows, and imports only the peer that it needs."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder

    def dot(self) -> Iterator[Row]:
        import numpy as np

        import lmc

        self._run("three_argument_dot", self.folder / "dot.fbs")
        for n in self.args.sides:
            plan = self._compile(self.folder / "dot.fbs", f"--dim=rows={n}", f"--dim=columns={n}")
            x, a, y = (np.random.default_rng().random(shape) for shape in (n, (n, n), n))
            dot = np.zeros(())
            instance = lmc.Instance(lmc.Plan(plan))
            for name, array in {"x": x, "A": a, "y": y, "dot": dot}.items():
                instance.bind(name, array)
            theirs = functools.partial(lambda x, a, y: x @ a @ y, x, a, y)
            for entry, form in (("map_reduce", "a map and a sum"), ("products", "matmuls")):
                dot.fill(0)
                ours = timer_of(functools.partial(instance.run, entry))
                job = f"x'Ay as {form}, f64, n = {n}"
                row = self._race(job, ours, "NumPy", timer_of(theirs))
                if not np.isclose(dot, theirs(), rtol=1e-11):
                    raise SystemExit(f"lmc's {job} is {dot}, not {theirs()}")
                yield row

    def training(self) -> Iterator[Row]:
        from torch_step import make_training_step

        for name, size, cell in TRAINED_MODELS:
            if name in self.args.models:
                ours = self._timer(self._stock(size, cell))
                step = make_training_step(Job("torch-eager", size, cell, 20, "f32", "cpu"))
                yield self._race(f"training step, {name}", ours, "PyTorch", timer_of(step))

    def threads(self) -> Iterator[Row]:
        (self.folder / "product.lmir").write_text(BARE_PRODUCT)
        plans = self._stock("medium"), self._compile(self.folder / "product.lmir")
        times = self._in_turns(*(self._timer(p, f"--threads={n}") for p in plans for n in (1, 2)))
        step, bare = times[0] / times[1], times[2] / times[3]
        job = "gain from a second thread, medium"
        yield Row(job, f"{step:.2f}x", "a 2048³ matmul", f"{bare:.2f}x", step / bare)

    def token(self) -> Iterator[Row]:
        from onnx_token import make_token_step

        for size in ("small", "medium"):
            for precision in ("f32", "int8") if size in self.args.models else ():
                plan = self._stock(size, precision=precision)
                ours = self._timer(plan, "--entry=predict", "--threads=1")
                step = make_token_step(RECIPES[size].hidden, precision, self.folder)
                job = f"one token, one thread, {size}, {precision}"
                yield self._race(job, ours, "ONNX Runtime", timer_of(step))

    def perplexity(self) -> Iterator[Row]:
        if self.args.trained:
            command = ["eval", self.args.trained, "--text", self.args.text, "--target=cpu"]
            int8, f32 = (
                self._result(*command, f"--precision={precision}")["perplexity"]
                for precision in ("int8", "f32")
            )
            yield Row("perplexity, int8", f"{int8:.2f}", "f32", f"{f32:.2f}", f32 / int8)

    def _race(self, job: str, ours: Timer, peer: str, theirs: Timer) -> Row:
        ms, peer_ms = self._in_turns(ours, theirs)
        return Row(job, duration(ms), peer, duration(peer_ms), peer_ms / ms)

    def _in_turns(self, *timers: Timer) -> list[float]:
        times: list[list[float]] = [[] for _ in timers]
        for _ in range(self.args.turns):
            for timer, own in zip(timers, times, strict=True):
                time.sleep(SETTLING_SECONDS)
                own.append(timer())
        return [statistics.median(own) for own in times]

    def _timer(self, plan: Path, *options: str) -> Timer:
        return lambda: float(self._result("bench", plan, *options)["step_ms"])

    def _stock(self, size: str, cell: str = "lstm", precision: str = "f32") -> Path:
        model = self.folder / f"{size}-{cell}.fbs"
        self._run("lmc", "new", f"ptb-{size}", "-o", model, f"--set=cell={cell}")
        return self._compile(model, f"--precision={precision}")

    def _compile(self, model: Path, *options: str) -> Path:
        self._run("lmc", "compile", model, "--target=cpu", *options)
        return model.with_suffix(".plan")

    def _result(self, *words: str | Path) -> Any:
        return json.loads(self._run("lmrun", *words, "--json").splitlines()[-1])

    def _run(self, tool: str, *words: str | Path) -> str:
        command = [self.args.bin.resolve() / tool, *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{tool} failed: {complaint(done.stderr)}")
        return done.stdout


def timer_of(step: Callable[[], object]) -> Timer:
    return functools.partial(median_ms, step, lambda: None)


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(line.partition(": ")[2] for line in lines if line.startswith("model name"))


def main() -> None:
    groups = ["dot", "training", "threads", "token", "perplexity"]
    models = [name for name, *_ in TRAINED_MODELS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    built = Path(__file__).resolve().parents[2] / "build/bin"
    add("--bin", type=Path, default=built, help="holds lmc, lmrun and the examples")
    add("--only", nargs="+", choices=groups, default=groups, help="groups of rows")
    add("--models", nargs="+", choices=models, default=models, help="for training and token")
    add("--sides", nargs="+", type=int, default=[1000, 16384], metavar="N", help="of A, for dot")
    add("--turns", type=int, default=3, metavar="N")
    add("--trained", type=Path, metavar="FOLDER", help="a model, to compare its perplexities")
    add("--text", type=Path, metavar="FILE", help="to compare them on")
    args = parser.parse_args()
    check_options(parser, args)
    if args.turns < 1:
        parser.error("--turns must be at least 1")
    if bool(args.trained) != bool(args.text) or (args.only == ["perplexity"] and not args.text):
        parser.error("the perplexity needs both --trained and --text")

    print(f"| {processor_name()} | lmc | peer | its figure | ratio |")
    print("| --- | ---: | --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args, Path(folder))
        for group in args.only:
            for row in getattr(benchmark, group)():
                print(row, flush=True)


if __name__ == "__main__":
    main()
