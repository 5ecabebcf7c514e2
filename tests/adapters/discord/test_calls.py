"""Calling the bot where no debate is, and what it can then do there."""

import pytest

from bcrew_adapters.chat.platform import Button, Click, Place, Post
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Thread
from standins.debates import until
from standins.discord_http import Lost
from standins.discord_state import BOT_ROLE, BOT_USER, FORUM, GENERAL, GUILD, ROLE, Refusal

pytestmark = pytest.mark.usefixtures("platform")


@pytest.fixture
def call(chat, handlers):
    """Mention the bot in a channel or a thread, and return what the handlers got."""

    async def call(where=GENERAL, text="settle this"):
        id = await chat.reply(where, f"{chat.mention_bot()} {text}")
        return await until(lambda: next((it for it in handlers.calls if it.id == id), None))

    return call


async def test_mentions_and_commands_are_calls_and_other_messages_cost_nothing(
    chat, handlers, call
):
    chat.http.calls.clear()
    thread = await chat.start_thread()
    for place in (GENERAL, thread):
        await chat.reply(place, f"<@&{ROLE}> {chat.mention('Jo')} @everyone lunch?")
        await chat.reply(place, f"{chat.mention_bot()} hi", author=BOT_USER | {"id": "7"})
        for text in (f"<@&{BOT_ROLE}>, vans?", f"Ask {chat.mention_bot()}", "!bcrew list"):
            await chat.reply(place, text)
        await call(place, "")
    heard = [("vans?", True), ("Ask @Bcrew", True), ("!bcrew list", False), ("", True)]
    assert [(it.where, it.text, it.to_bot) for it in handlers.calls] == [
        (where, *it) for where in ("channel", "thread") for it in heard
    ]
    assert chat.http.calls == []


async def test_a_call_in_a_channel_gets_one_thread_under_it(chat, platform, call, devil):
    message = await call()
    assert message.thread == Thread(
        platform="discord", workspace=GUILD, channel=GENERAL, id=message.id
    )
    assert chat.posts(message.id) == []
    chat.http.faults["create_thread_from"] = [Lost(502)]
    for title in ("🚲" * 200, "Again"):
        await platform.open_thread(message, title)
    await platform.send(message.thread, Post("1", "No.", devil))
    await platform.acknowledge(message)
    assert chat.state.channels[message.id].name == "🚲" * 49 + "…"
    assert [(post.name, post.text) for post in chat.posts(message.id)] == [("😈 Devil", "No.")]
    await until(lambda: list(chat.reactions(message.id).values()) == [["👀"]])


@pytest.mark.parametrize(
    ("in_thread", "permission", "name"),
    [
        (False, "create_public_threads", "Create Public Threads"),
        (False, "view_channel", "View Channel"),
        (True, "send_messages_in_threads", "Send Messages in Threads"),
    ],
)
async def test_a_missing_permission_is_named(chat, platform, call, in_thread, permission, name):
    message = await call(await chat.start_thread() if in_thread else GENERAL)
    chat.state.channels[GENERAL].denied.add(permission)
    with pytest.raises(BadInput) as refused:
        await platform.open_thread(message, "Vans?")
    assert refused.value.facts == {"names": name}


async def test_a_locked_thread_and_a_deleted_call_are_refused(chat, platform, call):
    locked, deleted = await call(await chat.start_thread()), await call(text="oops")
    await chat.archive(locked.thread.id, lock=True)
    await chat.delete_reply(GENERAL, f"{chat.mention_bot()} oops")
    for message, code in ((locked, "discord.thread_locked"), (deleted, "discord.message_gone")):
        with pytest.raises(BadInput) as refused:
            await platform.open_thread(message, "Vans?")
        assert refused.value.code == code


