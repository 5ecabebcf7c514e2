"""What a thread begins with: the topic, then the welcome and later the outcome, then who opened it.

It is inside the thread, because only a mention there makes the opener follow it.
"""

from bcrew_adapters.chat.split import utf16_length
from bcrew_adapters.chat.surface import Desk
from bcrew_adapters.discord import markup
from bcrew_engine.debate.events import DebateOpened

# A message with this much topic still holds the longest outcome.
_SHORT_TOPIC = 500


def fixed(opened: DebateOpened) -> list[str]:
    """A long topic has messages of its own, which never change."""
    topic = markup.plain(opened.topic)
    return markup.pieces(topic) if utf16_length(topic) > _SHORT_TOPIC else []


def changing(desk: Desk, opened: DebateOpened, markdown: str) -> list[str]:
    with desk.in_language(opened.topic):
        byline = markup.small_line(desk.word("discord.opened_by", mention=f"<@{opened.opener.id}>"))
    topic = "" if fixed(opened) else f"{markup.plain(opened.topic)}\n\n"
    *heads, last = markup.pieces(topic + markup.from_markdown(markdown), spare=utf16_length(byline))
    return [*heads, last + byline]
