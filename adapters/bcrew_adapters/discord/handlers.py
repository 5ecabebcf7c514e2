"""Passes Discord's events (commands, replies, deletions and clicks) to the bot's handlers."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from weakref import WeakValueDictionary

import discord
from discord import app_commands

from bcrew_adapters.background import BackgroundTasks
from bcrew_adapters.chat.download import download
from bcrew_adapters.chat.platform import Click, Handlers, IncomingMessage, Upload
from bcrew_adapters.discord import command
from bcrew_adapters.discord.client import (
    FAILURES,
    ErrorCode,
    code_of,
    describe,
    person_of,
    prevent_resend,
    thread_at,
    thread_of,
)
from bcrew_adapters.discord.formatting import INVISIBLE
from bcrew_adapters.network import NetworkConnector
from bcrew_engine.errors import BcrewError
from bcrew_engine.types import Thread

log = logging.getLogger(__name__)

_LONGEST_RATE_LIMIT_S = 30
_SYNC_S = 10
_FINISH_S = 5

_HUMAN_TYPES = {discord.MessageType.default, discord.MessageType.reply}
_LEADING_MENTION = re.compile(r"\s*<@!?(\d+)>")
_CUSTOM_EMOJI = re.compile(r"<a?(:\w+:)\d+>")


class DiscordClient(discord.Client):
    """discord.py's client, with only the intents and caches that the bot needs."""

    def __init__(self, handlers: Handlers) -> None:
        self.connector = NetworkConnector()
        super().__init__(
            intents=discord.Intents(guilds=True, guild_messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            max_ratelimit_timeout=_LONGEST_RATE_LIMIT_S,
            # Nothing relies on the cache of servers, so the start need not wait for it to fill.
            guild_ready_timeout=0,
            http_trace=prevent_resend(),
            connector=self.connector,
        )
        self._bot_handlers = handlers
        self._in_session = False
        self.sessions = 0
        self._tasks = BackgroundTasks()
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._tree = app_commands.CommandTree(self)
        self._add_command()

    @property
    def listening(self) -> bool:
        return self._in_session and not self.is_closed()

    async def sync_command(self) -> None:
        """Register `/brainstorm`. A failure is only logged, since an earlier registration stays."""
        try:
            await asyncio.wait_for(self._tree.sync(), _SYNC_S)
        except FAILURES as error:
            log.warning(self._bot_handlers.tr("discord.sync_failed", detail=describe(error)))

    async def on_connect(self) -> None:
        self._in_session = True
        self.sessions += 1

    async def on_resumed(self) -> None:
        await self.on_connect()

    async def on_disconnect(self) -> None:
        self._in_session = False

    async def on_message(self, message: discord.Message) -> None:
        self.spawn(partial(self._handle_reply, message))

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if interaction.type is discord.InteractionType.component:
            self.spawn(partial(self._handle_click, interaction))

    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        self.spawn(partial(self._handle_deletion, event.channel_id, [event.message_id]))

    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        self.spawn(partial(self._handle_deletion, event.channel_id, event.message_ids))

    async def on_raw_thread_update(self, event: discord.RawThreadUpdateEvent) -> None:
        thread = thread_at(event.guild_id, event.parent_id, event.thread_id)
        if event.data["thread_metadata"].get("locked"):
            self._close_thread(thread)
        else:
            self.spawn(partial(self._handle_open_thread, thread))

    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        """discord.py also calls this for each active thread of a channel that is deleted."""
        self._close_thread(thread_at(event.guild_id, event.parent_id, event.thread_id))

    async def on_guild_remove(self, guild: discord.Guild) -> None:
        for thread in guild.threads:
            self._close_thread(thread_of(thread))

    def spawn(self, handler: Callable[[], Awaitable[None]]) -> None:
        self._tasks.run(self._run_logging_errors(handler))

    async def finish(self) -> None:
        """Give running handlers a few seconds to finish, and then close the connection."""
        try:
            await self._tasks.wait(_FINISH_S)
        finally:
            await self.close()
            await self._tasks.aclose(0)

    def _add_command(self) -> None:
        tr = self._bot_handlers.tr

        async def suggest(_: discord.Interaction, typed: str) -> list[app_commands.Choice[str]]:
            try:
                lists = command.complete(typed, self._bot_handlers.agents())
            except BcrewError:
                return []  # The command will report this error when it is sent.
            # Discord puts a choice's name in the box, where more may be typed after it.
            return [app_commands.Choice(name=text, value=text) for text in lists]

        async def suggest_mode(
            _: discord.Interaction, typed: str
        ) -> list[app_commands.Choice[str]]:
            modes = {"auto": tr("discord.mode_auto"), **self._bot_handlers.modes()}
            labels = command.complete_mode(typed, modes)
            return [app_commands.Choice(name=label, value=it) for it, label in labels.items()]

        @self._tree.command(description=tr("discord.command"))
        @app_commands.guild_only()
        # Installed on a person's account, it would be offered in servers that lack the bot.
        @app_commands.guild_install()
        @app_commands.autocomplete(agents=suggest, mode=suggest_mode)
        @app_commands.describe(
            topic=tr("discord.option_topic"),
            agents=tr("discord.option_agents"),
            turns=tr("discord.option_turns"),
            mode=tr("discord.option_mode"),
        )
        async def brainstorm(
            interaction: discord.Interaction,
            topic: str = "",
            agents: str | None = None,
            turns: int | None = None,
            mode: str | None = None,
        ) -> None:
            options = topic, agents, turns, mode
            self.spawn(partial(command.brainstorm, self._bot_handlers, interaction, *options))

    def _close_thread(self, thread: Thread) -> None:
        self.spawn(partial(self._handle_closed_thread, thread))

    async def _run_logging_errors(self, handler: Callable[[], Awaitable[None]]) -> None:
        # Wait until `connect` has yielded the platform, which the bot needs in order to respond.
        await self.wait_until_ready()
        try:
            await handler()
        except FAILURES as error:
            log.warning("An event from Discord was lost: %s", describe(error))
            # This changes `connection_id`, so the backfill reads what was missed.
            self.sessions += 1
        except BcrewError as error:
            log.warning("An event from Discord was lost: %s", error.code)
        except Exception:
            log.exception("An event from Discord was lost")

    async def _handle_reply(self, message: discord.Message) -> None:
        if not is_reply(message):
            return
        async with self._in_order(message.channel.id):
            if found := await self._find_debate(message.channel):
                debate_id, thread = found
                if reply := message_of(self, thread, message):
                    await self._bot_handlers.on_message(debate_id, reply)

    async def _handle_click(self, interaction: discord.Interaction) -> None:
        text = interaction.data.get("custom_id") if interaction.data else None
        if not isinstance(text, str) or not await _claim(interaction):
            return
        async with self._in_order(interaction.channel_id or 0):
            if found := await self._find_debate(interaction.channel):
                debate_id, thread = found
                author = person_of(interaction.user)
                click = IncomingMessage(
                    str(interaction.id), thread, author, text, click=Click("", "")
                )
                await self._bot_handlers.on_message(debate_id, click)

    async def _handle_deletion(self, channel_id: int, message_ids: Iterable[int]) -> None:
        async with self._in_order(channel_id):
            channel = self.get_channel(channel_id) or self.get_partial_messageable(channel_id)
            if found := await self._find_debate(channel):
                debate_id, thread = found
                for message_id in sorted(message_ids):
                    await self._bot_handlers.on_message_deleted(debate_id, thread, str(message_id))

    async def _handle_closed_thread(self, thread: Thread) -> None:
        async with self._in_order(int(thread.id)):
            await self._bot_handlers.on_thread_closed(thread)

    async def _handle_open_thread(self, thread: Thread) -> None:
        async with self._in_order(int(thread.id)):
            await self._bot_handlers.on_thread_open(thread)

    def _in_order(self, channel_id: int) -> asyncio.Lock:
        """Each event runs in its own task. This lock keeps a channel's events in arrival order."""
        return self._locks.setdefault(channel_id, asyncio.Lock())

    async def _find_debate(self, channel: object) -> tuple[str, Thread] | None:
        """If `channel` is the thread of a debate, return the debate's id and the thread."""
        if isinstance(channel, discord.PartialMessageable):
            # An archived thread is not in the cache, and a message does not name its parent.
            channel = await self.fetch_channel(channel.id)
        if not isinstance(channel, discord.Thread):
            return None
        thread = thread_of(channel)
        debate_id = await self._bot_handlers.find_debate(thread)
        return (debate_id, thread) if debate_id else None


def is_reply(message: discord.Message) -> bool:
    return not (message.author.bot or message.webhook_id) and message.type in _HUMAN_TYPES


def message_of(
    client: discord.Client, thread: Thread, message: discord.Message
) -> IncomingMessage | None:
    text, uploads = _plain_text(message), tuple(map(_upload, message.attachments))
    if not (text or uploads):
        return None
    mention, us = _LEADING_MENTION.match(message.content), client.user
    to_person = bool(mention and us and int(mention[1]) != us.id)
    author = person_of(message.author)
    return IncomingMessage(str(message.id), thread, author, text, to_person, uploads=uploads)


async def _claim(interaction: discord.Interaction) -> bool:
    """Acknowledge a click. Return False only if another replica has already done so."""
    try:
        await interaction.response.defer()
    except FAILURES as error:
        return code_of(error) != ErrorCode.ALREADY_ACKNOWLEDGED
    return True


def _upload(file: discord.Attachment) -> Upload:
    # The address is signed, so it needs no token.
    return Upload(file.filename, file.size, partial(download, file.filename, file.url))


def _plain_text(message: discord.Message) -> str:
    text = message.clean_content.replace(f"@{INVISIBLE}", "@")
    return _CUSTOM_EMOJI.sub(r"\1", text).strip()
