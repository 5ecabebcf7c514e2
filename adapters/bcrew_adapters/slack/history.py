"""Reading a thread back: for what we posted without hearing so, and for what people wrote."""

from collections.abc import Container
from functools import partial

from bcrew_adapters.chat.surface import Attachment, Found, History, Post
from bcrew_adapters.slack.client import Client
from bcrew_adapters.slack.failures import Refused, call
from bcrew_adapters.slack.inbound import Inbound
from bcrew_adapters.slack.layout import Json, key_of
from bcrew_engine.types import Thread

_PAGE, _MOST_PAGES = 200, 25


class Reader:
    def __init__(self, client: Client, inbound: Inbound, bot_user: str, bot: str | None) -> None:
        self._client = client
        self._inbound = inbound
        self._bot_user = bot_user
        self._bot = bot

    async def find(self, thread: Thread, after: str) -> list[Found]:
        messages, _ = await self._replies(thread, after)
        return [_found(message) for message in messages if self._is_ours(message)]

    async def history(self, thread: Thread, heard: Container[str]) -> History:
        messages, whole = await self._replies(thread, "")
        missed = (it for it in messages if it["ts"] not in heard and self._inbound.is_reply(it))
        unheard = [await self._inbound.message_of(thread, message) for message in missed]
        ids = frozenset(message["ts"] for message in messages) if whole else None
        return History(tuple(filter(None, unheard)), ids)

    def _is_ours(self, message: Json) -> bool:
        return message.get("user") == self._bot_user or message.get("bot_id", "") == self._bot

    async def _replies(self, thread: Thread, after: str) -> tuple[list[Json], bool]:
        """Oldest first, and whether that is all of them. None, if we may not read the thread."""
        found: dict[str, Json] = {}
        cursor = None
        for _ in range(_MOST_PAGES):
            try:
                page = await call(
                    self._client.conversations_replies(
                        channel=thread.channel,
                        ts=thread.id,
                        oldest=after or None,
                        cursor=cursor,
                        limit=_PAGE,
                    )
                )
            except Refused as refusal:
                if refusal.may_pass:
                    raise
                return [], False
            # Every page repeats the first post.
            found |= {it["ts"]: it for it in page["messages"] if it["ts"] != thread.id}
            more: Json = page.get("response_metadata") or {}
            if not (cursor := more.get("next_cursor")):
                break
        return [found[ts] for ts in sorted(found)], not cursor


def _found(message: Json) -> Found:
    """A file goes by its own id, which is all that its upload returns."""
    files = message.get("files") or [{}]
    return Found(files[0].get("id", message["ts"]), partial(_shows, message, files[0]))


def _shows(message: Json, file: Json, wanted: Post | Attachment) -> bool:
    if isinstance(wanted, Attachment):
        return file.get("title") == wanted.name
    return key_of(message) == wanted.key
