"""Everything that can happen in a debate. The log of these is all that is stored.

This is a storage format. A field may be added if it has a default; any other change needs a new
`FORMAT_VERSION`, a migration, and a sample of the old version in the tests.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import Field

from bcrew_engine.answer.record import Decision, Gap
from bcrew_engine.types import (
    Agent,
    Bid,
    BudgetScope,
    Document,
    Fault,
    Person,
    Thread,
    Usage,
    Value,
)

FORMAT_VERSION = 2
"""Version 2 only added events and fields, so a record of version 1 is read as it is."""

Reason = Literal[
    "user", "quiet", "question", "turn_limit", "facilitator", "few_agents", "provider", "budget"
]
SpeechKind = Literal["opening", "turn", "summary"]
Manner = Literal["reply", "aside", "ask"]
Stage = Literal["bid", "speech"]


def now() -> datetime:
    return datetime.now(UTC)


class Rules(Value):
    max_turns: int = 10
    opening: bool = True
    language: str | None = None


class Happening(Value):
    at: datetime = Field(default_factory=now)


class DebateOpened(Happening):
    """Always first. It holds the crew's files, so that a later edit cannot change a debate."""

    type: Literal["debate_opened"] = "debate_opened"
    topic: str
    crew: tuple[Agent, ...]
    rules: Rules
    opener: Person
    thread: Thread | None = None
    first_post_id: str = ""
    """Only where the thread's own id does not tell it."""
    documents: tuple[Document, ...] = ()


class PastSpeech(Happening):
    speaker: str
    kind: SpeechKind
    text: str
    interrupted: bool = False


# What humans do. Any process may append these at any time.


class HumanReplied(Happening):
    type: Literal["human_replied"] = "human_replied"
    message_id: str
    author: Person
    text: str
    addressee: str | None = None
    manner: Manner = "reply"
    documents: tuple[Document, ...] = ()

    def erased(self) -> Self:
        """What stays of a deleted reply. Without it, the events after it would not replay."""
        nothing = {"author": Person(id="", name=""), "text": "", "addressee": None, "documents": ()}
        return self.model_copy(update=nothing)


class ReplyErased(Happening):
    """Tells a driver that read the reply before the store erased it."""

    type: Literal["reply_erased"] = "reply_erased"
    message_id: str


class PauseRequested(Happening):
    type: Literal["pause_requested"] = "pause_requested"


class ContinueRequested(Happening):
    type: Literal["continue_requested"] = "continue_requested"


class EndRequested(Happening):
    type: Literal["end_requested"] = "end_requested"
    reason: Reason = "user"
    """A pause's own reason, when it becomes the end because nobody is there to answer."""


class AgentJoined(Happening):
    type: Literal["agent_joined"] = "agent_joined"
    agent: Agent


class AgentLeft(Happening):
    type: Literal["agent_left"] = "agent_left"
    agent: Agent


class DecisionWeighed(Happening):
    type: Literal["decision_weighed"] = "decision_weighed"
    weights: dict[str, float]
    """Of every criterion, by name."""
    announce: bool = True
    """False if the human has seen the result already."""


class HumanInquired(Happening):
    """A command that changed nothing. It is logged so that it is answered only once."""

    type: Literal["human_inquired"] = "human_inquired"
    calls: tuple[Usage, ...] = ()
    """What the answer cost."""


# What the driver does. Only the one that holds the debate may append these.


class SpeechStarted(Happening):
    """A draft fell due. This fixes its place in the transcript, ahead of whoever cuts in."""

    type: Literal["speech_started"] = "speech_started"
    speaker: str
    kind: SpeechKind
    bids: tuple[Bid, ...] = ()
    heard: int = 0
    """How many messages there were when it won the floor. More may have come without steering."""
    brings_up: str = ""
    """The entry of the ledger with which the facilitator restarts a stalled debate."""


class SpeechPosted(Happening):
    """A speech that is still being written has a post, which a later driver may have to remove."""

    type: Literal["speech_posted"] = "speech_posted"
    post_ids: tuple[str, ...]


class SpeechFinished(Happening):
    type: Literal["speech_finished"] = "speech_finished"
    text: str
    interrupted: bool = False
    by_code: bool = False
    """A summary put together from the log, because the facilitator could not write one."""


class SpeechRetracted(Happening):
    type: Literal["speech_retracted"] = "speech_retracted"


class AgentsFailed(Happening):
    type: Literal["agents_failed"] = "agents_failed"
    agents: tuple[str, ...]
    stage: Stage
    fault: Fault


class FileTrimmed(Happening):
    type: Literal["file_trimmed"] = "file_trimmed"
    agent: str
    name: str


class OptionsSeeded(Happening):
    type: Literal["options_seeded"] = "options_seeded"
    options: tuple[str, ...]


class TalkRecapped(Happening):
    type: Literal["talk_recapped"] = "talk_recapped"
    text: str
    through: int
    """The number of the last message that it covers."""


class BudgetOverdrawn(Happening):
    """The one summary that a spent budget still pays for is about to be asked for."""

    type: Literal["budget_overdrawn"] = "budget_overdrawn"


class TalkRanOut(Happening):
    type: Literal["talk_ran_out"] = "talk_ran_out"
    bids: tuple[Bid, ...]


class DebatePaused(Happening):
    type: Literal["debate_paused"] = "debate_paused"
    reason: Reason
    bids: tuple[Bid, ...] = ()
    detail: str = ""
    """The open question, the facilitator's grounds, or the size of the budget that is spent."""
    fault: Fault | None = None
    budget: BudgetScope = "debate"


class DecisionRecorded(Happening):
    """It belongs to the last summary."""

    type: Literal["decision_recorded"] = "decision_recorded"
    decision: Decision | None = None
    gap: Gap | None = None
    """In place of a decision."""
    heard: int | None = None
    """How many messages it knew of, if not all that came before it."""

    @classmethod
    def of(cls, outcome: Decision | Gap) -> Self:
        return cls(gap=outcome) if isinstance(outcome, Gap) else cls(decision=outcome)


class DebateEnded(Happening):
    type: Literal["debate_ended"] = "debate_ended"
    reason: Reason
    summed_up: bool
    """False if the summary of an earlier ending still stands."""


class TranscriptImported(Happening):
    """All of an imported session's messages. Nothing of them is left to show."""

    type: Literal["transcript_imported"] = "transcript_imported"
    messages: tuple[PastSpeech | HumanReplied, ...]
    former: tuple[Agent, ...] = ()
    """Those who spoke and are no longer in the crew."""


class TokensSpent(Happening):
    type: Literal["tokens_spent"] = "tokens_spent"
    calls: tuple[Usage, ...]


class Shown(Happening):
    """The oldest item of the outbox has reached the humans."""

    type: Literal["shown"] = "shown"
    post_ids: tuple[str, ...] = ()


HumanEvent = (
    HumanReplied
    | ReplyErased
    | PauseRequested
    | ContinueRequested
    | EndRequested
    | AgentJoined
    | AgentLeft
    | DecisionWeighed
    | HumanInquired
)
RunnerEvent = (
    SpeechStarted
    | SpeechPosted
    | SpeechFinished
    | SpeechRetracted
    | AgentsFailed
    | FileTrimmed
    | OptionsSeeded
    | TalkRecapped
    | TalkRanOut
    | DebatePaused
    | DecisionRecorded
    | DebateEnded
    | BudgetOverdrawn
    | TranscriptImported
    | TokensSpent
    | Shown
)
Event = Annotated[DebateOpened | HumanEvent | RunnerEvent, Field(discriminator="type")]
