"""`/brainstorm`: from the command to a thread with a debate in it, or to a private answer."""

import logging
from contextlib import suppress
from functools import partial

import discord
from aiohttp import ClientError

from bcrew_adapters.chat.surface import Desk, Place, Proposal, Summons
from bcrew_adapters.discord import first_post, layout, markup, permissions
from bcrew_adapters.discord.failures import FAILURES, Code, code_of, unavailable
from bcrew_adapters.discord.inbound import PLATFORM, person_of, thread_of
from bcrew_engine.errors import BadInput, BcrewError

log = logging.getLogger(__name__)

_THREAD_NAME_LIMIT = 100
_ASKS_FOR_HELP = {"", "help"}


async def brainstorm(
    desk: Desk, interaction: discord.Interaction, topic: str, agents: str | None, turns: int | None
) -> None:
    try:
        await interaction.response.defer(ephemeral=True)
    except discord.HTTPException as error:
        # Every replica gets the command; the one whose answer came first carries it out.
        if code_of(error) == Code.ALREADY_ACKNOWLEDGED:
            return
        raise
    summons = Summons(person_of(interaction.user), _place_of(interaction), topic, agents, turns)
    with desk.in_language(topic):
        answer = await _answer(desk, interaction, summons)
    if answer:
        for piece in markup.pieces(markup.plain(answer)):
            await interaction.followup.send(piece, ephemeral=True, suppress_embeds=True)
    else:
        await interaction.delete_original_response()


def _place_of(interaction: discord.Interaction) -> Place:
    here = interaction.channel
    channel = here.parent_id if isinstance(here, discord.Thread) else interaction.channel_id
    return Place(PLATFORM, str(interaction.guild_id or ""), str(channel))


async def _answer(desk: Desk, interaction: discord.Interaction, summons: Summons) -> str | None:
    """Open the debate, or return why not."""
    try:
        proposal = desk.propose(summons)
        channel = _fit_channel(desk, interaction)
        proposal = await desk.admit(proposal)
        await _open(desk, proposal, channel, interaction.user)
    except Exception as error:
        problem = _as_ours(error)
        sentence = desk.word(problem.code, **problem.facts)
        if summons.text.strip().lower() in _ASKS_FOR_HELP:
            return sentence
        return desk.word("discord.topic_back", problem=sentence, topic=summons.text)
    return None


def _as_ours(error: Exception) -> BcrewError:
    if isinstance(error, FAILURES):
        return unavailable(error)
    if isinstance(error, BcrewError):
        return error
    log.error("A debate could not be opened in Discord", exc_info=error)
    return BcrewError("discord.unexpected")


async def _open(
    desk: Desk, proposal: Proposal, channel: discord.TextChannel, opener: discord.abc.User
) -> None:
    fixed = first_post.fixed(proposal.opened)
    changing = first_post.changing(desk, proposal.opened, proposal.welcome)
    thread = await channel.create_thread(
        name=markup.clip(proposal.opened.topic, _THREAD_NAME_LIMIT),
        type=discord.ChannelType.news_thread
        if channel.is_news()
        else discord.ChannelType.public_thread,
    )
    posted: list[discord.Message] = []
    try:
        for n, content in enumerate(fixed + changing):
            posted.append(await _post(thread, f"first.{n}", content, opener))
        ids = ",".join(str(message.id) for message in posted[len(fixed) :])
        await desk.open(proposal, thread_of(thread), ids)
    except Exception:
        await _abandon(thread, posted)
        raise


def _fit_channel(desk: Desk, interaction: discord.Interaction) -> discord.TextChannel:
    if interaction.guild_id is None:
        raise BadInput("discord.direct_message")
    if isinstance(interaction.channel, discord.Thread):
        raise BadInput("discord.inside_thread")
    if not isinstance(interaction.channel, discord.TextChannel):
        raise BadInput("discord.no_threads")
    if missing := permissions.lacking(interaction.app_permissions, permissions.NEEDED):
        names = ", ".join(desk.word(f"discord.{name}") for name in missing)
        raise BadInput("discord.missing_permissions", names=names)
    return interaction.channel


async def _post(
    thread: discord.Thread, key: str, content: str, opener: discord.abc.User
) -> discord.Message:
    send = partial(
        thread.send,
        content,
        nonce=layout.nonce(str(thread.id), key),
        allowed_mentions=discord.AllowedMentions(everyone=False, roles=False, users=[opener]),
        suppress_embeds=True,
    )
    try:
        return await send()
    except ClientError:
        return await send()  # Only the answer may have been lost, and the nonce covers that.


async def _abandon(thread: discord.Thread, posted: list[discord.Message]) -> None:
    """Invite nobody to a debate that is not there. Deleting the thread takes Manage Threads."""
    with suppress(*FAILURES):
        for message in posted:
            await message.delete()
        await thread.edit(archived=True)
