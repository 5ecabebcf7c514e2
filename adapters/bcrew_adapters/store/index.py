"""The part of the `Index` that is the same in both stores.

A write that bears on the index also puts its debate in a queue, under a number that is never given
twice. An indexer reads the number, then the log, and its result is taken only if the queue still
has that number. So it cannot bring back what was erased or deleted meanwhile.

A debate's first record quotes the past decisions that it was given. The store notes who quotes
whom, and cuts a quote out when its source is deleted or the reply that it repeats is changed.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from bcrew_adapters.store.postings import Block, BlockMatches, Indexed, fields_for
from bcrew_adapters.store.serialization import decode_events
from bcrew_adapters.store.terms import Query
from bcrew_adapters.store.usage import Counts, counts_of, counts_of_log, month_of, spending_in
from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import replay
from bcrew_engine.errors import Unavailable
from bcrew_engine.ports import Entry, Matches, Spending
from bcrew_engine.types import Usage

_BATCH, _BATCH_CHARS = 30, 150_000
_RESULTS = (
    e.OutcomeDecided,
    e.DecisionRecorded,
    e.DebatePaused,
    e.DebateEnded,
    e.ReplyErased,
    e.ThreadDeleted,
)


@dataclass(frozen=True)
class Queued:
    id: str
    number: int
    records: Sequence[str]


@dataclass(frozen=True)
class Update:
    id: str
    number: int
    indexed: Indexed | None
    """None if the log is damaged, or the debate's thread has been deleted."""
    uncounted: Counts
    """What an older version spent on it. The store adds this only once."""


def changes_index(events: Iterable[e.Event]) -> bool:
    return any(isinstance(event, _RESULTS) or _is_review(event) for event in events)


def outcome_in(events: Sequence[e.Event]) -> e.OutcomeDecided | None:
    return next((it for it in reversed(events) if isinstance(it, e.OutcomeDecided)), None)


def quotes_in(log: Sequence[e.Event]) -> dict[str, str]:
    """By id, the past decisions in a new log, each as the JSON that its first record holds.

    Those of an imported session may be another store's, where the same id means another debate.
    """
    assert isinstance(log[0], e.DebateOpened)
    if any(isinstance(event, e.TranscriptImported) for event in log):
        return {}
    return {it.id: it.model_dump_json() for it in log[0].past}


def changes_quoted(debate_id: str, changed: Mapping[int, str]) -> bool:
    """Whether rewritten records include the topic or the review, which others may quote."""
    events = decode_events(debate_id, changed.values())
    return any(isinstance(it, e.DebateOpened) or _is_review(it) for it in events)


def _is_review(event: e.Event) -> bool:
    return isinstance(event, e.HumanReplied) and event.manner == "review"


class BaseIndex(ABC):
    async def update(self, most: int) -> int:
        done = 0
        while done < most and (queued := await self._queued(min(_BATCH, most - done))):
            for updates in await asyncio.to_thread(_batches, queued):
                await self._put(updates)
            done += len(queued)
        return done

    async def matches(
        self, team: str | None, words: str | None, *, settled: bool = False, headings: bool = False
    ) -> Matches:
        query = None if words is None else await asyncio.to_thread(Query.of, words)
        blocks = await self._blocks(team, fields_for(query))
        return await asyncio.to_thread(
            BlockMatches, blocks, query, settled=settled, headings=headings
        )

    async def entries(self, ids: Sequence[str]) -> list[Entry]:
        return [Entry.model_validate_json(it) for it in await self._entries(ids) if it]

    async def spend(self, team: str, calls: Sequence[Usage]) -> None:
        if counts := counts_of(team, [e.TokensSpent(calls=tuple(calls))]):
            await self._count(counts)

    async def spending(self, team: str | None, at: datetime) -> Spending:
        return spending_in(await self._counts(month_of(at)), team)

    @abstractmethod
    async def _queued(self, most: int) -> list[Queued]:
        """The latest changes first, and what older versions stored last."""

    @abstractmethod
    async def _put(self, updates: Sequence[Update]) -> None: ...

    @abstractmethod
    async def _blocks(self, team: str | None, fields: Sequence[str]) -> Sequence[Block]: ...

    @abstractmethod
    async def _entries(self, ids: Sequence[str]) -> Sequence[str | None]: ...

    @abstractmethod
    async def _count(self, counts: Counts) -> None: ...

    @abstractmethod
    async def _counts(self, month: str) -> Mapping[str, int | str]: ...


def _batches(queued: Sequence[Queued]) -> list[list[Update]]:
    """Each has few enough terms that the store is not held for long while it takes them."""
    batches: list[list[Update]] = []
    room = 0
    for update in map(_update_of, queued):
        size = len(update.indexed.terms) if update.indexed else 0
        if not batches or size > room:
            batches.append([])
            room = _BATCH_CHARS
        batches[-1].append(update)
        room -= size
    return batches


def _update_of(queued: Queued) -> Update:
    try:
        log = decode_events(queued.id, queued.records)
        debate = replay(queued.id, log)
        indexed = None if debate.thread_deleted else Indexed.of(debate)
    except (Unavailable, AssertionError, LookupError, StopIteration, ValueError):
        # One log that cannot be read must not keep the others out of the index.
        return Update(queued.id, queued.number, None, Counter())
    return Update(queued.id, queued.number, indexed, counts_of_log(log, queued.records))
