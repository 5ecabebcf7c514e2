"""Whom a message is meant for. Speaking of an agent is not speaking to it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from bcrew_engine.text import sentences
from bcrew_engine.types import Agent

HUMAN_LABELS = ("User", "Human", "사용자")

_LEAD_IN = r"(?:(?:and|but|so|ok|okay|hey|hi|well|now|then|no|yes)\b[\s,]*)?"
_PAUSE = r"(?:[,:，：、]|\s*[—–]|\s+-\s)"
_HONORIFIC = r"(?:\s?(?:님|씨|さん))?"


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


def addressee(reply: str, crew: Sequence[Agent]) -> str | None:
    """The agent that a human's reply speaks to."""
    names = _by_spelling(crew)
    found = [
        (match.start() > 0, names[_name_in(match)])
        for sentence in sentences(reply)
        for match in _vocatives(frozenset(names)).finditer(sentence.lower())
    ]
    # A sentence that begins with a name outranks a mention in passing.
    return min(found, key=lambda each: each[0])[1] if found else None


def closing_question(
    speech: str, speaker: Agent, crew: Sequence[Agent], humans: Iterable[str] = ()
) -> Question | None:
    """The last question that a speech really puts to someone.

    A name holds for the sentences after it. With no name, only a question that ends the speech
    counts, as one for the humans: the others are rhetorical.
    """
    names: dict[str, str | None] = {name.lower(): None for name in (*HUMAN_LABELS, *humans)}
    names |= _by_spelling([agent for agent in crew if agent.id != speaker.id])
    titles = frozenset(agent.name.lower() for agent in crew if agent.id != speaker.id)
    parts = sentences(speech)
    named: str | None = None
    question = None
    for index, sentence in enumerate(parts):
        match = _vocatives(frozenset(names), titles).search(sentence.lower())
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
def _vocatives(names: frozenset[str], titles: frozenset[str] = frozenset()) -> re.Pattern[str]:
    """`titles` count in mid-sentence too, where an id such as "tech" may be an item in a list."""
    name, title = _any_of(names), _any_of(titles)
    return re.compile(
        rf"^[\W_]{{0,8}}{_LEAD_IN}[*_]*({name})[*_]*{_HONORIFIC}{_PAUSE}"
        rf"|(?<![\w.])@({name})(?![a-z0-9_-])"
        rf"|[,，]\s?[*_]*({name})[*_]*{_HONORIFIC}[?？]"
        rf"|(?:,|\bask) (?:the )?[*_]*({title})[*_]*[,.:!]"
    )


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
