import pytest

from bcrew_adapters.chat.platform import Attachment, Post
from bcrew_engine.errors import Unavailable
from standins.slack_handlers import DEVIL

FILE = Attachment("record.md", "# Bikes")


async def test_our_posts_are_found_by_their_keys_and_can_be_deleted(chat, platform, thread):
    chat.workspace.page_size = 2
    earlier = await platform.send(thread, Post("1", "Same", DEVIL))
    wanted = [Post("2", "Same", DEVIL), Post("2.1", "Same")]
    ids = [await platform.send(thread, post) for post in wanted]
    await chat.reply(thread.id, "Same")
    ids.append(await platform.attach(thread, "3f", FILE))

    found = await platform.find_own_posts(thread, earlier, [DEVIL])
    assert [it.id for it in found] == ids
    assert [[it.matches(each) for each in (*wanted, FILE)] for it in found] == [
        [row == column for column in range(3)] for row in range(3)
    ]
    for post_id in ids * 2:
        await platform.delete(thread, post_id)
    assert (len(chat.posts(thread.id)), chat.files(thread.id)) == (1, [])


async def test_history_reads_every_page_and_leaves_out_known_messages(chat, platform, thread):
    chat.workspace.page_size = 2
    await platform.attach(thread, "1f", FILE)
    ids = [await chat.reply(thread.id, f"a < {n}", times=0) for n in range(5)]
    history = await platform.history(thread, ids[:2])
    assert [(it.author.name, it.text) for it in history.missed] == [
        ("Mina", f"a < {n}") for n in range(2, 5)
    ]
    assert history.ids > set(ids)


async def test_an_unreadable_thread_is_not_reported_as_empty(chat, platform, thread):
    chat.faults["conversations.replies"] = ["internal_error", "missing_scope"]
    with pytest.raises(Unavailable):
        await platform.history(thread, ())
    assert (await platform.history(thread, ())).ids is None
