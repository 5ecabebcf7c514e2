"""Posting JSON to one address and reading the events that stream back.

This is all that we need of the vendors' SDKs, which are slow to import and add to the CPU time
of every token.
"""

import asyncio
import json
import ssl
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress

import aiohttp
from yarl import URL

from bcrew_adapters.llm.events import MOST_BYTES, Events, error_in
from bcrew_adapters.llm.failures import read_failure
from bcrew_adapters.llm.proxies import proxy_for
from bcrew_adapters.llm.wire import Failure, Piece

_CLOSING_S = 0.1
_CROWD = 24
"""More calls at once than one debate makes."""
_GATHER_S = 0.004
"""For each call under way."""
_LONGEST_GATHER_S = 0.3


class Endpoint:
    def __init__(self, base_url: str, path: str, api_key: str, headers: Mapping[str, str]) -> None:
        base = URL(base_url)
        self._url = base.with_user(None).with_path(base.path.rstrip("/") + path, keep_query=True)
        self._headers = {"User-Agent": "bcrew", **headers}
        self._login = f"Bearer {api_key}"
        if base.user or base.password:
            self._login = aiohttp.encode_basic_auth(base.user or "", base.password or "")
        self._proxy = proxy_for(base_url)
        self._tls = _system_trust() if base.scheme == "https" else True
        self._session: aiohttp.ClientSession | None = None
        self._streams = 0

    async def stream(
        self, body: Mapping[str, object], read: Callable[[object], Piece]
    ) -> AsyncGenerator[list[Piece]]:
        """`read` is given each event, and may raise `ValueError`."""
        self._streams += 1
        try:
            async with self._open().post(self._url, json=body, proxy=self._proxy) as response:
                if response.status >= 300:
                    raise await _rejection(response)
                events = Events(read)
                while not events.over and (chunk := await response.content.readany()):
                    yield events.feed(chunk)
                    if self._streams > _CROWD and not events.over:
                        await _gather(response, min(self._streams * _GATHER_S, _LONGEST_GATHER_S))
                if events.failure:
                    raise events.failure
                await _finish(response)
        except (aiohttp.ClientError, OSError, ValueError):
            raise Failure("unreachable") from None
        finally:
            self._streams -= 1

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(total=None),
            middlewares=(self._log_in,),
            json_serialize=json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode,
        )
        return self._session

    async def _log_in(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """After a redirect, only at the same address or that host's secure one."""
        own = self._url.origin()
        if request.url.origin() in (own, own.with_scheme("https")):
            request.headers["Authorization"] = self._login
        return await send(request)


async def _gather(response: aiohttp.ClientResponse, seconds: float) -> None:
    """Let tokens collect in the socket: waking for each would take all of a busy process's time."""
    transport = response.connection and response.connection.transport
    if not transport or not transport.is_reading():
        return
    transport.pause_reading()
    try:
        await asyncio.sleep(seconds)
    finally:
        transport.resume_reading()


async def _rejection(response: aiohttp.ClientResponse) -> Failure:
    body = b""
    while len(body) < MOST_BYTES and (chunk := await response.content.readany()):
        body += chunk
    return read_failure(error_in(body), response.status, response.headers)


async def _finish(response: aiohttp.ClientResponse) -> None:
    """A connection is kept for the next call only if its response was read to the end."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSING_S):
            await response.content.wait_eof()


def _system_trust() -> ssl.SSLContext:
    """Unlike Python's default, this finds the certificates of macOS and Windows too."""
    import httpx2

    return httpx2.create_ssl_context()
