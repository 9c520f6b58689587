#!/usr/bin/env python3
"""Measures what it costs ptb-medium to train as ranks. The status is 1 if a check fails.

two-ranks: two one-thread CPU ranks at batch 128, against two independent processes at batch 64.
one-rank: a plan with the collectives of one rank, against the plain one. Needs numpy, but no MPI.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from cases import VOCAB
from child import complaint
from plans import add_options, check_options

# This machine alone, through shared memory.
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated --mca pml ob1"
    " --mca btl self,vader --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo"
)
BATCH = 128
WINDOW = 35
TOLERANCE = 2e-2  # that of `lmc check` in bf16


class Row(NamedTuple):
    name: str
    figure: str
    is_right: bool = True


class Benchmark:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        words = [f"w{i}" for i in range(VOCAB - 2)]  # <eos> and <unk> are the others
        chance, odds = random.Random(0), [1 / (1 + i) for i in range(len(words))]
        training = chance.choices(words, odds, k=BATCH * WINDOW * args.steps) + words
        (folder / "data").mkdir()
        for part, text in (("train", training), ("valid", training[:300]), ("test", words[:50])):
            (folder / f"data/{part}.txt").write_text(" ".join(text))
        self._run(*self._tool("lmc", "new", "ptb-medium", "-o", "model.fbs"))

    def two_ranks(self) -> Iterator[Row]:
        def train(batch: int, out: str, *more: str) -> list[str]:
            options = ("--target=cpu", "--threads=1", f"--dim=batch={batch}", *more)
            return self._train("model.fbs", out, self.args.steps, *options)

        halves = [train(BATCH // 2, out, "--alone") for out in "ab"]
        launches = {
            "two ranks": ["-n", "2", *train(BATCH, "a")],
            "two independent processes": ["-n", "1", *halves[0], ":", "-n", "1", *halves[1]],
        }
        speeds: dict[str, list[float]] = {name: [] for name in launches}
        for _ in range(self.args.turns):
            for name, launch in launches.items():
                results = self._results(*MPIRUN.split(), *launch)
                speeds[name].append(sum(result["words_per_second"] for result in results))
        for name, own in speeds.items():
            yield Row(name, ", ".join(f"{speed:.0f}" for speed in own) + " words/s")
        joined, apart = map(statistics.median, speeds.values())
        yield Row("speed of the ranks", f"{joined / apart:.1%}")

    def one_rank(self) -> Iterator[Row]:
        import numpy as np

        options = {"plain.plan": [], "rank.plan": ["--rank=0/1"]}
        entries = [f"--entry={name}" for name in ("train_step", "validate", "evaluate")]
        start = self._tool("lmc", "compile", "model.fbs", f"--target={self.args.target}", *entries)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda plan: self._run(*start, "-o", plan, *options[plan]), options))
        commands = self._run(*self._tool("lmc", "dump", "rank.plan")).count("from each rank")
        yield Row("collectives in the plan", str(commands), commands > 0)

        def weights(plan: str, steps: int) -> dict[str, Any]:
            self._run(*self._train(plan, "run", steps))
            content = (self.folder / "run/weights.safetensors").read_bytes()
            end = 8 + int.from_bytes(content[:8], "little")
            header, data = json.loads(content[8:end]), np.frombuffer(content, np.uint8, offset=end)
            header.pop("__metadata__", None)
            return {key: data[slice(*at["data_offsets"])].view("f4") for key, at in header.items()}

        first = weights("plain.plan", 1)
        plain, ours = (weights(plan, self.args.steps) for plan in options)
        norm = np.linalg.norm
        error = np.max([norm(ours[key] - w) / norm(first[key] - w) for key, w in plain.items()])
        yield Row("worst weight's error over its change", f"{error:.1e}", error <= TOLERANCE)

        plans = list(options) * self.args.turns
        results = self._results(*self._tool("lmrun", "bench", *plans, "--json"))
        ms = [statistics.median(result["step_ms"] for result in results[i::2]) for i in (0, 1)]
        yield Row(f"plain step, {results[0]['device_name']}", f"{ms[0]:.4f} ms")
        yield Row("step with collectives", f"{ms[1]:.4f} ms")
        yield Row("their cost", f"{ms[1] / ms[0] - 1:.1%}")

    def _train(self, model: str, out: str, steps: int, *options: str) -> list[str]:
        usual = ("--data=data", f"--out={out}", "--overwrite", f"--max-steps={steps}", "--json")
        return self._tool("lmrun", "train", model, *usual, *options)

    def _tool(self, name: str, *words: str) -> list[str]:
        return [str(self.args.bin.resolve() / name), *words]

    def _results(self, *command: str) -> list[Any]:
        return [json.loads(line) for line in self._run(*command).splitlines() if line[:1] == "{"]

    def _run(self, *command: str) -> str:
        done = subprocess.run(
            command,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=self.args.timeout,
            check=False,
        )
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed: {complaint(done.stderr)}")
        return done.stdout


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add_options(parser)
    parser.add_argument("which", choices=["two-ranks", "one-rank"])
    parser.add_argument("--steps", type=int, default=10, metavar="N", help="of each training run")
    parser.add_argument("--turns", type=int, default=2, metavar="N", help="timings of each side")
    args = parser.parse_args()
    check_options(parser, args)
    if args.steps < 2 or args.turns < 1:
        parser.error("--steps must be at least 2, and --turns at least 1")

    print("| | figure |\n| --- | ---: |")
    all_are_right = True
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args, Path(folder))
        rows = benchmark.two_ranks() if args.which == "two-ranks" else benchmark.one_rank()
        for name, figure, is_right in rows:
            print(f"| {name} | {figure}{'' if is_right else ' (wrong)'} |", flush=True)
            all_are_right &= is_right
    sys.exit(0 if all_are_right else 1)


if __name__ == "__main__":
    main()
