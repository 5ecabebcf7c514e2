import pytest

from bcrew.i18n import error_text
from bcrew_adapters.chat.platform import Attachment
from bcrew_engine.errors import PostRejected, ThreadGone

RECORD = Attachment("decision.md", "# 결정\n\n@everyone https://example.com\n" * 2000)


async def test_a_file_arrives_whole_and_once_and_reopens_its_thread(platform, chat, thread):
    await chat.archive(thread.id)
    for _ in range(2):
        await platform.attach(thread, "a", RECORD)
    assert chat.files(thread.id) == [(RECORD.name, RECORD.text)]
    assert chat.pings == ["Mina"]


async def test_a_missing_permission_is_named_and_the_thread_is_not_given_up(platform, chat, thread):
    chat.world.permissions.remove("attach_files")
    with pytest.raises(PostRejected) as caught:
        await platform.attach(thread, "a", RECORD)
    assert "Attach Files" in error_text(caught.value)


async def test_a_file_too_large_says_where_to_get_it(platform, chat, thread):
    chat.world.file_limit = 1000
    with pytest.raises(PostRejected) as caught:
        await platform.attach(thread, "a", RECORD)
    assert "bcrew sessions export" in error_text(caught.value)


async def test_a_deleted_thread_takes_no_file(platform, chat, thread):
    await chat.delete_thread(thread.id)
    with pytest.raises(ThreadGone):
        await platform.attach(thread, "a", RECORD)
