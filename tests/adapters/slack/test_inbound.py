import asyncio

import pytest

from bcrew_adapters.chat.surface import Attachment, Post
from bcrew_adapters.slack import inbound, people
from bcrew_engine.errors import Unavailable
from standins.slack import until
from standins.slack_desk import DEVIL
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


async def test_two_people_are_told_apart(chat, desk, thread):
    await chat.reply(thread.id, "Yes", user="Mina")
    await chat.reply(thread.id, "No", user="Jo")
    mina, jo = (message.author for message in desk.heard)
    assert (mina, jo.name) == (desk.debates[thread].opener, "Jo")
    assert mina.id != jo.id


async def test_without_display_names_the_opener_keeps_one_name(chat, desk, surface):
    chat.workspace.scopes.remove("users:read")
    await chat.brainstorm("Bicycles?")
    [(thread, opened)] = (await until(lambda: desk.debates)).items()
    await chat.reply(thread.id, "Hi")
    assert (opened.opener.name, desk.heard[0].author.name) == ("mina", "mina")
    assert "users.info" not in chat.calls


async def test_a_deleted_reply_is_unsaid(chat, desk, thread):
    await chat.reply(thread.id, "Oops")
    await chat.delete_reply(thread.id, "Oops")
    assert (desk.unsaid, desk.lost) == ([(thread, desk.heard[0].id)], [])


async def test_a_reply_that_an_admin_hides_is_unsaid(chat, desk, thread):
    before = {"ts": await chat.reply(thread.id, "Oops"), "thread_ts": thread.id}
    stone = {"ts": before["ts"], "subtype": "tombstone"}
    await chat.emit(thread.channel, chat.workspace.change(before, stone))
    assert (desk.unsaid, desk.lost) == ([(thread, before["ts"])], [])


async def test_a_deletion_does_not_overtake_its_reply(chat, desk, thread, monkeypatch):
    monkeypatch.setattr(inbound, "ACK_WITHIN_S", 0.01)
    desk.store_is_up.clear()
    await chat.reply(thread.id, "Oops")
    await chat.delete_reply(thread.id, "Oops")
    assert desk.unsaid == []
    desk.store_is_up.set()
    await until(lambda: desk.heard and desk.unsaid)


@pytest.mark.parametrize("replies", [0, 1])
@pytest.mark.parametrize("deed", ["delete_thread", "lock"])
async def test_a_deleted_or_locked_thread_is_lost(chat, desk, thread, deed, replies):
    for _ in range(replies):
        await chat.reply(thread.id, "Hi")
    await getattr(chat, deed)(thread.id)
    assert (desk.lost, desk.unsaid) == ([thread], [])


async def test_a_deletion_that_describes_nothing_is_understood(chat, desk, thread):
    event = {"subtype": "message_deleted", "deleted_ts": thread.id, "previous_message": []}
    assert await chat.emit(thread.channel, event)
    assert desk.lost == [thread]


async def test_edits_and_deletions_elsewhere_change_nothing(chat, desk, thread, caplog):
    reply = {"ts": "1.2", "thread_ts": thread.id, "user": "U1", "text": "!bcrew end"}
    chat.calls.clear()
    for event in (
        chat.workspace.change(reply, reply | {"text": "!bcrew pause"}),
        chat.workspace.deletion(reply | {"thread_ts": "1.1"}),
        chat.workspace.deletion({"ts": "1.1", "user": "U1"}),
    ):
        assert await chat.emit(thread.channel, event)
    assert (desk.heard, desk.unsaid, desk.lost, chat.calls, caplog.text) == ([], [], [], [], "")


async def test_nothing_that_we_do_comes_back_as_input(chat, desk, surface, thread):
    for post in (Post("1", "!bcrew end"), Post("2", "!bcrew end", DEVIL)):
        post_id = await surface.send(thread, post)
        await surface.edit(thread, post_id, post)
        await surface.delete(thread, post_id)
    await surface.attach(thread, "3", Attachment("record.md", "!bcrew end"))
    await surface.headline(desk.debates[thread], "Done.")
    await chat.reply(thread.id, "Last")
    assert ([message.text for message in desk.heard], desk.unsaid, desk.lost) == (["Last"], [], [])
