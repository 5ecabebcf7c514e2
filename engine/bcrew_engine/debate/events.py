"""Everything that can happen in a debate. The log of these is all that is stored.

This is a storage format. A field may be added if it has a default. Any other change needs a new
`FORMAT_VERSION`, a sample of it in the tests, and a migration if old records would not read.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bcrew_engine.answer.record import Challenge, Decision, Frame, Gap
from bcrew_engine.debate.ledger import Findings
from bcrew_engine.links import still_linked
from bcrew_engine.text import one_line
from bcrew_engine.types import (
    Agent,
    Bid,
    BudgetScope,
    Citation,
    Document,
    Fault,
    Mode,
    PastDecision,
    Person,
    Thread,
    Usage,
    Value,
)

FORMAT_VERSION = 4
"""Records of earlier versions are read as they are. Fields that are no longer used are ignored."""

Reason = Literal[
    "user",
    "quiet",
    "question",
    "turn_limit",
    "facilitator",
    "few_agents",
    "provider",
    "budget",
    "too_many",
]
SpeechKind = Literal["opening", "turn", "summary", "answer"]
MAX_TOPIC_CHARS = 4_000

Manner = Literal["reply", "aside", "ask", "earlier", "review", "question"]
"""An "earlier" reply predates the call to the bot. A "review" says how the decision turned out.

Once a reply is read, the reducer may make it an "aside", or a "question" that gets one answer.
"""
Stage = Literal["bid", "speech"]
Intent = Literal["input", "question", "chatter", "pause", "end", "recap", "recall", "decision"]
NOT_FOR_THE_CREW: tuple[Intent, ...] = ("chatter", "recap", "recall", "decision")
AnswerStage = Literal["notes", "draft", "challenge", "revision", "record"]
Span = tuple[int, int]


def now() -> datetime:
    return datetime.now(UTC)


class Rules(Value):
    max_turns: int = 10
    opening: bool = True
    language: str | None = None


class BaseEvent(Value):
    at: datetime = Field(default_factory=now)

    def without_judgements(self) -> Self:
        """This event without whatever a model may have drawn from a reply that is now deleted."""
        return self


class _Judgement(BaseEvent):
    """All of it may be drawn from a reply. With its defaults, it changes nothing."""

    def without_judgements(self) -> Self:
        return type(self)(at=self.at)


class _WithBids(BaseEvent):
    bids: tuple[Bid, ...] = ()

    def without_judgements(self) -> Self:
        bids = tuple(Bid(agent=bid.agent, score=bid.score, move=bid.move) for bid in self.bids)
        return self.model_copy(update={"bids": bids})


class Reading(Value):
    """What a model made of a human's message. It holds positions in the text, never the words."""

    intent: Intent = "input"
    constraints: tuple[Span, ...] = ()
    preferences: tuple[Span, ...] = ()
    """Liking, praise or pressure with no fact or argument in it."""
    choice: Span | None = None
    """What the humans say that they have decided."""


class DebateOpened(BaseEvent):
    """Always first. It holds the crew's files, so that a later edit cannot change a debate."""

    type: Literal["debate_opened"] = "debate_opened"
    topic: str
    crew: tuple[Agent, ...]
    rules: Rules
    mode: Mode = Mode()
    opener: Person
    thread: Thread | None = None
    bot: str = ""
    """The bot that opened the thread. Debates of versions 1 to 3 do not say."""
    first_post_id: str = ""
    """Only where the thread's own id does not tell it."""
    called_by: str = ""
    """The id of the mention, direct message or use of a menu. Empty for `/brainstorm`."""
    joined: bool = False
    """The thread is people's own, so the crew keeps its turns few and leaves after its answer."""
    topic_parts: dict[str, str] = Field(default_factory=dict)
    """If the topic quotes people's messages, what it has of each, by the message's id."""
    follows: tuple[str, ...] = ()
    """The ids of the earlier debates in the same direct message, if that has no threads."""
    documents: tuple[Document, ...] = ()
    folders: tuple[str, ...] = ()
    """The absolute paths that agents may look into. A debate in a chat has none."""
    profile: str = ""
    """What the team wants every debate to know."""
    past: tuple[PastDecision, ...] = ()

    def quoting(self, message_id: str, text: str) -> Self:
        """With that message's words in the topic. With no words, it has been deleted."""
        leads = message_id == next(iter(self.topic_parts), message_id)
        parts = self.topic_parts | {
            message_id: text[:MAX_TOPIC_CHARS] if leads else one_line(text, 300)
        }
        topic = ": ".join(filter(None, parts.values()))[:MAX_TOPIC_CHARS] or "…"
        files = self.documents
        if message_id == self.called_by:
            files = still_linked(files, text) if text else ()
        return self.model_copy(update={"topic_parts": parts, "topic": topic, "documents": files})


