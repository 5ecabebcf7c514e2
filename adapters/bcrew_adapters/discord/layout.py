"""How a `Post` is laid out as a Discord message."""

import hashlib

import discord

from bcrew_adapters.chat.split import utf16_length
from bcrew_adapters.chat.surface import Post
from bcrew_adapters.discord import markup
from bcrew_engine.types import Agent

_NAME_LIMIT = _LABEL_LIMIT = 80
_NONCE_LIMIT = 25


def fit(post: Post) -> list[Post]:
    # Whether a webhook can be had is only known on sending, so the name line always has room.
    spare = utf16_length(name_line(post.agent) + _footnote(post))
    return post.in_parts(markup.pieces(markup.from_markdown(post.text), spare=spare))


def username(agent: Agent) -> str:
    return markup.clip(agent.label, _NAME_LIMIT)


def persona_content(post: Post) -> str:
    # Discord refuses a blank message.
    return (post.text if post.text.strip() else markup.INVISIBLE) + _footnote(post)


def bot_content(post: Post) -> str:
    return name_line(post.agent) + persona_content(post)


def buttons(post: Post) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for button in post.buttons:
        label = markup.clip(button.label, _LABEL_LIMIT)
        view.add_item(discord.ui.Button(label=label, custom_id=button.command))
    # Clicks are read from the gateway, whichever process made the post. discord.py would hold on
    # to a running view for ever.
    view.stop()
    return view


def nonce(thread_id: str, key: str) -> str:
    """A key is unique in its thread, but Discord compares all of one author's nonces."""
    return hashlib.sha256(f"{thread_id}:{key}".encode()).hexdigest()[:_NONCE_LIMIT]


def name_line(agent: Agent | None) -> str:
    return f"**{markup.plain(username(agent))}**\n" if agent else ""


def _footnote(post: Post) -> str:
    return markup.small_line(markup.plain(" ".join(post.footnote.split())))
