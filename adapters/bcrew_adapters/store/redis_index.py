"""The `Index` in Redis. `scripts` has the Lua, which the store's own scripts share.

bcrew:unindexed            sorted set: the ids to be indexed, by the number of their last change
bcrew:changes              the last such number
bcrew:indexed              hash: id to its team, slot, line and terms; empty until it is indexed
bcrew:entries              hash: id to its `Entry`
bcrew:slots                hash: team to the number of slots taken
bcrew:postings:TEAM:BLOCK  hash: term to marks
bcrew:outcomes             hash: id to what the humans decided
bcrew:quotes:ID            hash: the id of each debate that quotes this one, to the quote
bcrew:usage:MONTH          hash: the counts of debates and tokens
bcrew:counted              set of the ids whose spending under an older version has been counted
bcrew:facts:NAME           hash: a team's profile or agents, or who could read its channels
"""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from redis.asyncio import Redis

from bcrew_adapters.store import scripts
from bcrew_adapters.store.index import (
    BaseIndex,
    Queued,
    Update,
    changes_index,
    outcome_in,
    quotes_in,
)
from bcrew_adapters.store.postings import Block, place_of
from bcrew_adapters.store.usage import Counts, counts_of_log
from bcrew_engine.debate.events import Event, OutcomeDecided

_UNINDEXED, _OUTCOMES = "bcrew:unindexed", "bcrew:outcomes"


def effects_of_log(debate_id: str, log: Sequence[Event]) -> str:
    """As `effects`, for a new debate."""
    quotes = [["HSET", f"bcrew:quotes:{it}", debate_id, q] for it, q in quotes_in(log).items()]
    commands = quotes + _commands(debate_id, log, counts_of_log(log))
    return json.dumps({"enqueue": True, "commands": commands})


def effects(
    debate_id: str, events: Sequence[Event], counts: Counts, *, unquote: bool = False
) -> str:
    """The first argument of a script that writes `events`: what that does to the index."""
    commands = _commands(debate_id, events, counts)
    return json.dumps({"enqueue": changes_index(events), "unquote": unquote, "commands": commands})


class RedisIndex(BaseIndex):
    def __init__(self, client: Redis, call: Callable[[Awaitable[Any]], Awaitable[Any]]) -> None:
        self._client, self._call = client, call
        self._adopt = client.register_script(scripts.ADOPT)
        self._put_all = client.register_script(scripts.PUT)
        self._run_all = client.register_script(scripts.RUN)
        self._set_facts = client.register_script(scripts.SET_FACTS)

    async def backlog(self) -> int:
        cursor = "0"
        while (cursor := await self._call(self._adopt([], [cursor]))) != "0":
            pass
        return int(await self._call(self._client.zcard(_UNINDEXED)))

    async def outcomes(self) -> dict[str, OutcomeDecided]:
        async def read() -> dict[str, OutcomeDecided]:
            records = self._client.hscan_iter(_OUTCOMES, count=1_000)
            return {key: OutcomeDecided.model_validate_json(it) async for key, it in records}

        return dict(await self._call(read()))

    async def facts(self, name: str) -> dict[str, str]:
        return dict(await self._call(self._client.hgetall(f"bcrew:facts:{name}")))

    async def set_facts(self, name: str, changes: Mapping[str, str], most: int = 0) -> bool:
        arguments = [str(most), *(it for change in changes.items() for it in change)]
        return bool(await self._call(self._set_facts([f"bcrew:facts:{name}"], arguments)))

    async def _queued(self, most: int) -> list[Queued]:
        newest = await self._call(self._client.zrange(_UNINDEXED, -most, -1, withscores=True))
        reads = self._client.pipeline(transaction=False)
        for debate_id, _ in newest:
            reads.lrange(f"bcrew:log:{debate_id}", 0, -1)
        logs = await self._call(reads.execute())
        return [Queued(it[0], int(it[1]), log) for it, log in zip(newest, logs, strict=True)]

    async def _put(self, updates: Sequence[Update]) -> None:
        batch = [
            {"id": it.id, "number": it.number, "commands": _increments(it.uncounted)}
            | (asdict(it.indexed) if it.indexed else {})
            for it in updates
        ]
        await self._call(self._put_all([], [json.dumps(batch, ensure_ascii=False)]))

    async def _blocks(self, team: str | None, fields: Sequence[str]) -> list[Block]:
        slots = await self._call(self._client.hgetall("bcrew:slots"))
        reads = self._client.pipeline(transaction=False)
        for owner in slots if team is None else slots.keys() & {team}:
            for block in range(place_of(int(slots[owner]) - 1)[0] + 1):
                reads.hmget(f"bcrew:postings:{owner}:{block}", list(fields))
        rows = await self._call(reads.execute())
        return [{key: it for key, it in zip(fields, row, strict=True) if it} for row in rows]

    async def _entries(self, ids: Sequence[str]) -> list[str | None]:
        return await self._call(self._client.hmget("bcrew:entries", list(ids))) if ids else []

    async def _count(self, counts: Counts) -> None:
        await self._call(self._run_all([], [json.dumps(_increments(counts))]))

    async def _counts(self, month: str) -> dict[str, str]:
        return dict(await self._call(self._client.hgetall(f"bcrew:usage:{month}")))


def _commands(debate_id: str, events: Sequence[Event], counts: Counts) -> list[list[str]]:
    outcome = outcome_in(events)
    decided = [["HSET", _OUTCOMES, debate_id, outcome.model_dump_json()]] if outcome else []
    return decided + _increments(counts)


def _increments(counts: Counts) -> list[list[str]]:
    return [
        ["HINCRBY", f"bcrew:usage:{month}", field, str(amount)]
        for (month, field), amount in counts.items()
    ]