class PastSpeech(BaseEvent):
    speaker: str
    kind: SpeechKind
    text: str
    interrupted: bool = False
    on_the_side: bool = False


# What humans do. Any process may append these at any time.


class HumanReplied(BaseEvent):
    type: Literal["human_replied"] = "human_replied"
    message_id: str
    author: Person
    text: str
    addressee: str | None = None
    manner: Manner = "reply"
    documents: tuple[Document, ...] = ()
    read: Literal["never", "later", "first"] = "never"
    """When a model reads it. "first" holds back the next speech until then."""
    piped: bool = False
    """It came from a script, so it steers the debate whatever its intent."""
    to_bot: bool = False
    """It mentions the bot."""
    by_app: bool = False
    """Another app wrote it, before the call."""
    about: int = 0
    """The position of the speech or answer that it is a Reply to."""
    reading: Reading | None = None
    """The reducer fills this in from `ReplyRead`. An imported reply may already have it."""
    edits: int = 0
    """The reducer counts these."""
    always_steers: bool = False
    """As in versions 1 to 3: a question steers, and nothing is answered after a human's pause."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, record: Any) -> Any:
        is_old = isinstance(record, dict) and record.get("v", FORMAT_VERSION) < 4
        return record | {"always_steers": True} if is_old else record

    @property
    def constraints(self) -> list[str]:
        """Word for word. A reply that no model has read is quoted whole."""
        if self.manner in ("earlier", "review"):
            return []
        spans = self.reading.constraints if self.reading else [(0, len(self.text))]
        return [self.text[start:end] for start, end in spans if self.text]

    @property
    def choice(self) -> str:
        span = self.reading and self.reading.choice
        return self.text[slice(*span)] if span else self.text

    @property
    def evidence(self) -> str:
        """The text without its preferences, or nothing if it is not for the crew."""
        if self.manner == "review" or (self.reading and self.reading.intent in NOT_FOR_THE_CREW):
            return ""
        text = self.text
        for start, end in self.reading.preferences if self.reading else ():
            text = text[:start] + "\0" * (end - start) + text[end:]
        text = text.replace("\0", "").strip()
        return text if any(map(str.isalnum, text)) else ""

    @property
    def is_news(self) -> bool:
        """Whether notes or an answer that were written without it are out of date."""
        if self.manner in ("question", "review"):
            return bool(self.documents)
        says_something = not self.reading or self.reading.intent in ("input", "question")
        return bool(self.documents or self.constraints or (self.text and says_something))

    def edited(self, text: str) -> Self:
        reading = self.reading and Reading(intent=self.reading.intent)
        documents = still_linked(self.documents, text)
        return self.model_copy(update={"text": text, "reading": reading, "documents": documents})

    def erased(self) -> Self:
        """What stays of a deleted reply. Without it, the events after it would not replay."""
        nothing = {"author": Person(id="", name=""), "text": "", "addressee": None, "documents": ()}
        return self.model_copy(update=nothing)


class ReplyErased(BaseEvent):
    """The store has rewritten earlier records, so whoever has read them must read them again."""

    type: Literal["reply_erased"] = "reply_erased"
    message_id: str
    edited: bool = False
    """The reply is still there, with a new text that no model has read."""


class PauseRequested(BaseEvent):
    type: Literal["pause_requested"] = "pause_requested"


class ContinueRequested(BaseEvent):
    type: Literal["continue_requested"] = "continue_requested"


class EndRequested(BaseEvent):
    type: Literal["end_requested"] = "end_requested"
    reason: Reason = "user"
    """A pause's own reason, when it becomes the end because nobody is there to answer."""


