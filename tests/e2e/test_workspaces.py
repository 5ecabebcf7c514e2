"""Two Slack bots and two Discord bots on one Redis. Each replica holds one pair's tokens."""

import asyncio
import json
from functools import partial

import pytest

from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import replay
from standins.audit import ENDED, audit, speech
from standins.bcrew import lively
from standins.fleet import eventually, fleet_in
from standins.serving import says

pytestmark = [pytest.mark.real_redis, pytest.mark.timeout(120)]

PAUSED = "Go on, or sum up?"
SERVERS = pytest.mark.parametrize("same_server", [False, True], ids=["two servers", "one server"])


@pytest.fixture
async def fleet(models, tmp_path):
    models.script = lambda it: lively(it) if it.is_bid or it.is_form else speech()
    async with fleet_in(tmp_path, {"BCREW_PACE": "0", "BCREW_LEASE_S": "3"}) as fleet:
        yield fleet
    for replica in fleet.replicas:
        assert "ERROR" not in replica.err
    assert [violation for chat in fleet.bots for violation in chat.violations] == []


async def open_paused(fleet, chats):
    """Return each bot's thread. Discord's are in one channel if the bots share a server."""
    threads = {}
    for chat in chats:
        channel = chat.channel_id if hasattr(chat, "gateway") else await fleet.new_channel(chat)
        command = await chat.brainstorm("Bikes?", agents="devil", turns=1, channel=channel)
        threads[chat] = await command.thread()
    for chat, thread in threads.items():
        await says(chat, thread, PAUSED)
        await eventually(partial(is_consistent, fleet, chat, thread))
    return threads


async def is_consistent(fleet, chat, thread, commands=None):
    log = await fleet.log(thread)
    return replay("", log).at_rest and audit(chat, thread, log, commands=commands).clean


async def end_unnoticed(fleet, thread):
    """As a terminal does it: no replica is woken, so only a sweep finds the debate."""
    await fleet.store.add(await fleet.id_of(thread), e.EndRequested(), key="from a terminal")


async def forget_bot(fleet, thread):
    """Rewrite the opening and the card as format 3 had them."""

    def as_before(record):
        fields = json.loads(record)
        del fields["bot"]
        return json.dumps(fields | {"v": 3})

    redis, debate_id = fleet.redis, await fleet.id_of(thread)
    log = f"bcrew:log:{debate_id}"
    await redis.lset(log, 0, as_before(await redis.lindex(log, 0)))
    card = await redis.hget("bcrew:cards", debate_id)
    await redis.hset("bcrew:cards", debate_id, as_before(card))


@SERVERS
async def test_a_debate_is_driven_only_by_its_own_bot_even_while_that_is_down(fleet, same_server):
    others = await fleet.add_bots(same_server=same_server)
    _, other = await asyncio.gather(fleet.start(), fleet.start(*others))
    threads = await open_paused(fleet, fleet.bots)
    await fleet.end(other)
    ids = [await fleet.id_of(threads[chat]) for chat in others]
    epochs = [await fleet.store.epoch(it) for it in ids]
    for chat in others:
        await end_unnoticed(fleet, threads[chat])
    unheard = await others[1].reply(threads[others[1]], "!bcrew status")

    # The sweep that finds these has seen the two above.
    for chat in fleet.chats:
        await end_unnoticed(fleet, threads[chat])
    for chat in fleet.chats:
        await says(chat, threads[chat], ENDED)
        await eventually(partial(is_consistent, fleet, chat, threads[chat]))
    assert [await fleet.store.epoch(it) for it in ids] == epochs
    assert unheard not in await fleet.store.keys(ids[1])

    await fleet.start(*others)
    for chat, commands in zip(others, ({}, {unheard: "status"}), strict=True):
        await says(chat, threads[chat], ENDED)
        await eventually(partial(is_consistent, fleet, chat, threads[chat], commands))
    assert all(fleet.callers_about(chat, thread) == [chat] for chat, thread in threads.items())


@SERVERS
async def test_a_debate_that_names_no_bot_gets_one_driver_in_its_workspace(fleet, same_server):
    others = await fleet.add_bots(same_server=same_server)
    replicas = await asyncio.gather(fleet.start(), fleet.start(*others))
    threads = await open_paused(fleet, fleet.bots)
    await asyncio.gather(*map(fleet.end, replicas))
    for thread in threads.values():
        await forget_bot(fleet, thread)
        await end_unnoticed(fleet, thread)
    for chat in fleet.bots:
        getattr(chat, "http", chat).places.clear()

    await asyncio.gather(fleet.start(), fleet.start(*others))
    for chat, thread in threads.items():
        await says(chat, thread, ENDED)
        commands = {await chat.reply(thread, "!bcrew status"): "status"}
        await eventually(partial(is_consistent, fleet, chat, thread, commands), 10)
    for chat, thread in threads.items():
        callers = fleet.callers_about(chat, thread)
        either_may_adopt = same_server and hasattr(chat, "gateway")
        assert len(callers) == 1 if either_may_adopt else callers == [chat]
        if callers != [chat]:
            # Discord does not let the bot that adopted it edit the other's first post.
            refused = callers[0].violations
            refused[:] = [it for it in refused if not it.startswith("edit_message")]
