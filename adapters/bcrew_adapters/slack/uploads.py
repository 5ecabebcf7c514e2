"""The files that come with a person's reply."""

from functools import partial

from yarl import URL

from bcrew_adapters.chat.download import download, not_fetched
from bcrew_adapters.chat.surface import Upload
from bcrew_adapters.slack.client import Client
from bcrew_adapters.slack.layout import Json
from bcrew_engine.errors import Unavailable
from bcrew_engine.text import one_line

_FILE_HOSTS = {"files.slack.com", "files.slack-gov.com"}
_DELETED = "tombstone"


def uploads_of(client: Client, message: Json) -> tuple[Upload, ...]:
    files = (file for file in message.get("files") or () if file.get("mode") != _DELETED)
    return tuple(
        Upload(_name(file), file.get("size") or 0, partial(_fetch, client, file)) for file in files
    )


def may_have_token(url: str, api_url: str) -> bool:
    """Anyone can share a "file" that lives at an address of their own choosing."""
    try:
        origin = URL(url).origin()
    except ValueError:
        return False
    return origin == URL(api_url).origin() or (
        origin.host in _FILE_HOSTS and origin.scheme == "https" and origin.is_default_port()
    )


async def _fetch(client: Client, file: Json, most: int) -> bytes:
    name, url = _name(file), file.get("url_private_download") or file.get("url_private") or ""
    if file.get("is_external") or not may_have_token(url, client.base_url):
        raise not_fetched(name)
    try:
        headers = {"Authorization": f"Bearer {client.token}"}
        return await download(name, url, most, headers=headers, proxy=client.proxy)
    except Unavailable:
        # Asked only now, since the scope may have been granted after Slack last answered us.
        if client.lacks("files:read"):
            raise Unavailable("slack.cannot_read", file=one_line(name, 120)) from None
        raise


def _name(file: Json) -> str:
    return str(file.get("name") or file.get("title") or file.get("id"))
