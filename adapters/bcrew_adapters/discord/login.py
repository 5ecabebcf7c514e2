"""All that can be checked before an identify is spent.

After a thousand identifies in a day Discord resets the bot's token, and a process that is
restarted in a loop gets there.
"""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import discord
from discord.http import Route

from bcrew_adapters.discord.failures import FAILURES, unavailable
from bcrew_engine.errors import BadInput, BcrewError, Unavailable

_API_URL = "https://discord.com/api/v10"
_ANSWER_S = 20
_SPARE_IDENTIFIES = 50
_AUTHENTICATION_FAILED = 4004


def quieten_library() -> None:
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    # Their debug lines hold webhook tokens, and every message in every channel.
    for name in ("discord.http", "discord.gateway", "discord.webhook.async_"):
        logging.getLogger(name).addFilter(_above_debug)


def _above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


async def log_in(client: discord.Client, token: str, api_url: str | None) -> None:
    if not (token.isascii() and token.strip().isprintable()):
        raise BadInput("discord.bad_token")
    # discord.py has no setting for the address, only this process-wide attribute.
    Route.BASE = (api_url or _API_URL).rstrip("/")
    async with asking():
        await client.login(token)


def portal_faults(client: discord.Client) -> list[BadInput]:
    """The settings of the application that would leave the bot deaf."""
    faults, flags = [], client.application_flags
    if not (flags.gateway_message_content or flags.gateway_message_content_limited):
        faults.append(BadInput("discord.no_intent"))
    if client.application and client.application.interactions_endpoint_url:
        faults.append(BadInput("discord.endpoint_set"))
    return faults


async def reach_gateway(client: discord.Client, url: str | None) -> str:
    """Left to itself, discord.py meets an unreachable gateway with tracebacks."""
    async with asking():
        url = url or await _ask_for_gateway(client)
        await (await client.http.ws_connect(url)).close()
    return url


async def _ask_for_gateway(client: discord.Client) -> str:
    _, url, starts = await client.http.get_bot_gateway()
    if starts.get("remaining", math.inf) <= _SPARE_IDENTIFIES:
        raise Unavailable("discord.restart_loop", hours=math.ceil(starts["reset_after"] / 3.6e6))
    return url


@asynccontextmanager
async def asking() -> AsyncIterator[None]:
    """Around a request to an address that may be silent, or not Discord's at all."""
    try:
        async with asyncio.timeout(_ANSWER_S):
            yield
    except (*FAILURES, KeyError, TypeError, ValueError) as error:
        if isinstance(error, FAILURES) and not isinstance(error, discord.NotFound):
            raise explained(error) from None
        raise BadInput("discord.not_the_api") from None


def explained(error: BaseException) -> BcrewError:
    match error:
        case discord.LoginFailure():
            return BadInput("discord.bad_token")
        case discord.ConnectionClosed(code=code) if code == _AUTHENTICATION_FAILED:
            return BadInput("discord.bad_token")
        case discord.PrivilegedIntentsRequired():
            return BadInput("discord.no_intent")
    return unavailable(error)
