"""The whole message reaches the bot: forwards, tables, edits and clicks."""

import pytest

from bcrew_adapters.chat.platform import Button, Click, Post
from standins.slack_workspace import as_written

NEWS = "Our supplier stops <all> deliveries on 17 June."


def cell(text, **more):
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text} | more]}
    return {"type": "rich_text", "elements": [section]}


TABLE = {
    "type": "table",
    "rows": [
        [cell("Plan"), cell("Seats")],
        [{"type": "raw_text", "text": "R&D <1>"}, {"type": "raw_number", "value": 315}],
        [cell("Silver", type="link", url="https://example.com/silver"), None],
    ],
}


@pytest.mark.parametrize("comment", ["Does this change things?", ""])
async def test_a_forwarded_message_is_quoted_with_its_author(chat, handlers, thread, comment):
    await chat.forward(thread.id, NEWS, comment, files={"notice.md": b"June."})
    [message] = handlers.received
    assert (message.text, message.quoted) == (comment, f"Sam: {NEWS}")
    assert await message.uploads[0].fetch(100) == b"June."


async def test_a_forwarded_command_or_mention_calls_nobody(chat, handlers, platform):
    root = await chat.start_thread()
    await chat.reply(root, "", attachments=[{"is_share": True, "text": "!bcrew list <@U0BOT>"}])
    assert handlers.called == []


@pytest.mark.parametrize("fields", [{"attachments": [{"blocks": [TABLE]}]}, {"blocks": [TABLE]}])
async def test_pasted_cells_are_quoted_as_rows(chat, handlers, thread, fields):
    await chat.reply(thread.id, "Which plan?", **fields)
    [message] = handlers.received
    assert (message.text, message.quoted.splitlines()) == (
        "Which plan?",
        ["Plan | Seats", "R&D <1> | 315", "Silver (https://example.com/silver) | "],
    )


async def test_an_edit_is_reported_with_the_messages_id(chat, handlers, platform, thread):
    id = await chat.reply(thread.id, "We have 3 drivers.")
    other = await chat.reply(thread.id, "And a van.")
    await chat.edit_reply(thread.id, "We have 3 drivers.", "We have 13 drivers.")
    [edited] = handlers.edited
    assert (edited.id, edited.text, len(handlers.received)) == (id, "We have 13 drivers.", 2)
    assert edited.at == handlers.received[0].at
    history = await platform.history(thread, {id, other})
    assert (history.missed, history.edited) == ((), (edited,))


async def test_a_links_preview_is_neither_an_edit_nor_a_quotation(chat, handlers, platform, thread):
    reply = chat.workspace.replies[await chat.reply(thread.id, "https://example.com")]
    before = as_written(reply)
    reply.more["attachments"] = [{"from_url": reply.text, "text": "A page", "blocks": [TABLE]}]
    await chat.emit(thread.channel, chat.workspace.change(before, as_written(reply)))
    assert handlers.edited == []
    assert [it.quoted for it in (await platform.history(thread, ())).missed] == [""]


async def test_a_click_on_the_tenth_button_names_its_post_and_can_be_answered_privately(
    chat, handlers, platform, thread
):
    buttons = tuple(Button(f"R&D {n}", f"!bcrew vote {n}") for n in range(1, 11))
    post_id = await platform.send(thread, Post("7", "Vote.", buttons=buttons))
    click = await chat.click(thread.id, "R&D 10", user="Jo")
    [message] = handlers.received
    assert (message.text, message.click) == ("!bcrew vote 10", Click(post_id, "R&D 10"))
    await message.tell_privately("word " * 4000)
    assert " ".join(click.private).split() == ["word"] * 4000
    assert [post.text for post in chat.posts(thread.id)] == ["Vote."]


async def test_a_private_answer_that_slack_refuses_is_only_logged(
    chat, handlers, platform, thread, caplog
):
    await platform.send(thread, Post("7", "Go on?", buttons=(Button("Yes", "!bcrew continue"),)))
    click = await chat.click(thread.id, "Yes")
    click.responses = 5
    await handlers.received[0].tell_privately("No.")
    chat.violations.remove("a response_url used more than 5 times")
    assert "Could not answer someone privately" in caplog.text
