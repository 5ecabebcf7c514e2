"""Connecting to Discord: a start that cannot work ends in one sentence, not in endless retries."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from discord.gateway import DiscordWebSocket
from yarl import URL

from bcrew_adapters.chat.surface import Desk, Surface
from bcrew_adapters.discord import login
from bcrew_adapters.discord.client import Client
from bcrew_adapters.discord.surface import DiscordSurface
from bcrew_engine.tasks import cancel

_START_S = 45


@asynccontextmanager
async def connect(
    desk: Desk, *, token: str, api_url: str | None, gateway_url: str | None
) -> AsyncIterator[Surface]:
    """If Discord later shuts the bot out for good, the block is cancelled and the cause raised."""
    login.quieten_library()
    client = Client(desk)
    try:
        await _prepare(client, token, api_url, gateway_url)
        await client.sync_command()
        async with _listening(client):
            yield DiscordSurface(client, desk)
    finally:
        await client.close()


async def _prepare(client: Client, token: str, api_url: str | None, gateway: str | None) -> None:
    await login.log_in(client, token, api_url)
    if faults := login.portal_faults(client):
        raise faults[0]
    # discord.py has no setting for the address, only this process-wide attribute.
    DiscordWebSocket.DEFAULT_GATEWAY = URL(await login.reach_gateway(client, gateway))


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
        raise login.explained((gateway.done() and gateway.exception()) or timeout) from None
    finally:
        gateway.remove_done_callback(ring)
        try:
            await client.finish()
        finally:
            await cancel(gateway)
