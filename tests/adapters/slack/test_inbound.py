import asyncio

import pytest

from bcrew_adapters.slack import inbound, people
from bcrew_engine.errors import Unavailable
from standins.slack import until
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


async def test_a_reply_is_heard_as_typed_and_keeps_its_id(chat, desk, thread):
    await chat.reply(thread.id, "a < b && c &lt; d", user="민아", times=2)
    first, again = desk.heard
    assert (first.text, first.author.name, first.thread) == ("a < b && c &lt; d", "민아", thread)
    assert first == again


@pytest.mark.parametrize("subtype", ["thread_broadcast", "file_share"])
async def test_broadcasts_and_captions_are_replies(desk, write, subtype):
    await write(subtype=subtype)
    assert [message.text for message in desk.heard] == ["Hello"]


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
async def test_anything_else_is_acknowledged_and_dropped(chat, desk, write, fields):
    chat.calls.clear()
    assert await write(**fields)
    assert (desk.heard, chat.calls) == ([], [])


@pytest.mark.parametrize(
    ("text", "seen", "to_person"),
    [
        ("<@{jo}> lunch?", "@Jo lunch?", True),
        ("As <@{jo}> said", "As @Jo said", False),
        ("<@U0BOT> go on", "@Brainstorm Crew go on", False),
        ("@tech why?", "@tech why?", False),
    ],
)
async def test_mentions_become_names(chat, desk, write, text, seen, to_person):
    await write(text.format(jo=chat.workspace.user_id("Jo")))
    assert [(message.text, message.to_person) for message in desk.heard] == [(seen, to_person)]


async def test_a_name_is_asked_for_until_it_is_known(chat, desk, thread):
    chat.calls.clear()
    chat.faults["users.info"] = ["missing_scope"]
    for _ in range(3):
        await chat.reply(thread.id, "Hi", user="Jo")
    assert [m.author.name for m in desk.heard] == [chat.workspace.user_id("Jo"), "Jo", "Jo"]
    assert chat.calls == ["users.info"] * 2


async def test_a_slow_name_does_not_hold_up_a_reply(chat, desk, thread, monkeypatch):
    monkeypatch.setattr(people, "LOOKUP_TIMEOUT_S", 0)
    await chat.reply(thread.id, "Hi", user="Jo")
    assert desk.heard[0].author.name == chat.workspace.user_id("Jo")


async def test_replies_keep_their_order_when_one_needs_a_name(chat, desk, thread):
    authors = ["Jo", "Mina", "Sam", "Mina"]
    await asyncio.gather(*(chat.reply(thread.id, "Hi", user=author) for author in authors))
    assert [message.author.name for message in desk.heard] == authors


async def test_a_slow_store_does_not_miss_the_deadline(desk, write, monkeypatch):
    monkeypatch.setattr(inbound, "ACK_WITHIN_S", 0.01)
    desk.store_is_up.clear()
    assert await write()
    desk.store_is_up.set()
    assert len(await until(lambda: desk.heard)) == 1


async def test_a_reply_that_cannot_be_stored_is_left_for_slack_to_resend(chat, desk, write):
    desk.failure, chat.ack_deadline_s = Unavailable("store.down"), 0.3
    assert not await write(ts="1800000001.000001")
    chat.violations.remove("events_api not acknowledged in time")
    desk.failure, chat.ack_deadline_s = None, 3
    assert await write(ts="1800000001.000001")
    assert len(desk.heard) == 1
