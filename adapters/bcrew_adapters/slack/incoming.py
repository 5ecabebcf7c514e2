"""Turns Slack's messages into the bot's `IncomingMessage`s."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal

from bcrew_adapters.chat.platform import IncomingMessage
from bcrew_adapters.slack.client import Identity, SlackClient, UserNames, is_direct
from bcrew_adapters.slack.content import files_in, quoted, written
from bcrew_adapters.slack.files import uploads_of
from bcrew_adapters.slack.formatting import (
    NAME_LIMIT,
    Json,
    first_addressee,
    mentioned,
    to_plain_text,
    without_leading_mention,
)
from bcrew_engine.text import one_line
from bcrew_engine.types import Person, Thread

# Every other subtype is a notice of Slack's own, such as "Mina joined".
_WRITTEN_SUBTYPES = {None, "thread_broadcast", "file_share", "me_message", "bot_message"}
_SLACKBOT = "USLACKBOT"


def has_content(message: Json) -> bool:
    return message.get("subtype") in _WRITTEN_SUBTYPES and bool(
        written(message).strip() or quoted(message) or files_in(message)
    )


class MessageParser:
    def __init__(self, client: SlackClient, users: UserNames, identity: Identity) -> None:
        self._client = client
        self._users = users
        self._bot_user = identity.user

    def is_from_person(self, message: Json) -> bool:
        return (
            not message.get("bot_id")
            and message.get("user") not in {None, self._bot_user, _SLACKBOT}
            and has_content(message)
        )

    def mentions_bot(self, message: Json) -> bool:
        return self._bot_user in mentioned(message.get("text") or "")

    async def parse(self, thread: Thread, message: Json) -> IncomingMessage:
        [parsed] = await self.parse_all(thread, [message])
        return parsed

    async def parse_all(self, thread: Thread, messages: Sequence[Json]) -> list[IncomingMessage]:
        """Names are looked up together, and authors first, in case the rate limit drops some."""
        users = [it["user"] for it in messages if "user" in it and not it.get("bot_id")]
        users += (user for it in messages for user in mentioned(self._text(it) + quoted(it)))
        names = await self._users.names(users)
        return [await self._parse(thread, message, names) for message in messages]

    async def _parse(
        self, thread: Thread, message: Json, names: Mapping[str, str]
    ) -> IncomingMessage:
        return IncomingMessage(
            id=message["ts"],
            thread=thread,
            author=_author(message, names),
            text=to_plain_text(self._text(message), names),
            to_person=first_addressee(written(message)) not in {None, self._bot_user},
            uploads=await uploads_of(self._client, files_in(message)),
            to_bot=self.mentions_bot(message),
            quoted=to_plain_text(quoted(message), names),
            where=_where(thread, message),
            at=datetime.fromtimestamp(float(message["ts"]), UTC),
            by_app=not self.is_from_person(message),
        )

    def _text(self, message: Json) -> str:
        return without_leading_mention(written(message), self._bot_user)


def _where(thread: Thread, message: Json) -> Literal["thread", "channel", "direct"]:
    if message["ts"] != thread.id:
        return "thread"
    return "direct" if is_direct(thread.channel) else "channel"


def _author(message: Json, names: Mapping[str, str]) -> Person:
    """Some messages carry a name: an app's always, and often one from another workspace."""
    author = message.get("bot_id") or message.get("user") or ""
    profile = message.get("bot_profile") or message.get("user_profile") or {}
    carried = message.get("username") or profile.get("display_name") or profile.get("name") or ""
    return Person(id=author, name=names.get(author) or one_line(carried, NAME_LIMIT) or author)
