"""The store in one SQLite file, which several processes may share.

Notifications reach only the process that added the event. A runner in another process sees the
event when it next appends.
"""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar
from uuid import uuid4

from bcrew_adapters.store import sqlite_index
from bcrew_adapters.store.index import changes_index, changes_quoted
from bcrew_adapters.store.notifications import Notifications
from bcrew_adapters.store.serialization import (
    COUNTER_TTL_S,
    day_of,
    decode_events,
    decode_info,
    decode_infos,
    encode,
    erased,
    keys_of,
    serial_id,
)
from bcrew_adapters.store.usage import counts_of
from bcrew_engine.debate.events import Event, HumanEvent, ReplyErased, RunnerEvent
from bcrew_engine.debate.reducer import replay
from bcrew_engine.errors import Fenced, StaleLog, Unavailable
from bcrew_engine.ports import SessionInfo
from bcrew_engine.types import Thread

T = TypeVar("T")

# Only add to the end of this list. A file's `user_version` is how many have been applied to it.
_MIGRATIONS = [
    (
        """CREATE TABLE debates (
            id TEXT PRIMARY KEY, thread TEXT, card TEXT NOT NULL, busy INTEGER NOT NULL,
            epoch INTEGER NOT NULL DEFAULT 0)""",
        "CREATE INDEX debates_by_thread ON debates (thread)",
        """CREATE TABLE events (
            debate TEXT NOT NULL, position INTEGER NOT NULL, key TEXT, record TEXT NOT NULL,
            PRIMARY KEY (debate, position), UNIQUE (debate, key))""",
        "CREATE TABLE serials (day TEXT PRIMARY KEY, last INTEGER NOT NULL)",
    ),
    (
        """CREATE TABLE tallies (
            key TEXT PRIMARY KEY, amount INTEGER NOT NULL, expires REAL NOT NULL)""",
    ),
    (
        """CREATE TABLE holds (
            name TEXT NOT NULL, holder TEXT NOT NULL, expires REAL NOT NULL,
            PRIMARY KEY (name, holder))""",
        "ALTER TABLE debates ADD COLUMN review_at REAL",
        "CREATE INDEX debates_by_review ON debates (review_at) WHERE review_at IS NOT NULL",
    ),
    sqlite_index.MIGRATION,
]
_LOCK_WAIT_S = 30


