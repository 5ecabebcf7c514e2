"""The ledger: a debate's options, objections, open questions and guesses.

A model reads each speech and reports its `Findings`. The functions here only file them, so the
same log always gives the same ledger. An objection or a question goes by the number of the
message that holds it.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from bcrew_engine.types import Value

MAX_OPTIONS = 12
_MAX_OPEN_OBJECTIONS_EACH = 3
_MAX_QUESTIONS = 6
_MAX_GUESSES = 40
_MAX_DISCOVERIES = 30


class Findings(Value):
    """What one speech adds to the ledger. Code has checked that each quotation is in the speech."""

    number: int
    agent: str
    name: str
    favours: str = ""
    discusses: tuple[str, ...] = ()
    objection: str = ""
    target: str = ""
    """The option that the objection is aimed at, if it is aimed at one."""
    question: str = ""
    """One that is put to the humans."""
    guesses: tuple[str, ...] = ()
    discovery: str = ""
    """A fact or insight that the debate lacked."""
    ideas: tuple[str, ...] = ()
    """In the words of the ledger's model, since each must make sense alone."""
    repeats: bool = False
    """It adds nothing to what had been said."""


@dataclass(frozen=True)
class Excerpt:
    """Words that an agent said."""

    number: int
    agent: str
    name: str
    text: str


@dataclass(frozen=True)
class Objection(Excerpt):
    target: str
    status: Literal["open", "withdrawn"] = "open"


@dataclass(frozen=True)
class Ledger:
    through: int = 0
    """The number of the last message that it covers."""
    options: dict[str, bool] = field(default_factory=dict)
    """By name: whether anyone has argued for or against it."""
    stances: dict[str, str] = field(default_factory=dict)
    """By agent: the option that it last argued for."""
    objections: tuple[Objection, ...] = ()
    questions: tuple[Excerpt, ...] = ()
    """Put to the humans, and not yet answered."""
    guesses: tuple[Excerpt, ...] = ()
    """Claims with a figure that no human or document gave."""
    discoveries: tuple[Excerpt, ...] = ()
    ideas: tuple[Excerpt, ...] = ()
    repeats: frozenset[int] = frozenset()

    @property
    def open_objections(self) -> list[Objection]:
        return [objection for objection in self.objections if objection.status == "open"]


def with_seeds(ledger: Ledger, names: Iterable[str]) -> Ledger:
    for name in names:
        ledger, _ = _with_option(ledger, name, argued=False)
    return ledger


def with_findings(ledger: Ledger, found: Findings) -> Ledger:
    def excerpt(text: str) -> Excerpt:
        return Excerpt(found.number, found.agent, found.name, text)

    for name in found.discusses:
        ledger, _ = _with_option(ledger, name)
    ledger, favourite = _with_option(ledger, found.favours)
    if found.objection:
        ledger, target = _with_option(ledger, found.target)
        objection = Objection(found.number, found.agent, found.name, found.objection, target)
        ledger = _with_objection(ledger, objection)
    questions = (excerpt(found.question),) if found.question else ()
    discoveries = (excerpt(found.discovery),) if found.discovery else ()
    return replace(
        ledger,
        discoveries=(*ledger.discoveries, *discoveries)[-_MAX_DISCOVERIES:],
        ideas=(*ledger.ideas, *map(excerpt, found.ideas)),
        stances=ledger.stances | {found.agent: favourite} if favourite else ledger.stances,
        questions=(*ledger.questions, *questions)[-_MAX_QUESTIONS:],
        guesses=(*ledger.guesses, *map(excerpt, found.guesses))[-_MAX_GUESSES:],
        repeats=ledger.repeats | {found.number} if found.repeats else ledger.repeats,
    )


def with_withdrawn(ledger: Ledger, numbers: Collection[int]) -> Ledger:
    objections = (
        replace(it, status="withdrawn") if it.number in numbers else it for it in ledger.objections
    )
    return replace(ledger, objections=tuple(objections)) if numbers else ledger


def with_answers(ledger: Ledger, questions: Collection[int], guesses: Collection[str]) -> Ledger:
    """The humans have answered these questions, and given the real figures for these guesses."""
    return replace(
        ledger,
        questions=tuple(it for it in ledger.questions if it.number not in questions),
        guesses=tuple(it for it in ledger.guesses if it.text not in guesses),
    )


def _with_option(ledger: Ledger, name: str, *, argued: bool = True) -> tuple[Ledger, str]:
    """Also returns the name as the ledger spells it.

    In a full ledger, a new option replaces the last unargued one, or else the last unbacked one.
    """
    if not name:
        return ledger, ""
    options = dict(ledger.options)
    name = next((known for known in options if known.casefold() == name.casefold()), name)
    if name not in options and len(options) >= MAX_OPTIONS:
        spare = [known for known in reversed(options) if known not in ledger.stances.values()]
        if not spare:
            return ledger, name
        del options[min(spare, key=lambda known: options[known])]
    options[name] = argued or options.get(name, False)
    return replace(ledger, options=options), name


def _with_objection(ledger: Ledger, objection: Objection) -> Ledger:
    """An agent keeps its first open objection and its newest ones."""
    own = [it for it in ledger.open_objections if it.agent == objection.agent]
    dropped = own[1] if len(own) >= _MAX_OPEN_OBJECTIONS_EACH else None
    kept = (it for it in ledger.objections if it is not dropped)
    return replace(ledger, objections=(*kept, objection))
