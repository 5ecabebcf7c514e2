import asyncio

import pytest

from bcrew_adapters.chat.platform import Post
from bcrew_adapters.slack import client
from bcrew_engine.tasks import cancel
from standins.debates import until

NEVER_S = 3600


@pytest.fixture
def open_thread(chat, handlers, platform):
    async def open_thread(channel=chat.channel_id):
        chat.workspace.channels[channel].joined = True
        root = await (await chat.brainstorm("Bicycles?", channel=channel)).thread()
        [thread] = await until(lambda: [thread for thread in handlers.debates if thread.id == root])
        return thread

    return open_thread


async def test_debates_in_one_channel_share_its_rate_limit(
    chat, platform, open_thread, monkeypatch
):
    monkeypatch.setattr(client, "POST_BURST", 3)
    monkeypatch.setattr(client, "POST_INTERVAL_S", NEVER_S)
    first, second = await open_thread(), await open_thread()
    assert platform.has_capacity(second)
    await platform.send(first, Post("1", "Yes."))
    assert not platform.has_capacity(second)
    waiting = asyncio.create_task(platform.send(second, Post("1", "No.")))

    await platform.send(await open_thread("C0PRIVATE"), Post("1", "Another channel is free."))
    await open_thread()  # Nor does a new thread queue.
    assert (waiting.done(), chat.posts(second.id)) == (False, [])
    await cancel(waiting)


async def test_posts_beyond_the_burst_all_arrive(chat, platform, open_thread, monkeypatch):
    monkeypatch.setattr(client, "POST_BURST", 2)
    monkeypatch.setattr(client, "POST_INTERVAL_S", 0.01)
    texts = [str(n) for n in range(8)]

    async def debate(thread):
        for text in texts:
            await platform.send(thread, Post(text, text))
        return [post.text for post in chat.posts(thread.id)]

    threads = [await open_thread() for _ in range(3)]
    assert await asyncio.gather(*map(debate, threads)) == [texts] * 3


async def test_a_429_is_retried_after_the_time_that_slack_asks_for(chat, platform, thread):
    chat.rate_limits, chat.rates["chat.postMessage"] = True, (1, 1)
    chat.calls.clear()
    for text in "ab":
        await platform.send(thread, Post(text, text))
    assert [post.text for post in chat.posts(thread.id)] == ["a", "b"]
    assert len(chat.calls) <= 3  # A retry that came too soon would be refused again.


async def test_a_429_holds_up_every_debate_in_the_channel(chat, platform, open_thread):
    first, second = await open_thread(), await open_thread()
    chat.faults["chat.postMessage"], chat.retry_after_s = [429], NEVER_S
    waiting = [asyncio.create_task(platform.send(first, Post("1", "Yes.")))]
    await until(lambda: not platform.has_capacity(second))
    waiting.append(asyncio.create_task(platform.send(second, Post("1", "No."))))
    await open_thread("C0PRIVATE")
    assert chat.posts(first.id) == chat.posts(second.id) == []
    await cancel(*waiting)


async def test_final_text_is_delivered_after_many_429s(chat, platform, thread):
    chat.faults["chat.postMessage"] = [429] * 12
    await platform.send(thread, Post("1", "Yes."))
    assert [post.text for post in chat.posts(thread.id)] == ["Yes."]


async def test_a_reply_never_waits_for_a_name_or_a_reaction(chat, handlers, platform, thread):
    chat.faults["users.info"], chat.faults["reactions.add"] = [429], [429]
    chat.retry_after_s = NEVER_S
    chat.calls.clear()
    for text in "ab":
        await chat.reply(thread.id, text, user="Jo")
        await platform.acknowledge(handlers.received[-1])
    assert (len(handlers.received), chat.calls) == (2, ["users.info", "reactions.add"])
