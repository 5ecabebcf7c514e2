"""`bcrew serve` between a chat platform, a model server and a store."""

import asyncio
import json
import signal
from contextlib import AsyncExitStack

import pytest

from standins.bcrew import is_summary, lively, run
from standins.debates import until
from standins.discord import DiscordServer
from standins.discord_state import Refusal
from standins.models import Reply
from standins.serving import open_thread, says, serving, speeches
from standins.slack import SlackServer
from standins.stores import free_port, redis_server


@pytest.mark.parametrize("store", ["sqlite", pytest.param("redis", marks=pytest.mark.real_redis)])
async def test_a_debate_is_steered_and_summed_up_across_a_restart(chat, models, store, request):
    env = {"REDIS_URL": request.getfixturevalue("redis_url")} if store == "redis" else {}
    async with serving(chat, **env) as bot:
        thread = await open_thread(chat, turns=4)
        await says(chat, thread, "Go on, or sum up?")
        names = ["Devil's Advocate", "Tech Lead", "Product Manager", "Tech Lead"]
        assert all(
            name in post.name for name, post in zip(names, speeches(chat, thread), strict=True)
        )
        assert "Devil's Advocate 60" in speeches(chat, thread)[-1].footnote
        bot.child.terminate()
        assert await bot.finish() == 0

    async with serving(chat, **env) as bot:
        await chat.reply(thread, "pm, we have 730 euros", times=2)
        await says(chat, thread, "Go on, or sum up?", times=2)
        assert "Product Manager" in speeches(chat, thread)[4].name
        await chat.reply(thread, "  !BCREW End ")
        await says(chat, thread, "The debate has ended.")

    [summary] = filter(is_summary, models.requests)
    assert summary.text.count("Mina (human): pm, we have 730 euros") == 1
    session = json.loads((await run("sessions", "export", "last", "--format", "json", **env)).out)
    stored = [said["content"] for said in session["messages"] if said["speaker"] != "user"]
    assert [post.text for post in speeches(chat, thread)] == [*stored, session["answer"]]
    assert (len(stored), stored[-1], chat.pings) == (8, "In short, try it.", ["Mina"])
    assert "730" not in bot.err


async def test_a_bot_killed_in_mid_speech_continues_the_debate_after_a_restart(chat, models):
    replies = iter([Reply("Half of", hold=asyncio.Event())])
    models.script = lambda request: next(replies, None) or lively(request)
    async with serving(chat) as bot:
        thread = await open_thread(chat, agents="devil", turns=1, mode="decide")
        await until(lambda: models.requests)
        if isinstance(chat, DiscordServer):
            await says(chat, thread, "Half")
            # A round trip through the bot, by which time it has recorded that post.
            await chat.reply(thread, "!bcrew status")
            await says(chat, thread, "0 taken")
        bot.child.send_signal(signal.SIGKILL)
        await bot.finish()

    async with serving(chat):
        await says(chat, thread, "Go on, or sum up?")
    [speech] = speeches(chat, thread)
    assert speech.text.startswith("Devil's Advocate says")


async def test_buttons_work_bad_input_is_explained_and_no_text_pings(chat, models):
    loud = "@everyone <!channel> <@U1> <@&1> @here"
    models.script = lambda request: (
        lively(request) if request.is_bid or request.is_form else f"{loud} {lively(request)}"
    )
    async with serving(chat):
        refused = await chat.brainstorm("Bikes?", agents="devl")
        await until(lambda: refused.private)
        assert 'Did you mean "devil"?' in refused.private[0]

        thread = await open_thread(chat, f"What's {loud}?", turns=1)
        await says(chat, thread, "Go on, or sum up?")
        await chat.click(thread, "Continue")
        await says(chat, thread, "Go on, or sum up?", times=2)
        await chat.reply(thread, "!bcrew dance", times=2)
        await chat.click(thread, "Sum up")
        await says(chat, thread, "The debate has ended.")
    assert sum('no command "dance"' in post.text for post in chat.posts(thread)) == 1
    assert (len(speeches(chat, thread)), chat.pings) == (4, ["Mina"])


async def test_on_discord_a_slow_speech_grows_by_edits_and_a_reply_cuts_into_it(models):
    replies = iter([Reply(["Bikes", " are slow"], chunk_delay_s=0.5, hold=asyncio.Event())])
    models.script = lambda request: next(replies, None) or lively(request)
    async with DiscordServer() as chat, serving(chat):
        thread = await open_thread(chat, agents="devil", turns=1, mode="decide")
        await says(chat, thread, "Bikes are slow …")
        await chat.reply(thread, "Wait.")
        await says(chat, thread, "Go on, or sum up?")
    cut, answer = speeches(chat, thread)
    assert (cut.text, "interrupted" in cut.footnote) == ("Bikes are slow", True)
    assert answer.text.startswith("Devil's Advocate says")


async def test_one_process_serves_both_platforms_and_a_terminal_resumes_a_copy(models):
    async with SlackServer() as slack, DiscordServer() as discord, serving(slack, **discord.env):
        await discord.connected()
        threads = {chat: await open_thread(chat, turns=1) for chat in (slack, discord)}
        for chat, thread in threads.items():
            await says(chat, thread, "Go on, or sum up?")
        resumed = await run("sessions", "resume", "last", "--json")
        assert (resumed.code, "as a copy" in resumed.err) == (0, True)
    sessions = json.loads((await run("sessions", "list", "--json")).out)
    turns = {session["platform"]: session["turns"] for session in sessions}
    assert turns == {"slack": 1, "discord": 1, "terminal": 2}


async def test_a_rejected_post_holds_nothing_up_and_a_long_one_is_split(chat, models):
    words = [f"word{n}" for n in range(1_200)]
    models.script = lambda request: (
        Reply([" ".join(words)]) if is_summary(request) else lively(request)
    )
    async with serving(chat):
        thread = await open_thread(chat, agents="devil", turns=1, mode="decide")
        await says(chat, thread, "Go on, or sum up?")
        if isinstance(chat, SlackServer):
            chat.faults["chat.postMessage"].append("invalid_blocks")
        else:
            chat.http.faults["create_message"] = [Refusal(400, 200_000, "Blocked")]
        await chat.reply(thread, "!bcrew pause")
        await says(chat, thread, "A post is missing here")
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, "The debate has ended.")
    assert " ".join(post.text for post in speeches(chat, thread)[1:-1]).split() == words


@pytest.mark.real_redis
async def test_a_reply_sent_while_redis_restarts_is_answered(chat, tmp_path):
    port = free_port()
    async with AsyncExitStack() as bot:
        with redis_server(tmp_path, port=port):
            await bot.enter_async_context(serving(chat, REDIS_URL=f"redis://127.0.0.1:{port}"))
            thread = await open_thread(chat, turns=1)
            await says(chat, thread, "Go on, or sum up?")
        sending = asyncio.create_task(chat.reply(thread, "pm, still there?"))
        await asyncio.sleep(1)
        with redis_server(tmp_path, port=port):
            await sending
            await says(chat, thread, "Product Manager says")
