"""Slack's message text, back to what a person saw."""

import re
from collections.abc import Mapping

from bcrew_adapters.slack.markup import TOKEN, escape
from bcrew_adapters.slack.shortcodes import with_emoji

_MENTION = re.compile(r"<@(\w+)[|>]")


def mentioned(text: str) -> list[str]:
    """The ids of the users whom a person's message mentions."""
    return _MENTION.findall(text)


def first_addressee(text: str) -> str | None:
    """The id of the user whose mention begins a person's message."""
    mention = _MENTION.match(text.lstrip())
    return mention[1] if mention else None


def as_seen(text: str, names: Mapping[str, str]) -> str:
    """A person's message without Slack's encoding. `names` is by user id."""
    text = with_emoji(TOKEN.sub(lambda token: _seen_token(token[1], token[2], names), text))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _seen_token(target: str, label: str | None, names: Mapping[str, str]) -> str:
    name = target[1:]
    match target[0]:
        case "@":
            return "@" + escape(names[name]) if name in names else f"@{label or name}"
        case "#":
            return f"#{label or name}"
        case "!":
            return f"@{name}" if name in {"here", "channel", "everyone"} else label or f"@{name}"
    return label or target
