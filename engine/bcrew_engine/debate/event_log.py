"""Reading a debate from its store, and appending to it as its one runner.

A process remembers the debates that it has lately read, and reads only what was appended since.
That is safe because a log only grows, except when a reply is erased, which the log announces,
and when a past decision is cut out of its first record, which the index shows.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from bcrew_engine.debate.events import (
    Event,
    HumanReplied,
    ReplyErased,
    RunnerEvent,
    Shown,
    StoreTested,
    TokensSpent,
)
from bcrew_engine.debate.reducer import fold, replay
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, Fenced, StaleLog, Unavailable
from bcrew_engine.ports import Publisher, SessionInfo, Store
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Usage

T = TypeVar("T")

_CACHED_DEBATES, _CACHED_DOCUMENT_CHARS = 500, 100_000_000
_cache: WeakKeyDictionary[Store, OrderedDict[str, tuple[Debate, Event]]] = WeakKeyDictionary()
_TEST_WRITE_CHARS = 16_000
"""More than a round of calls adds to a log. A full disk may still take a few bytes."""


@dataclass
class _Unwritten:
    """What this process has not got into a store. It outlasts a runner, so a retry knows of it."""

    usage: dict[str, list[Usage]] = field(default_factory=dict)
    """By debate."""
    chars: int = 0
    """After a write has failed: the size of one that must succeed before any call is paid for."""


_unwritten: WeakKeyDictionary[Store, _Unwritten] = WeakKeyDictionary()


async def load(store: Store, debate_id: str) -> Debate:
    if cached := _cache.get(store, OrderedDict()).get(debate_id):
        debate, last = cached
        # From the last event that we know, in case the id now belongs to another debate.
        tail = await store.read(debate_id, debate.position - 1)
        if tail[:1] == [last] and not _has_erasure(tail[1:]) and await _past_stands(store, debate):
            return _remember(store, fold(debate, tail[1:]), tail[-1])
    log = await store.read(debate_id)
    if not log:
        _cache.get(store, OrderedDict()).pop(debate_id, None)
        raise BadInput("sessions.unknown", id=debate_id)
    try:
        return _remember(store, replay(debate_id, log), log[-1])
    except (AssertionError, LookupError, StopIteration, ValueError) as error:
        raise Unavailable("store.damaged", id=debate_id) from error  # Its events do not add up.


async def delete(store: Store, debate_id: str) -> None:
    """Erase a debate from the store and from this process's memory."""
    await store.delete(debate_id)
    _unwritten.get(store, _Unwritten()).usage.pop(debate_id, None)
    _cache.get(store, OrderedDict()).pop(debate_id, None)


async def _past_stands(store: Store, debate: Debate) -> bool:
    """Whether the past debates that it was told of still say what it quotes."""
    if not (past := debate.opened.past):
        return True
    entries = {it.id: it for it in await store.index.entries([it.id for it in past])}
    return all(
        (entry := entries.get(it.id))
        and entry.opened.topic == it.topic
        and it.turned_out in ("", entry.turned_out)
        for it in past
    )


def _remember(store: Store, debate: Debate, last: Event) -> Debate:
    cached = _cache.setdefault(store, OrderedDict())
    cached[debate.id] = debate, last
    cached.move_to_end(debate.id)
    while len(cached) > _CACHED_DEBATES or (debate.documents and _is_too_large(cached)):
        cached.popitem(last=False)
    return debate


def _is_too_large(cached: OrderedDict[str, tuple[Debate, Event]]) -> bool:
    documents = (it for debate, _ in cached.values() for it in debate.documents)
    return len(cached) > 1 and sum(len(it.text) for it in documents) > _CACHED_DOCUMENT_CHARS


def _has_erasure(events: list[Event]) -> bool:
    return any(isinstance(event, ReplyErased) for event in events)


class Interrupted(Exception):
    """What the runner was doing no longer applies: a human steered, or it must hand over."""


