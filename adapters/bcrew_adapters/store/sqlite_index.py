"""The `Index` in SQLite. The functions are for the store to call inside its own transactions."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from sqlite3 import Connection
from typing import Protocol, TypeVar

from bcrew_adapters.store.index import BaseIndex, Queued, Update, outcome_in, quotes_in
from bcrew_adapters.store.postings import DIRECTORY, Block, Indexed, place_of
from bcrew_adapters.store.usage import Counts, counts_of_log
from bcrew_engine.debate.events import Event, OutcomeDecided

T = TypeVar("T")

MIGRATION = (
    "CREATE TABLE unindexed (number INTEGER PRIMARY KEY AUTOINCREMENT, debate TEXT UNIQUE)",
    "INSERT INTO unindexed (debate) SELECT id FROM debates ORDER BY rowid",
    """CREATE TABLE entries (
        debate TEXT PRIMARY KEY, team TEXT NOT NULL, slot INTEGER NOT NULL, line TEXT NOT NULL,
        entry TEXT NOT NULL, terms TEXT NOT NULL)""",
    """CREATE TABLE postings (
        team TEXT, block INTEGER, term TEXT, marks TEXT NOT NULL,
        PRIMARY KEY (team, block, term)) WITHOUT ROWID""",
    "CREATE TABLE slots (team TEXT PRIMARY KEY, taken INTEGER NOT NULL)",
    "CREATE TABLE outcomes (debate TEXT PRIMARY KEY, record TEXT NOT NULL)",
    """CREATE TABLE quotes (
        source TEXT, debate TEXT, quote TEXT NOT NULL, PRIMARY KEY (source, debate))""",
    "CREATE INDEX quotes_by_debate ON quotes (debate)",
    """CREATE TABLE usage (
        month TEXT, field TEXT, amount INTEGER NOT NULL, PRIMARY KEY (month, field))""",
    "ALTER TABLE debates ADD COLUMN counted INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE facts (name TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (name, key))",
)
# One statement for many terms, since each statement waits for the interpreter's lock again.
_SOME_TERMS = "team = ? AND block = ? AND term IN (SELECT value FROM json_each(?))"
_POST = """
INSERT INTO postings SELECT ?, ?, key, value FROM json_each(?) WHERE true ORDER BY key
ON CONFLICT (team, block, term) DO UPDATE SET marks = marks || excluded.marks
"""
_CUT = """
UPDATE events SET record = replace(replace(replace(record, ?2 || ',', ''), ',' || ?2, ''), ?2, '')
WHERE debate = ?1 AND position = 1
"""


class Run(Protocol):
    def __call__(self, work: Callable[[Connection], T], *, write: bool = False) -> Awaitable[T]: ...


class SqliteIndex(BaseIndex):
    def __init__(self, run: Run) -> None:
        self._run = run

    async def backlog(self) -> int:
        query = "SELECT count(*) FROM unindexed"
        return int(await self._run(lambda db: db.execute(query).fetchone()[0]))

    async def outcomes(self) -> dict[str, OutcomeDecided]:
        rows = await self._run(lambda db: db.execute("SELECT * FROM outcomes").fetchall())
        return {debate_id: OutcomeDecided.model_validate_json(it) for debate_id, it in rows}

    async def facts(self, name: str) -> dict[str, str]:
        return await self._run(lambda db: _facts(db, name))

    async def set_facts(self, name: str, changes: Mapping[str, str], most: int = 0) -> bool:
        def set_facts(db: Connection) -> bool:
            before = _facts(db, name)
            if most and sum(map(bool, (before | dict(changes)).values())) > max(most, len(before)):
                return False
            rows = [(name, *change) for change in changes.items()]
            db.executemany("REPLACE INTO facts VALUES (?, ?, ?)", rows)
            db.execute("DELETE FROM facts WHERE name = ? AND value = ''", (name,))
            return True

        return await self._run(set_facts, write=True)

    async def _queued(self, most: int) -> list[Queued]:
        newest = "SELECT debate, number FROM unindexed ORDER BY number DESC LIMIT ?"
        log = "SELECT record FROM events WHERE debate = ? ORDER BY position"

        def queued(db: Connection) -> list[Queued]:
            return [
                Queued(debate_id, number, [it for (it,) in db.execute(log, (debate_id,))])
                for debate_id, number in db.execute(newest, (most,)).fetchall()
            ]

        return await self._run(queued)

    async def _put(self, updates: Sequence[Update]) -> None:
        def put(db: Connection) -> None:
            blocks: dict[tuple[str, int], dict[str, str]] = {}
            for it in updates:
                if not db.execute("DELETE FROM unindexed WHERE number = ?", (it.number,)).rowcount:
                    continue
                slot = unindex(db, it.id)
                if it.indexed:
                    block, mark = place_of(_enter(db, it.id, it.indexed, slot))
                    it.indexed.post(blocks.setdefault((it.indexed.team, block), {}), mark)
                once = "UPDATE debates SET counted = 1 WHERE id = ? AND NOT counted"
                if it.uncounted and db.execute(once, (it.id,)).rowcount:
                    add_counts(db, it.uncounted)
            for place, postings in blocks.items():
                db.execute(_POST, (*place, json.dumps(postings, ensure_ascii=False)))

        await self._run(put, write=True)

    async def _blocks(self, team: str | None, fields: Sequence[str]) -> list[Block]:
        teams = "SELECT team, taken FROM slots WHERE ?1 IS NULL OR team = ?1"
        query, wanted = f"SELECT term, marks FROM postings WHERE {_SOME_TERMS}", json.dumps(fields)

        def blocks(db: Connection) -> list[Block]:
            return [
                dict(db.execute(query, (owner, block, wanted)))
                for owner, taken in db.execute(teams, (team,)).fetchall()
                for block in range(place_of(taken - 1)[0] + 1)
            ]

        return await self._run(blocks)

    async def _entries(self, ids: Sequence[str]) -> list[str]:
        query = "SELECT entry FROM entries WHERE debate = ?"
        return await self._run(lambda db: [it for one in ids for (it,) in db.execute(query, [one])])

    async def _count(self, counts: Counts) -> None:
        await self._run(lambda db: add_counts(db, counts), write=True)

    async def _counts(self, month: str) -> dict[str, int]:
        query = "SELECT field, amount FROM usage WHERE month = ?"
        return await self._run(lambda db: dict(db.execute(query, (month,))))


def created(db: Connection, debate_id: str, log: Sequence[Event]) -> None:
    enqueue(db, debate_id, log)
    add_counts(db, counts_of_log(log))
    quotes = [(source, debate_id, quote) for source, quote in quotes_in(log).items()]
    db.executemany("INSERT INTO quotes VALUES (?, ?, ?)", quotes)


def enqueue(db: Connection, debate_id: str, events: Sequence[Event]) -> None:
    db.execute("REPLACE INTO unindexed (debate) VALUES (?)", (debate_id,))
    if outcome := outcome_in(events):
        db.execute("REPLACE INTO outcomes VALUES (?, ?)", (debate_id, outcome.model_dump_json()))


def add_counts(db: Connection, counts: Counts) -> None:
    db.executemany(
        """INSERT INTO usage VALUES (?, ?, ?)
        ON CONFLICT (month, field) DO UPDATE SET amount = amount + excluded.amount""",
        [(*key, amount) for key, amount in counts.items()],
    )


def forget(db: Connection, debate_id: str) -> None:
    unindex(db, debate_id)
    unquote(db, debate_id)
    for table in ("unindexed", "outcomes", "quotes"):
        db.execute(f"DELETE FROM {table} WHERE debate = ?", (debate_id,))


def unquote(db: Connection, source: str) -> None:
    quotes = db.execute("SELECT debate, quote FROM quotes WHERE source = ?", (source,))
    db.executemany(_CUT, quotes.fetchall())
    db.execute("DELETE FROM quotes WHERE source = ?", (source,))


def unindex(db: Connection, debate_id: str) -> int | None:
    """Return the slot that the debate had."""
    query = "SELECT team, slot, line, terms FROM entries WHERE debate = ?"
    if not (row := db.execute(query, (debate_id,)).fetchone()):
        return None
    team, slot, line, terms = row
    block, mark = place_of(slot)
    for posting, fields in ((mark, terms.split()), (mark + line, [DIRECTORY])):
        where = team, block, json.dumps(fields)
        update = f"UPDATE postings SET marks = replace(marks, ?, '') WHERE {_SOME_TERMS}"
        db.execute(update, (posting, *where))
        db.execute(f"DELETE FROM postings WHERE {_SOME_TERMS} AND marks = ''", where)
    db.execute("DELETE FROM entries WHERE debate = ?", (debate_id,))
    return int(slot)


def _enter(db: Connection, debate_id: str, it: Indexed, slot: int | None) -> int:
    """Store the entry, and return its slot."""
    if slot is None:
        take = "INSERT INTO slots VALUES (?, 1) ON CONFLICT (team) DO UPDATE SET taken = taken + 1"
        db.execute(take, (it.team,))
        slot = db.execute("SELECT taken - 1 FROM slots WHERE team = ?", (it.team,)).fetchone()[0]
    row = debate_id, it.team, slot, it.line, it.entry, it.terms
    db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", row)
    return slot


def _facts(db: Connection, name: str) -> dict[str, str]:
    return dict(db.execute("SELECT key, value FROM facts WHERE name = ?", (name,)))
