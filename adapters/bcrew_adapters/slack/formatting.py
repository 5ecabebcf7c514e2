"""Converts Markdown to Slack's mrkdwn and Block Kit, and Slack's messages to plain text.

Every outgoing message is built here, so that none can ping anyone or unfurl a link. Only `<…>` can
ping, and every `<` that this module writes opens a web or mail link. Sections are marked as
verbatim, because Slack would otherwise turn a bare `@here` into a ping.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from emoji_data_python import emoji_data
from markdown_it import MarkdownIt
from markdown_it.token import Token

from bcrew_adapters.chat.platform import Button, Post
from bcrew_adapters.chat.split import split, utf16_length
from bcrew_engine.text import has_too_much_markup, one_line, printable
from bcrew_engine.types import Agent

SECTION_LIMIT = 3000
ZERO_WIDTH = "\u200b"

_TARGET_LENGTH = 2800
_SHORTEST_PIECE = 100
_MAX_NESTING = 20
# Keep link definitions as text. The parser would drop them.
_PARSER = MarkdownIt("js-default", {"maxNesting": _MAX_NESTING}).disable("reference")
_MARKS = {"strong": "*", "em": "_", "s": "~"}
_LINKABLE = re.compile(r"(https?://|mailto:)[^\s<>|]+", re.IGNORECASE)
_BARE_URL = re.compile(
    r"(https?://(?:\([\w%-]*\)|[\w.,:;!?'*~/#@$&+=%-])*(?:\([\w%-]*\)|[\w/=#-]))", re.ASCII
)
TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")

Json = dict[str, Any]

_KEY_PREFIX = "bcrew:"
NAME_LIMIT = 80
_LABEL_LIMIT = 75
_PREVIEW_LIMIT = 300
# Slack refuses a message whose blocks come to about 13,000 characters.
_ECHO_LIMIT = 9000
_SECTIONS_A_POST = _ECHO_LIMIT // SECTION_LIMIT

_MENTION = re.compile(r"<@(\w+)[|>]")

_FALLBACK = ":speech_balloon:"
_SHORTCODE = re.compile(r":([a-z0-9_+-]+):")
# Do not match the middle of "a:b:c" or "1:100:5".
_IN_TEXT = re.compile(rf"(?<![A-Za-z0-9]){_SHORTCODE.pattern}(?![A-Za-z0-9])")
# Variation selectors and skin tones.
_VARIANTS = re.compile("[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")


def escape(text: str) -> str:
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def sections(text: str, convert: Callable[[str], str]) -> list[str]:
    """Convert `text` in pieces that each fit a section. Splitting first keeps escapes whole."""
    if has_too_much_markup(text):
        convert = escape
    converted = convert(text)
    if (length := utf16_length(converted)) <= SECTION_LIMIT:
        return [converted]
    # Parsing is too slow to search for the longest piece. Assume that the text grows evenly,
    # leave some room, and split again any piece that proves this wrong.
    limit = max(_SHORTEST_PIECE, utf16_length(text) * _TARGET_LENGTH // length)
    return [section for piece in split(text, limit) for section in sections(piece, convert)]


def markdown_sections(markdown: str, workspace_url: str) -> list[str]:
    return sections(markdown, partial(to_mrkdwn, workspace_url=workspace_url))


def to_mrkdwn(markdown: str, *, workspace_url: str = "") -> str:
    """Only a link to a message in our own workspace may hide its address behind a label."""
    tokens = _PARSER.parse(printable(markdown))
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        return escape(markdown)  # The parser has dropped text that is nested deeper.
    writer = _MrkdwnWriter()
    for token in tokens:
        writer.take(token)
    return _with_addresses("\n".join(writer.lines).strip("\n"), workspace_url, "<{}>")


@dataclass
class _Margin:
    """The prefix that a quotation or list item puts on its next line, and on later lines."""

    next: str
    later: str


class _MrkdwnWriter:
    """Writes Markdown tokens as mrkdwn. Headings, lists and tables become plain lines."""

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
        # A bare "42." parses as an empty list item. Write its number, or it would be lost.
        if self._margins[-1].next != self._margins[-1].later:
            self._write("")
        self._margins.pop()


def _code_block(token: Token) -> str:
    # One word after the fence is a language name, which Slack ignores. Keep anything longer.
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
    """Yield each piece of mrkdwn, whether it opens a style mark, and whether it closes one."""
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


def without_links(mrkdwn: str, *, workspace_url: str) -> str:
    """Turn links into plain text. This is for edits, where previews cannot be turned off.

    A link to a message in our own workspace stays, since Slack fetches nothing for it.
    """
    return _with_addresses(mrkdwn, workspace_url, "{}")


def _with_addresses(mrkdwn: str, workspace_url: str, address_format: str) -> str:
    """Write each link's address after its label, unless it leads to a message in our workspace."""
    own = re.compile(re.escape(workspace_url) + r"archives/\w+/p\d+")

    def shown(link: re.Match[str]) -> str:
        if own.fullmatch(link[1]):
            return link[0]
        address = address_format.format(link[1])
        return f"{link[2]} ({address})" if link[2] else address

    return TOKEN.sub(shown, mrkdwn)


def name_of(agent: Agent) -> str:
    return one_line(agent.name, NAME_LIMIT)


def thread_post(post: Post, *, signed: bool) -> Json:
    """If `signed`, write the agent's name above the text, for when Slack will not show it."""
    blocks = [_section(post.text)]
    preview = post.text
    if post.agent:
        preview = f"{escape(name_of(post.agent))}: {post.text}"
        if signed:
            blocks.insert(0, _small(f"{post.agent.emoji} {name_of(post.agent)}"))
    if post.footnote.strip():
        blocks.append(_small(post.footnote))
    if post.buttons:
        buttons = [_button(index, button) for index, button in enumerate(post.buttons)]
        blocks.append({"type": "actions", "elements": buttons})
    metadata = {"event_type": "bcrew_post", "event_payload": {"key": post.key}}
    return {**with_key(_message(preview, blocks), post.key), "metadata": metadata}


