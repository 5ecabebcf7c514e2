"""One driver's hold on a debate's log, and its ear for the humans who write to it meanwhile."""

import asyncio
from collections.abc import Awaitable
from typing import Any, Self, TypeVar

from bcrew_engine.debate.events import RunnerEvent, Shown, TokensSpent
from bcrew_engine.debate.loading import load, remember
from bcrew_engine.debate.reducer import fold
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import StaleLog
from bcrew_engine.ports import Publisher, SessionInfo, Store
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Usage

T = TypeVar("T")


class Interrupted(Exception):
    """What the driver was doing no longer applies: a human stepped in, or it must hand over."""


class EventLog:
    def __init__(self, store: Store, debate: Debate, epoch: int, bell: asyncio.Event) -> None:
        self.debate = debate
        self.leaving = False
        self._store = store
        self._epoch = epoch
        self._bell = bell
        self._steers = debate.steers
        self._spent: list[Usage] = []
        self._noted: list[RunnerEvent] = []

    @classmethod
    async def claim(cls, store: Store, debate_id: str, bell: asyncio.Event) -> Self:
        epoch = await store.claim(debate_id)
        return cls(store, await load(store, debate_id), epoch, bell)

    def meter(self, usage: Usage) -> None:
        """Note a call's tokens, to be logged with the next append."""
        self._spent.append(usage)

    def note(self, event: RunnerEvent) -> None:
        """Have an event that no step waits for logged with the next append."""
        self._noted.append(event)

    def leave(self) -> None:
        """Have waits end, except those of a speech that people are already reading."""
        self.leaving = True
        self._bell.set()

    async def begin_step(self) -> bool:
        """Take in what humans wrote. True if they have steered since the last step began."""
        await self._catch_up()
        steered, self._steers = self._steers != self.debate.steers, self.debate.steers
        return steered

    async def decide(self, *events: RunnerEvent) -> None:
        """Append, unless a human has steered during this step: then raise `Interrupted`."""
        self._check()
        while not await self._try_append(events):
            self._check()

    async def record(self, *events: RunnerEvent) -> None:
        """Append what has happened whatever the humans did."""
        while not await self._try_append(events):
            pass

    async def flush(self) -> None:
        """Append the tokens and notes that are waiting, if any."""
        if self._spent or self._noted:
            await self.record()

    async def show(self, sink: Publisher) -> None:
        """Empty the outbox, unless that would break into a speech."""
        while self.debate.outbox and not self.debate.live:
            post_ids = await sink.show(self.debate, self.debate.outbox[0])
            await self.record(Shown(post_ids=post_ids))

    async def wait(self, work: Awaitable[T], sink: Publisher) -> T:
        """Await `work`, or cancel it and raise `Interrupted` as soon as a human steers.

        News that steers nothing, such as an aside, is shown meanwhile.
        """
        task = asyncio.ensure_future(work)
        try:
            while True:
                self._check()
                await self.show(sink)
                self._check()  # Showing reads the log too.
                if task.done():
                    return task.result()
                await self._until_done_or_rung(task)
        finally:
            await cancel(task)

    async def _until_done_or_rung(self, task: asyncio.Future[Any]) -> None:
        ring = asyncio.ensure_future(self._bell.wait())
        try:
            await asyncio.wait([task, ring], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ring.cancel()
        if self._bell.is_set():
            await self._catch_up()

    def _check(self) -> None:
        if self.debate.steers != self._steers or (self.leaving and not self.debate.live):
            raise Interrupted

    async def _catch_up(self) -> None:
        self._bell.clear()
        self.debate = fold(
            self.debate, await self._store.read(self.debate.id, self.debate.position)
        )

    async def _try_append(self, events: tuple[RunnerEvent, ...]) -> bool:
        spent, noted = tuple(self._spent), tuple(self._noted)
        batch = (*([TokensSpent(calls=spent)] if spent else []), *noted, *events)
        after = fold(self.debate, batch)
        try:
            await self._store.append(
                after.id,
                batch,
                SessionInfo.of(after),
                epoch=self._epoch,
                after=self.debate.position,
            )
        except StaleLog:
            await self._catch_up()
            return False
        self.debate = remember(self._store, after, batch[-1]) if batch else after
        del self._spent[: len(spent)], self._noted[: len(noted)]
        return True
