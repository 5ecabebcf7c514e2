"""Calls to Discord's API: errors, login, permissions, rate limits and webhooks.

The text of a discord.py or aiohttp exception can hold a URL, and a webhook's URL holds its token.
So these exceptions are never quoted or chained. Only Discord's own answer, or the name of the
exception's type, is passed on.
"""

import asyncio
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, contextmanager
from enum import IntEnum
from typing import TypeVar

import aiohttp
import discord
from aiolimiter import AsyncLimiter
from discord.http import Route
from yarl import URL

from bcrew_adapters.network import network_fault
from bcrew_engine.errors import BadInput, BcrewError, PostRejected, ThreadGone, Unavailable
from bcrew_engine.text import one_line

FAILURES = (discord.DiscordException, aiohttp.ClientError, OSError)

_API_URL = "https://discord.com/api/v10"
_STARTUP_TIMEOUT_S = 20
_SPARE_IDENTIFIES = 50
_AUTHENTICATION_FAILED = 4004

REQUIRED_PERMISSIONS = ("view_channel", "create_public_threads", "send_messages_in_threads")
OPTIONAL_PERMISSIONS = (
    "manage_webhooks",
    "attach_files",
    "add_reactions",
    "read_message_history",
    "send_messages",
)

_ASK_AGAIN_S = 300

# Each rate is a number of calls and a period in seconds. A leaky bucket can let twice its size
# through in one period, so the first two are under half of Discord's limits: 5 calls in 2 s for a
# webhook, and 50 in 1 s for a bot.
_CHANNEL_RATE = (2, 2)
_BOT_RATE = (20, 1)
# Discord enforces this limit, but does not report it in a header.
_WEBHOOK_POST_RATE = (30, 60)

_WEBHOOK_NAME = "Brainstorm Crew"

T = TypeVar("T")


class ErrorCode(IntEnum):
    UNKNOWN_CHANNEL = 10003
    UNKNOWN_GUILD = 10004
    UNKNOWN_MESSAGE = 10008
    UNKNOWN_WEBHOOK = 10015
    UNKNOWN_INTERACTION = 10062
    TOO_MANY_WEBHOOKS = 30007
    ALREADY_ACKNOWLEDGED = 40060
    MISSING_ACCESS = 50001
    CANNOT_MESSAGE_USER = 50007
    MISSING_PERMISSIONS = 50013
    INVALID_BODY = 50035
    THREAD_ARCHIVED = 50083
    REPLY_NEEDS_HISTORY = 160002
    THREAD_EXISTS = 160004
    THREAD_LOCKED = 160005


_THREAD_GONE = {
    ErrorCode.UNKNOWN_CHANNEL,
    ErrorCode.UNKNOWN_GUILD,
    ErrorCode.MISSING_ACCESS,
    ErrorCode.MISSING_PERMISSIONS,
    ErrorCode.THREAD_LOCKED,
    ErrorCode.CANNOT_MESSAGE_USER,
}


def code_of(error: BaseException) -> int | None:
    return error.code if isinstance(error, discord.HTTPException) else None


def describe(error: BaseException) -> str:
    if isinstance(error, discord.HTTPException):
        # Without a code, the body is a proxy's page, which may repeat the address.
        return one_line(f"{error.status} {error.text if error.code else ''}", 150)
    return type(error).__name__


