"""The benchmark's results as Markdown: a summary, then every figure behind them."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cases import ANOTHER_MODEL, PEERS, TOKENS_PER_CALL, TRAINING, Comparison, Job, Result

TRAINING_CAPTION = (
    "A training step is forward, backward, clipping and update, at vocabulary 10,000. lmc's time "
    "includes a copy of fresh tokens from the host before each call; the peers reuse tokens that "
    "are already on the device. Each figure is the median of five batches of calls, of about "
    "0.1 s each. The host reads no result within a batch. The padded model is wider than lmc's, "
    "so it never counts as a peer."
)
INFERENCE_CAPTION = (
    "Inference is at batch 1, and evaluation takes windows of 500 tokens. Both sides compute the "
    "softmax over the whole vocabulary at each token. lmc also copies its tokens from the host, "
    "stores the state for the next call and, in evaluation, sums the loss. PyTorch does none of "
    "these, and holds all its weights in 16 bits."
)
INFERENCE_TITLES = {"evaluate": "evaluation", "predict": "one token at a time"}


@dataclass
class Figures:
    rivals: dict[Job, list[Job]]  # for each of lmc's jobs
    results: dict[Job, Result]

    def ms(self, job: Job | None) -> float | None:
        return self.results[job].ms if job else None

    def peers(self, case: Job) -> list[Job]:
        return [job for job in self.rivals[case] if job.runner != ANOTHER_MODEL]

    def fastest(self, jobs: Iterable[Job]) -> Job | None:
        times = {job: ms for job in jobs if (ms := self.ms(job))}
        return min(times, key=times.__getitem__, default=None)

    def fastest_peer(self, case: Job) -> Job | None:
        return self.fastest(self.peers(case))

    def ratio(self, above: Job | None, below: Job | None) -> float | None:
        numerator, denominator = self.ms(above), self.ms(below)
        return numerator / denominator if numerator and denominator else None

    def speed_up(self, case: Job) -> float | None:
        return self.ratio(self.fastest_peer(case), case)

    def time(self, job: Job | None, *, with_unit: bool = False) -> str:
        """A training step in ms, or a token in µs."""
        if job is None:
            return "-"
        if (ms := self.ms(job)) is None:
            return "failed"
        if job.entry == TRAINING:
            return f"{ms:.3f}{' ms' * with_unit}"
        return f"{1e3 * ms / TOKENS_PER_CALL[job.entry]:.2f}{' µs' * with_unit}"


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def label(job: Job) -> str:
    return f"{PEERS[job.runner]}, {job.precision}"


def paragraph(text: str) -> list[str]:
    return textwrap.wrap(text, 100)


def device_names(results: Iterable[Result]) -> str:
    return " and ".join(sorted({r.device_name for r in results} - {""})) or "an unknown device"


def summary_row(figures: Figures, comparison: Comparison) -> str:
    case = comparison.case
    if comparison.peers:
        other = figures.fastest_peer(case)
        ratio, sense = figures.speed_up(case), "as fast"
        against = label(other) if other else "-"
        # A peer that failed might have been the fastest.
        if not all(map(figures.ms, figures.peers(case))):
            against += " (a peer failed)"
    else:
        other, against = comparison.own_lstm, "lmc's LSTM"
        ratio, sense = figures.ratio(case, other), "as long"
    wider = [job for job in figures.rivals[case] if job.runner == ANOTHER_MODEL]
    padded = figures.fastest(wider) or next(iter(wider), None)
    lead = figures.ratio(padded, case)
    return row(
        [
            comparison.title,
            figures.time(case, with_unit=True),
            against,
            figures.time(other, with_unit=True),
            f"**{times(ratio)}** {sense}" if ratio else "-",
            figures.time(padded, with_unit=True) + (f" ({times(lead)})" if lead else ""),
        ]
    )


def summary_table(figures: Figures, comparisons: list[Comparison]) -> list[str]:
    return [
        "| | lmc | against | its time | ratio | PyTorch, padded |",
        "| --- | ---: | --- | ---: | ---: | ---: |",
        *(summary_row(figures, comparison) for comparison in comparisons),
        "",
        *paragraph(
            "Times are for a training step (ms) or a token (µs), in bf16 at batch 20 unless the "
            "row says otherwise. A row's opponent is the fastest in its table below. The last "
            "column is PyTorch's CUDA graph with the hidden size padded to a multiple of 16, and "
            "lmc's speed-up over it."
        ),
    ]


def peer_table(figures: Figures, cases: list[Job]) -> list[str]:
    """`cases` are lmc's jobs, which differ only in size."""
    first = cases[0]
    rivals: list[str] = []
    others: list[str] = []
    for jobs in zip(*(figures.rivals[case] for case in cases), strict=True):
        if jobs[0].runner == ANOTHER_MODEL:
            others.append(row([f"{label(jobs[0])} (another model)", *map(figures.time, jobs)]))
        else:
            rivals.append(row([label(jobs[0]), *map(figures.time, jobs)]))
    if first.entry == TRAINING:
        title = f"{first.cell}, batch {first.batch}, ms a step"
    else:
        title = f"{first.cell}, {INFERENCE_TITLES[first.entry]}, µs a token"
    return [
        row([title, *(case.size for case in cases)]),
        row(["---", *("---:" for _ in cases)]),
        *rivals,
        row(["fastest peer", *(figures.time(figures.fastest_peer(case)) for case in cases)]),
        row([f"**lmc, {first.precision}**", *(f"**{figures.time(case)}**" for case in cases)]),
        row(["**speed-up**", *(f"**{times(figures.speed_up(case))}**" for case in cases)]),
        *others,
    ]


def report(figures: Figures, comparisons: list[Comparison]) -> str:
    parts = [[f"Measured on {device_names(figures.results.values())}."]]
    if comparisons:
        parts.append(summary_table(figures, comparisons))
    parts.append(paragraph(TRAINING_CAPTION))
    if any(case.entry != TRAINING for case in figures.rivals):
        parts.append(paragraph(INFERENCE_CAPTION))

    shown_in_full = {comparison.case for comparison in comparisons if not comparison.peers}
    groups: dict[Job, list[Job]] = {}
    for case in figures.rivals:
        if case not in shown_in_full:
            groups.setdefault(replace(case, size=""), []).append(case)
    parts += [peer_table(figures, group) for group in groups.values()]
    parts.append([f"- {job} failed: {r.error}" for job, r in figures.results.items() if r.error])
    return "\n\n".join("\n".join(part) for part in parts if part)
