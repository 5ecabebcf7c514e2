"""The model port: what the engine asks of a language model.

A model is handed a `Cue`, not a prompt, so that one which cannot follow the prompts of
`debate.prompts` may word its own.
"""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from bcrew_engine.documents import Passage
from bcrew_engine.forms import Form
from bcrew_engine.ledger import Ledger
from bcrew_engine.types import Agent, Bid, Document, Usage

T = TypeVar("T")

Job = Literal[
    "bid",
    "open",  # a first position, blind to the other agents'
    "speak",
    "answer",  # a human addressed this agent
    "unstick",  # the facilitator restarts a stalled debate
    "sum_up",
]


@dataclass(frozen=True)
class Line:
    """One message of the transcript."""

    speaker: str
    """The name that people see."""
    text: str
    human: bool = False
    point: str = ""
    """What the speaker announced in its bid, if anything."""
    state: Literal["whole", "interrupted", "speaking"] = "whole"
    number: int = 0
    """Its place in the debate, from 1, by which a bid cites it."""
    summary: bool = False
    aside: bool = False
    opinion: bool = False
    """A human's praise, pressure or preference, with no fact or argument in it."""


@dataclass(frozen=True)
class Cue:
    """All that one agent may know for one call."""

    job: Job
    agent: Agent
    debate_id: str
    topic: str
    crew: tuple[Agent, ...]
    lines: tuple[Line, ...] = ()
    """Every reply and the recent speeches, oldest first. The model keeps what fits its context."""
    point: str = ""
    """The point with which the agent won the floor."""
    language: str | None = None
    """None means the topic's."""
    ledger: Ledger = field(default_factory=Ledger)
    documents: tuple[Document, ...] = ()
    passages: tuple[Passage, ...] = ()
    """Those of the documents, the one that matters most to this call first. None for a bid."""


class Meter(Protocol):
    async def reserve(self, tokens: int) -> None:
        """Before each request, for the most that it can cost. May raise `OverBudget`."""

    def __call__(self, usage: Usage) -> None:
        """After each request that cost tokens; by estimate if it was cut short or gave none."""


class Model(Protocol):
    """Calls raise `ModelError`, keep their own time limit, never retry, and may be cancelled."""

    @property
    def name(self) -> str:
        """The model that speaks, as `provider:model`."""

    @property
    def parallel(self) -> bool:
        """False if one call slows another down, so that nothing is gained by overlapping them."""

    async def prepare(self) -> None:
        """Load what a call needs, once. Calls do this themselves if nobody has."""

    async def bid(self, cue: Cue, meter: Meter) -> Bid: ...

    def speak(self, cue: Cue, meter: Meter) -> AsyncGenerator[str]:
        """Yield raw text as it comes. Ending without an error means the speech is whole."""

    def trims(self, cue: Cue) -> bool:
        """Whether a speech for this cue is written with less than the agent's whole file."""

    async def fill(self, form: Form[T], meter: Meter) -> T: ...

    async def aclose(self) -> None: ...


Casting = Callable[[Agent], Model]
"""Which model plays an agent."""
