import pytest

from bcrew.i18n import error_text
from bcrew_adapters.chat.platform import Attachment
from bcrew_engine.errors import PostRejected, ThreadGone
from standins.debates import until

RECORD = Attachment("decision.md", "# 결정\n\n@everyone https://example.com\n" * 2000)


async def test_a_file_arrives_whole_and_once_and_reopens_its_thread(platform, chat, thread):
    await chat.archive(thread.id)
    for _ in range(2):
        await platform.attach(thread, "a", RECORD)
    assert chat.files(thread.id) == [(RECORD.name, RECORD.text)]
    assert chat.pings == ["Mina"]


async def test_a_missing_attach_permission_rejects_only_the_file(platform, chat, thread):
    chat.state.permissions.remove("attach_files")
    with pytest.raises(PostRejected) as caught:
        await platform.attach(thread, "a", RECORD)
    assert "Attach Files" in error_text(caught.value)


async def test_a_file_too_large_says_where_to_get_it(platform, chat, thread):
    chat.state.file_limit = 1000
    with pytest.raises(PostRejected) as caught:
        await platform.attach(thread, "a", RECORD)
    assert "bcrew sessions export" in error_text(caught.value)


async def test_a_deleted_thread_takes_no_file(platform, chat, thread):
    await chat.delete_thread(thread.id)
    with pytest.raises(ThreadGone):
        await platform.attach(thread, "a", RECORD)


async def test_a_file_without_a_caption_is_received_and_downloaded_only_on_demand(
    chat, handlers, thread
):
    await chat.reply(thread.id, "", files={"plan.md": b"Two bikes."})
    [message] = await until(lambda: handlers.received)
    [upload] = message.uploads
    assert (upload.name, upload.size, chat.downloads) == ("plan.md", 10, 0)
    assert (await upload.fetch(100), await upload.fetch(3)) == (b"Two bikes.", b"Two")
