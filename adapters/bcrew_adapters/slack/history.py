"""Reads a Slack thread, for the bot's own posts and for messages that the bot missed."""

from collections.abc import Container
from functools import partial

from bcrew_adapters.chat.platform import Attachment, FoundPost, Post, ThreadHistory
from bcrew_adapters.slack.client import SlackClient, SlackError, call
from bcrew_adapters.slack.formatting import Json, key_of
from bcrew_adapters.slack.handlers import SlackListeners
from bcrew_engine.types import Thread

_PAGE_SIZE, _MAX_PAGES = 200, 25


class ThreadReader:
    def __init__(
        self, client: SlackClient, listeners: SlackListeners, bot_user: str, bot: str | None
    ) -> None:
        self._client = client
        self._listeners = listeners
        self._bot_user = bot_user
        self._bot = bot

    async def find_own_posts(self, thread: Thread, after: str) -> list[FoundPost]:
        messages, _ = await self._replies(thread, after)
        return [_found(message) for message in messages if self._is_ours(message)]

    async def history(self, thread: Thread, known_ids: Container[str]) -> ThreadHistory:
        messages, whole = await self._replies(thread, "")
        missed = (
            it for it in messages if it["ts"] not in known_ids and self._listeners.is_reply(it)
        )
        replies = [await self._listeners.message_of(thread, message) for message in missed]
        ids = frozenset(message["ts"] for message in messages) if whole else None
        return ThreadHistory(tuple(filter(None, replies)), ids)

    def _is_ours(self, message: Json) -> bool:
        return message.get("user") == self._bot_user or message.get("bot_id", "") == self._bot

    async def _replies(self, thread: Thread, after: str) -> tuple[list[Json], bool]:
        """Return the replies, oldest first, and whether they are complete.

        If we have no permission to read the thread, the list is empty and not complete.
        """
        found: dict[str, Json] = {}
        cursor = None
        for _ in range(_MAX_PAGES):
            try:
                page = await call(
                    self._client.conversations_replies(
                        channel=thread.channel,
                        ts=thread.id,
                        oldest=after if after[:1].isdigit() else None,  # Not a file's id.
                        cursor=cursor,
                        limit=_PAGE_SIZE,
                    )
                )
            except SlackError as error:
                if error.is_temporary:
                    raise
                return [], False
            # Every page repeats the first post.
            found |= {it["ts"]: it for it in page["messages"] if it["ts"] != thread.id}
            more: Json = page.get("response_metadata") or {}
            if not (cursor := more.get("next_cursor")):
                break
        return [found[ts] for ts in sorted(found)], not cursor


def _found(message: Json) -> FoundPost:
    """A file is identified by its file id, because an upload does not return a message id."""
    files = message.get("files") or [{}]
    return FoundPost(files[0].get("id", message["ts"]), partial(_matches, message, files[0]))


def _matches(message: Json, file: Json, wanted: Post | Attachment) -> bool:
    if isinstance(wanted, Attachment):
        return file.get("title") == wanted.name
    return key_of(message) == wanted.key
