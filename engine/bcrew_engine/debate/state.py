"""What a debate is at one position of its log. `reducer` says how each event changes it."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

from bcrew_engine.answer.record import Challenge, Decision, Frame, Gap
from bcrew_engine.debate.events import (
    AgentJoined,
    AgentLeft,
    AnswerStage,
    AnswerStepFailed,
    ButtonPressed,
    CommandAnswered,
    CommandReceived,
    DebateEnded,
    DebateOpened,
    DebatePaused,
    FileTrimmed,
    HumanReplied,
    NotesWritten,
    OutcomeDecided,
    QuestionsAsked,
    RateLimited,
    Reason,
    ReviewAsked,
    SearchSkipped,
    SpeechKind,
    Stage,
    StageBegan,
    TalkRanOut,
    VoteCast,
    VoteOpened,
)
from bcrew_engine.debate.ledger import Ledger
from bcrew_engine.debate.outcome import DecisionOffer, Outcome, Vote
from bcrew_engine.types import Agent, Bid, Citation, Document, Fault, Usage, count_files

Phase = Literal["running", "paused", "ending", "ended"]

_RECENT_MESSAGES = 40
_COUNTED_IN_A_ROW = 3


@dataclass(frozen=True)
class Speech:
    position: int
    """Of the event that started it."""
    agent: Agent
    kind: SpeechKind
    at: datetime
    bids: tuple[Bid, ...] = ()
    heard: int = 0
    """How many messages there were when it won the floor."""
    text: str = ""
    interrupted: bool = False
    by_code: bool = False
    post_ids: tuple[str, ...] = ()
    """The posts that show it while it is unfinished."""
    on_the_side: bool = False
    """It answers a question while the debate is paused or ended, and changes nothing."""

    @property
    def point(self) -> str:
        """What its agent bid to say. That is private: it is never quoted as if it was said."""
        return next((bid.point for bid in self.bids if bid.agent == self.agent.id), "")


Message = Speech | HumanReplied


@dataclass(frozen=True)
class Retraction:
    speech: Speech


@dataclass(frozen=True)
class AgentFailure:
    agents: tuple[Agent, ...]
    fault: Fault
    benched: bool


@dataclass(frozen=True)
class Answer:
    text: str
    heard: int
    """How many messages there were when it was written."""
    challenge: Challenge | None = None
    predates_erasure: bool = False
    """A reply has been deleted since, and the notes with it, so ending again redoes them."""
    predates_edit: bool = False
    """A reply that bears on it has been edited since."""
    citations: tuple[Citation, ...] = ()


@dataclass(frozen=True)
class Idea:
    text: str
    agent: str = ""
    """Empty for an imported one."""
    name: str = ""


@dataclass(frozen=True)
class Ending:
    """How far the ending that is under way has got. It starts afresh if a human steers."""

    stage: AnswerStage | None = None
    status_post_ids: tuple[str, ...] = ()
    """The post that shows the stage, once there is one."""
    draft: str = ""
    draft_heard: int = 0
    challenge: Challenge | None = None
    failed: frozenset[AnswerStage] = frozenset()
    answered: bool = False
    frame: Frame | None = None
    scored: Decision | None = None

    @property
    def stage_after_notes(self) -> bool:
        return self.stage not in (None, "notes")


@dataclass(frozen=True)
class Verdict:
    """The decision that followed an answer or a summary, or the reason why there is none."""

    outcome: Decision | Gap
    summary: Speech | None
    heard: int
    """How many messages there were."""
    weighed: bool = False
    standing: Decision | None = None
    """An earlier decision, which a failed attempt at a new one leaves in place."""


@dataclass(frozen=True)
class RecordOutdated:
    """A reply has been edited since the answer. The next ending writes the record again."""


News = (
    Speech
    | Retraction
    | AgentFailure
    | HumanReplied
    | AgentJoined
    | AgentLeft
    | FileTrimmed
    | RateLimited
    | SearchSkipped
    | QuestionsAsked
    | StageBegan
    | AnswerStepFailed
    | TalkRanOut
    | Verdict
    | DebatePaused
    | DebateEnded
    | CommandAnswered
    | VoteOpened
    | VoteCast
    | DecisionOffer
    | OutcomeDecided
    | ReviewAsked
    | ButtonPressed
    | RecordOutdated
)


@dataclass(frozen=True)
class Outgoing:
    """An item of the outbox: something that the humans have yet to be shown."""

    position: int
    """Of the event behind it, and so unique within the debate."""
    news: News
    repeats: bool = False
    """It is a notice that a reply brought about only just now, so a thread is spared it."""


@dataclass(frozen=True)
class ButtonPost:
    """A post whose buttons have not been removed."""

    id: str
    shown: Outgoing
    pressed: ButtonPressed | None = None


@dataclass(frozen=True)
class OnScreen:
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
    erasures: int = 0
    """How many replies have been deleted or edited."""
    edited_at: int = 0
    """The position of the last edit that outdates a summary."""

    messages: tuple[Message, ...] = ()
    replies: tuple[int, ...] = ()
    """The numbers, from 1, of the messages that are humans'."""
    reply_ids: tuple[str, ...] = ()
    """Their ids, in the same order."""
    answered_replies: int = 0
    """How many replies there were when the crew last spoke or stopped, or got a command."""
    deferred: tuple[HumanReplied, ...] | None = None
    """Replies that join `messages` when that next happens. None if they join at once."""
    told: dict[tuple[object, ...], datetime] = field(default_factory=dict)
    """The notices that replies have brought about since the last speech or command, and when."""
    unread: tuple[str, ...] = ()
    """The ids of the replies that a model has yet to read."""
    awaited: tuple[str, ...] = ()
    """Those of them that must be read before anything else is decided."""
    unanswered: tuple[str, ...] = ()
    """The ids of the replies that are each owed one answer, whether or not the debate runs."""
    live: Speech | None = None
    """Started and not yet finished."""
    live_index: int = 0
    """Where in `messages` it belongs."""
    outbox: tuple[Outgoing, ...] = ()
    button_posts: tuple[ButtonPost, ...] = ()
    speech_posts: dict[str, Speech] = field(default_factory=dict)
    """By the id of each post that shows a speech or an answer."""
    thread_deleted: bool = False
    thread_closed: bool = False
    commands: tuple[CommandReceived, ...] = ()
    """Those that have yet to be carried out."""
    on_screen: OnScreen | None = None
    ledger: Ledger = field(default_factory=Ledger)
    recap: str = ""
    """The older speeches, in short."""
    recapped: int = 0
    """The number of the last message that the recap covers."""
    documents: tuple[Document, ...] = ()
    asked: tuple[str, ...] | None = None
    """The facilitator's first questions. None until it has had its chance to ask."""
    notes: dict[str, NotesWritten] = field(default_factory=dict)
    """The newest, by agent."""
    noted_ideas: tuple[Idea, ...] = ()
    """Those of all notes, old and new."""
    searches: int = 0
    """The web searches that count against the debate's cap: made, or possibly made."""
    search_notices: frozenset[str] = frozenset()
    """The subjects of the `SearchSkipped` events so far."""
    last_bids: tuple[Bid, ...] = ()
    """Those of the last round that gave nobody the floor."""
    ending: Ending = Ending()
    answer: Answer | None = None
    verdict: Verdict | None = None
    vote: Vote | None = None
    outcome: Outcome | None = None
    trimmed: frozenset[str] = frozenset()
    """The agents whose file is known not to fit."""

    turns_taken: int = 0
    turns_left: int = 0
    last_grant: tuple[str, int] = ("", 0)
    """The reply that last topped up the turns, and by how many."""
    spent: dict[str, Usage] = field(default_factory=dict)
    """By model."""
    to_open: tuple[str, ...] = ()
    """The agents that have yet to give their opening position."""
    questions_from: int = 0
    """Questions in earlier messages do not pause the debate: a human has written since."""
    conclude_from: int = 0
    """After a human says to go on, the facilitator may not propose to end before this turn."""
    summary_is_new: bool = False
    """The ending that is under way has had its summary."""
    verdict_is_new: bool = False
    """The ending that is under way has had its verdict."""
    overdrawn: bool = False
    """A spent budget has paid for its one more summary, and no turn has been taken since."""

    failures: dict[tuple[str, Stage], int] = field(default_factory=dict)
    """In a row, by agent and kind of call."""
    skipped: frozenset[str] = frozenset()
    """Failed to speak since the last speech."""
    benched: frozenset[str] = frozenset()
    """Left out after failures, until a human next writes."""
    fault: Fault | None = None
    few_accepted: bool = False
    """A human chose to go on although failures had left few agents."""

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
    def is_stopped(self) -> bool:
        return self.phase in ("paused", "ended")

    @property
    def at_rest(self) -> bool:
        """Whether a runner would find nothing to do."""
        due = self.outbox or self.live or self.awaited or self.commands or self.unanswered
        return self.thread_closed or (self.is_stopped and not due)

    @property
    def has_left(self) -> bool:
        """The crew has answered in a thread that is people's own, and no longer listens there."""
        return self.opened.joined and self.phase == "ended"

    @property
    def record_is_outdated(self) -> bool:
        return bool(self.answer and self.answer.predates_edit)

    @property
    def review(self) -> HumanReplied | None:
        """How the humans' decision turned out, in their own words."""
        reply_id = self.outcome.reply_id if self.outcome else ""
        reply = self.reply(reply_id) if reply_id else None
        return reply if reply and reply.text else None

    @property
    def speeches_by_post(self) -> dict[str, Speech]:
        """By the id that a Reply gives. That of a webhook's post leaves out the webhook."""
        live = dict.fromkeys(self.live.post_ids, self.live) if self.live else {}
        return {it.partition(":")[0]: speech for it, speech in (self.speech_posts | live).items()}

    @property
    def responses(self) -> list[Outgoing]:
        """The items of the outbox that answer commands."""
        return [it for it in self.outbox if isinstance(it.news, CommandAnswered)]

    @property
    def summary(self) -> Speech | None:
        speeches = (message for message in reversed(self.messages) if isinstance(message, Speech))
        return next((speech for speech in speeches if speech.kind == "summary"), None)

    @property
    def decision(self) -> Decision | None:
        outcome = self.verdict and self.verdict.outcome
        return outcome if isinstance(outcome, Decision) else None

    @property
    def human_replies(self) -> list[HumanReplied]:
        return self.replies_after(0)

    @property
    def file_count(self) -> int:
        """Unlike `documents`, this leaves out long replies."""
        messages = (self.opened.documents, *(it.documents for it in self.human_replies))
        return sum(map(count_files, messages))

    @property
    def sources(self) -> list[tuple[Document, list[Citation]]]:
        """Each file or page that the crew has read, once, with what the answer cites from it."""
        cited = self.answer.citations if self.answer else ()
        named = {(it.name, it.url): it for it in self.documents}
        return [
            (document, [it for it in cited if (it.source, it.url) == key])
            for key, document in named.items()
        ]

    @property
    def ideas(self) -> list[Idea]:
        """Every idea from notes and speeches, each once."""
        spoken = (Idea(it.text, it.agent, it.name) for it in self.ledger.ideas)
        found: dict[str, Idea] = {}
        for idea in (*self.noted_ideas, *spoken):
            found.setdefault(idea.text.casefold(), idea)
        return list(found.values())

    @property
    def technique(self) -> str:
        """The mode's way to look for ideas in this round. The first round has none."""
        techniques = self.opened.mode.techniques
        replies = self.human_replies if techniques else []
        rounds = sum(it.is_news and it.manner != "earlier" for it in replies)
        return techniques[(rounds - 1) % len(techniques)] if rounds else ""

    @property
    def is_silent(self) -> bool:
        """With no turns, there is only an answer."""
        return self.opened.rules.max_turns == 0

    def has_news_after(self, replies: int) -> bool:
        """Whether a human has said something that matters, after that many replies."""
        return any(it.is_news for it in self.replies_after(replies))

    def replies_after(self, count: int) -> list[HumanReplied]:
        replies = (self.messages[number - 1] for number in self.replies[count:])
        return [reply for reply in replies if isinstance(reply, HumanReplied)]

    def questions_for(self, agent: Agent) -> list[HumanReplied]:
        """The unanswered ones, except those for another agent that can speak."""
        others = {it.id for it in self.active if it.id != agent.id} - self.skipped
        return [it for it in map(self.reply, self.unanswered) if it.addressee not in others]

    def speech_at(self, position: int) -> Speech | None:
        """The speech or answer that began there."""
        said = (*self.speech_posts.values(), *self.messages)
        return next((it for it in said if isinstance(it, Speech) and it.position == position), None)

    def number_of(self, message_id: str) -> int:
        return self.replies[self.reply_ids.index(message_id)]

    def reply(self, message_id: str) -> HumanReplied:
        reply = self.messages[self.number_of(message_id) - 1]
        assert isinstance(reply, HumanReplied)
        return reply

    def agent(self, agent_id: str) -> Agent:
        return next(agent for agent in self.crew if agent.id == agent_id)

    def before_last(self, count: int) -> int:
        """How many messages come before the last `count`.

        A burst of replies counts as a few, or it would push every speech out of sight.
        """
        number, in_a_row = len(self.messages), 0
        while number and count:
            number -= 1
            in_a_row = 0 if isinstance(self.messages[number], Speech) else in_a_row + 1
            count -= in_a_row <= _COUNTED_IN_A_ROW
        return number

    def recent(self, count: int | None = None) -> list[Message]:
        """The last messages that bear on who speaks next: no summaries and no asides.

        Rules look no further back, so a turn costs the same however long the debate is.
        """
        start = self._recent_from if count is None else len(self.messages) - count
        return [message for message in self.messages[start:] if _bears_on_floor(message)]

    @cached_property
    def _recent_from(self) -> int:
        return self.before_last(_RECENT_MESSAGES)

    def recent_speeches(self) -> list[Speech]:
        return [message for message in self.recent() if isinstance(message, Speech)]


def _bears_on_floor(message: Message) -> bool:
    if isinstance(message, Speech):
        return message.kind != "summary"
    return message.manner in ("reply", "ask", "question") and bool(message.text)
