"""Where a debate is kept and where it is shown. `llm` has the third port."""

import asyncio
from collections.abc import Container, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import NamedTuple, Protocol, Self

from bcrew_engine.budget import Tallies
from bcrew_engine.debate.events import (
    DebateOpened,
    Event,
    HumanEvent,
    OutcomeDecided,
    Reason,
    Rules,
    RunnerEvent,
)
from bcrew_engine.debate.state import Debate, Outgoing, Phase, Speech
from bcrew_engine.text import one_line, paragraphs
from bcrew_engine.types import Person, Thread, Usage, Value

TERMINAL, COPIES = "terminal", "copies"
_ENTRY_CHARS = 700


def team_of(opened: DebateOpened) -> str:
    """Whose debate it is. Nothing is remembered from one team to another.

    A terminal has no accounts, so a debate with an opener's id and no thread is a copy of a chat's.
    """
    if opened.thread:
        return workspace_team(opened.thread.platform, opened.thread.workspace)
    return COPIES if opened.opener.id else TERMINAL


def workspace_team(platform: str, workspace: str) -> str:
    return f"{platform}:{workspace}"


class SessionInfo(Value):
    """What a list shows of a debate. It is stored beside the log, so listing replays nothing."""

    title: str
    agents: tuple[str, ...]
    phase: Phase
    reason: Reason | None
    turns: int
    platform: str | None
    created_at: datetime
    updated_at: datetime
    busy: bool
    """A runner has something to do."""
    opener: str = ""
    """The id of the person, on the platform."""
    bot: str = ""
    review_at: datetime | None = None
    """When its thread is to be asked how the decision turned out."""
    team: str = ""

    @classmethod
    def of(cls, debate: Debate) -> Self:
        return cls(
            title=one_line(debate.opened.topic, 200),
            agents=tuple(agent.id for agent in debate.crew),
            phase=debate.phase,
            reason=debate.reason,
            turns=debate.turns_taken,
            platform=debate.opened.thread.platform if debate.opened.thread else None,
            created_at=debate.opened.at,
            updated_at=debate.updated_at,
            busy=not debate.at_rest,
            opener=debate.opened.opener.id,
            bot=debate.opened.bot,
            team=team_of(debate.opened),
            review_at=debate.outcome.review_at if debate.outcome and debate.opened.thread else None,
        )


class Entry(Value):
    """What a search shows of a debate."""

    id: str
    opened: DebateOpened
    """With only the start of its topic, and what is needed for a link."""
    answer: str
    """Its start, as Markdown."""
    choice: str
    owner: str
    turned_out: str

    @classmethod
    def of(cls, debate: Debate) -> Self:
        decided = debate.outcome.decided if debate.outcome else None
        linked = {"at", "thread", "bot", "first_post_id", "called_by", "joined"}
        opened = DebateOpened(
            topic=one_line(debate.opened.topic, 200),
            crew=(),
            rules=Rules(),
            opener=Person(id="", name=""),
            **{name: getattr(debate.opened, name) for name in linked},
        )
        return cls(
            id=debate.id,
            opened=opened,
            answer=cls.answer_of(debate)[:_ENTRY_CHARS],
            choice=one_line(decided.choice, 300) if decided else "",
            owner=one_line(decided.owner, 80) if decided else "",
            turned_out=one_line(debate.review.text, 300) if debate.review else "",
        )

    @staticmethod
    def answer_of(debate: Debate) -> str:
        """Older versions wrote no answer, but a recommendation and a summary."""
        if debate.answer:
            return debate.answer.text
        decision, summary = debate.decision, debate.summary
        recommended = decision.options[decision.written_for].name if decision else ""
        return paragraphs(recommended, summary.text if summary else "")

    @property
    def channel(self) -> str:
        return self.opened.thread.channel if self.opened.thread else ""


class Hit(NamedTuple):
    id: str
    channel: str


class Matches(Protocol):
    """The debates that match a search, whoever may see them."""

    @property
    def channels(self) -> frozenset[str]: ...

    def best(self, most: int, channels: Container[str] | None = None) -> list[Hit]:
        """The best first, then the newest. Other channels' debates have no effect on the result.

        This can take tenths of a second, so call it in a thread.
        """


class Spending(NamedTuple):
    debates: int
    models: tuple[Usage, ...]


