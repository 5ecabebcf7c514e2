"""Passes Discord's events (commands, messages, edits, deletions and clicks) to the handlers."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

import discord
from discord import app_commands

from bcrew_adapters.background import BackgroundTasks
from bcrew_adapters.chat.platform import Handlers, IncomingMessage
from bcrew_adapters.discord import command, formatting, incoming, places
from bcrew_adapters.discord.client import FAILURES, ErrorCode, code_of, describe, prevent_resend
from bcrew_adapters.network import NetworkConnector
from bcrew_engine.errors import BcrewError
from bcrew_engine.types import Thread

log = logging.getLogger(__name__)

_LONGEST_RATE_LIMIT_S = 30
_SYNC_S = 10
_FINISH_S = 5


class DiscordClient(discord.Client):
    """discord.py's client, with only the intents and caches that the bot needs."""

    def __init__(self, handlers: Handlers) -> None:
        self.connector = NetworkConnector()
        super().__init__(
            intents=discord.Intents(
                guilds=True, guild_messages=True, dm_messages=True, message_content=True
            ),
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
        self._add_menu()

    @property
    def listening(self) -> bool:
        return self._in_session and not self.is_closed()

    async def sync_command(self) -> None:
        """Register the command and the menu. A failure is only logged: the earlier ones stay."""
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
        if incoming.is_from_person(message):
            self.spawn(partial(self._handle_message, message))

    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        # A link's preview, a pin and a new thread are updates too, but set no time of editing.
        if event.message.edited_at and incoming.is_from_person(event.message):
            self.spawn(partial(self._handle_edit, event.message))

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if interaction.type is discord.InteractionType.component:
            self.spawn(partial(self._handle_click, interaction))

    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        self.spawn(partial(self._handle_deletion, event, [event.message_id]))

    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        self.spawn(partial(self._handle_deletion, event, event.message_ids))

    async def on_raw_thread_update(self, event: discord.RawThreadUpdateEvent) -> None:
        thread = places.thread_of_event(event)
        if event.data["thread_metadata"].get("locked"):
            self._close_thread(thread)
        else:
            self.spawn(partial(self._handle_open_thread, thread))

    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        """discord.py also calls this for each active thread of a channel that is deleted."""
        self.spawn(partial(self._handle_deleted_thread, places.thread_of_event(event)))

    async def on_guild_remove(self, guild: discord.Guild) -> None:
        for thread in guild.threads:
            self._close_thread(places.thread_of(thread))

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

    def _add_menu(self) -> None:
        @self._tree.context_menu(name=self._bot_handlers.tr("discord.menu"))
        @app_commands.guild_only()
        @app_commands.guild_install()
        async def menu(interaction: discord.Interaction, chosen: discord.Message) -> None:
            self.spawn(partial(self._handle_menu, interaction, chosen))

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

    async def _handle_message(self, message: discord.Message) -> None:
        handlers = self._bot_handlers
        async with self._in_order(places.thread_id(message.channel, message.id)):
            thread = await places.locate(self, message.channel, message.id)
            if not (said := incoming.message_of(self, thread, message)):
                return
            # A new message in a channel has no thread yet, so the store need not be asked.
            if said.where != "channel" and (debate_id := await handlers.find_debate(thread)):
                await handlers.on_message(debate_id, said)
            elif said.to_bot or said.where == "direct" or handlers.is_command(message.content):
                await handlers.on_call(said)

    async def _handle_edit(self, message: discord.Message) -> None:
        async with self._in_order(places.thread_id(message.channel, message.id)):
            thread = await places.locate(self, message.channel, message.id)
            said = incoming.message_of(self, thread, message)
            if said and (debate_id := await self._bot_handlers.find_debate(thread)):
                await self._bot_handlers.on_message_edited(debate_id, said)

    async def _handle_click(self, interaction: discord.Interaction) -> None:
        if interaction.message and await _claim(interaction):
            thread = await places.locate(self, interaction.message.channel, interaction.message.id)
            click = incoming.click_of(thread, interaction, interaction.message)
            await self._deliver(replace(click, tell_privately=partial(_tell, interaction)))

    async def _handle_menu(self, interaction: discord.Interaction, chosen: discord.Message) -> None:
        await _claim(interaction)
        if not interaction.response.is_done():
            return  # Another replica has it, or Discord tells the person that it failed.
        thinking = True

        async def tell(markdown: str) -> None:
            nonlocal thinking
            thinking = False  # The first answer takes the place of Discord's "thinking" line.
            await _tell(interaction, markdown)

        try:
            thread = await places.locate(self, interaction.channel or chosen.channel, chosen.id)
            use = incoming.menu_use_of(self, thread, interaction, chosen)
            await self._deliver(replace(use, tell_privately=tell))
        finally:
            if thinking:
                with suppress(*FAILURES):
                    await interaction.delete_original_response()

    async def _deliver(self, message: IncomingMessage) -> None:
        async with self._in_order(int(message.thread.id)):
            if debate_id := await self._bot_handlers.find_debate(message.thread):
                await self._bot_handlers.on_message(debate_id, message)
            else:
                await self._bot_handlers.on_call(message)

    async def _handle_deletion(
        self,
        event: discord.RawMessageDeleteEvent | discord.RawBulkMessageDeleteEvent,
        message_ids: Iterable[int],
    ) -> None:
        unknown = self.get_partial_messageable(event.channel_id, guild_id=event.guild_id)
        channel: discord.abc.Snowflake = self.get_channel(event.channel_id) or unknown
        for message_id in sorted(message_ids):
            async with self._in_order(places.thread_id(channel, message_id)):
                channel = await places.resolve(self, channel)
                thread = await places.locate(self, channel, message_id)
                if debate_id := await self._bot_handlers.find_debate(thread):
                    await self._bot_handlers.on_message_deleted(debate_id, thread, str(message_id))

    async def _handle_closed_thread(self, thread: Thread) -> None:
        async with self._in_order(int(thread.id)):
            await self._bot_handlers.on_thread_closed(thread)

    async def _handle_deleted_thread(self, thread: Thread) -> None:
        async with self._in_order(int(thread.id)):
            await self._bot_handlers.on_thread_deleted(thread)

    async def _handle_open_thread(self, thread: Thread) -> None:
        async with self._in_order(int(thread.id)):
            await self._bot_handlers.on_thread_open(thread)

    def _in_order(self, thread_id: int) -> asyncio.Lock:
        """Each event runs in its own task. This lock keeps a thread's events in arrival order."""
        return self._locks.setdefault(thread_id, asyncio.Lock())


async def _claim(interaction: discord.Interaction) -> bool:
    """Acknowledge a click or a menu. Return False only if another replica has already done so."""
    try:
        await interaction.response.defer(ephemeral=True)
    except FAILURES as error:
        return code_of(error) != ErrorCode.ALREADY_ACKNOWLEDGED
    return True


async def _tell(interaction: discord.Interaction, markdown: str) -> None:
    try:
        await command.tell_privately(interaction, formatting.from_markdown(markdown))
    except FAILURES as error:
        log.warning("A private answer in Discord was lost: %s", describe(error))
