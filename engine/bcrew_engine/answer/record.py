"""What is stored of a decision. No total or rank is here: `matrix` works them out each time.

Nor are the humans' constraints, which are quoted from the transcript, so that a reply that is
deleted leaves the record too. This is a storage format, under the rules of `debate.events`.
"""

from typing import Literal

from bcrew_engine.types import Fault, Value

Level = Literal["low", "medium", "high"]
GapCause = Literal[
    "no_debate",
    "no_choice",
    "no_summary",
    "no_options",
    "no_scores",
    "budget",
    "no_answer",
    "no_matrix",
]
TOP_SCORE = 10


class Criterion(Value):
    name: str
    weight: float
    """The weights of a decision add up to 100."""
    best: str = ""
    """What a top score means."""
    first_weight: float | None = None
    """As it was fixed before the scoring, once a human has weighed again."""


class Option(Value):
    name: str
    pros: tuple[str, ...] = ()
    cons: tuple[str, ...] = ()


class Sheet(Value):
    """One agent's scores."""

    agent: str
    """Its id. Empty, like the name, for imported scores that are nobody's in particular."""
    name: str
    scores: tuple[tuple[float, ...], ...]
    """By option, then by criterion."""
    remarks: tuple[str, ...] = ()
    """By option."""


class Absence(Value):
    """An agent that gave no scores."""

    name: str
    fault: Fault | None = None


class Quote(Value):
    name: str
    text: str


class OpenObjection(Quote):
    against: tuple[str, ...] | None = None
    """The names of the options that it counts against. None if that is not known."""


class Risk(Value):
    risk: str
    probability: Level
    impact: Level
    mitigation: str


class Deferral(Value):
    what: str
    why: str


class Outlook(Value):
    """What follows from choosing one option."""

    reasons: tuple[str, ...] = ()
    risks: tuple[Risk, ...] = ()
    assumptions: tuple[str, ...] = ()
    deferred: tuple[Deferral, ...] = ()
    next_steps: tuple[str, ...] = ()


class Challenge(Value):
    """The case against the answer's first draft, made as a duty and not as a vote."""

    name: str
    failure: str
    test: str
    faults: tuple[str, ...] = ()
    """What the last draft was asked to mend."""


class Frame(Value):
    """The options, criteria and weights, which are fixed before anyone scores."""

    options: tuple[Option, ...]
    """The answer's choice is first."""
    criteria: tuple[Criterion, ...]
    objections: dict[str, tuple[int, ...]]
    """By option: the numbers of the ledger's objections that count against it."""


class Decision(Value):
    criteria: tuple[Criterion, ...]
    options: tuple[Option, ...]
    sheets: tuple[Sheet, ...]
    """At least one."""
    missing: tuple[Absence, ...] = ()
    objections: tuple[OpenObjection, ...] = ()
    """Raised in the debate and never withdrawn."""
    guesses: tuple[Quote, ...] = ()
    """Claims with a figure that no human or document gave."""
    written_for: int = 0
    """The option that the outlook and the challenge are about."""
    follows_answer: bool = False
    """`written_for` is the answer's choice. Before there were answers, it was the leader."""
    departure: str = ""
    """Why the answer's choice is not the option with the highest total, if it is not."""
    outlook: Outlook | None = None
    challenge: Challenge | None = None


class Gap(Value):
    """Why there is no matrix, and what the record has without one."""

    cause: GapCause
    detail: str = ""
    """The facilitator's reason, or who gave no scores."""
    fault: Fault | None = None
    objections: tuple[OpenObjection, ...] = ()
    guesses: tuple[Quote, ...] = ()
    outlook: Outlook | None = None
    challenge: Challenge | None = None


def is_final(outcome: Decision | Gap) -> bool:
    """False if a failure left something out, so that another try may do better."""
    if isinstance(outcome, Gap):
        return outcome.cause in ("no_debate", "no_choice", "no_matrix")
    return not outcome.missing and bool(outcome.outlook)
