"""Connects to Discord. A start that cannot work ends with one clear error, not endless retries."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from discord.gateway import DiscordWebSocket
from yarl import URL

from bcrew_adapters.chat.platform import Handlers, Platform
from bcrew_adapters.discord.client import (
    log_in,
    portal_problems,
    reach_gateway,
    silence_debug_logs,
    startup_error,
)
from bcrew_adapters.discord.handlers import DiscordClient
from bcrew_adapters.discord.platform import DiscordPlatform
from bcrew_engine.tasks import cancel

_START_S = 45


@asynccontextmanager
async def connect(
    handlers: Handlers, *, token: str, api_url: str | None, gateway_url: str | None
) -> AsyncIterator[Platform]:
    """If Discord later disconnects the bot for good, cancel the block and raise the cause."""
    silence_debug_logs()
    client = DiscordClient(handlers)
    try:
        await _prepare(client, token, api_url, gateway_url)
        await client.sync_command()
        async with _listening(client):
            yield DiscordPlatform(client, handlers)
    finally:
        await client.close()


async def _prepare(
    client: DiscordClient, token: str, api_url: str | None, gateway: str | None
) -> None:
    await log_in(client, token, api_url)
    if problems := portal_problems(client):
        raise problems[0]
    # discord.py has no setting for the address, only this process-wide attribute.
    DiscordWebSocket.DEFAULT_GATEWAY = URL(await reach_gateway(client, gateway))


@asynccontextmanager
async def _listening(client: DiscordClient) -> AsyncIterator[None]:
    """Keep the gateway open during the block, and cancel the block if the gateway ends."""
    gateway = asyncio.create_task(client.connect())
    deadline = asyncio.timeout(_START_S)

    def expire_now(_: object) -> None:
        if not deadline.expired():
            deadline.reschedule(0)

    try:
        async with deadline:
            gateway.add_done_callback(expire_now)
            await client.wait_until_ready()
            if not gateway.done():
                deadline.reschedule(None)
            yield
    except TimeoutError as timeout:
        if not deadline.expired():
            raise
        raise startup_error((gateway.done() and gateway.exception()) or timeout) from None
    finally:
        gateway.remove_done_callback(expire_now)
        try:
            await client.finish()
        finally:
            await cancel(gateway)
