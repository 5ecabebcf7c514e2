"""What the bot asks of a server, by discord.py's names. The locale files word each."""

import discord

NEEDED = ("view_channel", "create_public_threads", "send_messages_in_threads")
OPTIONAL = (
    "manage_webhooks",
    "attach_files",
    "add_reactions",
    "read_message_history",
    "send_messages",
)


def lacking(granted: discord.Permissions, names: tuple[str, ...]) -> list[str]:
    return [] if granted.administrator else [name for name in names if not getattr(granted, name)]


def invite_link(app_id: object) -> str:
    wanted = discord.Permissions(**dict.fromkeys(NEEDED + OPTIONAL, True))
    return discord.utils.oauth_url(str(app_id), permissions=wanted)