@pytest.mark.parametrize("kind", [{}, {"channel": FORUM}, {"private": True}])
async def test_peoples_thread_is_read_and_joined(chat, platform, call, devil, kind):
    id = await chat.start_thread("Vans or bikes?", user="Jo", **kind)
    card = {"type": "rich", "title": "Fuel", "fields": [{"name": "Price", "value": "2"}]}
    await chat.reply(id, "", author=BOT_USER | {"id": "7", "username": "Pump"}, embeds=[card])
    await chat.reply(id, "A new name", type=4)
    message = await call(id)
    chat.state.permissions.remove("create_public_threads")
    await platform.open_thread(message, "Another title")
    await platform.send(message.thread, Post("1", "Ours", devil))
    await platform.send(message.thread, Post("2", "Ours too"))

    read = await platform.read_thread(message.thread, 200)
    assert [(it.author.name, it.text, it.quoted) for it in read] == [
        ("Jo", "Vans or bikes?", ""),
        ("Pump", "", "Fuel\nPrice: 2"),
        ("Mina", "settle this", ""),
    ]
    assert [post.name for post in chat.posts(id)] == ["😈 Devil", None]
    assert chat.state.channels[id].name == "Lunch"


async def test_only_the_newest_messages_of_a_long_thread_are_read(chat, platform, call):
    id = await chat.start_thread()
    message = await call(id)
    for n in range(450):
        await chat.reply(id, str(n), times=0)
    read = await platform.read_thread(message.thread, 150)
    assert [it.text for it in read] == [str(n) for n in range(300, 450)]
    assert chat.http.calls.count("list_messages") == 2


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("permission", ["read_message_history", "view_channel"])
async def test_an_unreadable_thread_is_refused(chat, platform, call, in_thread, permission):
    message = await call(await chat.start_thread() if in_thread else GENERAL)
    assert (await platform.read_thread(message.thread, 9))[-1].text == "settle this"
    chat.state.permissions.remove(permission)
    with pytest.raises(BadInput) as refused:
        await platform.read_thread(message.thread, 9)
    assert refused.value.code == "discord.cannot_read"


async def test_a_response_goes_where_the_call_was_written(chat, platform, call):
    text = "[Bikes](https://example.com/1)"
    (post,) = platform.fit(Post("same", text))
    first, second, inside = await call(), await call(), await call(await chat.start_thread())
    for message in (first, second, inside):
        await platform.respond(message, post)
    shown = chat.answers_to(first.id) + chat.answers_to(second.id) + chat.posts(inside.thread.id)
    assert [it.content for it in shown] == [text] * 3
    assert (first.id in chat.state.channels, chat.pings) == (False, [])


async def test_a_response_needs_no_permission_to_read_history(chat, platform, call):
    chat.state.permissions.remove("read_message_history")
    await platform.respond(await call(), Post("1", "Hello"))
    assert [it.text for it in chat.posts(GENERAL)] == ["Hello"]


async def test_a_button_on_a_response_in_a_channel_is_a_call(chat, handlers, platform, call):
    message = await call()
    await platform.respond(message, Post("1", "Set.", buttons=(Button("Undo", "!bcrew undo"),)))
    await chat.click(message.id, "Undo")
    (_, click) = await until(lambda: handlers.calls[1:] and handlers.calls)
    (post,) = chat.answers_to(message.id)
    assert (click.text, click.where, click.click) == (
        "!bcrew undo",
        "channel",
        Click(post.id, "Undo"),
    )
    await platform.edit(click.thread, post.id, Post("1", "Undone."))
    assert (post.text, post.buttons) == ("Undone.", [])


async def test_the_menu_passes_on_the_chosen_message(chat, handlers, platform):
    id = await chat.say("Vans?", user="Jo", files={"costs.txt": b"12"})
    assert (await chat.use_menu(id, user="Sam")).private == []
    (use,) = handlers.calls
    assert (use.where, use.thread.id, use.author.name, use.text) == ("menu", id, "Sam", "Vans?")
    assert (use.id != id, await use.uploads[0].fetch(9)) == (True, b"12")
    await platform.respond(use, Post("1", "Before"))
    await platform.open_thread(use, "Vans?")
    await platform.respond(use, Post("2", "After"))
    assert [it.text for it in chat.answers_to(id) + chat.posts(id)] == ["Before", "After"]