def with_key(message: Json, key: str) -> Json:
    """Put `key` in the first block's id. Slack keeps that, but may drop unknown metadata."""
    first, *rest = message["blocks"]
    return message | {"blocks": [first | {"block_id": _KEY_PREFIX + key}, *rest]}


def key_of(message: Json) -> str | None:
    block_id: str = (message.get("blocks") or [{}])[0].get("block_id", "")
    return block_id.removeprefix(_KEY_PREFIX) if block_id.startswith(_KEY_PREFIX) else None


def first_post(heading: str, topic: str, body: list[str]) -> Json:
    """`heading` is mrkdwn, the only text that may hold a mention. `body` is a list of sections."""
    blocks = [_section(heading), _literal(topic, "rich_text_quote"), *map(_section, body)]
    return _message(escape(one_line(topic, _PREVIEW_LIMIT)), blocks)


def private_answer(sentence: str, typed: str) -> Json:
    """Show `sentence`, and what the person `typed`, since Slack has cleared their input box."""
    blocks = [_section(piece) for piece in sections(sentence, escape)]
    if typed and utf16_length(typed) <= _ECHO_LIMIT:
        blocks.append(_literal(typed, "rich_text_preformatted"))
    preview = escape(one_line(sentence, _PREVIEW_LIMIT))
    return {**_message(preview, blocks), "response_type": "ephemeral"}


def private_posts(markdown: str, workspace_url: str) -> list[Json]:
    """The messages for a `response_url` that show Markdown to one person."""
    pieces = markdown_sections(markdown, workspace_url)
    groups = (pieces[n : n + _SECTIONS_A_POST] for n in range(0, len(pieces), _SECTIONS_A_POST))
    # By default, the answer to a click would replace the post that has the button.
    private = {"response_type": "ephemeral", "replace_original": False}
    return [_message(group[0], list(map(_section, group))) | private for group in groups]


def _message(preview: str, blocks: list[Json]) -> Json:
    # With blocks, `text` is only for notifications and screen readers.
    text = preview or ZERO_WIDTH
    return {"text": text, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _section(mrkdwn: str) -> Json:
    # Slack refuses an empty section, and folds a long one unless it is expanded.
    text = {"type": "mrkdwn", "text": mrkdwn.strip() or ZERO_WIDTH, "verbatim": True}
    return {"type": "section", "text": text, "expand": True}


def _literal(text: str, style: str) -> Json:
    """Show `text` exactly. Only in rich text does Slack read no markup, not even `*` or `&amp;`."""
    element = {"type": style, "elements": [{"type": "text", "text": printable(text)}]}
    return {"type": "rich_text", "elements": [element]}


def _small(text: str) -> Json:
    return {"type": "context", "elements": [{"type": "plain_text", "text": escape(text)}]}


def _button(index: int, button: Button) -> Json:
    label = {"type": "plain_text", "text": one_line(escape(button.label), _LABEL_LIMIT)}
    return {"type": "button", "action_id": f"bcrew_{index}", "text": label, "value": button.command}


def mentioned(text: str) -> list[str]:
    """The ids of the users whom a person's message mentions."""
    return _MENTION.findall(text)


def first_addressee(text: str) -> str | None:
    """The id of the user whose mention begins a person's message."""
    mention = _MENTION.match(text.lstrip())
    return mention[1] if mention else None


def without_leading_mention(text: str, user: str) -> str:
    return re.sub(rf"\A\s*<@{re.escape(user)}(?:\|[^<>]*)?>(?:[,:](?!\S))?\s*", "", text)


def to_plain_text(text: str, names: Mapping[str, str]) -> str:
    """Return a message as its author saw it, without Slack's encoding. `names` is by user id."""
    text = with_emoji(TOKEN.sub(lambda token: _plain_token(token[1], token[2], names), text))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _plain_token(target: str, label: str | None, names: Mapping[str, str]) -> str:
    name = target[1:]
    match target[0]:
        case "@":
            return "@" + escape(names[name]) if name in names else f"@{label or name}"
        case "#":
            return f"#{label or name}"
        case "!":
            return f"@{name}" if name in {"here", "channel", "everyone"} else label or f"@{name}"
    # Slack links a typed "example.com" or mail address by itself, with what was typed as its label.
    if label and target in {f"{scheme}{label}" for scheme in ("http://", "mailto:", "tel:")}:
        return label
    return f"{label} ({target})" if label and target not in {label, f"https://{label}"} else target


def shortcode(emoji: str) -> str:
    """Return Slack's name for an emoji. Slack uses the names of the emoji-data set.

    A `:shortcode:` is returned unchanged, since it may be one of the workspace's custom emoji.
    """
    if _SHORTCODE.fullmatch(emoji):
        return emoji
    return _shortcodes().get(_VARIANTS.sub("", emoji), _FALLBACK)


def with_emoji(text: str) -> str:
    return _IN_TEXT.sub(lambda found: _emoji().get(found[1], found[0]), text)


@cache
def _shortcodes() -> dict[str, str]:
    pairs = ((_VARIANTS.sub("", emoji.char), f":{emoji.short_name}:") for emoji in emoji_data)
    return {plain: code for plain, code in pairs if plain}


@cache
def _emoji() -> dict[str, str]:
    return {name: emoji.char for emoji in emoji_data for name in emoji.short_names}
