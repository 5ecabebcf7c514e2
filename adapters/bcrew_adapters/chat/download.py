"""Downloads a file that a person attached, without trusting the size that the platform reports."""

from collections.abc import Mapping

from aiohttp import ClientError, ClientResponse, ClientSession, ClientTimeout
from yarl import URL

from bcrew_adapters.network import NetworkConnector
from bcrew_engine.errors import Unavailable
from bcrew_engine.text import one_line

TIMEOUT_S = 15.0
"""Of silence. The whole download may take four times as long."""


def not_fetched(name: str) -> Unavailable:
    return Unavailable("input.not_fetched", file=one_line(name, 120))


async def download(
    name: str, url: str, max_bytes: int, *, headers: Mapping[str, str] | None = None
) -> bytes:
    """Return the first `max_bytes`. On a redirect to another host, aiohttp drops the token."""
    connector = NetworkConnector()
    timeout = ClientTimeout(total=4 * TIMEOUT_S, connect=TIMEOUT_S, sock_read=TIMEOUT_S)
    try:
        async with (
            ClientSession(connector=connector, timeout=timeout) as session,
            session.get(url, headers=headers) as response,
        ):
            if response.status == 200 and not _is_web_page(response):
                return await read_up_to(response, max_bytes)
    except (ClientError, TimeoutError, ValueError):
        pass  # Do not chain the error: it holds the request, and therefore the token.
    if fault := connector.fault:
        code = "file_certificate" if fault.code == "network.certificate" else "file_proxy"
        raise Unavailable(f"network.{code}", file=one_line(name, 120), host=URL(url).host)
    raise not_fetched(name)


def _is_web_page(response: ClientResponse) -> bool:
    """Detect a page such as a login form. An attached HTML file is served as a download instead."""
    return response.content_type == "text/html" and not response.content_disposition


async def read_up_to(response: ClientResponse, max_bytes: int) -> bytes:
    data = bytearray()
    while len(data) < max_bytes and (chunk := await response.content.read(max_bytes - len(data))):
        data += chunk
    return bytes(data)
