"""What every prompt holds however long the debate is. `debate.keeping` has the rules for it."""

from dataclasses import dataclass, field

LETTERS = "ABCDEFGHIJKL"
"""The options go by these. An option keeps its letter for as long as it is in the ledger."""


@dataclass(frozen=True)
class Idea:
    text: str
    argued: bool


@dataclass(frozen=True)
class Objection:
    agent: str
    name: str
    text: str
    number: int
    """Of the message that raised it."""


@dataclass(frozen=True)
class Stance:
    option: str
    since: int
    """How many messages there were. Only a later one can be a reason to change."""


@dataclass(frozen=True)
class Guess:
    """A sentence in which an agent used a figure that no human or document had given."""

    name: str
    text: str
    tested: bool = False
    """The facilitator has brought it up."""


@dataclass(frozen=True)
class Ledger:
    seeded: bool = False
    options: tuple[Idea, ...] = ()
    objections: tuple[Objection, ...] = ()
    """Those that are still open."""
    stances: dict[str, Stance] = field(default_factory=dict)
    """By agent."""
    given: frozenset[str] = frozenset()
    """The figures that humans and documents gave."""
    guesses: dict[str, Guess] = field(default_factory=dict)
    """By figure, oldest first."""
    recap: str = ""
    recapped: int = 0
    """The number of the last message that the recap covers."""
