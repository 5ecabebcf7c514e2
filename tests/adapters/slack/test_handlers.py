import asyncio

import pytest

from bcrew_adapters.chat.platform import Attachment, Post
from bcrew_engine.errors import Unavailable
from standins.debates import until
from standins.slack_handlers import DEVIL
from standins.slack_workspace import BOT_USER


@pytest.fixture
def write(chat, thread):
    def write(text="Hello", **fields):
        event = {
            "ts": chat.workspace.next_ts(),
            "thread_ts": thread.id,
            "user": chat.workspace.user_id("Mina"),
            "text": text,
        }
        return chat.emit(thread.channel, {k: v for k, v in (event | fields).items() if v})

    return write


async def test_a_reply_is_received_as_typed_and_keeps_its_id(chat, handlers, thread):
    await chat.reply(thread.id, "a < b && c &lt; d", user="민아", times=2)
    first, again = handlers.received
    assert (first.text, first.author.name, first.thread) == ("a < b && c &lt; d", "민아", thread)
    assert first == again


@pytest.mark.parametrize("subtype", ["thread_broadcast", "file_share"])
async def test_broadcasts_and_captions_are_replies(handlers, write, subtype):
    await write(subtype=subtype)
    assert [message.text for message in handlers.received] == ["Hello"]


@pytest.mark.parametrize(
    "fields",
    [
        {"bot_id": "B0OTHER"},
        {"subtype": "bot_message", "user": None},
        {"user": BOT_USER},
        {"user": "USLACKBOT"},
        {"subtype": "message_changed"},
        {"subtype": "message_deleted"},
        {"subtype": "file_share", "text": None},
        {"type": "app_mention"},
        {"thread_ts": None},
        {"thread_ts": "1700000000.000001", "user": "U0STRANGER"},
    ],
    ids=str,
)
async def test_an_event_that_is_not_a_reply_is_acknowledged_and_dropped(
    chat, handlers, write, fields
):
    chat.calls.clear()
    assert await write(**fields)
    assert (handlers.received, chat.calls) == ([], [])


@pytest.mark.parametrize(
    ("text", "seen", "to_person"),
    [
        ("<@{jo}> lunch?", "@Jo lunch?", True),
        ("As <@{jo}> said", "As @Jo said", False),
        ("<@U0BOT> go on", "go on", False),
        ("Ask <@U0BOT>", "Ask @Brainstorm Crew", False),
        ("@tech why?", "@tech why?", False),
    ],
)
async def test_mentions_become_names(chat, handlers, write, text, seen, to_person):
    await write(text.format(jo=chat.workspace.user_id("Jo")))
    assert [(message.text, message.to_person) for message in handlers.received] == [
        (seen, to_person)
    ]


async def test_a_display_name_is_looked_up_until_it_is_cached(chat, handlers, thread):
    chat.calls.clear()
    chat.faults["users.info"] = ["missing_scope"]
    for _ in range(3):
        await chat.reply(thread.id, "Hi", user="Jo")
    assert [m.author.name for m in handlers.received] == [chat.workspace.user_id("Jo"), "Jo", "Jo"]
    assert chat.calls == ["users.info"] * 2


async def test_a_slow_name_does_not_hold_up_a_reply(chat, handlers, thread, monkeypatch):
    monkeypatch.setattr("bcrew_adapters.slack.client.LOOKUP_TIMEOUT_S", 0)
    await chat.reply(thread.id, "Hi", user="Jo")
    assert handlers.received[0].author.name == chat.workspace.user_id("Jo")


async def test_replies_keep_their_order_when_one_needs_a_name(chat, handlers, thread):
    authors = ["Jo", "Mina", "Sam", "Mina"]
    await asyncio.gather(*(chat.reply(thread.id, "Hi", user=author) for author in authors))
    assert [message.author.name for message in handlers.received] == authors


async def test_a_reply_is_acknowledged_in_time_even_if_the_store_is_slow(
    handlers, write, monkeypatch
):
    monkeypatch.setattr("bcrew_adapters.slack.handlers.ACK_WITHIN_S", 0.01)
    handlers.store_is_up.clear()
    assert await write()
    handlers.store_is_up.set()
    assert len(await until(lambda: handlers.received)) == 1


