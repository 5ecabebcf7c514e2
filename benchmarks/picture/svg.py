"""Draws Slack messages as an SVG that needs no font, script or link from elsewhere."""

import re
from collections.abc import Sequence
from html import escape, unescape
from textwrap import wrap

from bcrew_adapters.slack.formatting import Json
from benchmarks.picture.thread import Message

_WIDTH, _LEFT, _LINE = 860, 68, 19
_LINE_CHARS = 116
_CUT_AFTER_CHARS = 215
"""A longer speech is cut at the end of a sentence."""
_LABEL = "A rendering of the bot’s posts, not a screenshot. […] and dotted lines mark cuts."
# The card has a background of its own, so it reads even where the page's theme is not the system's.
_STYLE = """
text{font-size:14px;font-family:Arial,Helvetica,"Liberation Sans",sans-serif;fill:#1d1c1d}
.b{font-weight:700}.small{font-size:12px}.icon{font-size:19px;text-anchor:middle}
.dim{fill:#616061}.code{fill:#c01343}.card{fill:#fff}.tint{fill:#f4f4f6}.edge{stroke:#d0d0d4}
@media(prefers-color-scheme:dark){text{fill:#e3e4e6}.dim{fill:#a4a6aa}.code{fill:#e8912d}
.card{fill:#1a1d21}.tint{fill:#25282e}.edge{stroke:#43474e}}
"""


def draw(messages: Sequence[Message | None]) -> str:
    first, *replies = messages
    assert first
    page = _Page()
    page.message(first)
    head = page.y
    page.y += 12
    for message in replies:
        if message:
            page.message(message)
        else:
            page.gap()
    page.text(_WIDTH - 16, page.y + 12, escape(_LABEL), 'class="small dim" text-anchor="end"')
    height = page.y + 26
    frame = f'x=".5" y=".5" width="{_WIDTH - 1}" rx="10"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" '
            f'width="{_WIDTH}" height="{height}" role="img">',
            f"<title>A debate in a Slack thread</title><style>{_STYLE}</style>",
            f'<rect {frame} height="{height - 1}" class="card edge"/>',
            f'<rect x="6" y="6" width="{_WIDTH - 12}" height="{head - 6}" rx="6" class="tint"/>',
            *page.shapes,
            "</svg>",
        ]
    )


class _Page:
    """Shapes from the top down. `y` is where the next one begins."""

    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.y = 16

    def text(self, x: float, y: float, spans: str, attributes: str = "") -> None:
        self.shapes.append(f'<text x="{x:g}" y="{y:g}" {attributes}>{spans}</text>')

    def box(self, x: float, width: float, height: float, attributes: str) -> None:
        size = f'width="{width:g}" height="{height:g}"'
        self.shapes.append(f'<rect x="{x:g}" y="{self.y}" {size} {attributes}/>')

    def line(self, spans: str, attributes: str = "", x: int = _LEFT) -> None:
        self.text(x, self.y + 13, spans, attributes)
        self.y += _LINE

    def gap(self) -> None:
        path = f'd="M{_LEFT} {self.y}H{_WIDTH - 20}"'
        self.shapes.append(f'<path {path} class="edge" stroke-width="2" stroke-dasharray="2 6"/>')
        self.y += 12

    def message(self, message: Message) -> None:
        agent = message.agent
        color = agent.color if agent else "#7c5cd6" if message.is_app else "#2e9e6b"
        icon = agent.emoji if agent else "💡" if message.is_app else message.name[0]
        self.box(20, 36, 36, f'rx="8" fill="{color}" fill-opacity=".25"')
        self.text(38, self.y + 25, escape(icon), 'class="icon"')
        badge = '<tspan class="small dim" dx="7">APP</tspan>' if message.is_app else ""
        self.line(f'<tspan class="b">{escape(message.name)}</tspan>{badge}')
        for block in message.blocks:
            self._block(block, may_cut=bool(agent))
        self.y += 10

    def _block(self, block: Json, *, may_cut: bool) -> None:
        match block["type"]:
            case "section":
                text = unescape(block["text"]["text"])
                for paragraph in (_cut(text) if may_cut else text).split("\n"):
                    for line in wrap(paragraph, _LINE_CHARS):
                        self.line(_spans(line))
            case "rich_text":
                lines = wrap(block["elements"][0]["elements"][0]["text"], _LINE_CHARS)
                self.box(_LEFT, 3, _LINE * len(lines) - 2, 'rx="1.5" class="dim" opacity=".5"')
                for line in lines:
                    self.line(escape(line), x=_LEFT + 12)
            case "context":
                self.line(escape(unescape(block["elements"][0]["text"])), 'class="small dim"')
            case "actions":
                self._buttons([unescape(it["text"]["text"]) for it in block["elements"]])

    def _buttons(self, labels: Sequence[str]) -> None:
        x = _LEFT
        self.y += 3
        for label in labels:
            width = 6 * len(label) + 22
            if x + width > _WIDTH - 20:
                x, self.y = _LEFT, self.y + 29
            self.box(x, width, 24, 'rx="4" class="card edge"')
            centred = 'class="small b" text-anchor="middle"'
            self.text(x + width / 2, self.y + 16, escape(label), centred)
            x += width + 8
        self.y += 28


def _cut(text: str) -> str:
    end = re.compile(r"[.?]\s").search(text, _CUT_AFTER_CHARS)
    return f"{text[: end.start() + 1]} […]" if end else text


def _spans(mrkdwn: str) -> str:
    bold = re.sub(r"\*([^*]+)\*", r'<tspan class="b">\1</tspan>', escape(mrkdwn, quote=False))
    return re.sub(r"`([^`]+)`", r'<tspan class="code">\1</tspan>', bold)
