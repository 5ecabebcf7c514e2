"""Translates between Discord's channels and the bot's `Thread` and `Place`.

    In Discord               workspace     channel             id
    A thread or forum post   <server>      <parent>            <thread>
    A message in a channel   <server>      <channel>           <message>
    A private thread         <server>      <parent>/<thread>   <thread>
    A direct message         dm<channel>   <channel>           <channel>

A private thread has fewer readers than its channel, so it is a place of its own.
"""

import discord

from bcrew_adapters.chat.platform import Place
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.types import Thread

_PLATFORM = "discord"
_DIRECT = "dm"


def thread_of(thread: discord.Thread) -> Thread:
    return _thread(thread.guild.id, thread.parent_id, thread.id, thread.type.value)


def thread_of_event(event: discord.RawThreadUpdateEvent | discord.RawThreadDeleteEvent) -> Thread:
    return _thread(event.guild_id, event.parent_id, event.thread_id, event.thread_type.value)


async def locate(client: discord.Client, channel: discord.abc.Snowflake, message_id: int) -> Thread:
    """Return the thread that a message is in, or else the one that would hang from it."""
    return _locate(await resolve(client, channel), message_id)


async def resolve(client: discord.Client, channel: discord.abc.Snowflake) -> discord.abc.Snowflake:
    """An archived thread is not in the cache, and a message does not name its parent."""
    if isinstance(channel, discord.PartialMessageable) and channel.guild_id:
        return await client.fetch_channel(channel.id)
    return channel


def thread_id(channel: discord.abc.Snowflake, message_id: int) -> int:
    """The id of the thread that `locate` will return, without waiting for any call."""
    return message_id if isinstance(channel, discord.abc.GuildChannel) else channel.id


def place_of(interaction: discord.Interaction) -> Place:
    channel = interaction.channel or discord.Object(interaction.channel_id or 0)
    return Place.of(_locate(channel, interaction.id))


def is_direct(place: Place | Thread) -> bool:
    return place.workspace.startswith(_DIRECT)


def is_private_thread(place: Place | Thread) -> bool:
    return "/" in place.channel


def parent_id(place: Place | Thread) -> int:
    """The channel that has the permissions, the webhook and the rate limits."""
    return int(place.channel.partition("/")[0])


def inside(client: discord.Client, thread: Thread) -> discord.PartialMessageable:
    return client.get_partial_messageable(int(thread.id), guild_id=server_id(thread))


def parent(client: discord.Client, thread: Thread) -> discord.PartialMessageable:
    return client.get_partial_messageable(parent_id(thread), guild_id=server_id(thread))


def link(opened: DebateOpened) -> str:
    if not (thread := opened.thread):
        return ""
    address = f"https://discord.com/channels/{server_id(thread) or '@me'}/{thread.id}"
    first = opened.first_post_id.partition(",")[0].partition(":")[0]
    return f"{address}/{first}" if first else address


def _locate(channel: discord.abc.Snowflake, message_id: int) -> Thread:
    if isinstance(channel, discord.Thread):
        return thread_of(channel)
    if isinstance(channel, discord.abc.GuildChannel):
        return _thread(channel.guild.id, channel.id, message_id)
    return _thread(f"{_DIRECT}{channel.id}", channel.id, channel.id)


def _thread(workspace: int | str, channel: int, thread: int, kind: int | None = None) -> Thread:
    private = kind == discord.ChannelType.private_thread.value
    place = f"{channel}/{thread}" if private else str(channel)
    return Thread(platform=_PLATFORM, workspace=str(workspace), channel=place, id=str(thread))


def server_id(thread: Thread) -> int | None:
    return None if is_direct(thread) else int(thread.workspace)
