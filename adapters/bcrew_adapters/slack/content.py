"""Finds what a Slack message holds besides its text: forwards, tables and an app's layout.

The results are in Slack's encoding, as a message's `text` is, and ready for `to_plain_text`.
"""

from collections.abc import Iterator
from typing import Any

from bcrew_adapters.slack.formatting import Json, escape

_INLINE = {"rich_text_section", "rich_text_quote", "rich_text_preformatted"}
_CHILDREN = ("text", "fields", "elements")
_NOT_PROSE = {"actions", "table"}


def written(message: Json) -> str:
    """An app's `text` may be only a notification, with the message in blocks or attachments."""
    text: str = message.get("text") or ""
    if not message.get("bot_id"):
        return text
    cards = (_card(it) for it in message.get("attachments") or () if not _is_borrowed(it))
    return _lines(_prose(message.get("blocks")) or text, *cards)


def quoted(message: Json) -> str:
    """Forwarded messages, each after its author's name, and tables. Not previews of links."""
    parts = list(_tables(message.get("blocks")))
    for attachment in message.get("attachments") or ():
        if attachment.get("is_share"):
            parts.append(_forwarded(attachment))
        elif not _is_borrowed(attachment):
            parts += _tables(attachment.get("blocks"))
    return "\n\n".join(filter(None, parts))


def files_in(message: Json) -> list[Json]:
    forwards = (it for it in message.get("attachments") or () if it.get("is_share"))
    return [file for holder in (message, *forwards) for file in holder.get("files") or ()]


def _is_borrowed(attachment: Json) -> bool:
    """Whether it shows a page or another message, and is not the author's own."""
    marks = ("from_url", "original_url", "is_app_unfurl", "is_msg_unfurl", "is_share")
    return any(map(attachment.get, marks))


def _forwarded(attachment: Json) -> str:
    blocks = list(attachment.get("blocks") or ())
    for original in attachment.get("message_blocks") or ():
        blocks += original.get("message", {}).get("blocks") or ()
    text = _lines(attachment.get("text") or _prose(blocks), *_tables(blocks))
    author = attachment.get("author_name") or attachment.get("author_subname")
    return f"{escape(author)}: {text}" if author and text else text


def _card(attachment: Json) -> str:
    fields = (f"{it.get('title')}: {it.get('value')}" for it in attachment.get("fields") or ())
    parts = (attachment.get(key) or "" for key in ("pretext", "title", "text"))
    return _lines(*parts, *fields, _prose(attachment.get("blocks")))


def _tables(blocks: list[Json] | None) -> Iterator[str]:
    for block in blocks or ():
        if block.get("type") == "table":
            rows = ([" ".join(_prose(it).split()) for it in row] for row in block.get("rows", ()))
            yield "\n".join(" | ".join(cells) for cells in rows)


def _prose(node: Any) -> str:
    """The words of a block, a table's cell or a list of them. An empty cell is None."""
    match node:
        case list():
            return _lines(*map(_prose, node))
        case {"type": kind} if kind in _NOT_PROSE:
            return ""
        case {"type": kind, "elements": list(elements)} if kind in _INLINE:
            return "".join(map(_prose, elements))
        case {"type": "link", "url": url}:
            return f"<{escape(url)}|{escape(node.get('text') or '')}>"
        case {"type": "user", "user_id": user}:
            return f"<@{user}>"
        case {"type": "channel", "channel_id": channel}:
            return f"<#{channel}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
        case {"type": "mrkdwn" | "plain_text", "text": str(text)}:
            return text
        case {"text": str(text)}:
            return escape(text)
        case {"type": "raw_number", "value": value}:
            return str(value)
        case dict():
            return _prose([node.get(key) for key in _CHILDREN])
    return ""


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