class AgentJoined(BaseEvent):
    type: Literal["agent_joined"] = "agent_joined"
    agent: Agent


class AgentLeft(BaseEvent):
    type: Literal["agent_left"] = "agent_left"
    agent: Agent


class DecisionWeighed(BaseEvent):
    type: Literal["decision_weighed"] = "decision_weighed"
    weights: dict[str, float]
    """Of every criterion, by name."""
    announce: bool = True
    """False if the human has seen the result already."""


class HumanInquired(BaseEvent):
    """A message that changed nothing and gets no post. It is logged to be handled only once."""

    type: Literal["human_inquired"] = "human_inquired"
    calls: tuple[Usage, ...] = ()
    """What the answer cost."""


class CommandReceived(BaseEvent):
    """A command that needs a model. The runner carries it out, and then answers it."""

    type: Literal["command_received"] = "command_received"
    message_id: str
    verb: str
    rest: str = ""


class CommandAnswered(BaseEvent):
    """The bot's response to a command. Whoever knows it first appends it, a runner or not."""

    type: Literal["command_answered"] = "command_answered"
    message_id: str
    text: str = ""
    export: bool = False
    """The response is the record as a file, which is written when it is posted."""
    by_model: bool = False
    withdrawn: bool = False
    """Its text may have drawn on a reply that has been deleted since."""

    def without_judgements(self) -> Self:
        blank = {"text": "", "withdrawn": True}
        return self.model_copy(update=blank) if self.by_model and self.text else self


class VoteOpened(BaseEvent):
    type: Literal["vote_opened"] = "vote_opened"
    options: tuple[str, ...]


class VoteCast(BaseEvent):
    """It replaces the same person's earlier one."""

    type: Literal["vote_cast"] = "vote_cast"
    vote: int
    """The position of its `VoteOpened`."""
    voter: Person
    option: int


class OutcomeDecided(BaseEvent):
    """What the humans decided. It replaces any earlier outcome."""

    type: Literal["outcome_decided"] = "outcome_decided"
    choice: str
    by: str
    owner: str = ""
    review_on: date | None = None
    announce: bool = True
    """False if the human has seen the result already."""


class ReviewAsked(BaseEvent):
    """The review date has come, so the thread is asked how the decision turned out."""

    type: Literal["review_asked"] = "review_asked"
    outcome: int
    """The position of its `OutcomeDecided`."""


class ButtonPressed(BaseEvent):
    type: Literal["button_pressed"] = "button_pressed"
    post_id: str
    label: str
    by: str


class ThreadReopened(BaseEvent):
    type: Literal["thread_reopened"] = "thread_reopened"


class ThreadDeleted(BaseEvent):
    """Nobody can read the debate in its chat any more, so it is no longer remembered."""

    type: Literal["thread_deleted"] = "thread_deleted"


# What the runner does. Only the one with the newest epoch may append these.


class ReplyRead(BaseEvent):
    type: Literal["reply_read"] = "reply_read"
    message_id: str
    addressee: str | None = None
    reading: Reading | None = None
    """None if the call failed, or the model is too small to be asked."""
    edits: int = 0
    """How often the reply had been edited when it was read."""


class RepliesDeferred(BaseEvent):
    """Replies keep coming. Later ones take effect only once the crew has spoken or stopped."""

    type: Literal["replies_deferred"] = "replies_deferred"


class SpeechStarted(_WithBids):
    """A draft is being shown. This fixes its place in the transcript, before any interruption."""

    type: Literal["speech_started"] = "speech_started"
    speaker: str
    kind: SpeechKind
    heard: int = 0
    """How many messages there were when it won the floor. More may have come without steering."""


class SpeechPosted(BaseEvent):
    """A speech that is still being written has a post, which a later runner may have to remove."""

    type: Literal["speech_posted"] = "speech_posted"
    post_ids: tuple[str, ...]


