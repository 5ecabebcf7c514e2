"""`/brainstorm`: from the command to a thread with a debate in it, or to a private answer."""

import logging
from contextlib import suppress

import discord

from bcrew_adapters.chat.split import utf16_length
from bcrew_adapters.chat.surface import Desk, Proposal, Summons
from bcrew_adapters.discord import layout, markup
from bcrew_adapters.discord.failures import FAILURES, Code, code_of, unavailable
from bcrew_adapters.discord.inbound import person_of, thread_of
from bcrew_engine.errors import BadInput, BcrewError

log = logging.getLogger(__name__)

_THREAD_NAME_LIMIT = 100
_NEEDED = ("view_channel", "create_public_threads", "send_messages_in_threads")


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
    if answer := await _answer(
        desk, interaction, Summons(person_of(interaction.user), topic, agents, turns)
    ):
        for piece in markup.pieces(markup.plain(answer)):
            await interaction.followup.send(piece, ephemeral=True, suppress_embeds=True)
    else:
        await interaction.delete_original_response()


async def _answer(desk: Desk, interaction: discord.Interaction, summons: Summons) -> str | None:
    """Open the debate, or return why not."""
    try:
        proposal = desk.propose(summons)
    except BcrewError as error:
        return desk.word(error.code, **error.facts)
    try:
        await _open(desk, interaction, proposal)
    except Exception as error:
        problem = _as_ours(error)
        sentence = desk.word(problem.code, **problem.facts)
        return desk.word("discord.topic_back", problem=sentence, topic=summons.text)
    return None


def _as_ours(error: Exception) -> BcrewError:
    if isinstance(error, FAILURES):
        return unavailable(error)
    if isinstance(error, BcrewError):
        return error
    log.error("A debate could not be opened in Discord", exc_info=error)
    return BcrewError("discord.unexpected")


async def _open(desk: Desk, interaction: discord.Interaction, proposal: Proposal) -> None:
    channel = _fit_channel(desk, interaction)
    thread = await channel.create_thread(
        name=markup.clip(proposal.opened.topic, _THREAD_NAME_LIMIT),
        type=discord.ChannelType.news_thread
        if channel.is_news()
        else discord.ChannelType.public_thread,
    )
    posted: list[discord.Message] = []
    try:
        for n, content in enumerate(_first_post(desk, proposal, interaction.user)):
            posted.append(await _post(thread, f"first.{n}", content, interaction.user))
        await desk.open(proposal, thread_of(thread))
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
    if missing := [name for name in _NEEDED if not getattr(interaction.app_permissions, name)]:
        names = ", ".join(desk.word(f"discord.{name}") for name in missing)
        raise BadInput("discord.missing_permissions", names=names)
    return interaction.channel


def _first_post(desk: Desk, proposal: Proposal, opener: discord.abc.User) -> list[str]:
    """It goes inside the thread, because only a mention there makes the opener follow it."""
    byline = markup.small_line(desk.word("discord.opened_by", mention=opener.mention))
    text = f"{markup.plain(proposal.opened.topic)}\n\n{markup.from_markdown(proposal.welcome)}"
    *heads, last = markup.pieces(text, spare=utf16_length(byline))
    return [*heads, last + byline]


async def _post(
    thread: discord.Thread, key: str, content: str, opener: discord.abc.User
) -> discord.Message:
    return await thread.send(
        content,
        nonce=layout.nonce(str(thread.id), key),
        allowed_mentions=discord.AllowedMentions(everyone=False, roles=False, users=[opener]),
        suppress_embeds=True,
    )


async def _abandon(thread: discord.Thread, posted: list[discord.Message]) -> None:
    """Invite nobody to a debate that is not there. Deleting the thread takes Manage Threads."""
    with suppress(*FAILURES):
        for message in posted:
            await message.delete()
        await thread.edit(archived=True)
