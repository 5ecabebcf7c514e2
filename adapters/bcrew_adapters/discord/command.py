"""Handles `/brainstorm`: opens a thread with a debate, or explains privately why not."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

import discord
import tenacity
from aiohttp import ClientError

from bcrew_adapters.chat.platform import Handlers, PendingDebate, SlashCommand
from bcrew_adapters.chat.split import utf16_length
from bcrew_adapters.discord import access, formatting
from bcrew_adapters.discord.client import (
    FAILURES,
    REQUIRED_PERMISSIONS,
    ErrorCode,
    code_of,
    describe,
    unavailable,
)
from bcrew_adapters.discord.incoming import person_of
from bcrew_adapters.discord.places import place_of, thread_of
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.types import Agent

log = logging.getLogger(__name__)

# Every replica gets a command. The first to answer carries it out, and the others get one of these.
_ANSWERED_ELSEWHERE = {ErrorCode.ALREADY_ACKNOWLEDGED, ErrorCode.UNKNOWN_INTERACTION}

_THREAD_ATTEMPTS = 3
_SETTLE_S = 1.0

_MAX_CHOICES = 25
_CHOICE_LIMIT = 100


async def brainstorm(
    handlers: Handlers,
    interaction: discord.Interaction,
    topic: str,
    agents: str | None,
    turns: int | None,
    mode: str | None,
) -> None:
    command = SlashCommand(
        person_of(interaction.user), place_of(interaction), topic, agents, turns, mode
    )
    try:
        await interaction.response.defer(ephemeral=True)
        await _carry_out(handlers, interaction, command)
    except FAILURES as error:
        # This is not passed on: a command is in no thread, so reading them again would not help.
        if code_of(error) not in _ANSWERED_ELSEWHERE:
            log.warning("A command in Discord got no answer: %s", describe(error))


async def _carry_out(
    handlers: Handlers, interaction: discord.Interaction, command: SlashCommand
) -> None:
    if handlers.is_command_word(command):
        markup = formatting.from_markdown(await handlers.answer(command))
    else:
        with handlers.in_language(command.text):
            markup = formatting.plain(await _answer(handlers, interaction, command) or "")
    if markup:
        await tell_privately(interaction, markup)
    else:
        await interaction.delete_original_response()


async def tell_privately(interaction: discord.Interaction, markup: str) -> None:
    for piece in formatting.pieces(markup):
        await interaction.followup.send(piece, ephemeral=True, suppress_embeds=True)


async def _answer(
    handlers: Handlers, interaction: discord.Interaction, command: SlashCommand
) -> str | None:
    """Open the debate and return None, or return a message that says why it was not opened."""
    try:
        pending = handlers.parse_command(command)
        channel = _checked_channel(handlers, interaction)
        async with handlers.admit(pending) as admitted:
            await _open(handlers, admitted, channel, interaction)
    except Exception as error:
        problem = _to_bcrew_error(error)
        sentence = handlers.tr(problem.code, **problem.facts)
        if command.asks_for_help:
            return sentence
        return handlers.tr("discord.topic_back", problem=sentence, topic=command.text)
    return None


def _to_bcrew_error(error: Exception) -> BcrewError:
    if isinstance(error, FAILURES):
        return unavailable(error)
    if isinstance(error, BcrewError):
        return error
    log.error("A debate could not be opened in Discord", exc_info=error)
    return BcrewError("discord.unexpected")


async def _open(
    handlers: Handlers,
    pending: PendingDebate,
    channel: discord.TextChannel,
    interaction: discord.Interaction,
) -> None:
    """Create the thread, and mention the opener inside it, which makes them follow it."""
    fixed = formatting.topic_messages(pending.opened)
    editable = formatting.editable_messages(handlers, pending.opened, pending.welcome)
    name = formatting.thread_name(pending.opened.topic)
    thread = await _create_thread(channel, name, interaction)
    posted: list[discord.Message] = []
    try:
        for n, content in enumerate(fixed + editable):
            posted.append(await _post(thread, f"first.{n}", content, interaction.user))
        ids = ",".join(str(message.id) for message in posted[len(fixed) :])
        await handlers.open_debate(pending, thread_of(thread), ids)
    except Exception:
        await _abandon(thread, posted)
        raise


async def _create_thread(
    channel: discord.TextChannel, name: str, interaction: discord.Interaction
) -> discord.Thread:
    """Discord may make the thread and still answer with an error, so look before trying again."""
    kinds = discord.ChannelType
    kind = kinds.news_thread if channel.is_news() else kinds.public_thread
    bot_id = interaction.client.user and interaction.client.user.id
    attempts_left = _THREAD_ATTEMPTS
    while True:
        try:
            return await channel.create_thread(name=name, type=kind)
        except ClientError:
            # By then, a thread that another command has made has its first post.
            await asyncio.sleep(_SETTLE_S)
            for thread in await channel.guild.active_threads():
                ours = thread.owner_id == bot_id and thread.id > interaction.id
                same = thread.parent_id == channel.id and thread.name.split() == name.split()
                if ours and same and not thread.message_count:
                    return thread
            if not (attempts_left := attempts_left - 1):
                raise


def _checked_channel(handlers: Handlers, interaction: discord.Interaction) -> discord.TextChannel:
    if interaction.guild_id is None:
        raise BadInput("discord.direct_message")
    if isinstance(interaction.channel, discord.Thread):
        raise BadInput("discord.inside_thread")
    if not isinstance(interaction.channel, discord.TextChannel):
        raise BadInput("discord.no_threads")
    access.require(handlers, interaction.app_permissions, REQUIRED_PERMISSIONS)
    return interaction.channel


# The first attempt may have been posted. The nonce stops Discord from posting it twice.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(ClientError),
    stop=tenacity.stop_after_attempt(2),
    reraise=True,
)
async def _post(
    thread: discord.Thread, key: str, content: str, opener: discord.abc.User
) -> discord.Message:
    return await thread.send(
        content,
        nonce=formatting.nonce(str(thread.id), key),
        allowed_mentions=discord.AllowedMentions(everyone=False, roles=False, users=[opener]),
        suppress_embeds=True,
    )


async def _abandon(thread: discord.Thread, posted: list[discord.Message]) -> None:
    """Delete our posts and archive the thread. Deleting the thread would need Manage Threads."""
    with suppress(*FAILURES):
        for message in posted:
            await message.delete()
        await thread.edit(archived=True)


def complete(typed: str, agents: Sequence[Agent]) -> list[str]:
    """Suggest values for the `agents` option.

    Each is a whole list, since a choice replaces all that was typed. The facilitator is not
    suggested, because it is in every crew.
    """
    *earlier, last = (name.strip() for name in typed.casefold().split(","))
    chosen = [name for name in earlier if name]
    lists = [
        ", ".join([*chosen, agent.id])
        for agent in sorted(agents, key=lambda agent: not agent.id.casefold().startswith(last))
        if not agent.facilitates and _matches(agent, last, chosen)
    ]
    return [text for text in lists if utf16_length(text) <= _CHOICE_LIMIT][:_MAX_CHOICES]


def complete_mode(typed: str, modes: Mapping[str, str]) -> dict[str, str]:
    """Suggest values for the `mode` option, each with a label that says when to use it."""
    part = typed.strip().casefold()
    ids = (it for it in modes if part in it.casefold() and utf16_length(it) <= _CHOICE_LIMIT)
    best = sorted(ids, key=lambda it: not it.casefold().startswith(part))[:_MAX_CHOICES]
    return {it: formatting.clip(f"{it}: {modes[it]}", _CHOICE_LIMIT) for it in best}


def _matches(agent: Agent, part: str, chosen: list[str]) -> bool:
    names = {agent.id.casefold(), agent.name.casefold()}
    return names.isdisjoint(chosen) and any(part in name for name in names)
