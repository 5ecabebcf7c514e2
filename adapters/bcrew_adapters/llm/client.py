"""What the clients of both SDKs share: the HTTP transport, and reading a response.

The SDK builds, signs and sends each request. Its response is read with the event reader of the
SDKs' HTTP library, because their own streams hide `[DONE]`, fail on some servers' keep-alives, and
take more CPU time for each token.
"""

import asyncio
import json
import os
import re
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

from bcrew_adapters.llm.capabilities import Attempt
from bcrew_adapters.llm.errors import RequestError, server_error
from bcrew_adapters.llm.remote import Delta, Reply
from bcrew_adapters.llm.servers import Server, parse_headers

T = TypeVar("T")
Json = dict[str, Any]

_DONE = "[DONE]"
_MAX_BODY_BYTES = 2**22
_DRAIN_S = 0.1
_CROWDED_ABOVE_CALLS = 24
"""More calls at once than one debate makes."""
_BATCH_S_PER_CALL = 0.004
_LONGEST_BATCH_S = 0.3
_PUBLIC_HEADERS = {"host", "content-type", "content-length"}
_NETWORK_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL, aiohttp.ClientError, OSError)
_UNREADABLE = (httpx2.SSEError, ValueError, RecursionError, LookupError, TypeError, AttributeError)
"""What reading an event raises if it is not JSON, or not of the shape that its API has."""


class Client(ABC):
    def __init__(self, sdk_connection_error: type[Exception]) -> None:
        self._network_errors = (sdk_connection_error, *_NETWORK_ERRORS)
        self._calls = 0

    @abstractmethod
    async def post(self, path: str, body: Json) -> httpx2.Response:
        """Return the response with its body unread. Raises `RequestError` for an error status."""

    @abstractmethod
    def request_for(self, attempt: Attempt) -> tuple[str, Json]:
        """The path and the body."""

    @abstractmethod
    def read_event(self, event: Json) -> Delta:
        """Read one event of a stream, or the whole reply of a server that did not stream."""

    @abstractmethod
    async def aclose(self) -> None: ...

    async def send(self, attempt: Attempt, reply: Reply) -> None:
        """Add to `reply` what arrives. Raises only `RequestError`, and has no time limit."""
        self._calls += 1
        try:
            async with aclosing(await self.post(*self.request_for(attempt))) as response:
                try:
                    await self._read(response, reply)
                except _UNREADABLE:
                    raise RequestError("invalid", "the reply could not be read") from None
        except self._network_errors as error:
            raise _connection_error(error) from None
        finally:
            self._calls -= 1

    async def ask(self, path: str, body: Json) -> Json:
        """A reply in one piece. Raises only `RequestError`, and has no time limit."""
        data = bytearray()
        try:
            async with aclosing(await self.post(path, body)) as response:
                async for chunk in response.aiter_bytes():
                    data += chunk
                    if len(data) > _MAX_BODY_BYTES:
                        raise RequestError("invalid", "the reply ran past its length limit")
        except self._network_errors as error:
            raise _connection_error(error) from None
        fields = _json_or_text(data.decode(errors="replace"))
        if not isinstance(fields, dict):
            raise server_error(fields, response.status_code, response.headers)
        return fields

    async def _read(self, response: httpx2.Response, reply: Reply) -> None:
        body = _Body(response, self, reply)
        # Servers mislabel their streams, so the content decides what this is, not its type.
        labelled = httpx2.Response(
            200,
            headers={"Content-Type": "text/event-stream"},
            stream=body,
            request=response.request,
        )
        events = aiter(httpx2.EventSource(labelled, _MAX_BODY_BYTES))
        async for event in events:
            data = event.data.strip()
            if data.startswith(_DONE):
                reply.add(Delta(finish="stop"))
                # A connection is kept for the next call only if its response was read to the end.
                with suppress(TimeoutError, *self._network_errors):
                    async with asyncio.timeout(_DRAIN_S):
                        async for _ in events:
                            pass
                return
            if event.event == "error":
                raise server_error(_json_or_text(data), None, {})
            if data and event.event != "ping":
                fields = json.loads(data)
                if fields.get("error"):
                    raise server_error(fields, None, {})
                reply.add(self.read_event(fields))
        if not reply.begun and body.head.strip():
            self._read_unstreamed(body.head.decode(errors="replace"), response, reply)

    def _read_unstreamed(self, text: str, response: httpx2.Response, reply: Reply) -> None:
        fields = _json_or_text(text)
        if isinstance(fields, dict) and (fields.get("choices") or "content" in fields):
            reply.add(self.read_event(fields))
            reply.add(Delta(finish="stop"))
        elif not text.lstrip().startswith((":", "data:", "event:")):
            raise server_error(fields, response.status_code, response.headers)

    @property
    def crowded(self) -> bool:
        return self._calls > _CROWDED_ABOVE_CALLS

    @property
    def batch_s(self) -> float:
        """How long to let tokens collect, since waking for each would use up a busy process."""
        return min(self._calls * _BATCH_S_PER_CALL, _LONGEST_BATCH_S) if self.crowded else 0


