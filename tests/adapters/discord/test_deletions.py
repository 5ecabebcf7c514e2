import asyncio

import pytest

from standins.debates import until
from standins.discord_state import GENERAL, GUILD


@pytest.mark.parametrize("texts", [["One"], ["One", "Two"]])
@pytest.mark.parametrize("archived", [False, True])
async def test_deleted_replies_are_reported(chat, handlers, thread, texts, archived):
    ids = [await chat.reply(thread.id, text) for text in texts]
    if archived:
        await chat.archive(thread.id)
    await chat.delete_reply(thread.id, *texts)
    await until(lambda: len(handlers.deleted) == len(texts))
    assert (
        handlers.deleted
        == [(thread, id) for id in ids]
        == [(thread, m.id) for m in handlers.received]
    )


async def test_a_deletion_waits_for_its_reply_and_other_threads_are_ignored(chat, handlers, thread):
    stored, release = [], asyncio.Event()

    async def on_message(debate_id, message):
        await release.wait()
        stored.append(list(handlers.deleted))

    handlers.on_message = on_message
    other = await chat.start_thread()
    for place in (thread.id, GENERAL, other):
        await chat.reply(place, "Oops")
        await chat.delete_reply(place, "Oops")
    await until(lambda: handlers.asked.count(other) == 2)
    release.set()
    await until(lambda: handlers.deleted)
    assert (stored, [place for place, _ in handlers.deleted]) == ([[]], [thread])


@pytest.mark.parametrize("fate", ["deleted", "locked", "channel deleted", "bot removed"])
async def test_a_thread_that_the_bot_can_no_longer_use_is_reported_as_closed(
    chat, handlers, thread, fate
):
    match fate:
        case "deleted":
            await chat.delete_thread(thread.id)
        case "locked":
            await chat.archive(thread.id, lock=True)
        case "channel deleted":
            await chat.delete_channel(GENERAL)
        case "bot removed":
            await chat.gateway.dispatch("GUILD_DELETE", {"id": GUILD})
    assert await until(lambda: handlers.closed) == [thread]


async def test_archiving_or_an_outage_does_not_close_a_thread_but_deleting_it_does(
    chat, handlers, thread
):
    await chat.gateway.dispatch("GUILD_DELETE", {"id": GUILD, "unavailable": True})
    await chat.archive(thread.id)
    await chat.reply(thread.id, "Still here")
    await until(lambda: handlers.received)
    assert handlers.closed == []
    await chat.delete_thread(thread.id)
    assert await until(lambda: handlers.closed) == [thread]
