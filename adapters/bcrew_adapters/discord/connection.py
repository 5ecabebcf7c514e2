"""Connecting to Discord: a start that cannot work ends in one sentence, not in endless retries."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from bcrew_adapters.chat.surface import Desk, Surface
from bcrew_adapters.discord.client import Client
from bcrew_adapters.discord.failures import FAILURES, unavailable
from bcrew_adapters.discord.surface import DiscordSurface
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.tasks import cancel

_API_URL = "https://discord.com/api/v10"
_START_S = 45
_AUTHENTICATION_FAILED = 4004


@asynccontextmanager
async def connect(
    desk: Desk, *, token: str, api_url: str | None, gateway_url: str | None
) -> AsyncIterator[Surface]:
    """If Discord later shuts the bot out for good, the block is cancelled and the cause raised."""
    _quieten_library()
    client = Client(desk)
    try:
        await _prepare(client, token, api_url, gateway_url)
        await client.sync_command()
        async with _listening(client):
            yield DiscordSurface(client, desk)
    finally:
        await client.close()


def _quieten_library() -> None:
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    # Their debug lines hold webhook tokens, and every message in every channel.
    for name in ("discord.http", "discord.gateway", "discord.webhook.async_"):
        logging.getLogger(name).addFilter(_above_debug)


def _above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


async def _prepare(client: Client, token: str, api_url: str | None, gateway: str | None) -> None:
    # discord.py has no setting for either address, only these process-wide attributes.
    Route.BASE = (api_url or _API_URL).rstrip("/")
    try:
        async with asyncio.timeout(_START_S):
            await _log_in(client, token)
            gateway = gateway or (await client.http.get_bot_gateway())[1]
            # Left to itself, discord.py meets an unreachable gateway with tracebacks.
            await (await client.http.ws_connect(gateway)).close()
    except FAILURES as error:
        raise _explained(error) from None
    DiscordWebSocket.DEFAULT_GATEWAY = URL(gateway)


async def _log_in(client: Client, token: str) -> None:
    if not (token.isascii() and token.strip().isprintable()):
        raise BadInput("discord.bad_token")
    try:
        await client.login(token)
    except (discord.NotFound, KeyError, TypeError, ValueError):
        raise BadInput("discord.not_the_api") from None
    # Checked here and not left to the gateway: a process restarted in a loop would identify a
    # thousand times in a day, and Discord would reset its token.
    flags = client.application_flags
    if not (flags.gateway_message_content or flags.gateway_message_content_limited):
        raise BadInput("discord.no_intent")
    if client.application and client.application.interactions_endpoint_url:
        raise BadInput("discord.endpoint_set")


@asynccontextmanager
async def _listening(client: Client) -> AsyncIterator[None]:
    """Keep the gateway open around the block, which a deaf bot must not be left running."""
    gateway = asyncio.create_task(client.connect())
    alarm = asyncio.timeout(_START_S)

    def ring(_: object) -> None:
        if not alarm.expired():
            alarm.reschedule(0)

    try:
        async with alarm:
            gateway.add_done_callback(ring)
            await client.wait_until_ready()
            if not gateway.done():
                alarm.reschedule(None)
            yield
    except TimeoutError as timeout:
        if not alarm.expired():
            raise
        raise _explained((gateway.done() and gateway.exception()) or timeout) from None
    finally:
        gateway.remove_done_callback(ring)
        try:
            await client.finish()
        finally:
            await cancel(gateway)


def _explained(error: BaseException) -> BcrewError:
    match error:
        case discord.LoginFailure():
            return BadInput("discord.bad_token")
        case discord.ConnectionClosed(code=code) if code == _AUTHENTICATION_FAILED:
            return BadInput("discord.bad_token")
        case discord.PrivilegedIntentsRequired():
            return BadInput("discord.no_intent")
    return unavailable(error)
