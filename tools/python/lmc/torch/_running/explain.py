"""lmc.torch.explain."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager


class Explanation(list[str]):
    """A line for each scan that ran, forward or backward, with its strategy and the reason."""

    def __str__(self) -> str:
        return "\n".join(self)


listeners: list[Explanation] = []


@contextmanager
def explain() -> Iterator[Explanation]:
    """Lists how the scans that are called inside it run."""
    explanation = Explanation()
    listeners.append(explanation)
    try:
        yield explanation
    finally:
        listeners[:] = [other for other in listeners if other is not explanation]


def report(plan_explanation: str) -> None:
    lines = textwrap.dedent(plan_explanation.partition("\nscan strategies\n")[2]).splitlines()
    for explanation in listeners:
        explanation += lines or ["no scan is left, since it has one step or no carry feeds it"]
