import pytest

from bcrew.i18n import error_text
from bcrew_adapters.chat.platform import Attachment
from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable

RECORD = Attachment("record.md", "# 자전거 <!channel> & @here\n" * 50_000)


async def test_a_file_arrives_whole_and_pings_nobody(chat, platform, thread):
    await platform.attach(thread, "7", RECORD)
    await platform.attach(thread, "8", Attachment("<!here>.md", "a\ud800"))
    assert chat.files(thread.id)[0] == (RECORD.name, RECORD.text)
    assert (len(chat.files(thread.id)), chat.pings) == (2, [])


async def test_without_the_scope_the_fix_is_named(chat, platform, thread):
    chat.workspace.scopes.remove("files:write")
    with pytest.raises(PostRejected) as caught:
        await platform.attach(thread, "7", RECORD)
    assert "add the files:write scope" in error_text(caught.value)

    chat.workspace.scopes.add("files:write")
    await platform.attach(thread, "7", RECORD)
    assert chat.files(thread.id)


async def test_a_blocked_upload_host_does_not_stall_the_debate(chat, platform, thread):
    chat.workspace.upload_url = f"{chat.url}/blocked"
    with pytest.raises(PostRejected) as caught:
        await platform.attach(thread, "7", RECORD)
    assert "files.slack.com" in error_text(caught.value)


@pytest.mark.parametrize("step", ["files.getUploadURLExternal", "files.completeUploadExternal"])
@pytest.mark.parametrize(
    ("fault", "for_good"),
    [
        ("file_uploads_disabled", True),
        ("unheard_of", True),
        ("internal_error", False),
        (503, False),
    ],
)
async def test_only_an_outage_is_worth_another_try(chat, platform, thread, step, fault, for_good):
    chat.faults[step] = [fault]
    with pytest.raises(Unavailable) as caught:
        await platform.attach(thread, "7", RECORD)
    assert isinstance(caught.value, PostRejected) == for_good
    assert error_text(caught.value).startswith("Slack")


async def test_an_archived_channel_takes_no_file(chat, platform, thread):
    chat.workspace.channels[thread.channel].archived = True
    with pytest.raises(ThreadGone):
        await platform.attach(thread, "7", RECORD)