async def test_the_menu_is_answered_privately_by_one_replica(bot, chat, handlers):
    async def on_call(message):
        await message.tell_privately("**No** @everyone")

    handlers.on_call = on_call
    async with bot():
        use = await chat.use_menu(await chat.start_thread(channel=FORUM))
        await until(lambda: chat.http.calls.count("acknowledge") == 2)
    assert (use.private, chat.pings) == (["**No** @everyone"], [])


async def test_a_replica_that_is_told_of_no_such_use_of_the_menu_does_nothing(bot, chat, handlers):
    async with bot():
        chat.http.faults["acknowledge"] = [Refusal(404, 10062, "Unknown interaction")]
        await chat.use_menu(await chat.say("Vans?"))
    assert len(handlers.calls) == 1


async def test_the_menu_on_a_message_whose_thread_has_a_debate_goes_to_it(chat, handlers, call):
    id = await chat.start_thread("Vans?")
    handlers.threads.append((await call(id)).thread)
    await chat.use_menu(id)
    assert [(it.where, it.text) for it in handlers.received] == [("menu", "Vans?")]


async def test_the_menu_in_a_private_thread_without_the_bot_says_so(chat, handlers, platform):
    await chat.use_menu(await chat.start_thread(private=True))
    with pytest.raises(BadInput) as refused:
        await platform.open_thread(handlers.calls[0], "Vans?")
    assert refused.value.code == "discord.not_in_thread"


async def test_a_direct_message_is_its_own_thread(chat, handlers, platform, devil):
    id = await chat.direct("Should I move?")
    (message,) = await until(lambda: handlers.calls)
    thread = message.thread
    assert (thread.workspace, thread.channel, thread.id) == (f"dm{id}", id, id)
    await platform.open_thread(message, "Move?")
    await platform.send(thread, Post("1", "No.", devil, buttons=(Button("End", "!bcrew end"),)))
    assert [it.text for it in chat.posts(id)] == ["**😈 Devil**\nNo."]

    handlers.threads.append(thread)
    await chat.direct("Why?")
    await chat.click(id, "End")
    await chat.edit_reply(id, "Why?", "Why not?")
    await chat.delete_reply(id, "Why not?")
    await until(lambda: handlers.deleted)
    heard = [message, *handlers.received, *handlers.edited]
    assert [it.text for it in heard] == ["Should I move?", "Why?", "!bcrew end", "Why not?"]
    assert {it.where for it in heard} == {"direct"}


async def test_a_long_direct_message_is_read_from_its_end(chat, handlers, platform, monkeypatch):
    monkeypatch.setattr("bcrew_adapters.discord.history._MAX_MESSAGES", 3)
    for n in range(6):
        await chat.direct(str(n))
    thread = (await until(lambda: handlers.calls))[0].thread
    post_id = await platform.send(thread, Post("1", "Welcome"))
    history = await platform.history(thread, ())
    assert ([it.text for it in history.missed], history.ids) == (["4", "5"], None)
    assert [it.id for it in await platform.find_own_posts(thread, "", [])] == [post_id]


async def test_a_commands_word_is_answered_privately_also_in_a_thread(chat, handlers):
    for place in (GENERAL, await chat.start_thread()):
        answer = await chat.brainstorm("list", channel=place)
        assert answer.private == ["[Bikes](https://example.com/1) @everyone"]
    assert {it.place for it in handlers.slash_commands} == {Place("discord", GUILD, GENERAL)}
    assert (handlers.threads, chat.pings) == ([], [])


async def test_a_called_debate_has_a_link_and_keeps_its_first_post(
    chat, handlers, platform, thread
):
    (opened,) = handlers.opened
    first = opened.first_post_id
    assert platform.link(opened) == f"https://discord.com/channels/{GUILD}/{thread.id}/{first}"
    direct = Thread(platform="discord", workspace="dm5", channel="5", id="5")
    private = opened.model_copy(update={"thread": direct})
    assert platform.link(private) == f"https://discord.com/channels/@me/5/{first}"
    await platform.update_first_post(opened.model_copy(update={"called_by": "1"}), "Bikes.")
    assert "edit_message" not in chat.http.calls
