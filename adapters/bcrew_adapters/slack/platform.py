"""Slack's implementation of `Platform`: sends, edits and deletes posts and files."""

import asyncio
import logging
from collections.abc import Awaitable, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from aiohttp import ClientError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bcrew_adapters.chat.platform import (
    Attachment,
    Audience,
    FoundPost,
    Handlers,
    IncomingMessage,
    LinkedMessage,
    Place,
    Post,
    Role,
    ThreadHistory,
)
from bcrew_adapters.slack.access import Access
from bcrew_adapters.slack.client import (
    PERSONA_SCOPE,
    POST,
    Identity,
    SlackClient,
    SlackError,
    call,
    call_in_thread,
    missing_scope_code,
)
from bcrew_adapters.slack.formatting import (
    Json,
    escape,
    first_post,
    markdown_sections,
    name_of,
    shortcode,
    thread_post,
    without_links,
)
from bcrew_adapters.slack.history import ThreadReader
from bcrew_adapters.slack.socket_mode import why_down
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable
from bcrew_engine.types import Agent, Thread

log = logging.getLogger(__name__)

# Keep this short: a reaction can delay the answer to a command.
REACTION_TIMEOUT_S = 2.0


class SlackPlatform:
    # An edit cannot set a name or an icon, and may reset them to the app's.
    streams = False
    # Half of Slack's limit of 50. The rest is for finding lost posts, which blocks a debate.
    history_reads_per_minute = 25

    def __init__(
        self,
        handlers: Handlers,
        client: SlackClient,
        identity: Identity,
        reader: ThreadReader,
        access: Access,
        socket: SocketModeClient,
    ) -> None:
        self.bot = f"slack:{identity.team}:{identity.user}"
        self._identity = identity
        self._handlers = handlers
        self._client = client
        self._reader = reader
        self._access = access
        self._socket = socket
        self._personas_ignored = client.lacks(PERSONA_SCOPE)

    @property
    def connected(self) -> bool:
        socket, session = self._socket, self._socket.current_session
        return session is not None and not (session.closed or socket.closed or socket.stale)

    @property
    def problem(self) -> str | None:
        if self._client.token_refused:
            return "bot token refused"
        connected = self.connected
        found = self._client.connector.problem(connected=connected)
        return found or (None if connected else why_down(self._socket))

    @property
    def connection_id(self) -> object:
        return self._socket.current_session

    def is_in(self, workspace: str) -> bool:
        return self._identity.workspace(workspace) == workspace

    def fit(self, post: Post) -> list[Post]:
        return post.in_parts(markdown_sections(post.text, self._identity.url))

    def has_capacity(self, thread: Thread) -> bool:
        limits = self._client.rate_limits
        return (
            limits.limit(POST, thread.channel).has_capacity
            and limits.limit("chat.update").has_capacity
        )

    async def send(self, thread: Thread, post: Post) -> str:
        signed = self._personas_ignored
        message = thread_post(post, signed=signed) | _persona(post)
        response = await call_in_thread(
            self._client.chat_postMessage(channel=thread.channel, thread_ts=thread.id, **message)
        )
        post_id: str = response["ts"]
        if "thread_ts" not in response["message"]:
            # The first post was deleted. Slack then reports no error, and posts in the channel.
            with suppress(Unavailable):
                await self.delete(thread, post_id)
            raise ThreadGone
        if post.agent:
            # Without the scope for it, Slack drops the name and reports no error.
            self._personas_ignored = "username" not in response["message"]
            if self._personas_ignored and not signed:
                with suppress(Unavailable):  # It is posted. An error would have it sent again.
                    await self.edit(thread, post_id, post)
        return post_id

    async def edit(self, thread: Thread, post_id: str, post: Post) -> str:
        text = without_links(post.text, workspace_url=self._identity.url)
        message = thread_post(replace(post, text=text), signed=True)
        await _if_still_there(self._update(thread, post_id, message))
        return post_id

    async def delete(self, thread: Thread, post_id: str) -> None:
        try:
            if post_id.startswith("F"):
                await _if_still_there(self._client.files_delete(file=post_id))
            else:
                await _if_still_there(self._client.chat_delete(channel=thread.channel, ts=post_id))
        except (SlackError, PostRejected) as error:
            if isinstance(error, SlackError) and error.is_temporary:
                raise
            # A retry would be refused too, and would block the debate for ever.
            reason = error.facts["reason"]
            log.warning("Post %s stays in Slack thread %s: %s", post_id, thread.id, reason)

    async def attach(self, thread: Thread, key: str, file: Attachment) -> str:
        return await _upload_file(self._client, thread, file)

    async def find_own_posts(
        self, thread: Thread, after: str, crew: Sequence[Agent]
    ) -> list[FoundPost]:
        return await self._reader.find_own_posts(thread, after)

    async def history(self, thread: Thread, known_ids: Container[str]) -> ThreadHistory:
        return await self._reader.history(thread, known_ids)

    async def update_first_post(self, opened: DebateOpened, outcome: str) -> None:
        # A thread to which the crew was called hangs from a person's message.
        if not opened.thread or opened.called_by:
            return
        with self._handlers.in_language(opened.topic):
            # Use the opener's name, so that the edit does not mention them again.
            heading = self._handlers.tr("slack.heading", opener=escape(opened.opener.name))
        url = self._identity.url
        body = [without_links(it, workspace_url=url) for it in markdown_sections(outcome, url)]
        message = first_post(heading, opened.topic, body)
        try:
            await call(self._update(opened.thread, opened.thread.id, message))
        except SlackError as error:
            if error.is_temporary:
                raise

    async def read_thread(self, thread: Thread, most: int) -> list[IncomingMessage]:
        read = partial(self._reader.newest, thread, most)
        return await self._access.as_member(thread.channel, read)

    async def find_linked(self, link: str, here: Place) -> LinkedMessage | None:
        return self._reader.find_linked(link, here)

    async def open_thread(self, message: IncomingMessage, title: str) -> None:
        """Any message can have a thread. Reading it shows that its replies will reach us."""
        channel, root = message.thread.channel, message.thread.id
        await self._access.as_member(
            channel,
            lambda: call(self._client.conversations_replies(channel=channel, ts=root, limit=1)),
        )

    async def respond(self, message: IncomingMessage, post: Post) -> None:
        """A message in a channel is answered in a thread under it, which disturbs nobody else."""
        await self.send(message.thread, post)

    async def audience(self, place: Place) -> Audience:
        return await self._access.audience(place)

    async def role(self, place: Place, person_id: str) -> Role:
        return await self._access.role(place, person_id)

    def link(self, opened: DebateOpened) -> str:
        if not (thread := opened.thread):
            return ""
        return f"{self._identity.url}archives/{thread.channel}/p{thread.id.replace('.', '')}"

    async def acknowledge(self, message: IncomingMessage) -> None:
        if message.click or message.where == "menu" or self._client.lacks("reactions:write"):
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
        await call_in_thread(request)
    except SlackError as error:
        if error.reason not in {"message_not_found", "file_not_found", "file_deleted"}:
            raise


async def _upload_file(client: SlackClient, thread: Thread, file: Attachment) -> str:
    try:
        return await _upload_in_steps(
            client, thread, escape(file.name), file.text.encode(errors="replace")
        )
    except SlackError as error:
        if error.is_temporary:
            raise
        if error.reason == "missing_scope":
            raise PostRejected(missing_scope_code("files:write")) from None
        raise PostRejected("slack.file_refused", reason=error.reason) from None


async def _upload_in_steps(client: SlackClient, thread: Thread, name: str, content: bytes) -> str:
    """Upload in Slack's three steps, since the SDK's single call does not say which step failed.

    A failure to send the bytes is not retried: a firewall may block them for ever.
    """
    slot = await call(client.files_getUploadURLExternal(filename=name, length=len(content)))
    try:
        await client.send_bytes(slot["upload_url"], content)
    except (ClientError, TimeoutError):
        raise PostRejected("slack.upload_failed") from None
    await call_in_thread(
        client.files_completeUploadExternal(
            files=[{"id": slot["file_id"], "title": name}],
            channel_id=thread.channel,
            thread_ts=thread.id,
        )
    )
    return str(slot["file_id"])