def unavailable(error: BaseException) -> Unavailable:
    if fault := network_fault(error):
        return fault
    if isinstance(error, discord.HTTPException | discord.RateLimited):
        return Unavailable("discord.refused", detail=describe(error))
    return Unavailable("discord.unreachable", detail=describe(error))


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise `ThreadGone` or `Unavailable` for whatever goes wrong in a thread."""
    try:
        yield
    except FAILURES as error:
        if code_of(error) in _THREAD_GONE:
            raise ThreadGone(describe(error)) from None
        if isinstance(error, discord.HTTPException) and error.code and error.status == 400:
            raise PostRejected("discord.refused", detail=describe(error)) from None
        raise unavailable(error) from None


@contextmanager
def ignoring(code: ErrorCode) -> Iterator[None]:
    try:
        yield
    except discord.HTTPException as error:
        if error.code != code:
            raise


def silence_debug_logs() -> None:
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    # These loggers' debug lines hold webhook tokens, and every message in every channel.
    for name in ("discord.http", "discord.gateway", "discord.webhook.async_"):
        logging.getLogger(name).addFilter(_above_debug)


def _above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


async def log_in(client: discord.Client, token: str, api_url: str | None) -> None:
    if not (token.isascii() and token.strip().isprintable()):
        raise BadInput("discord.bad_token")
    # discord.py has no setting for the address, only this process-wide attribute.
    Route.BASE = (api_url or _API_URL).rstrip("/")
    async with startup_request():
        await client.login(token)


def portal_problems(client: discord.Client) -> list[BadInput]:
    """Return an error for each application setting that would keep events from reaching the bot."""
    problems, flags = [], client.application_flags
    if not (flags.gateway_message_content or flags.gateway_message_content_limited):
        problems.append(BadInput("discord.no_intent"))
    if client.application and client.application.interactions_endpoint_url:
        problems.append(BadInput("discord.endpoint_set"))
    return problems


async def reach_gateway(client: discord.Client, url: str | None) -> str:
    """Return the gateway's address, after a test connection that gives a clear error."""
    async with startup_request():
        url = url or await _ask_for_gateway(client)
        await (await client.http.ws_connect(url)).close()
    return url


async def _ask_for_gateway(client: discord.Client) -> str:
    """Return the gateway's address, unless today's logins ("identifies") are nearly used up.

    Discord resets a bot's token after 1,000 in a day, which a restart loop can reach.
    """
    _, url, starts = await client.http.get_bot_gateway()
    if starts.get("remaining", math.inf) <= _SPARE_IDENTIFIES:
        raise Unavailable("discord.restart_loop", hours=math.ceil(starts["reset_after"] / 3.6e6))
    return url


@asynccontextmanager
async def startup_request() -> AsyncIterator[None]:
    """Add a timeout and clear errors to a request whose address may be silent, or not Discord's."""
    try:
        async with asyncio.timeout(_STARTUP_TIMEOUT_S):
            yield
    except (*FAILURES, KeyError, TypeError, ValueError) as error:
        if isinstance(error, FAILURES) and not isinstance(error, discord.NotFound):
            raise startup_error(error) from None
        raise BadInput("discord.not_the_api") from None


def startup_error(error: BaseException) -> BcrewError:
    match error:
        case discord.LoginFailure():
            return BadInput("discord.bad_token")
        case discord.ConnectionClosed(code=code) if code == _AUTHENTICATION_FAILED:
            return BadInput("discord.bad_token")
        case discord.PrivilegedIntentsRequired():
            return BadInput("discord.no_intent")
    return unavailable(error)


def missing_permissions(granted: discord.Permissions, names: tuple[str, ...]) -> list[str]:
    return [] if granted.administrator else [name for name in names if not getattr(granted, name)]


def invite_link(app_id: object) -> str:
    wanted = discord.Permissions(**dict.fromkeys(REQUIRED_PERMISSIONS + OPTIONAL_PERMISSIONS, True))
    return discord.utils.oauth_url(str(app_id), permissions=wanted)


class RecentRefusals:
    """Remembers for a few minutes which channels refused one kind of request.

    Refused requests count towards a ban. We still ask again later, in case a permission has been
    granted.
    """

    def __init__(self) -> None:
        self._until: dict[int, float] = {}

    def add(self, channel: int) -> None:
        self._until[channel] = time.monotonic() + _ASK_AGAIN_S

    def __contains__(self, channel: int) -> bool:
        return time.monotonic() < self._until.get(channel, 0)


class ChannelRateLimits:
    """Tracks the calls in each channel. Its threads share one limit, as they share one webhook.

    discord.py obeys Discord's limits by queueing every call. Optional streaming edits must not fill
    that queue and delay a finished post, so they are made only while `has_capacity` is true.
    """

    def __init__(self) -> None:
        self._bot = AsyncLimiter(*_BOT_RATE)
        self._channels = defaultdict[int, AsyncLimiter](lambda: AsyncLimiter(*_CHANNEL_RATE))
        self._posts = defaultdict[int, AsyncLimiter](lambda: AsyncLimiter(*_WEBHOOK_POST_RATE))
        self._in_flight = Counter[int]()

    def has_capacity(self, channel: int) -> bool:
        spare = self._channels[channel].has_capacity() and self._bot.has_capacity()
        return spare and not self._in_flight[channel]

    @asynccontextmanager
    async def call(self, channel: int) -> AsyncIterator[None]:
        """Count one call against the limits. This never waits."""
        for limiter in (self._channels[channel], self._bot):
            if limiter.has_capacity():
                await limiter.acquire()
        self._in_flight[channel] += 1
        try:
            yield
        finally:
            self._in_flight[channel] -= 1

    async def wait_for_webhook_post(self, channel: int) -> None:
        await self._posts[channel].acquire()