class Index(Protocol):
    """What a store knows across debates. A `team` of None stands for all of them.

    A debate that is deleted, or whose reply is erased or edited, leaves it in the same step.
    """

    async def backlog(self) -> int:
        """How many debates await `update`. Call it first: it finds those of older versions."""

    async def update(self, most: int) -> int:
        """Index up to `most` debates, the latest changes first, and return how many."""

    async def matches(
        self, team: str | None, words: str | None, *, settled: bool = False, headings: bool = False
    ) -> Matches:
        """With no `words`, every debate matches.

        `settled` asks for an answer or an outcome, and `headings` for a word in topic or outcome.
        """

    async def entries(self, ids: Sequence[str]) -> list[Entry]:
        """In that order, without those that have left the index."""

    async def outcomes(self) -> dict[str, OutcomeDecided]:
        """By debate. These never wait for `update`."""

    async def spend(self, team: str, calls: Sequence[Usage]) -> None:
        """Count calls that are in no debate's log."""

    async def spending(self, team: str | None, at: datetime) -> Spending:
        """In the month of `at`, by UTC."""

    async def facts(self, name: str) -> dict[str, str]: ...

    async def set_facts(self, name: str, changes: Mapping[str, str], most: int = 0) -> bool:
        """An empty value deletes its key. False if that would make more than `most` keys."""


class Store(Tallies, Protocol):
    """Append-only logs. Anyone adds what a human did; one runner at a time appends the rest.

    Every method is atomic, and raises `Unavailable` if the store cannot be reached.
    """

    @property
    def index(self) -> Index: ...

    async def create(self, log: Sequence[Event], wanted_id: str = "") -> str:
        """Return the new debate's id: `wanted_id` if it is free, else its day and a number.

        In a thread's log, each reply counts as added under its `message_id`.
        """

    async def read(self, debate_id: str, after: int = 0) -> list[Event]:
        """The events past position `after`. Empty if there is no such debate."""

    async def add(self, debate_id: str, event: HumanEvent, *, key: str, after: int = 0) -> bool:
        """Append unless `key` has been added before, mark the debate busy and notify its runner.

        If `after` is given, raise `StaleLog` if the log has grown past that position.
        """

    async def keys(self, debate_id: str) -> set[str]:
        """The keys that have been added, including those of erased replies."""

    async def erase(self, debate_id: str, key: str, new_text: str = "") -> None:
        """Blank the reply under `key` and what was drawn from it, and add a `ReplyErased`.

        With `new_text`, the reply is edited instead, unless it reads so already or was deleted.
        """

    async def delete(self, debate_id: str) -> None:
        """Remove everything of the debate, also from the `past` of the debates that were given it.

        Its runner's next append raises `Fenced`.
        """

    async def claim(self, debate_id: str) -> int:
        """Become the runner. The epoch returned is good until the next claim."""

    async def epoch(self, debate_id: str) -> int:
        """The epoch of the latest claim, or 0."""

    async def raise_to(self, key: str, value: int) -> int:
        """Make a tally at least `value`, and return it."""

    async def hold(self, name: str, holder: str, seconds: float, most: int = 0) -> bool:
        """Take or renew one of the `most` places under `name`. False if they are all taken.

        With no `most`, there is always a place. A place is freed after `seconds`.
        """

    async def release(self, name: str, holder: str) -> None: ...

    async def holders(self, name: str) -> list[str]: ...

    async def append(
        self,
        debate_id: str,
        events: Sequence[RunnerEvent],
        info: SessionInfo,
        *,
        epoch: int,
        after: int,
    ) -> None:
        """Raise `Fenced` if `epoch` is old, or `StaleLog` if the log has grown past `after`."""

    def subscribe(self, debate_id: str) -> AbstractContextManager[asyncio.Event]:
        """An event that `add` sets to wake the runner early. A notification may be lost."""

    async def find(self, thread: Thread) -> str | None: ...

    async def due_for_review(self, now: datetime) -> list[str]:
        """The ids of the debates whose `review_at` has come."""

    async def info(self, debate_id: str) -> SessionInfo | None: ...

    async def sessions(self, *, busy: bool = False) -> dict[str, SessionInfo]:
        """By id: every debate, or only those for which a runner has something to do."""


class Publisher(Protocol):
    """Shows one debate to the humans."""

    @property
    def streams(self) -> bool:
        """Whether a speech can be shown before it is finished."""

    async def wait(self, seconds: float) -> None:
        """Return when the humans are ready for the next speech, normally after `seconds`."""

    async def begin(self, debate: Debate, speech: Speech) -> tuple[str, ...]:
        """Show a speech as far as it goes, and return the ids of its posts.

        Apart from responses to commands, the next `show` is that speech finished or retracted.
        """

    def extend(self, text: str) -> None:
        """The speech that was begun now reads `text`."""

    async def show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        """Return the ids of the posts made. After an error, the next runner shows it again."""
