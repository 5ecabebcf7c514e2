"""The parts of a message besides its text: Reply, forwards, edits and buttons."""

from datetime import timedelta

import pytest

from bcrew_adapters.chat.platform import Button, Click, Post
from bcrew_engine.debate.events import now
from standins.debates import until
from standins.discord_state import Refusal


async def heard(handlers, count):
    await until(lambda: len(handlers.received) >= count)
    return handlers.received


async def test_a_reply_on_our_post_names_it_and_is_no_mention(
    chat, handlers, platform, thread, devil
):
    await platform.send(thread, Post("1", "Too slow.", devil))
    await platform.send(thread, Post("2", "Paused."))
    for post in chat.posts(thread.id):
        await chat.reply_to(thread.id, post, "Why do you say so?")
    assert [(it.reply_to, it.to_bot, it.to_person) for it in await heard(handlers, 2)] == [
        (post.id, False, False) for post in chat.posts(thread.id)
    ]


async def test_a_reply_on_a_colleagues_message_is_theirs_unless_it_asks_the_bot(
    chat, handlers, thread
):
    jos = await chat.reply(thread.id, f"{chat.mention('Sam')} vans cost 12.", user="Jo")
    await chat.reply_to(thread.id, jos, "Really?")
    await chat.reply_to(thread.id, jos, "I meant 13.", user="Jo")
    await chat.reply_to(thread.id, jos, f"{chat.mention_bot()} is this right?")
    assert [(it.to_person, it.reply_to, it.quoted) for it in (await heard(handlers, 4))[1:]] == [
        (True, "", ""),
        (False, "", ""),
        (False, "", "@Sam vans cost 12."),
    ]


@pytest.mark.parametrize("comment", ["", "Does this change things?"])
async def test_a_forwarded_message_comes_with_its_files(chat, handlers, thread, comment):
    text = f"{chat.mention_bot()} Our supplier stops deliveries on 17 June."
    await chat.forward(thread.id, text, comment, files={"notice.txt": b"17 June"})
    (message,) = await heard(handlers, 1)
    assert (message.text, message.to_bot) == (comment, False)
    assert message.quoted == "@Bcrew Our supplier stops deliveries on 17 June."
    assert await message.uploads[0].fetch(99) == b"17 June"


async def test_a_leading_mention_goes_and_a_links_address_stays(chat, handlers, thread):
    link = "See [the survey](https://example.com/survey/2026)."
    await chat.reply(thread.id, f"{chat.mention_bot()} !bcrew export")
    await chat.reply(thread.id, link, embeds=[{"type": "link", "title": "A preview"}])
    assert [(it.text, it.to_bot, it.quoted) for it in await heard(handlers, 2)] == [
        ("!bcrew export", True, ""),
        (link, False, ""),
    ]
    assert handlers.calls == []


async def test_an_edit_is_heard_but_a_preview_or_our_own_edit_is_not(
    chat, handlers, platform, thread
):
    await chat.reply(thread.id, "A preview has arrived", event="MESSAGE_UPDATE")
    await platform.edit(thread, await platform.send(thread, Post("1", "A")), Post("1", "B"))
    id = await chat.reply(thread.id, "We have 3 drivers.")
    await chat.edit_reply(thread.id, "We have 3 drivers.", "We have 13 drivers.")
    (edit,) = await until(lambda: handlers.edited)
    assert (edit.id, edit.text, edit.at) == (id, "We have 13 drivers.", handlers.received[0].at)
    assert abs(now() - edit.at) < timedelta(hours=1)


async def test_history_has_the_edits_of_stored_messages(chat, platform, thread):
    known = [await chat.reply(thread.id, text) for text in ("3 drivers", "2 vans")]
    await chat.reply(thread.id, "1 bike")
    await chat.edit_reply(thread.id, "3 drivers", "13 drivers", times=0)
    await chat.edit_reply(thread.id, "1 bike", "11 bikes", times=0)
    history = await platform.history(thread, known)
    assert [it.text for it in history.edited] == ["13 drivers"]
    assert [it.text for it in history.missed] == ["11 bikes"]


async def test_the_message_that_a_thread_hangs_from_can_be_edited_and_deleted(
    chat, handlers, platform
):
    id = await chat.start_thread("3 vans?")
    await chat.reply(id, chat.mention_bot())
    thread = (await until(lambda: handlers.calls))[0].thread
    handlers.threads.append(thread)
    await chat.edit_reply(id, "3 vans?", "13 vans?")
    history = await platform.history(thread, [id])
    assert ([it.text for it in history.edited], id in history.ids) == (["13 vans?"], True)
    await chat.delete_reply(id, "13 vans?")
    assert await until(lambda: handlers.deleted) == [(thread, id)]
    assert [it.text for it in handlers.edited] == ["13 vans?"]
    assert id not in (await platform.history(thread, [id])).ids
    assert [it.text for it in await platform.read_thread(thread, 9)] == [""]


@pytest.mark.parametrize("as_agent", [False, True])
async def test_ten_buttons_can_be_clicked_replaced_and_removed(
    chat, handlers, platform, thread, devil, as_agent
):
    agent = devil if as_agent else None
    buttons = tuple(Button(f"Option {n}", f"!bcrew vote {n}") for n in range(10))
    id = await platform.send(thread, Post("1", "Vote", agent, buttons=buttons))
    (post,) = chat.posts(thread.id)
    click = await chat.click(thread.id, "Option 7")
    (message,) = await heard(handlers, 1)
    assert (message.text, message.click) == ("!bcrew vote 7", Click(post.id, "Option 7"))

    chat.http.faults["follow_up"] = [Refusal(401, 50027, "Invalid Webhook Token")]
    for text in ("Lost", "Counted."):
        await message.tell_privately(text)
    assert click.private == ["Counted."]

    await platform.edit(thread, id, Post("1", "Vote", agent, buttons=buttons[:1]))
    assert post.buttons == ["Option 0"]
    await platform.edit(thread, id, Post("1", "Closed", agent))
    assert post.buttons == []
