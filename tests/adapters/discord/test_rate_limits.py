import asyncio
from functools import partial

import pytest

from bcrew_adapters.chat.platform import Post
from bcrew_adapters.chat.streaming import StreamingPost
from bcrew_adapters.discord import client
from standins.debates import until
from standins.discord_http import RateLimit
from standins.discord_state import Refusal

NEVER_REFILLS = 10**6


@pytest.fixture(autouse=True)
def _still_clock(monkeypatch):
    monkeypatch.setattr(client, "_CHANNEL_RATE", (2, NEVER_REFILLS))
    monkeypatch.setattr(client, "_BOT_RATE", (20, NEVER_REFILLS))


async def test_threads_share_their_channels_rate_limit(platform, chat, handlers, thread, devil):
    await chat.brainstorm("Vans?")
    await chat.brainstorm("Drones?", channel=await chat.add_channel())
    assert all(map(platform.has_capacity, handlers.threads))
    for key in "abcd":
        await platform.send(thread, Post(key, key, devil))
    assert list(map(platform.has_capacity, handlers.threads)) == [False, False, True]
    assert len(chat.posts(thread.id)) == 4


async def test_all_channels_share_the_bots_rate_limit(platform, thread):
    for n in range(20):
        await platform.send(thread, Post(str(n), "Rain."))
    assert not platform.has_capacity(thread.model_copy(update={"channel": "1"}))


async def test_a_channel_has_no_capacity_during_a_call_and_regains_it_if_the_call_fails(
    platform, chat, thread
):
    chat.http.faults["create_message"] = [Refusal(400, 200000, "Blocked")]
    sending = asyncio.create_task(platform.send(thread, Post("a", "Rain.")))
    await asyncio.sleep(0)
    assert not platform.has_capacity(thread)
    await asyncio.gather(sending, return_exceptions=True)
    assert platform.has_capacity(thread)


async def test_posts_wait_for_the_webhook_post_limit_and_edits_do_not(
    platform, chat, thread, devil, monkeypatch
):
    monkeypatch.setattr(client, "_WEBHOOK_POST_RATE", (1, NEVER_REFILLS))
    post_id = await platform.send(thread, Post("a", "It", devil))
    waiting = asyncio.create_task(platform.send(thread, Post("b", "Later", devil)))
    await platform.edit(thread, post_id, Post("a", "It rains.", devil))
    assert [post.text for post in chat.posts(thread.id)] == ["It rains."]
    assert waiting.cancel()


@pytest.mark.parametrize("chat", [{"webhook": RateLimit(5, 0.1)}], indirect=True)
async def test_a_busy_channel_skips_streaming_edits_but_no_final_text(
    platform, chat, handlers, devil
):
    async def speak(thread):
        post_id = await platform.send(thread, Post("a", "…", devil))
        asked = []

        async def edit(text):
            await platform.edit(thread, post_id, Post("a", text, devil))

        def has_capacity():
            asked.append(True)
            return platform.has_capacity(thread)

        live = StreamingPost(edit, 0.001, has_capacity=has_capacity)
        for n in range(5):
            live.update(f"Frame {n}")
            await until(partial(lambda n: len(asked) > n, n))
        await live.close()
        await edit("The whole speech.")

    await asyncio.gather(*(chat.brainstorm(f"Topic {n}") for n in range(6)))
    await asyncio.gather(*map(speak, handlers.threads))
    shown = [
        (post.text, post.edits) for thread in handlers.threads for post in chat.posts(thread.id)
    ]
    assert shown == [("The whole speech.", 1)] * 6
    assert chat.http.throttled == 0
