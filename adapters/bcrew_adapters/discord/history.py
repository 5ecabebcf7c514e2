"""Reads a Discord thread, to find the bot's own posts and the messages that the bot missed.

A stored message has no nonce and no field for our key, so a post is matched by its author and its
text.
"""

from collections.abc import Container, Sequence
from functools import partial

import discord

from bcrew_adapters.chat.platform import Attachment, FoundPost, Post, ThreadHistory
from bcrew_adapters.discord import formatting
from bcrew_adapters.discord.client import translate_errors
from bcrew_adapters.discord.handlers import is_reply, message_of
from bcrew_engine.errors import PostRejected, ThreadGone
from bcrew_engine.types import Agent, Thread

_MAX_MESSAGES = 5_000


async def find_own_posts(
    client: discord.Client, thread: Thread, after: str, crew: Sequence[Agent]
) -> list[FoundPost]:
    start = discord.Object(int(after.partition(":")[0] or thread.id))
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
    missed = (it for it in messages if str(it.id) not in known_ids and is_reply(it))
    replies = tuple(filter(None, (message_of(client, thread, message) for message in missed)))
    # Without Read Message History, Discord answers with an empty list.
    whole = 0 < len(messages) < _MAX_MESSAGES
    return ThreadHistory(replies, frozenset(str(it.id) for it in messages) if whole else None)


async def _read(
    client: discord.Client, thread: Thread, after: discord.Object | None
) -> list[discord.Message]:
    """Return the messages, oldest first. The list is empty if we may not read the thread."""
    place = client.get_partial_messageable(int(thread.id), guild_id=int(thread.workspace))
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
