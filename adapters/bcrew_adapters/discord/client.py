"""discord.py's client: it asks for the least that works, and routes events to their handlers."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

import discord
from discord import app_commands

from bcrew_adapters.chat.surface import Desk
from bcrew_adapters.discord import command
from bcrew_adapters.discord.completion import complete
from bcrew_adapters.discord.failures import FAILURES, describe
from bcrew_adapters.discord.inbound import Inbound, thread_at, thread_of
from bcrew_adapters.discord.webhooks import no_second_post
from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Thread

log = logging.getLogger(__name__)

_LONGEST_RATE_LIMIT_S = 30
_SYNC_S = 10
_FINISH_S = 5


class Client(discord.Client):
    def __init__(self, desk: Desk) -> None:
        super().__init__(
            intents=discord.Intents(guilds=True, guild_messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            max_ratelimit_timeout=_LONGEST_RATE_LIMIT_S,
            # Nothing relies on the cache of servers, so the start need not wait for it to fill.
            guild_ready_timeout=0,
            http_trace=no_second_post(),
        )
        self._desk = desk
        self._in_session = False
        self.sessions = 0
        self._inbound = Inbound(self, desk)
        self._handling: set[asyncio.Task[None]] = set()
        self._tree = app_commands.CommandTree(self)
        self._add_command()

    @property
    def listening(self) -> bool:
        return self._in_session and not self.is_closed()

    async def sync_command(self) -> None:
        """The command of an earlier run stays in place, so a failure is no reason to stop."""
        try:
            await asyncio.wait_for(self._tree.sync(), _SYNC_S)
        except FAILURES as error:
            log.warning(self._desk.word("discord.sync_failed", detail=describe(error)))

    async def on_connect(self) -> None:
        self._in_session = True
        self.sessions += 1

    async def on_resumed(self) -> None:
        await self.on_connect()

    async def on_disconnect(self) -> None:
        self._in_session = False

    async def on_message(self, message: discord.Message) -> None:
        self.spawn(partial(self._inbound.reply, message))

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if interaction.type is discord.InteractionType.component:
            self.spawn(partial(self._inbound.click, interaction))

    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        self.spawn(partial(self._inbound.deletion, event.channel_id, [event.message_id]))

    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        self.spawn(partial(self._inbound.deletion, event.channel_id, event.message_ids))

    async def on_raw_thread_update(self, event: discord.RawThreadUpdateEvent) -> None:
        if event.data["thread_metadata"].get("locked"):
            self._lose(thread_at(event.guild_id, event.parent_id, event.thread_id))

    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        """discord.py also calls this for each active thread of a channel that is deleted."""
        self._lose(thread_at(event.guild_id, event.parent_id, event.thread_id))

    async def on_guild_remove(self, guild: discord.Guild) -> None:
        for thread in guild.threads:
            self._lose(thread_of(thread))

    def spawn(self, handler: Callable[[], Awaitable[None]]) -> None:
        task = asyncio.create_task(self._handle(handler))
        self._handling.add(task)
        task.add_done_callback(self._handling.discard)

    async def finish(self) -> None:
        """Give what is being handled a moment to end, then close."""
        try:
            if self._handling:
                await asyncio.wait(self._handling, timeout=_FINISH_S)
        finally:
            await self.close()
            await cancel(*self._handling)

    def _add_command(self) -> None:
        word = self._desk.word

        async def suggest(_: discord.Interaction, typed: str) -> list[app_commands.Choice[str]]:
            try:
                lists = complete(typed, self._desk.agents())
            except BcrewError:
                return []  # The command itself will say what is wrong.
            # Discord puts a choice's name in the box, where more may be typed after it.
            return [app_commands.Choice(name=text, value=text) for text in lists]

        @self._tree.command(description=word("discord.command"))
        @app_commands.guild_only()
        # Installed on a person's account, it would be offered in servers that lack the bot.
        @app_commands.guild_install()
        @app_commands.autocomplete(agents=suggest)
        @app_commands.describe(
            topic=word("discord.option_topic"),
            agents=word("discord.option_agents"),
            turns=word("discord.option_turns"),
        )
        async def brainstorm(
            interaction: discord.Interaction,
            topic: str = "",
            agents: str | None = None,
            turns: int | None = None,
        ) -> None:
            self.spawn(partial(command.brainstorm, self._desk, interaction, topic, agents, turns))

    def _lose(self, thread: Thread) -> None:
        self.spawn(partial(self._inbound.loss, thread))

    async def _handle(self, handler: Callable[[], Awaitable[None]]) -> None:
        # The desk hears nothing before its owner has been given the surface to answer on.
        await self.wait_until_ready()
        try:
            await handler()
        except FAILURES as error:
            log.warning("An event from Discord was lost: %s", describe(error))
            self.sessions += 1  # As after any gap, the threads are read for what was missed.
        except BcrewError as error:
            log.warning("An event from Discord was lost: %s", error.code)
        except Exception:
            log.exception("An event from Discord was lost")
