"""Reads a Slack thread, for the bot's own posts, for missed or linked messages, or to join it."""

import re
from collections.abc import Container
from dataclasses import asdict, replace
from functools import partial

from bcrew_adapters.chat.platform import (
    Attachment,
    FoundPost,
    IncomingMessage,
    LinkedMessage,
    Place,
    Post,
    ThreadHistory,
)
from bcrew_adapters.slack.client import Identity, SlackClient, SlackError, call
from bcrew_adapters.slack.formatting import Json, key_of
from bcrew_adapters.slack.incoming import MessageParser, has_content
from bcrew_engine.errors import Unavailable
from bcrew_engine.types import Thread

_PAGE_SIZE, _LARGEST_PAGE, _MAX_PAGES = 200, 1000, 25
_INTO_SLACK = re.compile(r"https://[\w.-]+\.slack(?:-gov)?\.com/(?:archives|client|files|docs)/")
_PERMALINK = re.compile(r"/archives/(\w+)/p(\d{1,12})(\d{6})(?:\?|/?$)")
_THREAD = re.compile(r"[?&]thread_ts=(\d{1,12}\.\d{6})")


class ThreadReader:
    def __init__(self, client: SlackClient, identity: Identity, parser: MessageParser) -> None:
        self._client = client
        self._identity = identity
        self._parser = parser

    async def find_own_posts(self, thread: Thread, after: str) -> list[FoundPost]:
        messages, _ = await self._if_readable(thread, after)
        return [_found(it) for it in messages if self._identity.wrote(it) and it["ts"] != thread.id]

    async def history(self, thread: Thread, known_ids: Container[str]) -> ThreadHistory:
        messages, whole = await self._if_readable(thread, "")
        people = [it for it in messages if self._parser.is_from_person(it)]
        missed = [it for it in people if it["ts"] not in known_ids and it["ts"] != thread.id]
        edited = [it for it in people if it["ts"] in known_ids and "edited" in it]
        ids = frozenset(it["ts"] for it in messages if it.get("subtype") != "tombstone")
        return ThreadHistory(
            tuple(await self._parser.parse_all(thread, missed)),
            ids if whole else None,
            tuple(await self._parser.parse_all(thread, edited)),
        )

    async def newest(self, thread: Thread, most: int) -> list[IncomingMessage]:
        # Slack lists a thread from its start, so the newest are on the last page.
        messages, _ = await self._messages(thread, "", _LARGEST_PAGE)
        others = [it for it in messages if has_content(it) and not self._identity.wrote(it)]
        return await self._parser.parse_all(thread, others[max(0, len(others) - most) :])

    def find_linked(self, link: str, here: Place) -> LinkedMessage | None:
        if not _INTO_SLACK.match(link):
            return None
        if not (found := _PERMALINK.search(link)):
            return LinkedMessage()
        channel, ts, root = found[1], f"{found[2]}.{found[3]}", _THREAD.search(link)
        # An organisation's token also reads workspaces that the people here are not in.
        is_ours = link.startswith(self._identity.url) and not self._identity.whole_organisation
        if channel != here.channel and not is_ours:
            return LinkedMessage()
        place = replace(here, channel=channel)
        thread = Thread(**asdict(place), id=root[1] if root else ts)
        return LinkedMessage(place, partial(self._one, thread, ts))

    async def _one(self, thread: Thread, ts: str) -> IncomingMessage | None:
        try:
            page = await call(
                self._client.conversations_replies(
                    channel=thread.channel,
                    ts=thread.id,
                    oldest=ts,
                    latest=ts,
                    inclusive=True,
                    limit=2,
                )
            )
        except Unavailable:
            return None
        found = next((it for it in page["messages"] if it["ts"] == ts and has_content(it)), None)
        return await self._parser.parse(thread, found) if found else None

    async def _if_readable(self, thread: Thread, after: str) -> tuple[list[Json], bool]:
        """If we have no permission to read the thread, the list is empty and not complete."""
        try:
            return await self._messages(thread, after, _PAGE_SIZE)
        except SlackError as error:
            if error.is_temporary:
                raise
            return [], False

    async def _messages(self, thread: Thread, after: str, size: int) -> tuple[list[Json], bool]:
        """Return the first post and the replies, oldest first, and whether they are complete."""
        found: dict[str, Json] = {}
        cursor = None
        for _ in range(_MAX_PAGES):
            page = await call(
                self._client.conversations_replies(
                    channel=thread.channel,
                    ts=thread.id,
                    oldest=after if after[:1].isdigit() else None,  # Not a file's id.
                    cursor=cursor,
                    limit=size,
                )
            )
            # Every page repeats the first post.
            found |= {it["ts"]: it for it in page["messages"]}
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