async def test_a_reply_that_cannot_be_stored_is_left_for_slack_to_resend(chat, handlers, write):
    handlers.failure, chat.ack_deadline_s = Unavailable("store.down"), 0.3
    assert not await write(ts="1800000001.000001")
    chat.violations.remove("events_api not acknowledged in time")
    handlers.failure, chat.ack_deadline_s = None, 3
    assert await write(ts="1800000001.000001")
    assert len(handlers.received) == 1


async def test_two_people_are_told_apart(chat, handlers, thread):
    await chat.reply(thread.id, "Yes", user="Mina")
    await chat.reply(thread.id, "No", user="Jo")
    mina, jo = (message.author for message in handlers.received)
    assert (mina, jo.name) == (handlers.debates[thread].opener, "Jo")
    assert mina.id != jo.id


async def test_without_display_names_the_opener_keeps_one_name(chat, handlers, platform):
    chat.workspace.scopes.remove("users:read")
    await chat.brainstorm("Bicycles?")
    [(thread, opened)] = (await until(lambda: handlers.debates)).items()
    await chat.reply(thread.id, "Hi")
    assert (opened.opener.name, handlers.received[0].author.name) == ("mina", "mina")
    assert "users.info" not in chat.calls


async def test_a_deleted_reply_is_reported(chat, handlers, thread):
    await chat.reply(thread.id, "Oops")
    await chat.delete_reply(thread.id, "Oops")
    assert (handlers.deleted, handlers.closed) == ([(thread, handlers.received[0].id)], [])


async def test_a_reply_that_an_admin_hides_is_reported_as_deleted(chat, handlers, thread):
    before = {"ts": await chat.reply(thread.id, "Oops"), "thread_ts": thread.id}
    stone = {"ts": before["ts"], "subtype": "tombstone"}
    await chat.emit(thread.channel, chat.workspace.change(before, stone))
    assert (handlers.deleted, handlers.closed) == ([(thread, before["ts"])], [])


async def test_a_deletion_does_not_overtake_its_reply(chat, handlers, thread, monkeypatch):
    monkeypatch.setattr("bcrew_adapters.slack.handlers.ACK_WITHIN_S", 0.01)
    handlers.store_is_up.clear()
    await chat.reply(thread.id, "Oops")
    await chat.delete_reply(thread.id, "Oops")
    assert handlers.deleted == []
    handlers.store_is_up.set()
    await until(lambda: handlers.received and handlers.deleted)


@pytest.mark.parametrize("replies", [0, 1])
@pytest.mark.parametrize("deed", ["delete_thread", "lock"])
async def test_a_deleted_or_locked_thread_is_reported_as_closed(
    chat, handlers, thread, deed, replies
):
    for _ in range(replies):
        await chat.reply(thread.id, "Hi")
    await getattr(chat, deed)(thread.id)
    assert (handlers.closed, handlers.deleted) == ([thread], [])


async def test_a_deletion_event_without_the_previous_message_is_handled(chat, handlers, thread):
    event = {"subtype": "message_deleted", "deleted_ts": thread.id, "previous_message": []}
    assert await chat.emit(thread.channel, event)
    assert handlers.closed == [thread]


async def test_edits_and_deletions_elsewhere_change_nothing(chat, handlers, thread, caplog):
    reply = {"ts": "1.2", "thread_ts": thread.id, "user": "U1", "text": "!bcrew end"}
    chat.calls.clear()
    for event in (
        chat.workspace.change(reply, reply | {"text": "!bcrew pause", "thread_ts": "1.1"}),
        chat.workspace.deletion(reply | {"thread_ts": "1.1"}),
        chat.workspace.deletion({"ts": "1.1", "user": "U1"}),
    ):
        assert await chat.emit(thread.channel, event)
    assert (handlers.received, handlers.deleted, handlers.closed, chat.calls, caplog.text) == (
        [],
        [],
        [],
        [],
        "",
    )


async def test_the_bots_own_actions_are_not_received_as_input(chat, handlers, platform, thread):
    for post in (Post("1", "!bcrew end"), Post("2", "!bcrew end", DEVIL)):
        post_id = await platform.send(thread, post)
        await platform.edit(thread, post_id, post)
        await platform.delete(thread, post_id)
    await platform.attach(thread, "3", Attachment("record.md", "!bcrew end"))
    await platform.update_first_post(handlers.debates[thread], "Done.")
    await chat.reply(thread.id, "Last")
    assert ([message.text for message in handlers.received], handlers.deleted, handlers.closed) == (
        ["Last"],
        [],
        [],
    )
