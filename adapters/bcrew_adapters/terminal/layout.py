"""Styles an answer's Markdown and wraps text, one line at a time so that it can stream.

Marks are only ever removed. Nothing is decoded and no link is made, so a model's text cannot act
on the terminal. A CommonMark parser would not do: it leaves the marks in `**"중요"**는`.
"""

import re

from rich.console import Console
from rich.text import Text

_WIDEST = 100
_MOST_STARS = 100
"""In one line. Each may send the search for its partner to the line's end."""
_FENCE = re.compile(r"\s*(```|~~~)[^`]*$")
_HEADING = re.compile(r" {0,3}#{1,6} +")
_BULLET = re.compile(r"^( *)[-*+] +")
_LIST_MARKER = re.compile(r" *(?:(?:[-•]|\d{1,3}[.)]) )?")
_EMPHASIS = re.compile(r"`[^`]+`|(?<![A-Za-z0-9*])(\*{1,3})([^\s*](?:.*?[^\s*])??)\1(?!\*)")
_STYLES = {"*": "italic", "**": "bold", "***": "bold italic"}


def text_width(console: Console) -> int:
    return max(10, min(console.width - 1, _WIDEST))


def styled(markdown: str, *, growing: bool = False) -> list[Text]:
    """Return a line for each line but the fences. If `growing`, an unclosed bold is bold too."""
    if growing and markdown.rpartition("\n")[2].count("**") % 2:
        closed = markdown.rstrip("* ")
        markdown = closed + "**" * (closed.rpartition("\n")[2].count("**") % 2)
    lines, in_code = [], False
    for line in markdown.expandtabs(4).split("\n"):
        if _FENCE.match(line):
            in_code = not in_code
        elif in_code:
            lines.append(Text(f"  {line}"))
        elif heading := _HEADING.match(line):
            lines.append(_emphasised(line[heading.end() :], "bold"))
        else:
            lines.append(_emphasised(_BULLET.sub(r"\1• ", line)))
    return lines


def ends_in_code(markdown: str) -> bool:
    return sum(bool(_FENCE.match(line)) for line in markdown.split("\n")) % 2 == 1


def wrapped(text: Text, console: Console, width: int) -> list[Text]:
    """Wrap between words. A list item's later lines are indented to where its text begins."""
    lines = []
    for line in text.split("\n", allow_blank=True):
        if line.cell_len <= width and "\t" not in line.plain:
            line.rstrip()
            lines.append(line)
            continue
        marker = _LIST_MARKER.match(line.plain)
        indent = marker.end() if marker and marker.end() < width // 2 else 0
        prefix, rest = line.divide([indent]) if indent else (Text(), line)
        for piece in rest.wrap(console, width - indent):
            piece.rstrip()
            lines.append(Text.assemble(prefix, piece))
            prefix = Text(" " * indent)
    return lines


def _emphasised(line: str, style: str = "") -> Text:
    text, done = Text(style=style), 0
    for found in _EMPHASIS.finditer(line) if line.count("*") <= _MOST_STARS else ():
        if found[1]:
            text.append(line[done : found.start()])
            text.append_text(_emphasised(found[2], _STYLES[found[1]]))
            done = found.end()
    return text.append(line[done:])