class EventLog:
    """Appends to a debate's event log, and notices what humans add to it meanwhile.

    Only the runner's own task writes, with `append` for what has happened and `append_if_current`
    for what it has decided. Background work uses `queue`, or `queue_and_wait`, and its events are
    written while the runner waits.
    """

    def __init__(
        self, store: Store, debate: Debate, epoch: int, notification: asyncio.Event
    ) -> None:
        self.debate = debate
        self.leaving = False
        self.on_change: Callable[[], None] = lambda: None
        self.background: set[asyncio.Task[None]] = set()
        self._background_news = asyncio.Event()
        self._store = store
        self._epoch = epoch
        self._notification = notification
        self._step_began = debate
        self._unwritten = _unwritten.setdefault(store, _Unwritten())
        self._queued: list[RunnerEvent] = []
        self._appended = asyncio.Event()
        self._error: BaseException | None = None

    @classmethod
    async def claim(cls, store: Store, debate_id: str, notification: asyncio.Event) -> Self:
        epoch = await store.claim(debate_id)
        return cls(store, await load(store, debate_id), epoch, notification)

    @property
    def tokens(self) -> int:
        """What the debate has spent, logged or not."""
        return self.debate.tokens + sum(usage.tokens for usage in self._usage)

    def add_usage(self, usage: Usage) -> None:
        """Log a call's tokens with the next append."""
        self._unwritten.usage.setdefault(self.debate.id, []).append(usage)

    async def until_storable(self) -> None:
        """Return at once, unless a write to this store has failed and none has shown it mended."""
        while chars := self._unwritten.chars:
            if not any(isinstance(it, StoreTested) for it in self._queued):
                self.queue(StoreTested(padding=" " * chars))
            await self._appended.wait()

    def queue(self, *events: RunnerEvent) -> None:
        self._queued += events
        self._background_news.set()

    async def queue_and_wait(self, *events: RunnerEvent) -> None:
        """Queue `events`, and return once `debate` includes them."""
        self.queue(*events)
        while any(it is events[-1] for it in self._queued):
            await self._appended.wait()

    def in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Its end wakes the runner, which raises any error that it met."""

        def finished(task: asyncio.Task[None]) -> None:
            self.background.discard(task)
            self._error = self._error or (None if task.cancelled() else task.exception())
            self._background_news.set()

        self.background.add(task := asyncio.create_task(work))
        task.add_done_callback(finished)
        return task

    def leave(self) -> None:
        """Interrupt every wait, except that for a speech which people are already reading."""
        self.leaving = True
        self._notification.set()

    async def begin_step(self) -> bool:
        """Read what humans have added. True if that outdates the work begun in earlier steps."""
        await self._catch_up()
        before, now = self._step_began, self.debate
        self._step_began = now
        return (before.steers, before.erasures) != (now.steers, now.erasures)

    async def append_if_current(self, *events: RunnerEvent) -> None:
        """Append, once every awaited reply is read. Raises `Interrupted` if a human has steered."""
        while True:
            self._check()
            if self.debate.awaited:
                await self._next_change()
            elif await self._try_append(events):
                return

    async def append(self, *events: RunnerEvent) -> None:
        """Append what has happened, whatever the humans did meanwhile."""
        while not await self._try_append(events):
            pass

    async def flush(self) -> None:
        if self._usage or self._queued:
            await self.append()

    async def show(self, publisher: Publisher, *, in_burst: bool = False) -> None:
        """Empty the outbox. During a speech, only the responses to commands are shown.

        A thread shows replies by itself, so `in_burst` they are left to be logged all at once.
        """
        while self.debate.live and (responses := self.debate.responses):
            post_ids = await publisher.show(self.debate, responses[0])
            await self.append(Shown(position=responses[0].position, post_ids=post_ids))
        while (outbox := self.debate.outbox) and not self.debate.live:
            in_thread = bool(self.debate.opened.thread)
            replies = list(takewhile(lambda it: isinstance(it.news, HumanReplied), outbox))
            if in_thread and in_burst and len(replies) == len(outbox):
                return
            post_ids = ()
            for outgoing in replies or outbox[:1]:
                if not (in_thread and outgoing.repeats):
                    post_ids += await publisher.show(self.debate, outgoing)
            await self.append(Shown(post_ids=post_ids, count=len(replies) or 1))

    async def wait(self, work: Awaitable[T], publisher: Publisher) -> T:
        """Await `work`, or cancel it and raise `Interrupted` as soon as a human steers."""
        task = asyncio.ensure_future(work)
        try:
            await self.wait_until(task.done, publisher, task)
            return task.result()
        finally:
            await cancel(task)

    async def wait_until(
        self,
        done: Callable[[], bool],
        publisher: Publisher,
        *tasks: asyncio.Future[Any],
        in_burst: bool = False,
    ) -> None:
        """Test `done` whenever the debate changes or a task ends. News is shown meanwhile."""
        while True:
            self._check()
            await self.show(publisher, in_burst=in_burst)
            self._check()  # Showing reads the log too.
            if done():
                return
            await self._next_change(*tasks)

    @property
    def _usage(self) -> list[Usage]:
        return self._unwritten.usage.get(self.debate.id, [])

    async def _next_change(self, *tasks: asyncio.Future[Any]) -> None:
        if self._queued:
            await self.append()
            return
        events = self._notification, self._background_news
        waits = [asyncio.ensure_future(event.wait()) for event in events]
        try:
            await asyncio.wait([*waits, *tasks], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if self._notification.is_set():
            await self._catch_up()
        if self._background_news.is_set():
            self._background_news.clear()
            self.on_change()

    def _check(self) -> None:
        if self._error:
            raise self._error
        now, before = self.debate, self._step_began
        # A speech that people are reading is cut short only by a human.
        outdated = self.leaving or now.erasures != before.erasures
        if now.steers != before.steers or (outdated and not now.live):
            raise Interrupted

    async def _catch_up(self) -> None:
        self._notification.clear()
        events = await self._store.read(self.debate.id, self.debate.position)
        if _has_erasure(events):
            if not (log := await self._store.read(self.debate.id)):
                raise Fenced  # The whole debate has just been deleted too.
            self._queued = [event.without_judgements() for event in self._queued]
            self._set(replay(self.debate.id, log))
        elif events:
            self._set(fold(self.debate, events))

    async def _try_append(self, events: tuple[RunnerEvent, ...]) -> bool:
        usage, queued = tuple(self._usage), tuple(self._queued)
        batch = (*TokensSpent.if_any(usage), *queued, *events)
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
        except Unavailable:
            # They may have been stored. If not, they are asked for again, which does no harm.
            del self._queued[: len(queued)]
            chars = sum(
                len(it.model_dump_json()) for it in batch if not isinstance(it, StoreTested)
            )
            self._unwritten.chars = max(self._unwritten.chars, chars, _TEST_WRITE_CHARS)
            raise
        del self._usage[: len(usage)], self._queued[: len(queued)]
        if not self._usage:
            self._unwritten.usage.pop(after.id, None)
        if any(isinstance(it, StoreTested) for it in queued):
            self._unwritten.chars = 0
        if batch:
            self._set(_remember(self._store, after, batch[-1]))
        return True

    def _set(self, debate: Debate) -> None:
        self.debate = debate
        appended, self._appended = self._appended, asyncio.Event()
        appended.set()
        self.on_change()