class SpeechFinished(BaseEvent):
    type: Literal["speech_finished"] = "speech_finished"
    text: str
    interrupted: bool = False
    by_code: bool = False
    """A summary put together from the log, because the facilitator could not write one."""
    citations: tuple[Citation, ...] = ()
    """Only an answer has them."""

    def without_judgements(self) -> Self:
        return self.model_copy(update={"citations": ()})


class SpeechRetracted(BaseEvent):
    type: Literal["speech_retracted"] = "speech_retracted"


class AgentsFailed(BaseEvent):
    type: Literal["agents_failed"] = "agents_failed"
    agents: tuple[str, ...]
    stage: Stage
    fault: Fault


class RateLimited(BaseEvent):
    type: Literal["rate_limited"] = "rate_limited"
    model: str
    wait_s: float


class FileTrimmed(BaseEvent):
    type: Literal["file_trimmed"] = "file_trimmed"
    agent: str
    name: str


class OptionsSeeded(_Judgement):
    """Only in logs of version 2."""

    type: Literal["options_seeded"] = "options_seeded"
    options: tuple[str, ...] = ()


class LedgerUpdated(_Judgement):
    type: Literal["ledger_updated"] = "ledger_updated"
    through: int = 0
    """The number of the last message that was read."""
    speeches: tuple[Findings, ...] = ()
    withdrawn_objections: tuple[int, ...] = ()
    answered_questions: tuple[int, ...] = ()
    corrected_guesses: tuple[str, ...] = ()


class TalkRecapped(BaseEvent):
    """It is written from speeches alone, so deleting a reply does not change it."""

    type: Literal["talk_recapped"] = "talk_recapped"
    text: str
    through: int
    """The number of the last message that it covers."""


class QuestionsAsked(_Judgement):
    """The facilitator's questions to the humans near the start. They are not a message."""

    type: Literal["questions_asked"] = "questions_asked"
    questions: tuple[str, ...] = ()


class NotesWritten(_Judgement):
    type: Literal["notes_written"] = "notes_written"
    agent: str = ""
    """The facilitator's id stands for the generalist. It is empty once the notes are erased."""
    name: str = ""
    text: str = ""
    gist: str = ""
    ideas: tuple[str, ...] = ()
    replies: int = 0
    """How many of the humans' replies they take into account."""
    found: tuple[Document, ...] = ()
    """What their author read in a folder or on the web. It joins the debate's documents."""
    citations: tuple[Citation, ...] = ()


class SearchesCounted(BaseEvent):
    """Web searches are counted before they are made. A negative `count` gives back unused ones."""

    type: Literal["searches_counted"] = "searches_counted"
    count: int


class SearchSkipped(BaseEvent):
    """Notes are written without a web search. Each `subject` is stored and shown only once."""

    type: Literal["search_skipped"] = "search_skipped"
    why: Literal["unable", "failed", "cap", "budget"]
    model: str = ""
    """Empty if the reason holds for the whole debate."""
    fault: Fault | None = None

    @property
    def subject(self) -> str:
        return self.model or self.why


class StageBegan(BaseEvent):
    """So that people can see what the crew is doing until the answer comes."""

    type: Literal["stage_began"] = "stage_began"
    stage: AnswerStage


class AnswerDrafted(_Judgement):
    type: Literal["answer_drafted"] = "answer_drafted"
    text: str = ""
    heard: int = 0
    """How many messages there were when it was begun."""


class DraftChallenged(_Judgement):
    type: Literal["draft_challenged"] = "draft_challenged"
    challenge: Challenge | None = None


class OptionsFramed(_Judgement):
    type: Literal["options_framed"] = "options_framed"
    frame: Frame | None = None


class OptionsScored(_Judgement):
    type: Literal["options_scored"] = "options_scored"
    decision: Decision | None = None


class AnswerStepFailed(BaseEvent):
    """The answer is written without that step."""

    type: Literal["answer_step_failed"] = "answer_step_failed"
    step: AnswerStage
    agent: str
    fault: Fault | None = None
    """None means that the budget did not cover it."""


