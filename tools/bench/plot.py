"""The sweep as an SVG plot: cuDNN's time over auto's, by hidden size, a line for each batch."""

import math
from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

TITLE = "Training step: time under --scan cudnn ÷ time under --scan auto"
# The background is the page's, so every colour is a mid-tone that shows on white and on black.
INK = "#7a828c"
COLOURS = ["#3987e5", "#1ba07a", "#c08400", "#e5583c", "#a86ad8"]
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color", "grid.color"), INK),
    "axes.prop_cycle": matplotlib.cycler(color=COLOURS),
    "svg.fonttype": "none",
    "svg.hashsalt": "lmc",  # With this and no date, the same figures give the same file.
}


def draw(ratios: Mapping[tuple[int, int], float | None], path: Path) -> None:
    """`ratios` is keyed by hidden size and batch. One that is missing leaves a gap in its line."""
    hiddens, batches = (sorted({point[axis] for point in ratios}) for axis in (0, 1))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7, 3.7), layout="constrained")
        axes = figure.add_subplot(title=TITLE, xlabel="hidden size", xscale="log", yscale="log")
        for batch in batches:
            line = [ratios.get((hidden, batch)) or math.nan for hidden in hiddens]
            axes.plot(hiddens, line, ".-", label=f"batch {batch}", gid=f"batch-{batch}")
        axes.axhline(1, color=INK, linestyle="--", linewidth=1)
        axes.minorticks_off()
        axes.set_xticks(hiddens, [str(hidden) for hidden in hiddens])
        axes.yaxis.set_major_locator(LogLocator(base=2, subs=(1, 1.5)))
        axes.yaxis.set_major_formatter("{x:g}x")
        axes.grid(axis="y", alpha=0.25)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        figure.savefig(path, transparent=True, metadata={"Title": TITLE, "Date": None})
