#!/usr/bin/env python3
"""Times a training step under `--scan auto` and `--scan cudnn`, over hidden and batch sizes.

Prints a Markdown table, and writes the figures to OUT.json and a plot to OUT.svg. Each time goes
to standard error and to OUT.json as it comes. The exit status is 1 if any job failed.
"""

import argparse
import importlib.util
import itertools
import json
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cases import Result
from plans import Plan, Plans, add_options, announce, check_options
from table import device_names, paragraph, row, times

SCANS = ["auto", "cudnn"]
MOST_SLOWDOWN = 1.05
MIN_MS = 40  # shorter batches of calls than lmrun's own, since there are so many plans

Point = tuple[int, int]  # hidden, batch


@dataclass
class Sweep:
    precision: str
    results: dict[tuple[int, int, str], Result] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Sweep":
        saved = json.loads(path.read_text())
        sweep = cls(saved["precision"])
        for job in saved["jobs"]:
            result = Result(job["ms"], job["device_name"], job["error"])
            sweep.results[job["hidden"], job["batch"], job["scan"]] = result
        return sweep

    def save(self, path: Path) -> None:
        jobs = ",\n".join(
            json.dumps({"hidden": hidden, "batch": batch, "scan": scan} | asdict(result))
            for (hidden, batch, scan), result in self.results.items()
        )
        path.write_text(f'{{"precision": "{self.precision}", "jobs": [\n{jobs}\n]}}\n')

    def ms(self, point: Point, scan: str) -> float | None:
        return self.results.get((*point, scan), Result()).ms

    def ratios(self) -> dict[Point, float | None]:
        """cuDNN's time over auto's, where there are both."""
        ratios = {}
        for hidden, batch, _ in self.results:
            auto, cudnn = (self.ms((hidden, batch), scan) for scan in SCANS)
            ratios[hidden, batch] = cudnn / auto if auto and cudnn else None
        return ratios


def name(hidden: int, batch: int, scan: str) -> str:
    return f"hidden {hidden} batch {batch} {scan}"


def verdict(ratios: dict[Point, float | None]) -> str:
    known = {point: ratio for point, ratio in ratios.items() if ratio}
    if not known:
        return "No size has both times."
    (hidden, batch), worst = min(known.items(), key=lambda item: item[1])
    slow = sum(ratio * MOST_SLOWDOWN < 1 for ratio in known.values())
    missing = len(ratios) - len(known)
    return (
        f"The worst ratio is **{times(worst)}**, at hidden {hidden} and batch {batch}. `auto` is "
        f"more than {MOST_SLOWDOWN - 1:.0%} slower than `cudnn` at {slow} of {len(known)} sizes"
        + (f"; {missing} more could not be compared." if missing else ".")
    )


def report(sweep: Sweep) -> str:
    ratios = sweep.ratios()
    hiddens, batches = (sorted({point[axis] for point in ratios}) for axis in (0, 1))

    def cell(point: Point) -> str:
        both = (f"{ms:.3f}" if (ms := sweep.ms(point, scan)) else "none" for scan in SCANS[::-1])
        return f"**{times(ratios.get(point))}** ({' / '.join(both)})"

    parts = [
        paragraph(
            "A training step's time under `--scan cudnn` over its time under `--scan auto` (both "
            f"in ms), on {device_names(sweep.results.values())} in {sweep.precision}. The model is "
            "`ptb-medium` at each hidden size and batch, and all but its recurrent layers is "
            "lmc's on both sides."
        ),
        [
            row(["hidden", *(f"batch {batch}" for batch in batches)]),
            row(["---:"] * (1 + len(batches))),
            *(row([str(h), *(cell((h, batch)) for batch in batches)]) for h in hiddens),
        ],
        paragraph(verdict(ratios)),
        [f"- {name(*job)} failed: {r.error}" for job, r in sweep.results.items() if r.error],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)


def measure(args: argparse.Namespace, path: Path) -> Sweep:
    jobs = {
        (h, batch, scan): Plan("medium", (f"hidden={h}", f"batch={batch}"), args.precision, scan)
        for h, batch, scan in itertools.product(args.hiddens, args.batches, SCANS)
    }
    sweep = Sweep(args.precision)
    with tempfile.TemporaryDirectory() as folder:
        plans = Plans(jobs.values(), folder, args)
        results = plans.time(list(jobs.values()), "--min-ms", str(MIN_MS))
        for job, result in zip(jobs, results, strict=True):
            announce(name(*job), result)
            sweep.results[job] = result
            sweep.save(path)
    return sweep


def save_plot(sweep: Sweep, path: Path) -> None:
    """The machine that has the GPU need not have matplotlib."""
    if importlib.util.find_spec("matplotlib") is None:
        print(f"sweep.py: {path} needs matplotlib: install it, then use --redraw", file=sys.stderr)
        return
    from plot import draw

    draw(sweep.ratios(), path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    add = parser.add_argument
    add("out", metavar="OUT", help="the two files' path, without an ending")
    add("--hiddens", nargs="+", type=int, default=[32, 96, 256, 650, 1024, 2048, 4096], metavar="N")
    add("--batches", nargs="+", type=int, default=[1, 8, 32, 96, 256], metavar="N")
    add("--precision", choices=["bf16", "tf32", "f32"], default="bf16")
    add("--redraw", action="store_true", help="time nothing: take the figures from OUT.json")
    args = parser.parse_args()

    figures = Path(f"{args.out}.json")
    if args.redraw:
        try:
            sweep = Sweep.load(figures)
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"cannot read a sweep from {figures}: {type(error).__name__}: {error}")
    else:
        check_options(parser, args)
        if not figures.parent.is_dir():
            parser.error(f"there is no folder {figures.parent}")
        sweep = measure(args, figures)
    print(report(sweep))
    if any(sweep.ratios().values()):
        save_plot(sweep, Path(f"{args.out}.svg"))
    return int(any(result.error for result in sweep.results.values()))


if __name__ == "__main__":
    sys.exit(main())