_WEBHOOK_REFUSED = {
    ErrorCode.MISSING_ACCESS,
    ErrorCode.MISSING_PERMISSIONS,
    ErrorCode.TOO_MANY_WEBHOOKS,
}


async def uncancellable(call: Awaitable[T]) -> T:
    """Let a webhook call finish even if its caller is cancelled.

    If discord.py is cancelled while it waits for a rate limit, it never releases the webhook's
    lock, and every debate in the channel hangs.
    """
    task = asyncio.ensure_future(call)
    # asyncio would log an error that nobody collects, and with it the webhook's address.
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    await asyncio.wait([task])
    return task.result()


class PostMayExist(aiohttp.ClientError):
    """A request failed in a way that may have left its post, or its new thread, in place."""


def prevent_resend() -> aiohttp.TraceConfig:
    """Stop discord.py from resending a webhook post or a new thread after a 5xx or a reset.

    Neither has a nonce, so it could appear twice. discord.py has no option for this, but it does
    not retry an exception of a type that it does not know.
    """

    def has_no_nonce(method: str, url: URL) -> bool:
        return method == "POST" and ("thread_id" in url.query or url.name == "threads")

    async def answered(_: object, __: object, call: aiohttp.TraceRequestEndParams) -> None:
        if call.response.status >= 500 and has_no_nonce(call.method, call.url):
            call.response.close()
            raise PostMayExist

    async def failed(_: object, __: object, call: aiohttp.TraceRequestExceptionParams) -> None:
        unsent = isinstance(call.exception, aiohttp.ClientConnectorError)
        broke = isinstance(call.exception, OSError) and not unsent
        if broke and has_no_nonce(call.method, call.url):
            raise PostMayExist from None

    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(answered)
    trace.on_request_exception.append(failed)
    return trace


class Webhooks:
    """Keeps one webhook for each channel. Agents need it, since only a webhook can use any name.

    Webhook tokens stay in this process's memory. Other processes find the same webhook by asking
    Discord.
    """

    def __init__(self, client: discord.Client) -> None:
        self._client = client
        self._known: dict[int, dict[int, discord.Webhook]] = {}
        self._refusals = RecentRefusals()
        self._locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def for_channel(self, channel: int) -> discord.Webhook | None:
        """Return our webhook, creating it if necessary, or None if the channel allows none."""
        async with self._locks[channel]:
            if not self._known.get(channel):
                await self._load(channel, create=True)
            # Several replicas may each have created one. They all choose the oldest.
            hooks = self._known.get(channel)
            return hooks[min(hooks)] if hooks else None

    async def find(self, channel: int, webhook: int) -> discord.Webhook | None:
        async with self._locks[channel]:
            if webhook not in self._known.get(channel, {}):
                await self._load(channel, create=False)
            return self._known.get(channel, {}).get(webhook)

    def forget(self, channel: int, webhook: int) -> None:
        self._known.get(channel, {}).pop(webhook, None)

    async def _load(self, channel: int, *, create: bool) -> None:
        if channel in self._refusals:
            return
        try:
            self._known[channel] = await self._fetch(channel, create=create)
        except discord.HTTPException as error:
            if error.code not in _WEBHOOK_REFUSED:
                raise
            self._refusals.add(channel)

    async def _fetch(self, channel: int, *, create: bool) -> dict[int, discord.Webhook]:
        http, us = self._client.http, str(self._client.application_id)
        ours = [h for h in await http.channel_webhooks(channel) if h.get("application_id") == us]
        if create and not ours:
            ours = [await http.create_webhook(channel, name=_WEBHOOK_NAME)]
        # Without `client`, a webhook would ignore the client's rule that nothing pings.
        hooks = [
            discord.Webhook.partial(int(h["id"]), h["token"], client=self._client) for h in ours
        ]
        return {hook.id: hook for hook in hooks}
