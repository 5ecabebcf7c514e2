"""A measured figure, its target, and the table of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field

_COLUMNS = ("Measure", "bcrew", "AutoGen", "Ratio", "Target", "Holds")


@dataclass(frozen=True)
class Figure:
    measure: str
    form: str
    """How a value is written, as for `str.format`."""
    ours: float
    theirs: float | None = None
    _: KW_ONLY
    most: float | None = None
    """The target, in the figure's own unit."""
    most_ratio: float | None = None
    """The target, as a multiple of AutoGen's figure."""

    @property
    def ratio(self) -> float | None:
        return self.ours / self.theirs if self.theirs else None

    @property
    def holds(self) -> bool | None:
        if self.most_ratio is not None:
            return self.ratio is not None and self.ratio <= self.most_ratio
        return None if self.most is None else self.ours <= self.most

    def cells(self) -> list[str]:
        target = "" if self.most is None else f"≤ {self.form.format(self.most)}"
        return [
            self.measure,
            self.form.format(self.ours),
            "" if self.theirs is None else self.form.format(self.theirs),
            "" if self.ratio is None else f"{self.ratio:.3g}",
            target if self.most_ratio is None else f"ratio ≤ {self.most_ratio:g}",
            {True: "yes", False: "**no**", None: ""}[self.holds],
        ]


@dataclass
class Results:
    figures: list[Figure] = field(default_factory=list)
    tokens_by_turn: dict[str, list[int]] = field(default_factory=dict)
    """For the chart, by side."""

    def add(self, *figures: Figure) -> None:
        self.figures += figures

    def table(self) -> str:
        rows: list[Sequence[str]] = [_COLUMNS, ["---"] * len(_COLUMNS)]
        rows += (figure.cells() for figure in self.figures)
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


SECONDS, TOKENS, TIMES, SHARE, DOLLARS = "{:.2f} s", "{:,.0f}", "{:.2f}×", "{:.0%}", "${:.4f}"


def p95(values: Iterable[float]) -> float:
    ranked = sorted(values)
    return ranked[math.ceil(len(ranked) * 0.95) - 1]
