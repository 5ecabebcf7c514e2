"""Whom a message is addressed to, as far as its syntax tells: `@name`, or a name and punctuation.

For a human's message in none of the forms of `explicit_addressee`, a model decides.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from bcrew_engine.text import sentences
from bcrew_engine.types import Agent

HUMAN_LABELS = ("User", "Human", "사용자")
"""What prompts, and so agents, call a human whose name they do not know."""

# Korean and Japanese join a title to the name.
_TITLE = r"(?:\s?[^\W\da-z]{1,2})?"
_AT = r"(?:(?<![\w.])@|＠)"
_PAUSE = r"(?:[,:，：、]|\s*[—–]|\s+-\s)"


@dataclass(frozen=True)
class Question:
    text: str
    agent: str | None
    """None if it is for the humans."""


def spellings(agent: Agent) -> set[str]:
    """The ways in which people write an agent's name, in lower case."""
    names = {agent.id, agent.id.replace("-", " ").replace("_", " "), agent.name}
    names |= {name.replace("'", mark) for name in names for mark in ("’", "")}
    return {form.lower() for name in names for form in (name, name.replace(" ", ""))}


def explicit_addressee(reply: str, crew: Sequence[Agent]) -> str | None:
    """The agent that a human names with `@name`, or by beginning with `Name:` or `Name, …?`."""
    names = _by_spelling(crew)
    name = _any_of(names)
    found = re.search(
        rf"^\s*({name})(?:[:：]|,[^.!\n]*[?？])|{_AT}({name})(?![a-z0-9_-])", reply.lower()
    )
    return names[_name_in(found)] if found else None


def likely_addressee(reply: str, crew: Sequence[Agent]) -> str | None:
    """The agent whose name is set off by punctuation. It stands in for a model's reading."""
    names = _by_spelling(crew)
    matches = (_vocatives(frozenset(names)).search(it.lower()) for it in sentences(reply))
    return next((names[_name_in(match)] for match in matches if match), None)


def closing_question(
    speech: str, speaker: Agent, crew: Sequence[Agent], humans: Iterable[str] = ()
) -> Question | None:
    """The last question that a speech puts to someone. Agents are told to name whom they ask.

    A name holds for the sentences after it. With no name, only a question that ends the speech
    counts, as one for the humans: the others are rhetorical.
    """
    # Only the humans that it mentions, so that debates with the same crew share a compiled pattern.
    mentioned = (name for name in humans if name.lower() in speech.lower())
    names: dict[str, str | None] = {name.lower(): None for name in (*HUMAN_LABELS, *mentioned)}
    names |= _by_spelling([agent for agent in crew if agent.id != speaker.id])
    full_names = frozenset(agent.name.lower() for agent in crew if agent.id != speaker.id)
    parts = sentences(speech)
    named: str | None = None
    question = None
    for index, sentence in enumerate(parts):
        match = _vocatives(frozenset(names), full_names).search(sentence.lower())
        here = match and _name_in(match)
        named = here or named
        if is_question(sentence) and (here or index == len(parts) - 1):
            question = Question(sentence, names[named] if named else None)
    return question


def is_question(sentence: str) -> bool:
    return sentence.rstrip("\"'”’*_) !").endswith(("?", "？", "؟"))


def _by_spelling(crew: Sequence[Agent]) -> dict[str, str]:
    """One agent's own name outranks the way in which another's id may be written."""
    loosely = {name: agent.id for agent in crew for name in spellings(agent)}
    return loosely | {name: agent.id for agent in crew for name in (agent.id, agent.name.lower())}


def _name_in(match: re.Match[str]) -> str:
    return next(name for name in match.groups() if name)


@lru_cache(maxsize=256)
def _vocatives(names: frozenset[str], full_names: frozenset[str] = frozenset()) -> re.Pattern[str]:
    """`full_names` count in mid-sentence too, where an id like "tech" may be an item in a list."""
    name, full_name = _any_of(names), _any_of(full_names)
    return re.compile(
        rf"^[\W_]{{0,8}}(?:\w{{1,5}}, )?[*_]*({name})[*_]*{_TITLE}{_PAUSE}"
        rf"|{_AT}({name})(?![a-z0-9_-])"
        rf"|[,，]\s?[*_]*({name})[*_]*{_TITLE}[?？]"
        rf"|, [*_]*({full_name})[*_]*[,.!]|\b({full_name})[*_]*:"
    )


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
