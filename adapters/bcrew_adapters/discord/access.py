"""Asks Discord who may do what: who reads a channel, who is an admin, and where the bot can debate.

Roles and channels change, so every answer comes from new calls and none from discord.py's cache.
"""

import asyncio
import logging

import discord
import tenacity
from aiohttp import ClientError

from bcrew_adapters.chat.platform import Audience, Handlers, IncomingMessage, Place, Role
from bcrew_adapters.discord import formatting, places
from bcrew_adapters.discord.client import (
    FAILURES,
    REQUIRED_PERMISSIONS,
    ErrorCode,
    describe,
    ignoring,
    missing_permissions,
    unavailable,
)
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Thread

log = logging.getLogger(__name__)

_CHECK_S = 10
# An imported debate's ids may not be numbers.
_DOUBTS = (*FAILURES, ValueError)


async def audience(client: discord.Client, place: Place) -> Audience:
    if places.is_direct(place) or places.is_private_thread(place):
        return "private"
    try:
        async with asyncio.timeout(_CHECK_S):
            server = await _server(client, place)
            channel = await server.fetch_channel(places.parent_id(place))
        everyone = channel.permissions_for(server.default_role)
    except _DOUBTS as error:
        log.info("Discord channel %s counts as private: %s", place.channel, describe(error))
        return "private"
    return "public" if everyone.view_channel and everyone.read_message_history else "private"


async def role(client: discord.Client, place: Place, person_id: str) -> Role:
    if places.is_direct(place):
        return "member"
    try:
        async with asyncio.timeout(_CHECK_S):
            member = await (await _server(client, place)).fetch_member(int(person_id))
    except _DOUBTS as error:
        log.info("Discord user %s counts as a guest: %s", person_id, describe(error))
        return "guest"
    # discord.py gives the owner and an Administrator every permission.
    if member.guild_permissions.manage_guild:
        return "admin"
    return "guest" if member.flags.guest or member.pending else "member"


def require(handlers: Handlers, granted: discord.Permissions, wanted: tuple[str, ...]) -> None:
    if missing := missing_permissions(granted, wanted):
        names = ", ".join(handlers.tr(f"discord.{name}") for name in missing)
        raise BadInput("discord.missing_permissions", names=names)


async def open_thread(
    client: discord.Client, handlers: Handlers, message: IncomingMessage, title: str
) -> None:
    if places.is_direct(message.thread):
        return
    try:
        await _open_thread(client, handlers, message, title)
    except discord.NotFound:
        raise BadInput("discord.message_gone") from None
    except discord.Forbidden:
        names = handlers.tr("discord.view_channel")
        raise BadInput("discord.missing_permissions", names=names) from None
    except FAILURES as error:
        raise unavailable(error) from None


async def _open_thread(
    client: discord.Client, handlers: Handlers, message: IncomingMessage, title: str
) -> None:
    assert client.user
    server = await _server(client, message.thread)
    channel, us = await asyncio.gather(
        server.fetch_channel(places.parent_id(message.thread)), server.fetch_member(client.user.id)
    )
    granted = channel.permissions_for(us)
    if thread := await _existing(server, message):
        require(handlers, granted, ("send_messages_in_threads",))
        if thread.locked and not granted.manage_threads:
            raise BadInput("discord.thread_locked")
    elif isinstance(channel, discord.TextChannel):
        require(handlers, granted, REQUIRED_PERMISSIONS)
        await _create(channel, int(message.thread.id), formatting.thread_name(title))
    else:
        raise BadInput("discord.no_threads")


async def _existing(server: discord.Guild, message: IncomingMessage) -> discord.Thread | None:
    if message.where == "channel":
        return None
    try:
        found = await server.fetch_channel(int(message.thread.id))
    except discord.Forbidden:
        raise BadInput("discord.not_in_thread") from None
    except discord.NotFound:
        if message.where == "menu":
            return None
        raise
    return found if isinstance(found, discord.Thread) else None


# A message can have only one thread, so trying again cannot make a second.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(ClientError),
    stop=tenacity.stop_after_attempt(3),
    reraise=True,
)
async def _create(channel: discord.TextChannel, message_id: int, name: str) -> None:
    with ignoring(ErrorCode.THREAD_EXISTS):
        await channel.create_thread(name=name, message=discord.Object(message_id))


async def _server(client: discord.Client, place: Place | Thread) -> discord.Guild:
    return await client.fetch_guild(int(place.workspace), with_counts=False)
