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

from bcrew_adapters.llm.failures import read_failure
from bcrew_adapters.llm.proxies import proxy_for
from bcrew_adapters.llm.wire import Failure, Piece

_MOST_BYTES = 2**22
"""Of one event, or of an error."""
_CLOSING_S = 0.1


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

    async def stream(
        self, body: Mapping[str, object], read: Callable[[object], Piece]
    ) -> AsyncGenerator[Piece]:
        """`read` is given each event, and may raise `ValueError`."""
        try:
            async with self._open().post(self._url, json=body, proxy=self._proxy) as response:
                if response.status >= 300:
                    raise await _rejection(response)
                events = _Events()
                while chunk := await response.content.readany():
                    for name, data in events.feed(chunk):
                        if data.startswith(b"[DONE]"):
                            await _finish(response)
                            return
                        yield read(_event(name, data))
        except (aiohttp.ClientError, OSError):
            raise Failure("unreachable") from None
        except (ValueError, RecursionError):
            raise Failure("invalid", "the stream could not be read") from None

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


class _Events:
    """Server-sent events, from bytes that may be cut anywhere."""

    def __init__(self) -> None:
        self._rest = self._name = self._data = b""

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """The name and data of each event that is now whole."""
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        whole = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data += line[5:] + b"\n"
            elif line in (b"", b"\r"):
                if (data := self._data.strip()) and self._name != b"ping":
                    whole.append((self._name, data))
                self._name = self._data = b""
            elif line.startswith(b"event:"):
                self._name = line[6:].strip()
        if len(self._rest) + len(self._data) > _MOST_BYTES:
            raise ValueError("an event has no end")
        return whole


def _event(name: bytes, data: bytes) -> object:
    event = _error(data) if name == b"error" else json.loads(data.decode())
    if name == b"error" or (isinstance(event, dict) and event.get("error")):
        raise read_failure(event, None, {})
    return event


def _error(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace").strip()


async def _rejection(response: aiohttp.ClientResponse) -> Failure:
    body = b""
    while len(body) < _MOST_BYTES and (chunk := await response.content.readany()):
        body += chunk
    return read_failure(_error(body), response.status, response.headers)


async def _finish(response: aiohttp.ClientResponse) -> None:
    """A connection is kept for the next call only if its response was read to the end."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSING_S):
            await response.content.wait_eof()


def _system_trust() -> ssl.SSLContext:
    """Unlike Python's default, this finds the certificates of macOS and Windows too."""
    import httpx2

    return httpx2.create_ssl_context()
