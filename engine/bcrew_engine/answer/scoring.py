"""One agent's scores, given alone: no weights, no names, and the options in an order of its own."""

import re
from dataclasses import dataclass, replace
from random import Random

from bcrew_engine import forms as f
from bcrew_engine.answer.framing import Frame
from bcrew_engine.answer.record import TOP_SCORE, Option, Sheet
from bcrew_engine.debate.scene import form_prompt
from bcrew_engine.errors import InvalidReply
from bcrew_engine.ledger import Ledger
from bcrew_engine.model import Cue, Line
from bcrew_engine.prompt import Prompt
from bcrew_engine.text import clip_tokens, paragraphs

_NOBODY = "Someone"
_RULES = f"""\
The debate is over, and you now score its options alone. Judge from your own expertise and the \
arguments, not by who or how many made them. For each option write a remark of one sentence on \
what decides it for you, and then give each criterion a whole number from 0 to {TOP_SCORE}. Higher \
is always better: 2 is poor, 5 will do, 8 is strong. Use the range. An option that breaks a \
human's constraint gets 2 or less throughout. A figure that no human or document gave is a guess.\
"""
# An enum, since not every provider takes numeric bounds.
_SCORE = {"type": "integer", "enum": list(range(TOP_SCORE + 1))}


def orders(options: int, scorers: int, rng: Random) -> list[tuple[int, ...]]:
    """Models favour a position, so the options take turns at each."""
    drawn = rng.sample(range(options), options)
    turns = [(*row[n:], *row[:n]) for row in (drawn, drawn[::-1]) for n in range(options)]
    return [turns[n % len(turns)] for n in range(scorers)]


def unattributed(cue: Cue) -> Cue:
    """The arguments without their authors, the summary or anything else that shows a leaning."""
    names = sorted((agent.name for agent in cue.crew), key=len, reverse=True)
    # A name of one word, such as Customer, is a name only where it is spoken to or of.
    forms = (re.escape(it) + ("" if " " in it else r"(?=[,:?'’]|\s?님)") for it in names)
    named = re.compile(rf"(?<!\w)(?:{'|'.join(forms)})(?![A-Za-z])")
    lines = (
        line if line.human else Line(_NOBODY, named.sub(_NOBODY, line.text), number=line.number)
        for line in cue.lines
        if not line.summary
    )
    return replace(cue, lines=tuple(lines), ledger=Ledger())


@dataclass(frozen=True)
class Scoring(f.Form[Sheet]):
    cue: Cue
    frame: Frame
    order: tuple[int, ...]
    """The options as this agent sees them. The keys of the answer count places in this."""

    def prompt(self, context_tokens: int) -> Prompt:
        agent, frame = self.cue.agent, self.frame
        share = context_tokens // 3 // (len(frame.options) + len(frame.criteria))
        criteria = (
            clip_tokens(f"{criterion_key(n)}: {it.name}. {it.best}", share)
            for n, it in enumerate(frame.criteria)
        )
        options = (
            clip_tokens(f"{option_key(place)}: {described(frame.options[index])}", share * 3 // 2)
            for place, index in enumerate(self.order)
        )
        task = paragraphs("\n".join(criteria), "\n".join(options), "Score every option.")
        persona = f"You are {agent.name}. {clip_tokens(agent.role, context_tokens // 20)}"
        marks = {criterion_key(n): _SCORE for n in range(len(frame.criteria))}
        row = f.object_of(remark=f.STRING, **marks)
        schema = f.object_of(**{option_key(place): row for place in range(len(self.order))})
        return form_prompt(
            self.cue, paragraphs(persona, _RULES), task, schema, context_tokens, 1_500
        )

    def read(self, fields: f.Fields) -> Sheet:
        places = map(self.order.index, range(len(self.order)))
        rows = [f.fields_of(fields.get(option_key(place))) for place in places]
        keys = [criterion_key(n) for n in range(len(self.frame.criteria))]
        return Sheet(
            agent=self.cue.agent.id,
            name=self.cue.agent.name,
            scores=tuple(tuple(_score(row.get(key)) for key in keys) for row in rows),
            remarks=tuple(f.line(row.get("remark")) for row in rows),
        )


def option_key(place: int) -> str:
    return f"option_{place + 1}"


def criterion_key(index: int) -> str:
    return f"criterion_{index + 1}"


def described(option: Option) -> str:
    sides = (("For", option.pros), ("Against", option.cons))
    return " ".join([f"{option.name}.", *(f"{side}: {' '.join(it)}" for side, it in sides if it)])


def _score(value: object) -> float:
    """A sheet with a hole in it is refused whole: a missing score is not a zero."""
    score = f.number(str(value).removesuffix(f"/{TOP_SCORE}"))
    if score is None or not 0 <= score <= TOP_SCORE:
        raise InvalidReply(f"a score is missing or not from 0 to {TOP_SCORE}")
    return score
