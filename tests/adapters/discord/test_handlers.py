import asyncio

from bcrew_adapters.chat.platform import Button, Post
from bcrew_engine.errors import Unavailable
from standins.debates import until
from standins.discord_state import BOT, BOT_USER, GENERAL, MEMBER, ROLE

PAUSE = Post("pause", "Go on?", buttons=(Button("Sum up", "!bcrew end"),))


async def received(chat, handlers, thread):
    """Return all that was received so far, by sending a last reply and waiting for it."""
    await chat.reply(thread.id, "the last")
    await until(lambda: handlers.received and handlers.received[-1].text == "the last")
    return handlers.received[:-1]


async def test_each_delivery_of_a_reply_has_the_same_id(chat, handlers, thread):
    sent = await chat.reply(thread.id, "What about rain?", user="Jo", times=2)
    first, second = await received(chat, handlers, thread)
    assert first == second
    assert (first.id, first.thread, first.author.name) == (sent, thread, "Jo")
    assert (first.text, first.to_person) == ("What about rain?", False)


async def test_only_peoples_messages_are_received(chat, handlers, thread, platform, devil):
    await platform.send(thread, Post("a", "An echo", devil))
    await platform.send(thread, Post("b", "Another echo"))
    await chat.reply(thread.id, "A bot", author=BOT_USER | {"id": "7"})
    await chat.reply(thread.id, "A webhook", webhook_id="8")
    await chat.reply(thread.id, "A renamed thread", type=4)
    await chat.reply(thread.id, "A preview has arrived", event="MESSAGE_UPDATE")
    await chat.reply(thread.id, "")
    await chat.reply(thread.id, "A quoting reply", type=19)
    assert [message.text for message in await received(chat, handlers, thread)] == [
        "A quoting reply"
    ]


async def test_messages_outside_a_debates_thread_are_ignored(chat, handlers, thread):
    other = await chat.start_thread()
    await chat.reply(GENERAL, "In the channel")
    await chat.reply(other, "In another thread")
    assert await received(chat, handlers, thread) == []
    assert handlers.asked == [other, thread.id]


async def test_mentions_read_as_the_person_saw_them(chat, handlers, thread):
    jo = chat.mention("Jo")
    await chat.reply(thread.id, f"{jo} ask <@&{ROLE}> in <#{GENERAL}> <:bun:123> @everyone")
    await chat.reply(thread.id, f"<@{BOT}> what does {jo} mean?")
    assert [(m.text, m.to_person) for m in await received(chat, handlers, thread)] == [
        ("@Jo ask @Bakers in #general :bun: @everyone", True),
        ("what does @Jo mean?", False),
    ]


async def test_a_slow_reply_is_not_overtaken_and_holds_up_no_other_thread(chat, handlers, thread):
    other = await (await chat.brainstorm("Vans?")).thread()
    release = asyncio.Event()

    async def on_message(debate_id, message):
        if message.text == "one":
            await release.wait()
        handlers.received.append(message)
        release.set()

    handlers.on_message = on_message
    for place, text in [(thread.id, "one"), (thread.id, "two"), (other, "other")]:
        await chat.reply(place, text)
    assert [message.text for message in await received(chat, handlers, thread)] == [
        "other",
        "one",
        "two",
    ]


async def test_a_failing_handler_does_not_block_the_thread(chat, handlers, thread, caplog):
    async def fail_once(_):
        del handlers.find_debate
        raise Unavailable("store.down")

    handlers.find_debate = fail_once
    await chat.reply(thread.id, "Unlucky")
    assert await received(chat, handlers, thread) == []
    assert "store.down" in caplog.text


async def test_an_archived_thread_and_its_buttons_work_after_a_restart(bot, chat, handlers):
    async with bot() as platform:
        await chat.brainstorm("Bikes?")
        (thread,) = handlers.threads
        await platform.send(thread, PAUSE)
    await chat.archive(thread.id)
    async with bot():
        click = await chat.click(thread.id, "Sum up", user="Jo")
        await until(lambda: handlers.received)
        (message,) = await received(chat, handlers, thread)
    assert (message.id, message.thread, message.author.name) == (click.id, thread, "Jo")
    assert (message.text, bool(message.click)) == ("!bcrew end", True)
    assert "get_channel" in chat.http.calls


async def test_one_replica_takes_a_click(bot, chat, handlers, thread, platform):
    await platform.send(thread, PAUSE)
    async with bot():
        await chat.click(thread.id, "Sum up")
        await until(lambda: chat.http.calls.count("acknowledge") == 3 and handlers.received)
    assert [message.text for message in await received(chat, handlers, thread)] == ["!bcrew end"]


async def test_a_reply_that_is_being_handled_is_finished_before_exit(bot, chat, handlers):
    async def on_message(debate_id, message):
        await until(lambda: leaving)
        handlers.received.append(message)

    handlers.on_message, leaving = on_message, False
    async with bot():
        await chat.reply(await (await chat.brainstorm("Bikes?")).thread(), "Just in time")
        leaving = await until(lambda: handlers.asked)
    assert [message.text for message in handlers.received] == ["Just in time"]


async def test_people_go_by_the_name_that_the_server_shows(chat, handlers, thread):
    await chat.reply(thread.id, "One", user="Jo")
    await chat.reply(thread.id, "Two", user="Sam", member=MEMBER | {"nick": "Sam (ops)"})
    jo, sam = (message.author for message in await received(chat, handlers, thread))
    assert (jo.name, sam.name, jo.id != sam.id) == ("Jo", "Sam (ops)", True)


async def test_no_message_is_cached(platform, chat, handlers, thread):
    await chat.reply(GENERAL, "In the channel")
    await received(chat, handlers, thread)
    assert not platform._client.cached_messages
