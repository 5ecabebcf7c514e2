"""The one reading of what a human types into a debate, on every front."""

import re
from dataclasses import dataclass
from typing import Literal, cast, get_args

from bcrew_engine.errors import BadInput
from bcrew_engine.text import printable

MAX_REPLY_CHARS = 40_000

Verb = Literal[
    "end",
    "pause",
    "continue",
    "ask",
    "add",
    "remove",
    "weigh",
    "plan",
    "export",
    "delete",
    "status",
    "help",
]
_TAKES_WORDS = ("ask", "add", "remove")
# People copy commands out of the bot's own posts, backticks and all.
_COMMAND = re.compile(r"`?!bcrew(?:\s+([^\s`]+)`?(.*))?`?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Say:
    text: str
    aside: bool = False


@dataclass(frozen=True)
class Command:
    verb: Verb
    rest: str = ""


def parse(text: str, *, to_person: bool = False) -> Say | Command:
    text = printable(text).strip()
    if len(text) > MAX_REPLY_CHARS:
        raise BadInput("input.long_reply", length=len(text), limit=MAX_REPLY_CHARS)
    match = _COMMAND.fullmatch(text)
    if not match:
        return Say(text, aside=to_person or text.startswith("//"))
    verb, rest = (match[1] or "").lower().rstrip(".!"), (match[2] or "").strip()
    rest = rest.removesuffix("`") if text.startswith("`") else rest
    if verb not in get_args(Verb) or (verb in _TAKES_WORDS and not rest):
        return Command("help")
    return Command(cast(Verb, verb), rest)
