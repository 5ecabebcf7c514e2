"""One suite for every store."""

import asyncio
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from fakeredis import FakeServer

from bcrew_adapters.store.redis import open_redis
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate import events as e
from bcrew_engine.errors import Fenced, StaleLog
from bcrew_engine.ports import Card
from bcrew_engine.values import Thread
from standins.debates import debate_of, opened, reply, speech
from standins.stores import fake_redis_store, redis_server

THREAD = Thread(platform="slack", workspace="T1", channel="C1", id="1.2")
RESTING = Card.of(debate_of(e.PauseRequested()))


@pytest.fixture(params=["sqlite", "fakeredis", pytest.param("redis", marks=pytest.mark.real_redis)])
def connect(request, tmp_path):
    """Each call opens the same store as another process would."""
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield lambda: open_sqlite(tmp_path / "new" / "sessions.db")
        elif request.param == "fakeredis":
            server = FakeServer()
            yield lambda: fake_redis_store(server)
        else:
            port = stack.enter_context(redis_server(tmp_path))
            yield lambda: open_redis(f"redis://127.0.0.1:{port}")


@pytest.fixture
async def store(connect):
    async with connect() as opened_store:
        yield opened_store


async def test_a_log_reads_back_whole_from_another_connection(store, connect):
    log = [opened(topic="'; DROP TABLE events; -- 자전거 🚲"), *speech("pm")]
    debate_id = await store.create(log)
    async with connect() as other:
        assert await other.read(debate_id) == log
        assert await other.read(debate_id, 2) == log[2:]
        assert await other.read(debate_id, 3) == await other.read("*") == []


async def test_ids_count_up_within_a_day_even_from_racing_processes(store, connect):
    def on(day):
        return [opened().model_copy(update={"at": datetime(2026, 12, day, tzinfo=UTC)})]

    async with connect() as other:
        ids = await asyncio.gather(*(each.create(on(25)) for each in (store, other) * 5))
    assert sorted(ids) == [f"2026-12-25-{n:03}" for n in range(1, 11)]
    assert await store.create(on(26)) == "2026-12-26-001"


async def test_a_message_is_added_once_however_it_is_delivered(store, connect):
    debate_id = await store.create([opened()])
    async with connect() as other:
        adds = [each.add(debate_id, reply(), key="m1") for each in (store, other) * 3]
        assert sum(await asyncio.gather(*adds)) == 1
    assert len(await store.read(debate_id)) == 2


async def test_nothing_is_added_to_a_debate_that_does_not_exist(store):
    assert not await store.add("nope", reply(), key="m1")
    assert (await store.read("nope"), await store.cards(busy=True)) == ([], {})


async def test_an_append_behind_the_log_is_refused(store):
    debate_id = await store.create([opened()])
    epoch = await store.claim(debate_id)
    await store.add(debate_id, reply(), key="m1")
    for events in (speech("pm"), []):
        with pytest.raises(StaleLog):
            await store.append(debate_id, events, RESTING, epoch=epoch, after=1)
    await store.append(debate_id, events := speech("pm"), RESTING, epoch=epoch, after=2)
    assert await store.read(debate_id, 2) == events


async def test_an_old_driver_can_write_nothing(store, connect):
    debate_id = await store.create([opened()])
    epoch = await store.claim(debate_id)
    async with connect() as other:
        await other.claim(debate_id)
    with pytest.raises(Fenced):
        await store.append(debate_id, speech("pm"), RESTING, epoch=epoch, after=1)
    assert len(await store.read(debate_id)) == 1


async def test_a_debate_is_busy_from_a_humans_event_until_its_driver_rests(store):
    debate_id = await store.create([opened()])
    assert list(await store.cards(busy=True)) == [debate_id]
    await store.append(debate_id, [], RESTING, epoch=await store.claim(debate_id), after=1)
    assert (await store.cards(busy=True), await store.cards()) == ({}, {debate_id: RESTING})
    await store.add(debate_id, reply(), key="m1")
    assert list(await store.cards(busy=True)) == [debate_id]


async def test_a_debate_is_found_by_its_thread_alone(store):
    debate_id = await store.create([opened(thread=THREAD)])
    assert await store.find(THREAD) == debate_id
    assert await store.find(THREAD.model_copy(update={"channel": "C2"})) is None


async def test_adding_rings_the_bell(store):
    debate_id = await store.create([opened()])
    with store.bell(debate_id) as bell:
        await store.add(debate_id, reply(), key="m1")
        assert bell.is_set()
