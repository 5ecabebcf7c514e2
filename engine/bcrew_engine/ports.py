"""Where a debate is kept and where it is shown. `llm` has the third port."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol, Self

from bcrew_engine.budget import Tallies
from bcrew_engine.debate.events import Event, HumanEvent, Reason, RunnerEvent
from bcrew_engine.debate.state import Debate, Outgoing, Phase, Speech
from bcrew_engine.text import one_line
from bcrew_engine.types import Thread, Value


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
            review_at=debate.outcome.review_at if debate.outcome and debate.opened.thread else None,
        )


class Store(Tallies, Protocol):
    """Append-only logs. Anyone adds what a human did; one runner at a time appends the rest.

    Every method is atomic, and raises `Unavailable` if the store cannot be reached.
    """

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
        """Remove everything of the debate. Its runner's next append raises `Fenced`."""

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
