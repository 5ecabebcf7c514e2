"""The chart of input tokens by turn, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence

_WIDTH, _HEIGHT = 640, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 560, 40, 260
_COLOURS = ("#0969da", "#bc4c00")
_TOKEN_STEP, _TURN_STEP = 10_000, 50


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
