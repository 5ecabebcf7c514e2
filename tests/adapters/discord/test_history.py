import pytest

from bcrew_adapters.chat.surface import Attachment, Post
from bcrew_engine.errors import Unavailable
from standins.discord_http import Lost

FILE = Attachment("record.md", "# Bikes")


@pytest.mark.parametrize("webhooks", [True, False])
async def test_our_posts_are_found_by_what_they_show(chat, surface, thread, devil, webhooks):
    if not webhooks:
        chat.world.permissions.remove("manage_webhooks")
    earlier = await surface.send(thread, Post("1", "Earlier", devil))
    wanted = [Post("2", "Too slow.", devil, "opening"), Post("3", "Paused.")]
    ids = [await surface.send(thread, post) for post in wanted]
    await chat.reply(thread.id, "Paused.")
    ids.append(await surface.attach(thread, "3f", FILE))

    found = await surface.find(thread, earlier, [devil])
    assert [(it.id, it.is_speech) for it in found] == list(
        zip(ids, [True, False, False], strict=True)
    )
    assert [[it.shows(each) for each in (*wanted, FILE)] for it in found] == [
        [row == column for column in range(3)] for row in range(3)
    ]


@pytest.mark.parametrize("fault", [Lost(502), Lost()])
async def test_the_library_does_not_send_a_webhook_post_again(chat, surface, thread, devil, fault):
    chat.front.faults["execute_webhook"] = [fault]
    with pytest.raises(Unavailable):
        await surface.send(thread, Post("1", "Too slow.", devil))
    assert len(chat.posts(thread.id)) == 1


async def test_history_is_read_past_a_page_and_leaves_out_what_was_heard(chat, surface, thread):
    ids = [await chat.reply(thread.id, f"{chat.mention('Jo')} {n}", times=0) for n in range(130)]
    history = await surface.history(thread, ids[:2])
    assert [it.text for it in history.unheard] == [f"@Jo {n}" for n in range(2, 130)]
    assert history.ids > set(ids)


async def test_a_thread_that_may_not_be_read_is_not_taken_for_empty(chat, surface, thread):
    await chat.reply(thread.id, "Kept")
    for permission in ("read_message_history", "view_channel"):
        chat.world.permissions.remove(permission)
        assert (await surface.history(thread, ())).ids is None
        assert await surface.find(thread, "", []) == []
