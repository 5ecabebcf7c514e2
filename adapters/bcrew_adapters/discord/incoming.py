"""Turns Discord's messages, clicks and uses of the menu into `IncomingMessage`s."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Literal

import discord

from bcrew_adapters.chat.download import download
from bcrew_adapters.chat.platform import Click, IncomingMessage, Upload
from bcrew_adapters.discord import places
from bcrew_engine.types import Person, Thread

_HUMAN_TYPES = {discord.MessageType.default, discord.MessageType.reply}
_MENTION = re.compile(r"<(@&|@|#)!?(\d{1,20})>")
_LEADING_MENTION = re.compile(r"\s*<(@&|@)!?(\d{1,20})>[\s,:]*")
_CUSTOM_EMOJI = re.compile(r"<a?(:\w+:)\d+>")


def person_of(user: discord.abc.User) -> Person:
    return Person(id=str(user.id), name=user.display_name)


def is_from_person(message: discord.Message) -> bool:
    return not (message.author.bot or message.webhook_id) and message.type in _HUMAN_TYPES


def is_ours(client: discord.Client, message: discord.Message) -> bool:
    by_our_webhook = message.webhook_id and message.application_id == client.application_id
    return bool(by_our_webhook) or message.author == client.user


def referenced(message: discord.Message) -> discord.Message | None:
    found = message.reference and message.reference.resolved
    return found if isinstance(found, discord.Message) else None


def message_of(
    client: discord.Client, thread: Thread, message: discord.Message
) -> IncomingMessage | None:
    """Return None if there is nothing to read, as with a sticker."""
    said = _read(client, thread, message)
    return said if said.text or said.quoted or said.uploads or said.to_bot else None


def menu_use_of(
    client: discord.Client, thread: Thread, use: discord.Interaction, chosen: discord.Message
) -> IncomingMessage:
    said = _read(client, thread, chosen)
    return IncomingMessage(
        # No message has this id, and nobody should look for one in the thread.
        f"menu-{use.id}",
        thread,
        person_of(use.user),
        said.text,
        uploads=said.uploads,
        to_bot=True,
        quoted=said.quoted,
        where="menu",
        at=use.created_at,
    )


def click_of(thread: Thread, click: discord.Interaction, post: discord.Message) -> IncomingMessage:
    command = str(click.data.get("custom_id", "")) if click.data else ""
    rows = (row for row in post.components if isinstance(row, discord.ActionRow))
    buttons = (it for row in rows for it in row.children if isinstance(it, discord.Button))
    label = next((it.label for it in buttons if it.custom_id == command), None)
    return IncomingMessage(
        str(click.id),
        thread,
        person_of(click.user),
        command,
        click=Click(str(post.id), label or ""),
        where=_where(thread, post),
        at=click.created_at,
    )


def _read(client: discord.Client, thread: Thread, message: discord.Message) -> IncomingMessage:
    # The text decides: Discord's own list of mentions also has whoever a Reply pings.
    us = {it.id for it in (client.user, message.guild and message.guild.self_role) if it}
    to_bot = not us.isdisjoint(message.raw_mentions + message.raw_role_mentions)
    content, to_person = message.content, False
    if first := _LEADING_MENTION.match(content):
        if int(first[2]) in us:
            content = content[first.end() :]
        else:
            to_person = first[1] == "@"

    quoted: list[discord.Message | discord.MessageSnapshot] = [*message.message_snapshots]
    reply_to = ""
    if message.type is discord.MessageType.reply and (earlier := referenced(message)):
        if is_ours(client, earlier):
            reply_to = str(earlier.id)
        elif to_bot:
            quoted.append(earlier)  # Such as "@bcrew is this right?"
        elif is_from_person(earlier) and earlier.author != message.author:
            to_person = True

    quotations = [*_cards(message), *(text for it in quoted for text in (it.content, *_cards(it)))]
    return IncomingMessage(
        str(message.id),
        thread,
        person_of(message.author),
        _plain_text(content, message),
        to_person,
        uploads=tuple(_upload(file) for it in (message, *quoted) for file in it.attachments),
        to_bot=to_bot,
        quoted=_plain_text("\n\n".join(filter(None, quotations)), message),
        reply_to=reply_to,
        where=_where(thread, message),
        at=message.created_at,
        by_app=not is_from_person(message),
    )


def _where(thread: Thread, message: discord.Message) -> Literal["direct", "thread", "channel"]:
    if places.is_direct(thread):
        return "direct"
    return "thread" if str(message.channel.id) == thread.id else "channel"


def _cards(message: discord.Message | discord.MessageSnapshot) -> Iterator[str]:
    """Yield the text of an app's embeds. Those of a person's message are previews of links."""
    if isinstance(message, discord.Message) and is_from_person(message):
        return
    for embed in message.embeds:
        fields = (f"{field.name}: {field.value}" for field in embed.fields)
        yield "\n".join(filter(None, (embed.title, embed.url, embed.description, *fields)))


def _upload(file: discord.Attachment) -> Upload:
    # The address is signed, so it needs no token.
    return Upload(file.filename, file.size, partial(download, file.filename, file.url))


def _plain_text(text: str, message: discord.Message) -> str:
    named = _MENTION.sub(lambda found: _name(found[1], int(found[2]), message), text)
    return _CUSTOM_EMOJI.sub(r"\1", named).strip()


def _name(kind: str, mentioned: int, message: discord.Message) -> str:
    server = message.guild
    if kind == "#":
        channel = server and server.get_channel_or_thread(mentioned)
        return f"#{channel.name if channel else 'unknown'}"
    if kind == "@&":
        role = server and server.get_role(mentioned)
        return f"@{role.name if role else 'unknown-role'}"
    earlier = referenced(message)
    user = discord.utils.get(message.mentions + (earlier.mentions if earlier else []), id=mentioned)
    user = user or (server.get_member(mentioned) if server else None)
    return f"@{user.display_name if user else 'unknown-user'}"
