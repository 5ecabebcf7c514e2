import pytest

from bcrew_adapters.chat.platform import Attachment, Post
from bcrew_engine.errors import Unavailable
from standins.discord_http import Lost

FILE = Attachment("record.md", "# Bikes")


@pytest.mark.parametrize("webhooks", [True, False])
async def test_our_posts_are_found_by_their_text(chat, platform, thread, devil, webhooks):
    if not webhooks:
        chat.state.permissions.remove("manage_webhooks")
    earlier = await platform.send(thread, Post("1", "Earlier", devil))
    wanted = [Post("2", "Too slow.", devil, "opening"), Post("3", "Paused.")]
    ids = [await platform.send(thread, post) for post in wanted]
    await chat.reply(thread.id, "Paused.")
    ids.append(await platform.attach(thread, "3f", FILE))

    found = await platform.find_own_posts(thread, earlier, [devil])
    assert [(it.id, it.is_speech) for it in found] == list(
        zip(ids, [True, False, False], strict=True)
    )
    assert [[it.matches(each) for each in (*wanted, FILE)] for it in found] == [
        [row == column for column in range(3)] for row in range(3)
    ]


@pytest.mark.parametrize("fault", [Lost(502), Lost()])
async def test_the_library_does_not_send_a_webhook_post_again(chat, platform, thread, devil, fault):
    chat.http.faults["execute_webhook"] = [fault]
    with pytest.raises(Unavailable):
        await platform.send(thread, Post("1", "Too slow.", devil))
    assert len(chat.posts(thread.id)) == 1


async def test_history_reads_every_page_and_leaves_out_known_messages(chat, platform, thread):
    ids = [await chat.reply(thread.id, f"{chat.mention('Jo')} {n}", times=0) for n in range(130)]
    history = await platform.history(thread, ids[:2])
    assert [it.text for it in history.missed] == [f"@Jo {n}" for n in range(2, 130)]
    assert history.ids > set(ids)


async def test_an_unreadable_thread_is_not_reported_as_empty(chat, platform, thread):
    await chat.reply(thread.id, "Kept")
    for permission in ("read_message_history", "view_channel"):
        chat.state.permissions.remove(permission)
        assert (await platform.history(thread, ())).ids is None
        assert await platform.find_own_posts(thread, "", []) == []
