"""One suite for every store."""

import asyncio
from datetime import UTC, datetime

import pytest

from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate import events as e
from bcrew_engine.errors import Fenced, StaleLog
from bcrew_engine.ports import SessionInfo
from bcrew_engine.types import Thread
from standins.debates import debate_of, opened, reply, speech

THREAD = Thread(platform="slack", workspace="T1", channel="C1", id="1.2")
RESTING = SessionInfo.of(debate_of(e.PauseRequested()))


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
    assert (await store.read("nope"), await store.sessions(busy=True)) == ([], {})


async def test_an_append_behind_the_log_is_refused(store):
    debate_id = await store.create([opened()])
    epoch = await store.claim(debate_id)
    await store.add(debate_id, reply(), key="m1")
    for events in (speech("pm"), []):
        with pytest.raises(StaleLog):
            await store.append(debate_id, events, RESTING, epoch=epoch, after=1)
    await store.append(debate_id, events := speech("pm"), RESTING, epoch=epoch, after=2)
    assert await store.read(debate_id, 2) == events


async def test_a_runner_with_an_old_epoch_can_write_nothing(store, connect):
    debate_id = await store.create([opened()])
    epoch = await store.claim(debate_id)
    async with connect() as other:
        await other.claim(debate_id)
    with pytest.raises(Fenced):
        await store.append(debate_id, speech("pm"), RESTING, epoch=epoch, after=1)
    assert len(await store.read(debate_id)) == 1


async def test_a_debate_is_busy_from_a_humans_event_until_its_runner_is_idle(store):
    debate_id = await store.create([opened()])
    assert list(await store.sessions(busy=True)) == [debate_id]
    await store.append(debate_id, [], RESTING, epoch=await store.claim(debate_id), after=1)
    assert (await store.sessions(busy=True), await store.sessions()) == ({}, {debate_id: RESTING})
    await store.add(debate_id, reply(), key="m1")
    assert list(await store.sessions(busy=True)) == [debate_id]


async def test_a_debate_is_found_by_its_thread_alone(store):
    debate_id = await store.create([opened(thread=THREAD)])
    assert await store.find(THREAD) == debate_id
    assert await store.find(THREAD.model_copy(update={"channel": "C2"})) is None


async def test_adding_an_event_notifies_subscribers(store):
    debate_id = await store.create([opened()])
    with store.subscribe(debate_id) as notification:
        await store.add(debate_id, reply(), key="m1")
        assert notification.is_set()


async def test_a_wanted_id_is_kept_if_it_is_free_and_never_given_out_again(store):
    log = [opened().model_copy(update={"at": datetime(2026, 1, 1, tzinfo=UTC)})]
    ids = [await store.create(log, wanted) for wanted in ("2026-01-01-002", "2026-01-01-002", "")]
    assert ids == ["2026-01-01-002", "2026-01-01-001", "2026-01-01-003"]


async def test_an_erased_reply_is_blanked_once_and_its_place_is_kept(store):
    debate_id = await store.create([opened()])
    secret, other = reply("The code is 4711"), reply()
    for said in (secret, other):
        await store.add(debate_id, said, key=said.message_id)
    await store.add(debate_id, e.PauseRequested(), key="command")
    for key in (secret.message_id, secret.message_id, "command", "unknown"):
        await store.erase(debate_id, key)
    _, blank, kept, pause, news = await store.read(debate_id)
    assert (blank, kept, type(pause)) == (secret.erased(), other, e.PauseRequested)
    assert news.message_id == secret.message_id
    assert not await store.add(debate_id, secret, key=secret.message_id)


async def test_a_deleted_debate_is_gone_and_its_runner_is_fenced(store):
    debate_id, other = await store.create([opened(thread=THREAD)]), await store.create([opened()])
    epoch = await store.claim(debate_id)
    await store.delete(debate_id)
    await store.delete(debate_id)
    with pytest.raises(Fenced):
        await store.append(debate_id, speech("pm"), RESTING, epoch=epoch, after=0)
    assert not await store.add(debate_id, reply(), key="late")
    assert (await store.read(debate_id), await store.find(THREAD)) == ([], None)
    assert list(await store.sessions()) == list(await store.sessions(busy=True)) == [other]


async def test_concurrent_counts_never_pass_a_limit(store, connect):
    async with connect() as other:
        tries = (each.tally({}, {"a": 1_000, "b": 550}, 100) for each in [store, other] * 6)
        assert sorted(await asyncio.gather(*tries)) == [""] * 5 + ["b"] * 7
    assert await store.tally({}, {"a": 1_000}, 500) == ""
    assert await store.tally({"b": -50}, {"b": 550}, 100) == ""


async def test_what_was_erased_is_not_left_in_the_sqlite_file(tmp_path):
    async with open_sqlite(path := tmp_path / "sessions.db") as store:
        debate_id, secret = await store.create([opened(topic="Zanzibar")]), reply("4711 " * 3_000)
        await store.add(debate_id, secret, key=secret.message_id)
        await store.erase(debate_id, secret.message_id)
        assert b"4711 " not in path.read_bytes()
        await store.delete(debate_id)
        assert b"Zanzibar" not in path.read_bytes()


async def test_keys_and_the_epoch_can_be_read_and_are_deleted_with_the_debate(store):
    debate_id = await store.create([opened()])
    await store.add(debate_id, e.HumanInquired(), key="1.5")
    epoch = await store.claim(debate_id)
    assert (await store.keys(debate_id), await store.epoch(debate_id)) == ({"1.5"}, epoch)
    await store.delete(debate_id)
    assert (await store.keys(debate_id), await store.epoch(debate_id)) == (set(), 0)


async def test_raise_to_never_lowers_a_counter(store):
    ms = 1_800_000_000_123
    raised = [await store.raise_to("read", value) for value in (0, ms, 0, ms - 1, ms + 1)]
    assert raised == [0, ms, ms, ms, ms + 1]


async def test_an_event_can_be_added_only_if_the_log_has_not_grown(store):
    debate_id = await store.create([opened()])
    assert await store.add(debate_id, reply(), key="a", after=1)
    with pytest.raises(StaleLog):
        await store.add(debate_id, reply(), key="b", after=1)
    assert not await store.add(debate_id, reply(), key="a", after=1)
    assert await store.add(debate_id, reply(), key="b", after=2)


async def test_places_are_limited_across_processes_and_renewed_by_their_holders(store, connect):
    async with connect() as other:
        racers = enumerate((store, other) * 4)
        taken = await asyncio.gather(*(it.hold("seats", str(n), 60, most=3) for n, it in racers))
    holders = await store.holders("seats")
    assert sorted(holders) == [str(n) for n, won in enumerate(taken) if won]
    assert len(holders) == 3
    assert await store.hold("seats", holders[0], 60, most=3)
    await store.release("seats", holders[1])
    assert await store.hold("seats", "late", -1, most=3)
    assert await store.hold("seats", "later", 60, most=3)
    assert set(await store.holders("seats")) == {holders[0], holders[2], "later"}
