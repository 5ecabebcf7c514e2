"""The first step of a decision: its options, criteria and weights, fixed before any score."""

from dataclasses import dataclass

from bcrew_engine import forms as f
from bcrew_engine.answer.matrix import normalised
from bcrew_engine.answer.record import Criterion, Gap, Option
from bcrew_engine.debate.scene import form_prompt
from bcrew_engine.errors import InvalidReply
from bcrew_engine.model import Cue
from bcrew_engine.prompt import Prompt
from bcrew_engine.text import terms

MOST_OPTIONS, MOST_CRITERIA = 5, 6
_MOST_POINTS = 4

_RULES = """\
You chair a debate that has just ended, and now set out the choice that it was about. Others will \
score the options, so favour none, and do not say who proposed what.
options: two to five courses of action that exclude each other, taken from the debate. Name each \
in at most eight words that make sense alone. Include doing nothing where that is a real choice, \
and leave out whatever a human's constraint rules out. Give each one to three pros and cons that \
were argued, a short sentence each. Add no figures.
criteria: three to six things by which the humans should judge, which do not overlap. Name each \
in one to three words. best: what a top score would mean. weight: from 1 to 100, by how much it \
matters to the humans, going by what they said.
no_choice: empty, unless there is truly nothing to choose between, as with a greeting or a \
question of fact. Then say why in one sentence, and leave every name empty. Never invent an option.\
"""
_TEXTS = f.array_of(f.STRING)
_SCHEMA = f.object_of(
    no_choice=f.STRING,
    options=f.two_or_more(f.object_of(name=f.STRING, pros=_TEXTS, cons=_TEXTS)),
    criteria=f.two_or_more(f.object_of(name=f.STRING, best=f.STRING, weight={"type": "integer"})),
)


@dataclass(frozen=True)
class Frame:
    options: tuple[Option, ...]
    criteria: tuple[Criterion, ...]


@dataclass(frozen=True)
class Framing(f.Form[Frame | Gap]):
    cue: Cue

    def prompt(self, context_tokens: int) -> Prompt:
        return form_prompt(self.cue, _RULES, "Set out the choice.", _SCHEMA, context_tokens, 2_500)

    def read(self, fields: f.Fields) -> Frame | Gap:
        options, why = _options(fields.get("options")), f.line(fields.get("no_choice"))
        if len(options) < 2 and (options or why):
            return Gap(cause="no_choice", detail=why)
        criteria = _criteria(fields.get("criteria"))
        if not options or not criteria:
            raise InvalidReply(f"the reply names no {'criteria' if options else 'options'}")
        return Frame(options, criteria)


def _options(value: object) -> tuple[Option, ...]:
    return tuple(
        Option(
            name=name,
            pros=f.lines([it for one in same for it in f.items(one.get("pros"))], _MOST_POINTS),
            cons=f.lines([it for one in same for it in f.items(one.get("cons"))], _MOST_POINTS),
        )
        for name, same in _by_name(value, 100)[:MOST_OPTIONS]
    )


def _criteria(value: object) -> tuple[Criterion, ...]:
    named = _by_name(value, 50)[:MOST_CRITERIA]
    given = [f.number(same[0].get("weight")) for _, same in named]
    if None in given:
        raise InvalidReply("a criterion has no weight")
    weights = normalised([weight or 0 for weight in given])
    return tuple(
        Criterion(name=name, weight=weight, best=f.line(same[0].get("best")))
        for (name, same), weight in zip(named, weights, strict=True)
    )


def _by_name(value: object, limit: int) -> list[tuple[str, list[f.Fields]]]:
    """Entries with one name are one thing, and those with none are unused places."""
    found: dict[tuple[str, ...], tuple[str, list[f.Fields]]] = {}
    for entry in map(f.fields_of, f.items(value)):
        name = f.line(entry.get("name"), limit)
        if key := tuple(term for word in name.split() for term in _spelt(word)):
            found.setdefault(key, (name, []))[1].append(entry)
    return list(found.values())


def _spelt(word: str) -> list[str]:
    """C, C++ and C# are three options."""
    return [*terms(word), *(mark for mark in word if mark in "+#")]
