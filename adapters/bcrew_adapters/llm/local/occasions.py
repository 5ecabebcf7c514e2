"""What a speech has to respond to, and so how its sentences begin."""

import re
from dataclasses import dataclass
from itertools import takewhile

from bcrew_adapters.llm.local.scene import NAME_TOKENS, flat
from bcrew_adapters.llm.local.voices import voice
from bcrew_engine.debate.evidence import figures
from bcrew_engine.ledger import Objection
from bcrew_engine.model import Cue, Line
from bcrew_engine.text import sentences
from bcrew_engine.types import DEVIL, Move

_FIRM = "Stand your ground."
_ASKING = "Before we go on, can you tell us how many"
_OBJECTS = re.compile(r"\b(?:doubt|assuming|wrong|risk|unsafe|leak|thief|not counted)\b")


@dataclass(frozen=True)
class Occasion:
    text: str
    """For the prompt."""
    openers: tuple[str, ...]
    """The first words of each sentence."""
    about: str = ""
    """What a human said, which the first sentence has to take up."""
    move: Move = "build"
    asks: bool = False
    """The last sentence is a question for the humans."""
    question: str = ""
    """In place of the agent's own. The model answers whichever it read last."""


def occasion(cue: Cue, tokens: int) -> Occasion:
    if held := held_objection(cue):
        # The model gives in to any pressure, so the objection is quoted and not written again.
        stands = f"I hear you, but my objection stands: {_cited(held.text, tokens)}"
        return Occasion(_FIRM, (f"{stands} I will drop it if you can show that",))
    if human := waiting_human(cue):
        return _pressed(cue) if human.opinion else _told(cue, human, tokens)
    if cue.job == "unstick":
        return _stalled(cue, tokens)
    own, turn = voice(cue.agent), sum(line.speaker == cue.agent.name for line in cue.lines)
    follow = own.follows[turn % len(own.follows)]
    others = [line for line in cue.lines if line.speaker != cue.agent.name]
    if not others or cue.job == "open":
        text = f'The question is: "{flat(cue.topic, tokens)}"'
        if _lacks_facts(cue):
            return Occasion(text, (own.opens, _ASKING), asks=True)
        return Occasion(text, (own.opens, follow), move=_move(cue, own.opens))
    reply = own.replies[(turn - 1) % len(own.replies)]
    opener = f"{flat(others[-1].speaker, NAME_TOKENS)}, {reply}"
    return Occasion(_quote(others[-1], tokens), (opener, follow), move=_move(cue, reply))


def waiting_human(cue: Cue) -> Line | None:
    """The newest reply, unless an agent has spoken since and this one was not asked for."""
    whole = [line for line in cue.lines if line.state == "whole"]
    recent = whole if cue.job in {"answer", "open"} else whole[-1:]
    return next((line for line in reversed(recent) if line.human), None)


def held_objection(cue: Cue) -> Objection | None:
    """The agent's first open objection, if humans have since met it with mere opinion."""
    since = takewhile(lambda line: line.speaker != cue.agent.name, reversed(cue.lines))
    replies = [line for line in since if line.human]
    own = (it for it in cue.ledger.objections if it.agent == cue.agent.id)
    return next(own, None) if replies and all(line.opinion for line in replies) else None


def _pressed(cue: Cue) -> Occasion:
    own = voice(cue.agent)
    opener = f"I hear you, but that is not evidence. {own.opens}"
    return Occasion(_FIRM, (opener, own.follows[0]), move=_move(cue, own.opens))


def _told(cue: Cue, human: Line, tokens: int) -> Occasion:
    follow = "I still worry that" if cue.agent.id == DEVIL else "So I would"
    text, move = _quote(human, tokens), _move(cue, "")
    if asked := [it for it in sentences(human.text) if "?" in it]:
        question = f"Answer this: {flat(asked[-1].removeprefix(f'{cue.agent.name},'), tokens)}"
        openers = "To answer you, I think", follow
        return Occasion(text, openers, human.text, move, question=question)
    openers = "Since you say that", follow
    return Occasion(f"{text}\nTake that into account.", openers, human.text, move)


def _stalled(cue: Cue, tokens: int) -> Occasion:
    text, point = "The debate is going in circles.", _cited(cue.point, tokens)
    if not cue.point:
        return Occasion(f"{text} Suggest a different option.", ("Instead, we could", "What would"))
    if any(guess.text == cue.point for guess in cue.ledger.guesses.values()):
        return Occasion(text, (f"Nobody has checked this: {point} We could find out by",))
    return Occasion(text, (f"Nobody has argued for this: {point} It could work because",))


def _lacks_facts(cue: Cue) -> bool:
    """The last to open asks, if there is nothing but a topic with no figure in it."""
    last = [agent for agent in cue.crew if not agent.facilitates][-1:]
    return last == [cue.agent] and not (cue.lines or cue.documents or figures(cue.topic))


def _move(cue: Cue, opener: str) -> Move:
    return "object" if cue.agent.id == DEVIL or _OBJECTS.search(opener) else "build"


def _cited(text: str, tokens: int) -> str:
    first = flat(next(iter(sentences(text)), ""), tokens)
    return f"“{first}”" if first.endswith(tuple(".!?…")) else f"“{first}.”"


def _quote(line: Line, tokens: int) -> str:
    return f'{flat(line.speaker, NAME_TOKENS)} just said: "{flat(line.text, tokens)}"'
