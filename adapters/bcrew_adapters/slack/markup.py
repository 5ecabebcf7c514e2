"""Markdown to Slack's mrkdwn.

Only `<…>` can notify anyone, and every `<` that leaves this module opens a web or mail link.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bcrew_adapters.chat.split import split, utf16_length
from bcrew_engine.text import printable

SECTION_LIMIT = 3000
ZERO_WIDTH = "\u200b"

_TARGET_LENGTH = 2800
_SHORTEST_PIECE = 100
_MAX_NESTING = 20
_MARKS = {"strong": "*", "em": "_", "s": "~"}
_LINKABLE = re.compile(r"(https?://|mailto:)[^\s<>|]+", re.IGNORECASE)
_BARE_URL = re.compile(
    r"(https?://(?:\([\w%-]*\)|[\w.,:;!?'*~/#@$&+=%-])*(?:\([\w%-]*\)|[\w/=#-]))", re.ASCII
)
TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def escape(text: str) -> str:
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def sections(text: str, convert: Callable[[str], str]) -> list[str]:
    """Convert `text` in pieces that each fit a section. Splitting first keeps escapes whole."""
    converted = convert(text)
    if (length := utf16_length(converted)) <= SECTION_LIMIT:
        return [converted]
    # Parsing is too slow to search for the longest piece. Assume that the text grows evenly,
    # leave some room, and split again any piece that proves this wrong.
    limit = max(_SHORTEST_PIECE, utf16_length(text) * _TARGET_LENGTH // length)
    return [section for piece in split(text, limit) for section in sections(piece, convert)]


def to_mrkdwn(markdown: str) -> str:
    # Link definitions stay text: the parser would swallow them.
    parser = MarkdownIt("js-default", {"maxNesting": _MAX_NESTING}).disable("reference")
    tokens = parser.parse(printable(markdown))
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        return escape(markdown)  # The parser has dropped whatever lies deeper.
    page = _Page()
    for token in tokens:
        page.take(token)
    return "\n".join(page.lines).strip("\n")


@dataclass
class _Margin:
    """What a quotation or a list item puts before its next line, and before those after it."""

    next: str
    later: str


class _Page:
    """Lays out blocks. mrkdwn has no headings, lists or tables, so they become plain lines."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._margins: list[_Margin] = []
        self._cells: list[str] | None = None
        self._bold = False

    def take(self, token: Token) -> None:
        if token.level == 0 and token.nesting >= 0:
            self.lines.append("")
        match token.type:
            case "blockquote_open":
                # Slack quotes one level deep, and only from the start of a line.
                mark = "" if self._margins else "> "
                self._margins.append(_Margin(mark, mark))
            case "list_item_open":
                self._margins.append(_Margin(f"{token.info}. " if token.info else "• ", "    "))
            case "blockquote_close" | "list_item_close":
                self._close_margin()
            case "heading_open" | "heading_close" | "thead_open" | "thead_close":
                self._bold = token.nesting > 0
            case "tr_open":
                self._cells = []
            case "tr_close":
                self._write(" | ".join(self._cells or ()))
                self._cells = None
            case "inline":
                write = self._write if self._cells is None else self._cells.append
                write(_inline(token.children or (), bold=self._bold))
            case "fence" | "code_block":
                self.lines.append(_code_block(token))
            case "hr":
                self._write("———")

    def _write(self, text: str) -> None:
        for line in text.split("\n"):
            self.lines.append("".join(margin.next for margin in self._margins) + line)
            for margin in self._margins:
                margin.next = margin.later

    def _close_margin(self) -> None:
        # A bare "42." parses as an empty item, and its number is all that it says.
        if self._margins[-1].next != self._margins[-1].later:
            self._write("")
        self._margins.pop()


def _code_block(token: Token) -> str:
    # One word after the fence names a language, which Slack has no use for. More is text.
    code = f"{token.info.strip()}\n{token.content}" if token.info.split()[1:] else token.content
    body = escape(code).rstrip("\n").replace("```", ZERO_WIDTH.join("```"))
    return f"```\n{body}\n```"


def _inline(tokens: Sequence[Token], *, bold: bool) -> str:
    text = ""
    after_mark = False
    for piece, opens, closes in _pieces(tokens, bold=bold):
        # Slack ignores a mark that touches a letter, as marks in Korean and Chinese always do.
        if (opens and text[-1:].isalnum()) or (after_mark and piece[:1].isalnum()):
            text += ZERO_WIDTH
        text += piece
        after_mark = closes if piece else after_mark
    return f"*{text}*" if bold and text else text


def _pieces(tokens: Sequence[Token], *, bold: bool) -> Iterator[tuple[str, bool, bool]]:
    """Each piece of mrkdwn, and whether it starts with an opening mark or ends in a closing one."""
    stream = iter(tokens)
    for token in stream:
        if token.tag in _MARKS:
            if not (bold and token.tag == "strong"):
                yield _MARKS[token.tag], token.nesting > 0, token.nesting < 0
        elif token.type == "code_inline":
            yield f"`{escape(token.content)}`", True, True
        else:
            yield _unmarked(token, stream), False, False


def _unmarked(token: Token, rest: Iterator[Token]) -> str:
    match token.type:
        case "link_open":
            return _link(str(token.attrs["href"]), _label(rest))
        case "image":
            return _link(str(token.attrs["src"]), token.content)
        case "softbreak" | "hardbreak":
            return "\n"
    # Sections are sent verbatim, which also stops Slack from linking addresses.
    parts = _BARE_URL.split(token.content)
    return "".join(_link(p, p) if odd % 2 else escape(p) for odd, p in enumerate(parts))


def _label(tokens: Iterator[Token]) -> str:
    label = ""
    while (token := next(tokens)).type != "link_close":
        label += " " if token.tag == "br" else token.content
    return label


def _link(target: str, label: str) -> str:
    if not _LINKABLE.fullmatch(target):
        return escape(f"{label} ({target})" if target and target != label else label)
    if label.strip() in {"", target}:
        return f"<{escape(target)}>"
    return f"<{escape(target)}|{escape(label)}>"


def unlinked(mrkdwn: str) -> str:
    """With its addresses as plain text, for an edit, which has no switch against previews."""
    return TOKEN.sub(lambda link: f"{link[2]} ({link[1]})" if link[2] else link[1], mrkdwn)
