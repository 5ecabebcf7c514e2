"""Converts text to Discord's markup, and lays out its messages.

`plain` escapes text so that every character is shown. `from_markdown` keeps the styling. Discord
reads most Markdown as it is, so only the lines that it would get wrong are rewritten.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from itertools import zip_longest

import discord
from markdown_it import MarkdownIt
from markdown_it.token import Token

from bcrew_adapters.chat.platform import Handlers, Post
from bcrew_adapters.chat.split import split, utf16_length
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.text import has_too_much_markup, one_line, printable
from bcrew_engine.types import Agent

MESSAGE_LIMIT = 2000
INVISIBLE = "\u200b"

_RULE = "─" * 12
# Even a mention that notifies nobody would be drawn as one.
_MENTION = re.compile(r"@(?=everyone|here)|<(?=(?:@[!&]?|#|t:|a?:\w+:|/[\w -]+:)\d)")
# Inside an address Discord reads no markup, and would show a backslash.
_URL_OR_MARKUP = re.compile(
    r"(https?://[^\s<]+)|[\\*_~|`\[]|(?:^|(?<=\n))[ \t]*(?:[#>+-]|\d+\.(?= ))"
)
_CODE_SPAN = re.compile(r"((?<![`\\])(?:``.+?``|`[^`]+`))")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_TASK = re.compile(r"^([ >]*(?:[-*+]|\d+\.) +)\[([ xX])\](?= )")
_SMALL_PRINT = re.compile(r"^([ >]*)(?=-# )")
_INLINE = [
    (re.compile(r"!\[\]\(([^\s()]+)\)"), r"\1"),
    (re.compile(r"!(?=\[[^\[\]]+\]\()"), ""),
    (re.compile(r"<br ?/?>"), " "),
    (re.compile(r"\|\|"), r"\\|\\|"),
]

_NAME_LIMIT = _LABEL_LIMIT = 80
_THREAD_NAME_LIMIT = 100
_NONCE_LIMIT = 25
_LONGEST_TABLE_HEAD = 300

# A topic up to this long fits in one message together with the longest outcome.
_SHORT_TOPIC = 500


def plain(text: str) -> str:
    escaped = _URL_OR_MARKUP.sub(
        lambda found: found[1] or f"{found[0][:-1]}\\{found[0][-1]}", printable(text)
    )
    return _without_mentions(escaped)


def from_markdown(text: str) -> str:
    source = printable(text)
    if has_too_much_markup(source):
        return plain(source).strip("\n")
    lines = source.split("\n")
    result = [_prose(line) for line in lines]
    # From the bottom up, so that the line numbers of what is left still hold.
    for start, end, block in reversed(list(_rewritten_blocks(source, lines))):
        result[start:end] = block
    return "\n".join(result).strip("\n")


def pieces(markup: str, *, spare: int = 0) -> list[str]:
    """Split into messages that each leave room for `spare` more characters."""
    parts = split(markup, MESSAGE_LIMIT - spare - 1)
    # A cut in the middle of a word can part a backslash from the character that it escapes.
    for n, part in enumerate(parts[:-1]):
        if (len(part) - len(part.rstrip("\\"))) % 2 and not parts[n + 1].startswith("```"):
            parts[n : n + 2] = part[:-1], "\\" + parts[n + 1]
    return parts


def small_line(markup: str) -> str:
    return f"\n-# {markup}" if markup else ""


def clip(text: str, limit: int) -> str:
    """One line of at most `limit` UTF-16 units, for a name or a label."""
    lines = (one_line(text, length) for length in range(limit, 0, -1))
    return next(line for line in lines if utf16_length(line) <= limit)


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")


def _rewritten_blocks(source: str, lines: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    tokens = _parser().parse(source)
    for token, following in zip_longest(tokens, tokens[1:]):
        if token.map:
            start, end = token.map
            if block := _rewrite(token, following, lines[start:end]):
                yield start, end, _placed(block, token, lines[start])


def _placed(block: list[str], token: Token, first_line: str) -> list[str]:
    if token.type != "fence":
        return [_margin(first_line) + line for line in block]
    # Discord would show a margin as part of the code, and `split` would not see the fence.
    bullet = first_line.partition(token.markup)[0].rstrip()
    return [bullet, *block] if bullet.strip(" >") else block


def _rewrite(token: Token, following: Token, lines: list[str]) -> list[str] | None:
    match token.type:
        case "fence":
            # Discord knows no other fence, and would end this one at any three backticks.
            code = token.content.replace("```", f"`{INVISIBLE}``").removesuffix("\n")
            return [f"```{token.info.replace('`', '').strip()}", *code.split("\n"), "```"]
        case "table_open":
            return [_prose(line) for line in _table_as_list(lines)]
        case "hr":
            return [_RULE]
        case "heading_open" if token.markup not in {"#", "##", "###"}:
            return [_prose(_bold(" ".join(following.content.split())))]
    return None


def _table_as_list(lines: list[str]) -> list[str]:
    heads, _, *rows = [_cells(line) for line in lines]
    if not rows:
        return [" · ".join(map(_bold, heads))]
    if len(lines[0]) > _LONGEST_TABLE_HEAD:
        return lines  # Every row would repeat it.
    return ["- " + " · ".join(_labelled(heads, row)) for row in rows]


def _labelled(heads: list[str], row: list[str]) -> Iterator[str]:
    for head, cell in zip_longest(heads, row, fillvalue=""):
        if cell:
            yield f"{_bold(head)}: {cell}" if head else cell


def _cells(line: str) -> list[str]:
    inner = line.removeprefix(_margin(line)).strip().removeprefix("|").removesuffix("|")
    return [cell.strip() for cell in _CELL_EDGE.split(inner)]


def _margin(line: str) -> str:
    return line.removesuffix(line.lstrip(" >"))


def _bold(text: str) -> str:
    return text and f"**{text.replace('**', '')}**"


def _prose(line: str) -> str:
    line = _TASK.sub(lambda found: found[1] + ("☐" if found[2] == " " else "☑"), line)
    # Escape small print, so that a speech cannot fake one of the bot's footnotes.
    parts = _CODE_SPAN.split(_SMALL_PRINT.sub(r"\1\\", line))
    parts[::2] = map(_outside_code, parts[::2])
    return "".join(parts)


def _outside_code(text: str) -> str:
    for pattern, replacement in _INLINE:
        text = pattern.sub(replacement, text)
    return _without_mentions(text)


def _without_mentions(text: str) -> str:
    return _MENTION.sub(rf"\g<0>{INVISIBLE}", text)


def fit(post: Post) -> list[Post]:
    # Always leave room for the name line: we only learn on sending whether a webhook is allowed.
    spare = utf16_length(name_line(post.agent) + _footnote(post))
    return post.in_parts(pieces(from_markdown(post.text), spare=spare))


def username(agent: Agent) -> str:
    return clip(agent.label, _NAME_LIMIT)


def thread_name(topic: str) -> str:
    return clip(topic, _THREAD_NAME_LIMIT) or "…"


def persona_content(post: Post) -> str:
    # Discord refuses a blank message.
    return (post.text if post.text.strip() else INVISIBLE) + _footnote(post)


def bot_content(post: Post) -> str:
    return name_line(post.agent) + persona_content(post)


def buttons(post: Post) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for button in post.buttons:
        label = clip(button.label, _LABEL_LIMIT)
        view.add_item(discord.ui.Button(label=label, custom_id=button.command))
    # Clicks are read from the gateway, whichever process made the post. discord.py would hold on
    # to a running view for ever.
    view.stop()
    return view


def nonce(thread_id: str, key: str) -> str:
    """A key is unique only in its thread, but Discord compares all of a bot's nonces."""
    return hashlib.sha256(f"{thread_id}:{key}".encode()).hexdigest()[:_NONCE_LIMIT]


def name_line(agent: Agent | None) -> str:
    return f"**{plain(username(agent))}**\n" if agent else ""


def _footnote(post: Post) -> str:
    return small_line(plain(" ".join(post.footnote.split())))


def topic_messages(opened: DebateOpened) -> list[str]:
    """Return the messages that a long topic gets to itself at the start of the thread."""
    topic = plain(opened.topic)
    return pieces(topic) if utf16_length(topic) > _SHORT_TOPIC else []


def editable_messages(handlers: Handlers, opened: DebateOpened, markdown: str) -> list[str]:
    """Return the rest of the first post: a short topic, `markdown`, and who opened the debate."""
    with handlers.in_language(opened.topic):
        byline = small_line(handlers.tr("discord.opened_by", mention=f"<@{opened.opener.id}>"))
    topic = "" if topic_messages(opened) else f"{plain(opened.topic)}\n\n"
    *heads, last = pieces(topic + from_markdown(markdown), spare=utf16_length(byline))
    return [*heads, last + byline]
