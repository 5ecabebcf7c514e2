"""Finds the command in a message, if it has one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, cast, get_args

from bcrew.memory.team import TeamVerb
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent

MAX_REPLY_CHARS = 40_000

DebateVerb = Literal[
    "end",
    "pause",
    "continue",
    "ask",
    "add",
    "remove",
    "keep",
    "recap",
    "weigh",
    "vote",
    "decide",
    "plan",
    "export",
    "delete",
    "status",
]
Verb = DebateVerb | TeamVerb | Literal["help", "unknown"]
TEAM_VERBS: tuple[str, ...] = get_args(TeamVerb)
VERBS = (*get_args(DebateVerb), *TEAM_VERBS, "help")
_NEEDS_WORDS = ("ask", "add", "remove", "keep")
# People copy commands out of the bot's own posts, backticks and all.
_COMMAND = re.compile(r"`?[!！]bcrew(?:\s+([^\s`]+)`?(.*))?`?", re.IGNORECASE | re.DOTALL)
_TYPED_MENTION = re.compile(r"[@＠]bcrew[,:]?(?:\s+|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    verb: Verb
    rest: str = ""
    """The words after the verb. For "unknown", the word that is no verb."""

    def stops(self, debate: Debate) -> bool:
        """Whether it would end or pause a debate that is going on."""
        phases = {"pause": ("running", "ending"), "end": ("running", "paused")}
        return debate.phase in phases.get(self.verb, ())


def parse_command(text: str, *, to_bot: bool = False, crew: Sequence[Agent] = ()) -> Command | None:
    """None if `text` is no command. After a mention of the bot, `!bcrew` may be left out."""
    text = printable(text[:MAX_REPLY_CHARS]).strip()
    if mention := _TYPED_MENTION.match(text):
        text, to_bot = text[mention.end() :], True
    if match := _COMMAND.fullmatch(text):
        rest = (match[2] or "").strip()
        return _command(match[1] or "help", rest.removesuffix("`") if text[0] == "`" else rest)
    if not to_bot or not text:
        return None
    word, *others = text.split(maxsplit=1)
    command = _command(word, "".join(others))
    is_meant = not others or _takes(command, crew)
    return command if command.verb != "unknown" and is_meant else None


def _takes(command: Command, crew: Sequence[Agent]) -> bool:
    """Whether the words are in the command's own form. "@bcrew keep going" is no command."""
    words = command.rest.split()
    if not crew:  # There is no debate.
        return command.verb == "search"
    match command.verb:
        case "ask" | "remove" | "keep":
            return words[0].strip("@＠,:").lower() in {agent.id for agent in crew}
        case "add":
            return len(words) == 1
        case "weigh":
            return "=" in command.rest
        case "vote" | "decide":
            return words[0].isdigit() or any(it.startswith(("--", "—")) for it in words)
    return command.verb == "search"


def unknown_command(word: str) -> BadInput:
    close = get_close_matches(word, VERBS, n=1, cutoff=0.5)
    return (
        BadInput("team.misspelt", word=word, close=close[0])
        if close
        else BadInput("team.unknown", word=word)
    )


def _command(word: str, rest: str) -> Command:
    verb = word.lower().rstrip(".!?")
    if verb not in VERBS:
        return Command("unknown", one_line(verb, 40))
    return (
        Command("help", "all")
        if verb in _NEEDS_WORDS and not rest
        else Command(cast(Verb, verb), rest)
    )