@asynccontextmanager
async def open_sqlite(path: Path) -> AsyncIterator["SqliteStore"]:
    store = SqliteStore(path)
    try:
        await store.migrate()
        yield store
    finally:
        await store.aclose()


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: Connection | None = None
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._notifications = Notifications()
        self.index = sqlite_index.SqliteIndex(self._run)

    async def migrate(self) -> None:
        def version(db: Connection) -> int:
            found: int = db.execute("PRAGMA user_version").fetchone()[0]
            if found > len(_MIGRATIONS):
                raise Unavailable("store.newer")
            return found

        def migrate(db: Connection) -> None:
            for statements in _MIGRATIONS[version(db) :]:
                for statement in statements:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")

        if await self._run(version) < len(_MIGRATIONS):
            await self._run(migrate, write=True)

    async def create(self, log: Sequence[Event], wanted_id: str = "") -> str:
        debate = replay("", log)
        info, thread = SessionInfo.of(debate), debate.opened.thread

        def create(db: Connection) -> str:
            debate_id = wanted_id
            while not debate_id or _length(db, debate_id):
                debate_id = serial_id(info, _next_serial(db, day_of(info)))
            db.execute(
                "INSERT INTO debates (id, thread, card, busy, review_at) VALUES (?, ?, ?, ?, ?)",
                (debate_id, thread and thread.key, *_columns(info)),
            )
            _insert(db, debate_id, log, keys_of(log))
            sqlite_index.created(db, debate_id, log)
            return debate_id

        return await self._run(create, write=True)

    async def read(self, debate_id: str, after: int = 0) -> list[Event]:
        query = "SELECT record FROM events WHERE debate = ? AND position > ? ORDER BY position"
        rows = await self._run(lambda db: db.execute(query, (debate_id, after)).fetchall())
        return decode_events(debate_id, (record for (record,) in rows))

    async def add(self, debate_id: str, event: HumanEvent, *, key: str, after: int = 0) -> bool:
        added = await self._run(lambda db: _add(db, debate_id, event, key, after), write=True)
        self._notifications.notify(debate_id)
        return added

    async def keys(self, debate_id: str) -> set[str]:
        query = "SELECT key FROM events WHERE debate = ? AND key IS NOT NULL"
        return await self._run(lambda db: {key for (key,) in db.execute(query, (debate_id,))})

    async def erase(self, debate_id: str, key: str, new_text: str = "") -> None:
        def erase(db: Connection) -> None:
            rows = db.execute(
                """SELECT position, record FROM events WHERE debate = ?1 AND EXISTS
                (SELECT 1 FROM events WHERE debate = ?1 AND key = ?2) ORDER BY position""",
                (debate_id, key),
            ).fetchall()
            if changed := erased(debate_id, [record for _, record in rows], key, new_text):
                db.executemany(
                    "UPDATE events SET record = ? WHERE debate = ? AND position = ?",
                    [(record, debate_id, rows[index][0]) for index, record in changed.items()],
                )
                sqlite_index.unindex(db, debate_id)
                if changes_quoted(debate_id, changed):
                    sqlite_index.unquote(db, debate_id)
                _add(db, debate_id, ReplyErased(message_id=key, edited=bool(new_text)), uuid4().hex)

        await self._run(erase, write=True)
        self._notifications.notify(debate_id)

    async def delete(self, debate_id: str) -> None:
        def delete(db: Connection) -> None:
            db.execute("DELETE FROM events WHERE debate = ?", (debate_id,))
            db.execute("DELETE FROM debates WHERE id = ?", (debate_id,))
            sqlite_index.forget(db, debate_id)

        await self._run(delete, write=True)

    async def tally(
        self, changes: Mapping[str, int], limits: Mapping[str, int], amount: int
    ) -> str:
        def tally(db: Connection) -> str:
            db.execute("DELETE FROM tallies WHERE expires < ?", (time.time(),))
            for key, change in changes.items():
                _count(db, key, change)
            full = next((key for key in limits if _count(db, key, 0) + amount > limits[key]), "")
            for key in () if full else limits:
                _count(db, key, amount)
            return full

        return await self._run(tally, write=True)

    async def claim(self, debate_id: str) -> int:
        def claim(db: Connection) -> int:
            db.execute("UPDATE debates SET epoch = epoch + 1 WHERE id = ?", (debate_id,))
            return _epoch(db, debate_id)

        return await self._run(claim, write=True)

    async def epoch(self, debate_id: str) -> int:
        return await self._run(lambda db: _epoch(db, debate_id))

    async def raise_to(self, key: str, value: int) -> int:
        def raise_to(db: Connection) -> int:
            return _count(db, key, max(0, value - _count(db, key, 0)))

        return await self._run(raise_to, write=True)

    async def hold(self, name: str, holder: str, seconds: float, most: int = 0) -> bool:
        def hold(db: Connection) -> bool:
            db.execute("DELETE FROM holds WHERE expires <= ?", (time.time(),))
            holders = _holders(db, name)
            if holder not in holders and 0 < most <= len(holders):
                return False
            db.execute("REPLACE INTO holds VALUES (?, ?, ?)", (name, holder, time.time() + seconds))
            return True

        return await self._run(hold, write=True)

    async def release(self, name: str, holder: str) -> None:
        delete = "DELETE FROM holds WHERE name = ? AND holder = ?"
        await self._run(lambda db: db.execute(delete, (name, holder)).rowcount, write=True)

    async def holders(self, name: str) -> list[str]:
        return await self._run(lambda db: _holders(db, name))

    async def append(
        self,
        debate_id: str,
        events: Sequence[RunnerEvent],
        info: SessionInfo,
        *,
        epoch: int,
        after: int,
    ) -> None:
        def append(db: Connection) -> None:
            if _epoch(db, debate_id) != epoch:
                raise Fenced
            if _length(db, debate_id) != after:
                raise StaleLog
            _insert(db, debate_id, events, [None] * len(events))
            update = "UPDATE debates SET card = ?, busy = ?, review_at = ? WHERE id = ?"
            db.execute(update, (*_columns(info), debate_id))
            sqlite_index.add_counts(db, counts_of(info.team, events))
            if changes_index(events):
                sqlite_index.enqueue(db, debate_id, events)

        await self._run(append, write=True)

    def subscribe(self, debate_id: str) -> AbstractContextManager[asyncio.Event]:
        return self._notifications.subscribe(debate_id)

    async def find(self, thread: Thread) -> str | None:
        query = "SELECT id FROM debates WHERE thread = ? ORDER BY rowid DESC"
        row = await self._run(lambda db: db.execute(query, (thread.key,)).fetchone())
        return row[0] if row else None

    async def due_for_review(self, now: datetime) -> list[str]:
        query = "SELECT id FROM debates WHERE review_at <= ?"
        return await self._run(lambda db: [it for (it,) in db.execute(query, (now.timestamp(),))])

    async def info(self, debate_id: str) -> SessionInfo | None:
        query = "SELECT card FROM debates WHERE id = ?"
        row = await self._run(lambda db: db.execute(query, (debate_id,)).fetchone())
        return decode_info(debate_id, row[0]) if row else None

    async def sessions(self, *, busy: bool = False) -> dict[str, SessionInfo]:
        query = "SELECT id, card FROM debates WHERE busy >= ?"
        return await self._run(lambda db: decode_infos(db.execute(query, (busy,))))

    async def aclose(self) -> None:
        if self._db:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._db.close)
        self._thread.shutdown()

    async def _run(self, work: Callable[[Connection], T], *, write: bool = False) -> T:
        def transact() -> T:
            self._db = self._db or _connect(self._path)
            with self._db as db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                return work(db)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, transact)
        except (sqlite3.Error, OSError) as error:
            raise Unavailable("store.sqlite", path=self._path, detail=error) from error


