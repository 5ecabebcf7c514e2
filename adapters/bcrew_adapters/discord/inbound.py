"""The way in: what people write, click and delete in our threads, in the order of its arrival."""

import asyncio
import re
from collections.abc import Iterable
from functools import partial
from weakref import WeakValueDictionary

import discord

from bcrew_adapters.chat.download import download
from bcrew_adapters.chat.surface import Desk, Message, Upload
from bcrew_adapters.discord.failures import FAILURES, Code, code_of
from bcrew_adapters.discord.markup import INVISIBLE
from bcrew_engine.types import Person, Thread

PLATFORM = "discord"

_WRITTEN = {discord.MessageType.default, discord.MessageType.reply}
_LEADING_MENTION = re.compile(r"\s*<@!?(\d+)>")
_CUSTOM_EMOJI = re.compile(r"<a?(:\w+:)\d+>")


def person_of(user: discord.abc.User) -> Person:
    return Person(id=str(user.id), name=user.display_name)


def thread_of(thread: discord.Thread) -> Thread:
    return thread_at(thread.guild.id, thread.parent_id, thread.id)


def thread_at(guild: int, parent: int, thread: int) -> Thread:
    return Thread(platform=PLATFORM, workspace=str(guild), channel=str(parent), id=str(thread))


def is_reply(message: discord.Message) -> bool:
    return not (message.author.bot or message.webhook_id) and message.type in _WRITTEN


def message_of(client: discord.Client, thread: Thread, message: discord.Message) -> Message | None:
    text, uploads = _as_seen(message), tuple(map(_upload, message.attachments))
    if not (text or uploads):
        return None
    mention, us = _LEADING_MENTION.match(message.content), client.user
    to_person = bool(mention and us and int(mention[1]) != us.id)
    author = person_of(message.author)
    return Message(str(message.id), thread, author, text, to_person, uploads=uploads)


class Inbound:
    def __init__(self, client: discord.Client, desk: Desk) -> None:
        self._client = client
        self._desk = desk
        self._queues: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def reply(self, message: discord.Message) -> None:
        if not is_reply(message):
            return
        async with self._queue(message.channel.id):
            thread = await self._our_thread(message.channel)
            if thread and (heard := message_of(self._client, thread, message)):
                await self._desk.hear(heard)

    async def click(self, interaction: discord.Interaction) -> None:
        command = interaction.data.get("custom_id") if interaction.data else None
        if not isinstance(command, str) or not await _claim(interaction):
            return
        async with self._queue(interaction.channel_id or 0):
            if thread := await self._our_thread(interaction.channel):
                author = person_of(interaction.user)
                click = Message(str(interaction.id), thread, author, command, clicked=True)
                await self._desk.hear(click)

    async def deletion(self, channel: int, messages: Iterable[int]) -> None:
        async with self._queue(channel):
            place = self._client.get_channel(channel)
            if thread := await self._our_thread(
                place or self._client.get_partial_messageable(channel)
            ):
                for message in sorted(messages):
                    await self._desk.unsay(thread, str(message))

    async def loss(self, thread: Thread) -> None:
        async with self._queue(int(thread.id)):
            await self._desk.lose(thread)

    def _queue(self, channel: int) -> asyncio.Lock:
        """Each event has a task of its own, and a lock lets them pass first come, first served."""
        return self._queues.setdefault(channel, asyncio.Lock())

    async def _our_thread(self, channel: object) -> Thread | None:
        if isinstance(channel, discord.PartialMessageable):
            # An archived thread is not in the cache, and a message does not name its parent.
            channel = await self._client.fetch_channel(channel.id)
        if not isinstance(channel, discord.Thread):
            return None
        thread = thread_of(channel)
        return thread if await self._desk.hosts(thread) else None


async def _claim(interaction: discord.Interaction) -> bool:
    """Acknowledge a click, unless another replica has. One acknowledged too late still counts."""
    try:
        await interaction.response.defer()
    except FAILURES as error:
        return code_of(error) != Code.ALREADY_ACKNOWLEDGED
    return True


def _upload(file: discord.Attachment) -> Upload:
    # The address is signed, so it needs no token.
    return Upload(file.filename, file.size, partial(download, file.filename, file.url))


def _as_seen(message: discord.Message) -> str:
    text = message.clean_content.replace(f"@{INVISIBLE}", "@")
    return _CUSTOM_EMOJI.sub(r"\1", text).strip()
