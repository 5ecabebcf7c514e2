"""What the real server spends on a burst of replies, and on a full disk. Nothing is timed."""

import asyncio
import os
import resource
import sys
from itertools import cycle
from pathlib import Path

import pytest

from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate.event_log import load
from standins.bcrew import lively
from standins.debates import until
from standins.serving import open_thread, says, serving, speeches
from standins.slack import SlackServer

PAUSED = "Go on, or sum up?"
MIXED = ["", "@tech ", "", "!bcrew ask pm "]


@pytest.fixture
async def chat(models):
    async def after_a_moment(request):
        await asyncio.sleep(0.1)
        return lively(request)

    models.script = after_a_moment
    async with SlackServer() as server:
        yield server


def database():
    return Path(os.environ["BCREW_HOME"], "sessions.db")


async def at_rest(replies):
    async with open_sqlite(database()) as store, asyncio.timeout(90):
        [debate_id] = await store.sessions()
        while True:
            debate = await load(store, debate_id)
            if debate.at_rest and len(debate.replies) == replies:
                return debate
            await asyncio.sleep(0.2)


@pytest.mark.parametrize(
    ("state", "prefixes"), [("paused", [""]), ("running", MIXED), ("ending", ["", "@tech "])]
)
async def test_two_hundred_replies_from_twenty_people_are_answered_once(
    chat, models, state, prefixes
):
    async with serving(chat):
        thread = await open_thread(chat, turns=4, mode="decide")
        await until(lambda: speeches(chat, thread))
        before = 0 if state == "running" else (await at_rest(0)).tokens
        posts = len(chat.posts(thread))
        if state == "ending":
            await chat.reply(thread, "!bcrew end")
        calls = len(models.requests)
        for n, prefix in zip(range(200), cycle(prefixes)):
            text = f"{prefix}Street {n} has {n + 7} homes, and we can reach it by nine."
            await chat.reply(thread, text, user=f"Person{n % 20}")
            await asyncio.sleep(0.02)
        after = await at_rest(200)

    notices = [post.text for post in chat.posts(thread)[posts:] if not post.name]
    tokens, calls = after.tokens - before, len(models.requests) - calls
    print(f"{tokens:,} tokens in {calls} calls, and {len(notices)} notices")
    assert tokens < 100_000
    assert calls < 50
    assert len(set(notices)) == len(notices)
    assert all(reply.reading for reply in after.human_replies)
    assert "Street 199" in [it for it in models.requests if not (it.is_form or it.is_bid)][-1].text
    assert speeches(chat, thread)[-1].text in (
        after.messages[-1].text,
        after.answer and after.answer.text,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="It limits another process's file size.")
async def test_no_call_is_paid_for_on_a_full_disk_and_work_resumes_by_itself(chat, models):
    def limit_files_to(size):
        resource.prlimit(bot.child.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def failures():
        return bot.err.count("will be tried again")

    async with serving(chat) as bot:
        thread = await open_thread(chat, turns=4, mode="decide")
        await says(chat, thread, PAUSED)
        await at_rest(0)
        script = models.script

        async def as_the_disk_fills(request):
            limit_files_to(database().stat().st_size)
            models.script = lambda it: script(it) if it.is_form or it.is_bid else "Rain. " * 900
            return await script(request)

        models.script = as_the_disk_fills
        await chat.reply(thread, "We have two bikes.")
        await until(failures)
        await asyncio.sleep(0.2)  # For requests that were already on their way.
        calls, failed = len(models.requests), failures()
        await until(lambda: failures() >= failed + 2)
        assert len(models.requests) == calls

        models.script = script
        limit_files_to(resource.RLIM_INFINITY)
        await says(chat, thread, PAUSED, times=2)