class BudgetOverdrawn(BaseEvent):
    """The one summary that a spent budget still pays for is about to be asked for."""

    type: Literal["budget_overdrawn"] = "budget_overdrawn"


class TalkRanOut(_WithBids):
    type: Literal["talk_ran_out"] = "talk_ran_out"


class DebatePaused(_WithBids):
    type: Literal["debate_paused"] = "debate_paused"
    reason: Reason
    detail: str = ""
    """The open question, the facilitator's grounds, or the size of the budget that is spent."""
    fault: Fault | None = None
    budget: BudgetScope = "debate"
    keeps_reason: bool = False
    """It had stopped already. This only says why a question gets no answer."""

    def without_judgements(self) -> Self:
        detail = "" if self.reason == "facilitator" else self.detail
        return super().without_judgements().model_copy(update={"detail": detail})


class DecisionRecorded(BaseEvent):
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


class DebateEnded(BaseEvent):
    type: Literal["debate_ended"] = "debate_ended"
    reason: Reason
    summed_up: bool
    """False if the summary of an earlier ending still stands."""


class TranscriptImported(BaseEvent):
    """All of an imported session's messages. Nothing of them is left to show."""

    type: Literal["transcript_imported"] = "transcript_imported"
    messages: tuple[PastSpeech | HumanReplied, ...]
    former: tuple[Agent, ...] = ()
    """Those who spoke and are no longer in the crew."""
    answer: str = ""
    answered_after: int | None = None
    """How many messages came before the answer, if not all."""
    citations: tuple[Citation, ...] = ()
    found: tuple[Document, ...] = ()
    """What the agents had looked up."""
    notes: tuple[NotesWritten, ...] = ()
    ideas: tuple[str, ...] = ()


class TokensSpent(BaseEvent):
    type: Literal["tokens_spent"] = "tokens_spent"
    calls: tuple[Usage, ...]

    @classmethod
    def if_any(cls, calls: Sequence[Usage]) -> tuple[Self, ...]:
        """One event for all of `calls`, or none if no model was called."""
        return (cls(calls=tuple(calls)),) if calls else ()


class ButtonsRemoved(BaseEvent):
    type: Literal["buttons_removed"] = "buttons_removed"
    post_id: str


class StoreTested(BaseEvent):
    """After a failed write, this shows that there is room again for what a model would write."""

    type: Literal["store_tested"] = "store_tested"
    padding: str


class ThreadClosed(BaseEvent):
    """The thread takes no posts. The debate pauses, and its outbox waits for `ThreadReopened`."""

    type: Literal["thread_closed"] = "thread_closed"


class Shown(BaseEvent):
    """An item of the outbox has reached the humans."""

    type: Literal["shown"] = "shown"
    position: int = 0
    """The item's, if it was shown during a speech. Otherwise it is the oldest."""
    post_ids: tuple[str, ...] = ()
    count: int = 1
    """More than one only for humans' replies."""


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
    | CommandReceived
    | CommandAnswered
    | VoteOpened
    | VoteCast
    | OutcomeDecided
    | ReviewAsked
    | ButtonPressed
    | ThreadReopened
    | ThreadDeleted
)
RunnerEvent = (
    ReplyRead
    | RepliesDeferred
    | SpeechStarted
    | SpeechPosted
    | SpeechFinished
    | SpeechRetracted
    | AgentsFailed
    | RateLimited
    | FileTrimmed
    | OptionsSeeded
    | LedgerUpdated
    | TalkRecapped
    | TalkRanOut
    | DebatePaused
    | DecisionRecorded
    | DebateEnded
    | QuestionsAsked
    | NotesWritten
    | SearchesCounted
    | SearchSkipped
    | StageBegan
    | AnswerDrafted
    | DraftChallenged
    | OptionsFramed
    | OptionsScored
    | AnswerStepFailed
    | BudgetOverdrawn
    | TranscriptImported
    | TokensSpent
    | CommandAnswered
    | ThreadClosed
    | ButtonsRemoved
    | StoreTested
    | Shown
)
Event = Annotated[DebateOpened | HumanEvent | RunnerEvent, Field(discriminator="type")]