def _connect(path: Path) -> Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    # The rollback journal is kept: switching to WAL fails at once, without waiting, when two
    # processes open a new file together, and WAL does not work on a network home folder.
    db = sqlite3.connect(path, timeout=_LOCK_WAIT_S, isolation_level=None)
    # Otherwise erased text would stay in the file's free pages.
    db.execute("PRAGMA secure_delete = ON")
    db.execute("PRAGMA cache_size = -32000")  # In KiB: room for the block that is being indexed.
    return db


def _next_serial(db: Connection, day: str) -> int:
    upsert = "INSERT INTO serials VALUES (?, 1) ON CONFLICT (day) DO UPDATE SET last = last + 1"
    db.execute(upsert, (day,))
    return int(db.execute("SELECT last FROM serials WHERE day = ?", (day,)).fetchone()[0])


def _count(db: Connection, key: str, change: int) -> int:
    upsert = (
        "INSERT INTO tallies VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET amount = amount + ?"
    )
    db.execute(upsert, (key, change, time.time() + COUNTER_TTL_S, change))
    return int(db.execute("SELECT amount FROM tallies WHERE key = ?", (key,)).fetchone()[0])


def _add(db: Connection, debate_id: str, event: HumanEvent, key: str, after: int = 0) -> bool:
    seen = db.execute("SELECT 1 FROM events WHERE debate = ? AND key = ?", (debate_id, key))
    if seen.fetchone() or not _length(db, debate_id):
        return False
    if after and _length(db, debate_id) != after:
        raise StaleLog
    _insert(db, debate_id, [event], [key])
    db.execute("UPDATE debates SET busy = 1 WHERE id = ?", (debate_id,))
    if changes_index([event]):
        sqlite_index.enqueue(db, debate_id, [event])
    return True


def _columns(info: SessionInfo) -> tuple[str, bool, float | None]:
    return encode(info), info.busy, info.review_at.timestamp() if info.review_at else None


def _holders(db: Connection, name: str) -> list[str]:
    query = "SELECT holder FROM holds WHERE name = ? AND expires > ? ORDER BY expires"
    return [holder for (holder,) in db.execute(query, (name, time.time()))]


def _length(db: Connection, debate_id: str) -> int:
    query = "SELECT max(position) FROM events WHERE debate = ?"
    return db.execute(query, (debate_id,)).fetchone()[0] or 0


def _epoch(db: Connection, debate_id: str) -> int:
    row = db.execute("SELECT epoch FROM debates WHERE id = ?", (debate_id,)).fetchone()
    return row[0] if row else 0


def _insert(
    db: Connection, debate_id: str, events: Sequence[Event], keys: Sequence[str | None]
) -> None:
    first = _length(db, debate_id) + 1
    rows = [
        (debate_id, at, key, encode(event)) for at, key, event in zip(count(first), keys, events)
    ]
    db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
