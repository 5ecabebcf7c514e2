"""The table of figures and their targets, and the chart of input tokens by turn."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

_COLUMNS = ("Measure", "bcrew", "AutoGen", "Ratio", "Target", "Holds")

_WIDTH, _HEIGHT = 640, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 560, 40, 260
_COLOURS = ("#0969da", "#bc4c00")
_TOKEN_STEP, _TURN_STEP = 10_000, 50


@dataclass(frozen=True)
class Figure:
    measure: str
    template: str
    """How a value is written, as for `str.format`."""
    ours: float
    theirs: float | None = None
    _: KW_ONLY
    limit: float | None = None
    """The target, in the figure's own unit."""
    max_ratio: float | None = None
    """The target, as a multiple of AutoGen's figure."""

    @property
    def ratio(self) -> float | None:
        return self.ours / self.theirs if self.theirs else None

    @property
    def holds(self) -> bool | None:
        if self.max_ratio is not None:
            return self.ratio is not None and self.ratio <= self.max_ratio
        return None if self.limit is None else self.ours <= self.limit

    def cells(self) -> list[str]:
        target = "" if self.limit is None else f"≤ {self.template.format(self.limit)}"
        return [
            self.measure,
            self.template.format(self.ours),
            "" if self.theirs is None else self.template.format(self.theirs),
            "" if self.ratio is None else f"{self.ratio:.3g}",
            target if self.max_ratio is None else f"ratio ≤ {self.max_ratio:g}",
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


def chart(series: Mapping[str, Sequence[int]]) -> str:
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'width="{_WIDTH}" font-family="sans-serif" font-size="12" fill="#444">'
    )
    return "\n".join([head, *_shapes(series), "</svg>\n"])


def _shapes(series: Mapping[str, Sequence[int]]) -> Iterator[str]:
    turns = max(map(len, series.values()))
    top = math.ceil(max(map(max, series.values())) / _TOKEN_STEP) * _TOKEN_STEP

    def x(turn: int) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * turn / turns)

    def y(tokens: int) -> int:
        return round(_BOTTOM - (_BOTTOM - _TOP) * tokens / top)

    yield '<rect width="100%" height="100%" fill="#fff"/>'
    yield f'<text x="{_LEFT}" y="22" font-size="14">Input tokens in each turn, of all calls</text>'
    for tokens in range(0, top + 1, _TOKEN_STEP):
        yield f'<path d="M{_LEFT} {y(tokens)}H{_RIGHT}" stroke="#ddd"/>'
        yield f'<text x="{_LEFT - 8}" y="{y(tokens) + 4}" text-anchor="end">{tokens:,}</text>'
    for turn in range(_TURN_STEP, turns + 1, _TURN_STEP):
        yield f'<text x="{x(turn)}" y="{_BOTTOM + 20}" text-anchor="middle">turn {turn}</text>'
    for (name, values), colour in zip(series.items(), _COLOURS, strict=True):
        points = " ".join(f"{x(turn)},{y(tokens)}" for turn, tokens in enumerate(values, 1))
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield f'<text x="{_RIGHT + 8}" y="{y(values[-1]) + 4}" fill="{colour}">{name}</text>'
