"""Reads a Discord thread, for the bot's own posts, missed or linked messages, or all that was said.

A stored message has no nonce and no field for our key, so a post is matched by its author and its
text.
"""

import re
from collections.abc import Container, Sequence
from functools import partial

import discord

from bcrew_adapters.chat.platform import (
    Attachment,
    FoundPost,
    IncomingMessage,
    LinkedMessage,
    Place,
    Post,
    ThreadHistory,
)
from bcrew_adapters.discord import formatting, incoming, places
from bcrew_adapters.discord.client import FAILURES, ErrorCode, ignoring, translate_errors
from bcrew_engine.errors import BadInput, PostRejected, ThreadGone
from bcrew_engine.types import Agent, Thread

_MAX_MESSAGES = 5_000
_LINK = re.compile(
    r"https://(?:\w+\.)?discord(?:app)?\.com/channels/(?:(@me|\d+)/(\d{1,20})/(\d{1,20}))?"
)


async def find_own_posts(
    client: discord.Client, thread: Thread, after: str, crew: Sequence[Agent]
) -> list[FoundPost]:
    start = discord.Object(int(after.partition(":")[0])) if after else None
    name_lines = tuple(map(formatting.name_line, crew))
    found = []
    for message in await _read(client, thread, start):
        matches = partial(_matches, message)
        if message.webhook_id and message.application_id == client.application_id:
            found.append(FoundPost(f"{message.id}:{message.webhook_id}", matches, is_speech=True))
        elif message.author == client.user:
            found.append(
                FoundPost(str(message.id), matches, message.content.startswith(name_lines))
            )
    return found


async def history(
    client: discord.Client, thread: Thread, known_ids: Container[str]
) -> ThreadHistory:
    messages = await _read(client, thread, None)
    missed, edited = [], []
    for message in filter(incoming.is_from_person, map(_or_starter, messages)):
        if not (said := incoming.message_of(client, thread, message)):
            continue
        if said.id in known_ids:
            edited += [said] if message.edited_at else []
        elif said.where != "channel":
            missed.append(said)
    # Without Read Message History, Discord answers with an empty list.
    whole = 0 < len(messages) < _MAX_MESSAGES
    ids = frozenset(str(_or_starter(it).id) for it in messages) if whole else None
    return ThreadHistory(tuple(missed), ids, tuple(edited))


async def read_thread(client: discord.Client, thread: Thread, most: int) -> list[IncomingMessage]:
    try:
        with translate_errors():
            with ignoring(ErrorCode.UNKNOWN_CHANNEL):
                return await _newest(client, thread, most)
            # There is no thread yet, only the message that it would hang from.
            starter = await places.parent(client, thread).fetch_message(int(thread.id))
    except (ThreadGone, PostRejected):
        raise BadInput("discord.cannot_read") from None
    return [said] if (said := _from_others(client, thread, starter)) else []


async def find_linked(client: discord.Client, link: str, here: Place) -> LinkedMessage | None:
    if not (found := _LINK.match(link)):
        return None
    if found[1] != ("@me" if places.is_direct(here) else here.workspace):
        return LinkedMessage()
    channel_id, message_id = int(found[2]), int(found[3])
    try:
        # Discord, and not the link, says which server the channel is in.
        thread = await places.locate(client, await client.fetch_channel(channel_id), message_id)
    except (*FAILURES, discord.InvalidData):
        return LinkedMessage()

    async def read() -> IncomingMessage | None:
        channel = client.get_partial_messageable(channel_id, guild_id=places.server_id(thread))
        try:
            return incoming.message_of(client, thread, await channel.fetch_message(message_id))
        except FAILURES:
            return None

    is_ours = thread.workspace == here.workspace
    return LinkedMessage(Place.of(thread), read) if is_ours else LinkedMessage()


async def _newest(client: discord.Client, thread: Thread, most: int) -> list[IncomingMessage]:
    found: list[IncomingMessage] = []
    readable = False
    async for message in places.inside(client, thread).history(limit=_MAX_MESSAGES):
        readable = True
        if said := _from_others(client, thread, _or_starter(message)):
            found.append(said)
        if len(found) >= most:
            break
    if not readable:
        raise BadInput("discord.cannot_read")
    return found[::-1]


def _from_others(
    client: discord.Client, thread: Thread, message: discord.Message
) -> IncomingMessage | None:
    if message.is_system() or incoming.is_ours(client, message):
        return None
    return incoming.message_of(client, thread, message)


def _or_starter(message: discord.Message) -> discord.Message:
    """A thread begins with an empty message that refers to the one that it hangs from."""
    if message.type is not discord.MessageType.thread_starter_message:
        return message
    return incoming.referenced(message) or message


async def _read(
    client: discord.Client, thread: Thread, after: discord.Object | None
) -> list[discord.Message]:
    """Return the messages since `after`, or the newest, oldest first. Empty if we may not read."""
    place = places.inside(client, thread)
    try:
        with translate_errors():
            messages = [it async for it in place.history(limit=_MAX_MESSAGES, after=after)]
    except (ThreadGone, PostRejected):
        return []
    return sorted(messages, key=lambda message: message.id)


def _matches(message: discord.Message, wanted: Post | Attachment) -> bool:
    if isinstance(wanted, Attachment):
        return any(file.filename == wanted.name for file in message.attachments)
    content = (
        formatting.persona_content(wanted) if message.webhook_id else formatting.bot_content(wanted)
    )
    return message.content.strip() == content.strip()
