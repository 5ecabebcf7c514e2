import pytest

from bcrew.i18n import error_text
from bcrew_adapters.slack.handlers import may_have_token
from bcrew_engine.errors import Unavailable
from standins.slack import SlackServer


async def test_a_file_without_text_is_heard_and_fetched_only_when_asked(chat, handlers, thread):
    await chat.reply(thread.id, "", files={"plan.md": b"Two bikes."})
    [upload] = handlers.heard[0].uploads
    assert (upload.name, upload.size, chat.downloads) == ("plan.md", 10, 0)
    assert (await upload.fetch(100), await upload.fetch(3)) == (b"Two bikes.", b"Two")


async def test_without_the_scope_the_login_page_is_not_read(chat, handlers, thread):
    chat.workspace.scopes.remove("files:read")
    await chat.reply(thread.id, "See this", user="Jo", files={"plan.md": b"Two bikes."})
    with pytest.raises(Unavailable) as caught:
        await handlers.heard[0].uploads[0].fetch(100)
    assert all(part in error_text(caught.value) for part in ("plan.md", "files:read"))


async def test_a_file_that_lives_elsewhere_is_never_asked_for(chat, handlers, thread):
    async with SlackServer() as elsewhere:
        files = [elsewhere.host_file("plan.md", b"Two bikes.")]
        shared = {"subtype": "file_share", "user": "U1", "ts": "2.0", "files": files}
        await chat.emit(thread.channel, shared | {"thread_ts": thread.id})
        with pytest.raises(Unavailable):
            await handlers.heard[0].uploads[0].fetch(100)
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
def test_which_addresses_may_have_the_token(url, trusted):
    assert may_have_token(url, "https://slack.com/api/") == trusted
