"""Fetching a file that a person attached, whatever its platform claims about it."""

from collections.abc import Mapping

from aiohttp import ClientError, ClientResponse, ClientSession, ClientTimeout

from bcrew_engine.errors import Unavailable
from bcrew_engine.text import one_line

TIMEOUT_S = 15.0


def not_fetched(name: str) -> Unavailable:
    return Unavailable("input.not_fetched", file=one_line(name, 120))


async def download(
    name: str,
    url: str,
    most: int,
    *,
    headers: Mapping[str, str] | None = None,
    proxy: str | None = None,
) -> bytes:
    """The first `most` bytes. aiohttp keeps `Authorization` from a redirect to another host."""
    try:
        async with (
            ClientSession(timeout=ClientTimeout(total=TIMEOUT_S)) as session,
            session.get(url, headers=headers, proxy=proxy) as response,
        ):
            if response.status == 200 and not _is_page(response):
                return await _start_of(response, most)
    except (ClientError, TimeoutError, ValueError):
        pass  # Not chained: the error holds the request, and so the token.
    raise not_fetched(name)


def _is_page(response: ClientResponse) -> bool:
    """Such as a login page. An HTML file that someone attached is served as a download."""
    return response.content_type == "text/html" and not response.content_disposition


async def _start_of(response: ClientResponse, most: int) -> bytes:
    data = bytearray()
    while len(data) < most and (chunk := await response.content.read(most - len(data))):
        data += chunk
    return bytes(data)
