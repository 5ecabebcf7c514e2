"""The way out to a Slack thread."""

import asyncio
from collections.abc import Awaitable, Container, Sequence
from contextlib import suppress
from dataclasses import replace

from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bcrew_adapters.chat.surface import Attachment, Desk, Found, History, Message, Post
from bcrew_adapters.slack.client import Client
from bcrew_adapters.slack.failures import Refused, call, in_thread
from bcrew_adapters.slack.files import upload
from bcrew_adapters.slack.history import Reader
from bcrew_adapters.slack.layout import Json, first_post, name_of, thread_post
from bcrew_adapters.slack.markup import escape, sections, to_mrkdwn, unlinked
from bcrew_adapters.slack.pace import POST
from bcrew_adapters.slack.scopes import PERSONAS
from bcrew_adapters.slack.shortcodes import shortcode
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.errors import ThreadGone, Unavailable
from bcrew_engine.types import Agent, Thread

# The thread's next reply waits behind a reaction.
REACTION_TIMEOUT_S = 2.0


class SlackSurface:
    # Half of Slack's 50: a debate that must find a lost post stands still until it can.
    readings_a_minute = 25

    def __init__(
        self, desk: Desk, client: Client, reader: Reader, socket: SocketModeClient
    ) -> None:
        self._desk = desk
        self._client = client
        self._reader = reader
        self._socket = socket
        self._personas_ignored = client.lacks(PERSONAS)

    @property
    def streams(self) -> bool:
        # An edit takes no name or icon, and may put the app's own back.
        return False

    @property
    def connected(self) -> bool:
        socket, session = self._socket, self._socket.current_session
        return session is not None and not (session.closed or socket.closed or socket.stale)

    @property
    def link(self) -> object:
        return self._socket.current_session

    def fit(self, post: Post) -> list[Post]:
        return post.in_parts(sections(post.text, to_mrkdwn))

    def has_room(self, thread: Thread) -> bool:
        pace = self._client.pace
        return pace.limit(POST, thread.channel).has_room and pace.limit("chat.update").has_room

    async def send(self, thread: Thread, post: Post) -> str:
        signed = self._personas_ignored
        message = thread_post(post, signed=signed) | _persona(post)
        response = await in_thread(
            self._client.chat_postMessage(channel=thread.channel, thread_ts=thread.id, **message)
        )
        post_id: str = response["ts"]
        if "thread_ts" not in response["message"]:
            # The first post was deleted. Slack does not refuse then: it posts in the channel.
            with suppress(Unavailable):
                await self.delete(thread, post_id)
            raise ThreadGone
        if post.agent:
            # Without the scope for it, Slack drops the name and reports no error.
            self._personas_ignored = "username" not in response["message"]
            if self._personas_ignored and not signed:
                with suppress(Unavailable):  # It is posted, and raising would have it sent again.
                    await self.edit(thread, post_id, post)
        return post_id

    async def edit(self, thread: Thread, post_id: str, post: Post) -> str:
        message = thread_post(replace(post, text=unlinked(post.text)), signed=True)
        await _if_still_there(self._update(thread, post_id, message))
        return post_id

    async def delete(self, thread: Thread, post_id: str) -> None:
        if post_id.startswith("F"):
            await _if_still_there(self._client.files_delete(file=post_id))
        else:
            await _if_still_there(self._client.chat_delete(channel=thread.channel, ts=post_id))

    async def attach(self, thread: Thread, key: str, file: Attachment) -> str:
        return await upload(self._client, thread, file)

    async def find(self, thread: Thread, after: str, crew: Sequence[Agent]) -> list[Found]:
        return await self._reader.find(thread, after)

    async def history(self, thread: Thread, heard: Container[str]) -> History:
        return await self._reader.history(thread, heard)

    async def headline(self, opened: DebateOpened, outcome: str) -> None:
        if not opened.thread:
            return
        with self._desk.in_language(opened.topic):
            # By name this time: the opener has had their one mention.
            heading = self._desk.word("slack.heading", opener=escape(opened.opener.name))
        body = [unlinked(section) for section in sections(outcome, to_mrkdwn)]
        message = first_post(heading, opened.topic, body)
        try:
            await call(self._update(opened.thread, opened.thread.id, message))
        except Refused as refusal:
            if refusal.may_pass:
                raise

    async def acknowledge(self, message: Message) -> None:
        if message.clicked or self._client.lacks("reactions:write"):
            return
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(REACTION_TIMEOUT_S):
                await call(
                    self._client.reactions_add(
                        channel=message.thread.channel, timestamp=message.id, name="eyes"
                    )
                )

    def _update(self, thread: Thread, post_id: str, message: Json) -> Awaitable[AsyncSlackResponse]:
        # Unlike a new post, an edit has its text parsed unless it says otherwise.
        return self._client.chat_update(channel=thread.channel, ts=post_id, parse="none", **message)


def _persona(post: Post) -> Json:
    if not post.agent:
        return {}
    return {"username": name_of(post.agent), "icon_emoji": shortcode(post.agent.emoji)}


async def _if_still_there(request: Awaitable[AsyncSlackResponse]) -> None:
    try:
        await in_thread(request)
    except Refused as refusal:
        if refusal.reason not in {"message_not_found", "file_not_found", "file_deleted"}:
            raise
