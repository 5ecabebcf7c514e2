"""Downloads the files that people attach to Slack messages."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from yarl import URL

from bcrew_adapters.chat.download import download, not_fetched
from bcrew_adapters.chat.platform import Upload
from bcrew_adapters.slack.client import SlackClient, call
from bcrew_adapters.slack.formatting import Json
from bcrew_engine.errors import Unavailable
from bcrew_engine.text import one_line

_FILE_HOSTS = {"files.slack.com", "files.slack-gov.com"}
_DELETED_FILE = "tombstone"


async def uploads_of(client: SlackClient, files: Iterable[Json]) -> tuple[Upload, ...]:
    described = [await _described(client, file) for file in files]
    return tuple(
        Upload(_name(file), file.get("size") or 0, partial(_fetch, client, file))
        for file in described
        if file.get("mode") != _DELETED_FILE
    )


async def _described(client: SlackClient, file: Json) -> Json:
    """In a Slack Connect channel, a message gives only the id of its file."""
    if file.get("file_access") == "check_file_info":
        with suppress(Unavailable):
            return dict((await call(client.files_info(file=file["id"])))["file"])
    return file


def may_have_token(url: str, api_url: str) -> bool:
    """Whether the bot token may be sent to `url`. A shared file can have any address at all."""
    try:
        origin = URL(url).origin()
    except ValueError:
        return False
    return origin == URL(api_url).origin() or (
        origin.host in _FILE_HOSTS and origin.scheme == "https" and origin.is_default_port()
    )


async def _fetch(client: SlackClient, file: Json, max_bytes: int) -> bytes:
    name, url = _name(file), file.get("url_private_download") or file.get("url_private") or ""
    if file.get("is_external") or (url and not may_have_token(url, client.base_url)):
        raise not_fetched(name)
    try:
        if not url:
            raise not_fetched(name)
        headers = {"Authorization": f"Bearer {client.token}"}
        return await download(name, url, max_bytes, headers=headers)
    except Unavailable:
        # Check the scope only after a failure: it may have been granted since Slack last told us.
        if client.lacks("files:read"):
            raise Unavailable("slack.cannot_read", file=one_line(name, 120)) from None
        raise


def _name(file: Json) -> str:
    return str(file.get("name") or file.get("title") or file.get("id"))
