"""What a debate is at one position of its log. `fold` says how each event changes it."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

from bcrew_engine.answer.record import Decision, Gap
from bcrew_engine.debate.events import (
    AgentJoined,
    AgentLeft,
    DebateEnded,
    DebateOpened,
    DebatePaused,
    FileTrimmed,
    HumanReplied,
    Reason,
    SpeechKind,
    Stage,
    TalkRanOut,
)
from bcrew_engine.ledger import Ledger
from bcrew_engine.text import terms
from bcrew_engine.types import Agent, Bid, Document, Fault, Move, Usage

Phase = Literal["running", "paused", "ending", "ended"]


@dataclass(frozen=True)
class Speech:
    position: int
    """Of the event that started it."""
    agent: Agent
    kind: SpeechKind
    at: datetime
    bids: tuple[Bid, ...] = ()
    heard: int = 0
    text: str = ""
    interrupted: bool = False
    by_code: bool = False
    post_ids: tuple[str, ...] = ()
    """Where it is on show while unfinished."""
    brings_up: str = ""
    invented: str = ""
    """A sentence that states a figure about the humans, though none of them gave it."""

    @property
    def point(self) -> str:
        return next((bid.point for bid in self.bids if bid.agent == self.agent.id), "")

    @property
    def move(self) -> Move | None:
        return next((bid.move for bid in self.bids if bid.agent == self.agent.id), None)


Message = Speech | HumanReplied


@dataclass(frozen=True)
class Retraction:
    speech: Speech


@dataclass(frozen=True)
class Failure:
    agents: tuple[Agent, ...]
    fault: Fault
    benched: bool


@dataclass(frozen=True)
class Verdict:
    """What followed a summary."""

    outcome: Decision | Gap
    summary: Speech | None
    heard: int
    """How many messages there were."""
    weighed: bool = False
    standing: Decision | None = None
    """An earlier decision, which a failed attempt at a new one leaves in place."""


News = (
    Speech
    | Retraction
    | Failure
    | HumanReplied
    | AgentJoined
    | AgentLeft
    | FileTrimmed
    | TalkRanOut
    | Verdict
    | DebatePaused
    | DebateEnded
)


@dataclass(frozen=True)
class Outgoing:
    position: int
    """Of the event behind it, and so unique within the debate."""
    news: News


@dataclass(frozen=True)
class Reading:
    """The speech that the humans are presumably still reading."""

    position: int
    since: datetime | None = None
    """None until it appears."""
    words: int = 0


@dataclass(frozen=True)
class Debate:
    id: str
    opened: DebateOpened
    crew: tuple[Agent, ...]
    updated_at: datetime
    position: int = 1
    """How many events have been folded."""

    phase: Phase = "running"
    reason: Reason | None = None
    """Why it is not running."""
    steers: int = 0
    """How often a human has changed what should happen next. Each time, all drafts are stale."""

    messages: tuple[Message, ...] = ()
    replies: tuple[int, ...] = ()
    """The numbers, from 1, of the messages that are humans'."""
    live: Speech | None = None
    """Started and not yet finished."""
    live_index: int = 0
    """Where in `messages` it belongs."""
    outbox: tuple[Outgoing, ...] = ()
    reading: Reading | None = None
    ledger: Ledger = field(default_factory=Ledger)
    documents: tuple[Document, ...] = ()
    verdict: Verdict | None = None
    trimmed: frozenset[str] = frozenset()
    """The agents whose file is known not to fit."""

    turns_taken: int = 0
    turns_left: int = 0
    spent: dict[str, Usage] = field(default_factory=dict)
    """By model."""
    to_open: tuple[str, ...] = ()
    questions_from: int = 0
    """Questions in earlier messages were answered or waved on."""
    conclude_from: int = 0
    """The turn from which the facilitator may propose to end, after being told to go on."""
    summary_is_new: bool = False
    """The ending that is under way has had its summary."""
    verdict_is_new: bool = False
    overdrawn: bool = False
    """A spent budget has paid for its one more summary, and no turn has been taken since."""

    failures: dict[tuple[str, Stage], int] = field(default_factory=dict)
    """In a row, by agent and kind of call."""
    skipped: frozenset[str] = frozenset()
    """Failed to speak since the last speech."""
    benched: frozenset[str] = frozenset()
    fault: Fault | None = None
    few_accepted: bool = False

    @property
    def tokens(self) -> int:
        return sum(usage.tokens for usage in self.spent.values())

    @property
    def transcript(self) -> list[Message]:
        """The messages without the places that deleted replies have left."""
        return [said for said in self.messages if isinstance(said, Speech) or said.text]

    @property
    def active(self) -> tuple[Agent, ...]:
        return tuple(agent for agent in self.crew if agent.id not in self.benched)

    @property
    def facilitator(self) -> Agent:
        return next(agent for agent in self.crew if agent.facilitates)

    @property
    def at_rest(self) -> bool:
        """Whether a driver would find nothing to do."""
        return self.phase in ("paused", "ended") and not self.outbox and not self.live

    @property
    def summary(self) -> Speech | None:
        speeches = (message for message in reversed(self.messages) if isinstance(message, Speech))
        return next((speech for speech in speeches if speech.kind == "summary"), None)

    @property
    def decision(self) -> Decision | None:
        outcome = self.verdict and self.verdict.outcome
        return outcome if isinstance(outcome, Decision) else None

    @cached_property
    def terms(self) -> frozenset[str]:
        """The words of the topic, the crew and the options, which are no news in a reply."""
        options = [idea.text for idea in self.ledger.options]
        options += [option.name for option in self.decision.options] if self.decision else []
        names = (f"{agent.id} {agent.name}" for agent in self.crew)
        return frozenset(terms(" ".join([self.opened.topic, *names, *options])))

    def agent(self, agent_id: str) -> Agent:
        return next(agent for agent in self.crew if agent.id == agent_id)

    def recent(self, count: int = 40) -> list[Speech | HumanReplied]:
        """The last messages that bear on who speaks next: no summaries and no asides.

        Rules look no further back, so a turn costs the same however long the debate is.
        """
        return [message for message in self.messages[-count:] if steers_floor(message)]

    def recent_speeches(self) -> list[Speech]:
        return [message for message in self.recent() if isinstance(message, Speech)]


def steers_floor(message: Message) -> bool:
    if isinstance(message, Speech):
        return message.kind != "summary"
    return message.manner != "aside" and bool(message.text)
