"""Races that are too brief to cause from outside, so the bot runs in the test's own process."""

import asyncio
import os
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from bcrew.server import handlers
from bcrew.server.app import serve
from bcrew.server.worker import Worker
from bcrew.settings import Sources, read_settings
from bcrew.wiring import open_services, platforms
from bcrew_adapters.store.queue import RunOutcome
from bcrew_engine.debate.events import EndRequested
from bcrew_engine.debate.runner import Runner
from bcrew_engine.errors import Unavailable
from bcrew_engine.tasks import cancel
from standins.audit import ENDED
from standins.debates import until
from standins.serving import open_thread, says, speeches
from standins.slack import SlackServer

PAUSED = "Go on, or sum up?"


@pytest.fixture
async def chat(models, monkeypatch):
    for name in [name for name in os.environ if "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    async with SlackServer() as server:
        yield server


@asynccontextmanager
async def bot(chat, **env):
    """Run the bot. By default its lease is long, so that no sweep can hide a lost wake."""
    defaults = {"BCREW_PACE": "0", "BCREW_LEASE_S": "600"}
    sources = Sources({}, dict(os.environ) | defaults | chat.env | env)
    async with open_services(read_settings(sources)) as services:
        serving = asyncio.create_task(serve(services, platforms(sources)))
        await chat.connected()
        try:
            yield services.store
        finally:
            await cancel(serving)


@pytest.mark.parametrize("store", ["sqlite", pytest.param("redis", marks=pytest.mark.real_redis)])
async def test_a_reply_that_arrives_as_a_run_ends_is_answered(chat, store, request, monkeypatch):
    env = {"REDIS_URL": request.getfixturevalue("redis_url")} if store == "redis" else {}
    idle, may_end, run = asyncio.Event(), asyncio.Event(), Worker.run

    async def lingering(self, debate_id):
        if (outcome := await run(self, debate_id)) is RunOutcome.IDLE:
            idle.set()
            await may_end.wait()
        return outcome

    monkeypatch.setattr(Worker, "run", lingering)
    async with bot(chat, **env):
        thread = await open_thread(chat, turns=1)
        await until(idle.is_set)
        await chat.reply(thread, "pm, still there?")
        await until(lambda: chat.reactions(thread)["pm, still there?"])
        may_end.set()
        await says(chat, thread, "Product Manager says")


async def test_a_reply_is_stored_after_many_failures_of_the_store(chat, monkeypatch):
    monkeypatch.setattr(handlers, "_STORE_RETRY_S", 0)
    async with bot(chat) as store:
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, PAUSED)
        add, failures = store.add, iter(range(200))

        async def failing(*arguments, **named):
            if next(failures, None) is not None:
                raise Unavailable("store.redis_down", address="redis://test")
            return await add(*arguments, **named)

        monkeypatch.setattr(store, "add", failing)
        await chat.reply(thread, "pm, still there?")
        await says(chat, thread, "Product Manager says")


async def test_a_reply_takes_one_lookup_and_one_load_to_be_stored(chat, monkeypatch):
    async with bot(chat) as store:
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, PAUSED)
        calls = []

        def note(name, method):
            async def noted(*arguments, **named):
                calls.append((asyncio.current_task(), name))
                return await method(*arguments, **named)

            monkeypatch.setattr(store, name, noted)

        for name in ("find", "read", "add"):
            note(name, getattr(store, name))
        await chat.reply(thread, "pm, still there?")
        await says(chat, thread, "Product Manager says")
    [handler] = [task for task, name in calls if name == "add"]
    assert [name for task, name in calls if task is handler] == ["find", "read", "add"]


async def test_on_sqlite_a_sweep_finds_an_event_that_a_terminal_added(chat):
    async with bot(chat, BCREW_LEASE_S="0.1") as store:
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, PAUSED)
        while await store.sessions(busy=True):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        [debate_id] = await store.sessions()
        await store.add(debate_id, EndRequested(), key="from a terminal")
        await says(chat, thread, ENDED)


async def test_a_bug_pauses_its_debate_instead_of_being_retried(chat, monkeypatch):
    tries = []

    async def broken(*arguments):
        tries.append(arguments)
        raise ZeroDivisionError

    monkeypatch.setattr(Runner, "_speak", broken)
    async with bot(chat, BCREW_LEASE_S="0.1"):
        thread = await open_thread(chat)
        await until(lambda: any(post.buttons for post in chat.posts(thread)))
    assert (len(tries), speeches(chat, thread)) == (1, [])


async def test_a_fenced_run_that_is_stuck_in_a_call_returns_to_the_queue(chat, monkeypatch):
    outcomes, run = [], Worker.run

    async def noted(self, debate_id):
        outcomes.append(await run(self, debate_id))
        return outcomes[-1]

    monkeypatch.setattr(Worker, "run", noted)
    # The first post takes two calls, as the bot must join the channel.
    gate = chat.gates.set("chat.postMessage", carried_out=False, skip=2)
    async with bot(chat, BCREW_LEASE_S="0.1") as store:
        await open_thread(chat)
        await until(gate.reached.is_set)
        await store.claim(*await store.sessions())
        await until(lambda: outcomes, within_s=20)
    assert outcomes[0] is RunOutcome.FENCED


async def test_duplicates_that_two_dead_runners_left_are_reduced_to_one(chat):
    gate = chat.gates.set("files.completeUploadExternal", carried_out=True)
    async with bot(chat):
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, PAUSED)
        await chat.reply(thread, "!bcrew end")
        await until(gate.reached.is_set)
    workspace, posts = chat.workspace, chat.posts(thread)
    twin = replace(posts[-1], ts=workspace.next_ts())
    workspace.messages[twin.ts] = twin
    workspace.uploads["F9"] = replace(workspace.uploads["F0"], ts=workspace.next_ts())
    async with bot(chat):
        await says(chat, thread, ENDED)
    assert (chat.posts(thread)[:-1], len(chat.files(thread))) == (posts, 1)
