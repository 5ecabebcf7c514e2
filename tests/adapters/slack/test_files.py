import pytest

from bcrew.i18n import error_text
from bcrew_adapters.chat.platform import Attachment
from bcrew_adapters.slack.files import may_have_token
from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable
from standins.slack import SlackServer

RECORD = Attachment("record.md", "# 자전거 <!channel> & @here\n" * 50_000)


async def test_a_file_arrives_whole_and_pings_nobody(chat, platform, thread):
    await platform.attach(thread, "7", RECORD)
    await platform.attach(thread, "8", Attachment("<!here>.md", "a\ud800"))
    assert chat.files(thread.id)[0] == (RECORD.name, RECORD.text)
    assert (len(chat.files(thread.id)), chat.pings) == (2, [])


async def test_an_upload_without_its_scope_is_rejected_with_the_fix(chat, platform, thread):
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
async def test_an_upload_error_is_temporary_only_in_an_outage(
    chat, platform, thread, step, fault, for_good
):
    chat.faults[step] = [fault]
    with pytest.raises(Unavailable) as caught:
        await platform.attach(thread, "7", RECORD)
    assert isinstance(caught.value, PostRejected) == for_good
    assert error_text(caught.value).startswith("Slack")


async def test_an_archived_channel_takes_no_file(chat, platform, thread):
    chat.workspace.channels[thread.channel].archived = True
    with pytest.raises(ThreadGone):
        await platform.attach(thread, "7", RECORD)


async def test_a_file_without_a_caption_is_received_and_downloaded_only_on_demand(
    chat, handlers, thread
):
    await chat.reply(thread.id, "", files={"plan.md": b"Two bikes."})
    [upload] = handlers.received[0].uploads
    assert (upload.name, upload.size, chat.downloads) == ("plan.md", 10, 0)
    assert (await upload.fetch(100), await upload.fetch(3)) == (b"Two bikes.", b"Two")


async def test_without_the_read_scope_the_login_page_is_not_taken_for_the_file(
    chat, handlers, thread
):
    chat.workspace.scopes.remove("files:read")
    await chat.reply(thread.id, "See this", user="Jo", files={"plan.md": b"Two bikes."})
    with pytest.raises(Unavailable) as caught:
        await handlers.received[0].uploads[0].fetch(100)
    assert all(part in error_text(caught.value) for part in ("plan.md", "files:read"))


async def test_a_file_hosted_outside_slack_is_never_requested(chat, handlers, thread):
    async with SlackServer() as elsewhere:
        files = [elsewhere.host_file("plan.md", b"Two bikes.")]
        shared = {"subtype": "file_share", "user": "U1", "ts": "2.0", "files": files}
        await chat.emit(thread.channel, shared | {"thread_ts": thread.id})
        with pytest.raises(Unavailable):
            await handlers.received[0].uploads[0].fetch(100)
    assert elsewhere.downloads == 0


@pytest.mark.parametrize(
    ("url", "trusted"),
    [
        ("https://files.slack.com/files-pri/T1-F1/a.md", True),
        ("https://slack.com/a.md", True),
        ("http://files.slack.com/a.md", False),
        ("https://files.slack.com:8443/a.md", False),
        ("https://files.slack.com.example.org/a.md", False),
        ("https://files.slack.com@example.org/a.md", False),
        ("", False),
    ],
)
def test_the_token_is_sent_only_to_slacks_own_addresses(url, trusted):
    assert may_have_token(url, "https://slack.com/api/") == trusted


async def test_a_file_in_a_shared_channel_is_looked_up_by_its_id(chat, handlers, thread):
    await chat.set_audience(thread.channel, "shared")
    await chat.reply(thread.id, "", files={"plan.md": b"Two bikes."})
    [upload] = handlers.received[0].uploads
    assert (upload.name, upload.size, await upload.fetch(100)) == ("plan.md", 10, b"Two bikes.")


async def test_a_shared_channels_file_that_may_not_be_looked_up_names_the_scope(
    chat, handlers, thread
):
    await chat.set_audience(thread.channel, "shared")
    chat.workspace.scopes.remove("files:read")
    await chat.reply(thread.id, "See this", user="Jo", files={"plan.md": b"Two bikes."})
    with pytest.raises(Unavailable) as caught:
        await handlers.received[0].uploads[0].fetch(100)
    assert "files:read" in error_text(caught.value)
