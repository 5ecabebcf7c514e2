"""What an earlier version stored still opens whole. The samples are never regenerated."""

import json
import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import datetime
from pathlib import Path

import pytest
from fakeredis import FakeAsyncRedis, FakeServer

from bcrew.export.json_export import as_json
from bcrew_adapters.store.serialization import decode_events, encode
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.events import FORMAT_VERSION, EndRequested
from bcrew_engine.errors import Unavailable
from standins.debates import Stage, opened, reply
from standins.stores import fake_redis_store

SAMPLES = Path(__file__).parents[1] / "samples"


def sqlite_from(script):
    with closing(sqlite3.connect("old.db")) as db:
        db.executescript(script)
    return open_sqlite(Path("old.db"))


def old_sqlite(sample):
    return sqlite_from((sample / "sqlite.sql").read_text("utf-8"))


@asynccontextmanager
async def old_redis(sample):
    async with FakeAsyncRedis(server=(server := FakeServer())) as client:
        for line in (sample / "redis.jsonl").read_text("utf-8").splitlines():
            await client.execute_command(*json.loads(line))
    async with fake_redis_store(server) as store:
        yield store


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("old_store", [old_sqlite, old_redis])
async def test_an_old_session_lists_exports_and_goes_on(version, old_store):
    sample = SAMPLES / f"v{version}"
    expected = json.loads((sample / "export.json").read_text("utf-8"))
    async with old_store(sample) as store:
        stage = Stage(store)
        [stage.id] = await store.sessions()
        debate = await load(store, stage.id)
        exported = json.loads(json.dumps(as_json(debate)))
        if version == 2:  # A word list found these whenever the session was read. None was stored.
            expected["decision"]["unsourcedFigures"] = []
        assert {key: exported[key] for key in expected} == expected
        assert (debate.phase, debate.tokens) == ("ended", 950 if version < 4 else 4_100)
        assert await store.find(debate.opened.thread) == stage.id
        assert (await stage.then(reply(manner="ask"))).turns_taken > debate.turns_taken


@pytest.mark.parametrize(("kind", "old_store"), [("sqlite", old_sqlite), ("redis", old_redis)])
async def test_a_teams_decision_evidence_and_memory_open(kind, old_store):
    sample, team = SAMPLES / "v4-team", "slack:T0CREW"
    expected = json.loads((sample / f"export-{kind}.json").read_text("utf-8"))
    assert all((expected["turnedOut"], expected["vote"], expected["sources"][0]["citations"]))
    async with old_store(sample) as store:
        exported = json.loads(json.dumps(as_json(await load(store, expected["id"]))))
        assert {key: exported[key] for key in expected} == expected
        await store.index.backlog()
        await store.index.update(10)
        assert [it.id for it in (await store.index.matches(team, "June")).best(5)] == [
            expected["id"]
        ]
        assert "four bakers" in (await store.index.facts(f"profile:{team}"))["profile"]
        assert list(await store.index.facts(f"agents:{team}")) == ["baker"]
        month = datetime.fromisoformat(expected["createdAt"])
        assert (await store.index.spending(team, month)).debates == 1


@pytest.mark.parametrize("version", [1, 2])
async def test_a_debate_that_an_older_version_left_at_any_point_goes_on(version):
    async with old_redis(SAMPLES / f"v{version}") as store:
        [debate_id] = await store.sessions()
        log = await store.read(debate_id)
        for length in range(1, len(log)):
            stage = Stage(store)
            stage.id = await store.create(log[:length])
            await stage.resume()
            debate = await stage.then(EndRequested())
            assert (debate.phase, debate) == ("ended", await stage.stored())
            assert all(it.constraints == [it.text] for it in debate.human_replies if it.text)


async def test_what_a_newer_version_stored_is_refused():
    with pytest.raises(Unavailable, match="newer"):
        decode_events("d", [json.dumps(json.loads(encode(opened())) | {"v": FORMAT_VERSION + 1})])
    with pytest.raises(Unavailable, match="newer"):
        async with sqlite_from("PRAGMA user_version = 999"):
            pass


def test_a_damaged_record_names_its_session():
    with pytest.raises(Unavailable, match=r"damaged.*2026-12-25-001"):
        decode_events("2026-12-25-001", [encode(opened())[:-9]])
