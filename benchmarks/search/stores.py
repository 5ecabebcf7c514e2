"""The two stores, each with a way to weigh it and to fill its index with copies.

A block of the index does not depend on any other, so a search does the same work in a copy.
"""

import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from redis import Redis

from bcrew_adapters.store.postings import BLOCK_SLOTS, DIRECTORY
from bcrew_adapters.store.redis import open_redis
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.ports import Store
from benchmarks.search.corpus import TEAM
from standins.stores import redis_server

_SQLITE_COPY = (
    f"""INSERT INTO postings SELECT team, block + :copy * :blocks, term,
    iif(term = '{DIRECTORY}', replace(marks, char(10), '.' || :copy || char(10)), marks)
    FROM postings WHERE team = '{TEAM}' AND block < :blocks""",
    f"""INSERT INTO entries SELECT debate || '.' || :copy, team, slot, line, entry, terms
    FROM entries WHERE rowid <= :blocks * {BLOCK_SLOTS}""",
    f"UPDATE slots SET taken = taken + :blocks * {BLOCK_SLOTS}",
)
_REDIS_COPY = f"""
local copy, blocks, postings = ARGV[1], ARGV[2], 'bcrew:postings:{TEAM}:'
for block = 0, blocks - 1 do
  local key = postings .. (block + copy * blocks)
  redis.call('COPY', postings .. block, key)
  local lines = redis.call('HGET', key, '{DIRECTORY}')
  redis.call('HSET', key, '{DIRECTORY}', (string.gsub(lines, '\\n', '.' .. copy .. '\\n')))
end
for _, id in ipairs(redis.call('HKEYS', 'bcrew:cards')) do
  for _, key in ipairs({{'bcrew:entries', 'bcrew:indexed'}}) do
    redis.call('HSET', key, id .. '.' .. copy, redis.call('HGET', key, id))
  end
end
redis.call('HINCRBY', 'bcrew:slots', '{TEAM}', blocks * {BLOCK_SLOTS})
"""


@dataclass(frozen=True)
class Subject:
    store: Store
    size_bytes: Callable[[], int]
    copy: Callable[[int, int], object]
    """Given the copy's number, from 1, and how many full blocks there are to copy."""


@asynccontextmanager
async def sqlite(folder: Path) -> AsyncIterator[Subject]:
    def copy(number: int, blocks: int) -> None:
        with closing(sqlite3.connect(path)) as db, db:
            for statement in _SQLITE_COPY:
                db.execute(statement, {"copy": number, "blocks": blocks})

    async with open_sqlite(path := folder / "sessions.db") as store:
        yield Subject(store, lambda: path.stat().st_size, copy)


@asynccontextmanager
async def redis(folder: Path) -> AsyncIterator[Subject]:
    with redis_server(folder, "--appendonly", "no") as port, Redis("127.0.0.1", port) as client:
        async with open_redis(f"redis://127.0.0.1:{port}") as store:
            yield Subject(
                store,
                lambda: client.info("memory")["used_memory"],
                lambda number, blocks: client.eval(_REDIS_COPY, 0, number, blocks),
            )