class _Body(httpx2.AsyncByteStream):
    """A response's bytes. Those before the first event are kept, in case it is not a stream."""

    def __init__(self, response: httpx2.Response, client: Client, reply: Reply) -> None:
        self.head = bytearray()
        self._response = response
        self._client = client
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        tail = b""
        async for chunk in self._response.aiter_bytes():
            tail = tail[-len(_DONE) :] + chunk
            if not self._reply.begun and len(self.head) < _MAX_BODY_BYTES:
                self.head += chunk
            yield chunk
            if (seconds := self._client.batch_s) and self._reply.begun and not self._reply.finished:
                await asyncio.sleep(seconds)
        # Some servers leave out the blank line after their last event, which would then be lost.
        if tail.endswith((b"\n", _DONE.encode())):
            yield b"\n\n"


def _connection_error(error: BaseException) -> RequestError:
    reason: BaseException | None = error
    while reason:
        match reason:
            case ssl.SSLCertVerificationError():
                found = re.search(r"certificate verify failed: [^(]*", str(reason))
                return RequestError("bad_certificate", found[0] if found else "")
            case ssl.SSLError() if "WRONG_VERSION_NUMBER" in str(reason):
                return RequestError("unreachable", "the server speaks http, not https")
            case httpx2.TooManyRedirects():
                return RequestError("bad_address", "it redirects in a loop")
            case aiohttp.ClientProxyConnectionError():
                return RequestError("unreachable", "the proxy does not answer")
            case aiohttp.ClientHttpProxyError(status=status):
                return RequestError("unreachable", f"the proxy refused with {status}")
        reason = reason.__cause__ or reason.__context__
    return RequestError("unreachable")


def http_client(sdk_class: type[httpx2.AsyncClient], server: Server) -> httpx2.AsyncClient:
    """An SDK's aiohttp client. It takes its proxy and its certificates from the environment."""
    scheme = server.base_url.partition(":")[0] or "https"
    try:
        certificates = httpx2.create_ssl_context(trust_env=scheme == "https")
    except OSError:
        raise RequestError("bad_setting", setting="SSL_CERT_FILE") from None
    make = partial(
        sdk_class,
        verify=certificates,
        # aiohttp reads 0 as no limit, and None as 100.
        limits=httpx2.Limits(max_connections=0, keepalive_expiry=15),
        event_hooks={"request": [_keep_headers_private]},
    )
    try:
        return make(trust_env=server.provider != "local")
    except (ValueError, httpx2.InvalidURL):
        pass
    # One unusable variable, often a desktop's `ALL_PROXY=socks://…`, made httpx refuse them all.
    if proxy_bypass(httpx2.URL(server.base_url).host):
        return make(trust_env=False)
    proxy = getproxies().get(scheme) or getproxies().get("all")
    try:
        return make(trust_env=False, proxy=proxy)
    except (ValueError, httpx2.InvalidURL):
        raise RequestError("bad_setting", setting=f"{scheme.upper()}_PROXY") from None


async def _keep_headers_private(request: httpx2.Request) -> None:
    """Follow a redirect to another origin without our headers. httpx drops only `Authorization`."""
    first = request.extensions.setdefault("first_url", request.url)
    if first is request.url:
        return
    if request.url.origin not in (first.origin, first.copy_with(scheme="https").origin):
        for name in set(request.headers) - _PUBLIC_HEADERS:
            del request.headers[name]


def omitting_inherited(variable: str, omit: T, headers: Mapping[str, str]) -> dict[str, str | T]:
    """`headers`, plus an `omit` for each one that the SDK would take from the environment.

    An SDK sends those to any address. Our settings decide which server should have them.
    """
    inherited = parse_headers(os.environ.get(variable, ""))
    return {name: headers.get(name.lower(), omit) for name in (*inherited, *headers)}


def _json_or_text(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
