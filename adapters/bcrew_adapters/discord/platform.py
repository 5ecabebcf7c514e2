"""Discord's implementation of `Platform`: sends, edits and deletes posts and files.

Agents post through the channel's webhook if they can, and otherwise as the bot. Only its author may
change a message, so a post's id is `<message>` for the bot and `<message>:<webhook>` for a webhook.
Nothing pings, because the client allows no mentions. No link unfurls, because every message is sent
with embeds suppressed, and edits keep that flag.
"""

import logging
import re
from collections.abc import Awaitable, Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from io import BytesIO

import discord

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
from bcrew_adapters.discord import access, formatting, history, places
from bcrew_adapters.discord.client import (
    FAILURES,
    ChannelRateLimits,
    ErrorCode,
    RecentRefusals,
    Webhooks,
    code_of,
    ignoring,
    translate_errors,
    uncancellable,
)
from bcrew_adapters.discord.handlers import DiscordClient
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.errors import PostRejected, ThreadGone
from bcrew_engine.types import Agent, Thread

log = logging.getLogger(__name__)

_SEEN = "👀"
_FORBIDDEN_NAME = re.compile(r"clyde|discord|^(?:everyone|here)$", re.IGNORECASE)


class DiscordPlatform:
    streams = True
    # A tenth of Discord's limit of 50 calls a second.
    history_reads_per_minute = 300

    def __init__(self, client: DiscordClient, handlers: Handlers) -> None:
        self.bot = f"discord:{client.application_id}"
        self._client = client
        self._handlers = handlers
        self._rate_limits = ChannelRateLimits()
        self._webhooks = Webhooks(client)
        self._refused_names: set[str] = set()
        self._replacements: dict[str, str] = {}
        """The new id of each post that was sent again because its webhook had been deleted."""
        self._no_reactions = RecentRefusals()

    @property
    def connected(self) -> bool:
        return self._client.listening

    @property
    def problem(self) -> str | None:
        return self._client.connector.problem(connected=self.connected)

    @property
    def connection_id(self) -> object:
        return self._client.sessions

    def is_in(self, workspace: str) -> bool:
        return any(str(guild.id) == workspace for guild in self._client.guilds)

    def fit(self, post: Post) -> list[Post]:
        return formatting.fit(post)

    def has_capacity(self, thread: Thread) -> bool:
        return self._rate_limits.has_capacity(places.parent_id(thread))

    async def send(self, thread: Thread, post: Post) -> str:
        async with self._rate_limits.call(places.parent_id(thread)):
            return await self._send(thread, post)

    async def edit(self, thread: Thread, post_id: str, post: Post) -> str:
        await self._change(thread, lambda: self._edit(thread, post_id, post))
        return self._replacements.get(post_id, post_id)

    async def delete(self, thread: Thread, post_id: str) -> None:
        try:
            await self._change(thread, lambda: self._delete(thread, post_id))
        except PostRejected as error:
            # A retry would be refused too, and would block the debate for ever.
            detail = error.facts["detail"]
            log.warning("Post %s stays in Discord thread %s: %s", post_id, thread.id, detail)

    async def attach(self, thread: Thread, key: str, file: Attachment) -> str:
        async with self._rate_limits.call(places.parent_id(thread)):
            return await self._attach(thread, key, file)

    async def find_own_posts(
        self, thread: Thread, after: str, crew: Sequence[Agent]
    ) -> list[FoundPost]:
        return await history.find_own_posts(self._client, thread, after, crew)

    async def history(self, thread: Thread, known_ids: Container[str]) -> ThreadHistory:
        return await history.history(self._client, thread, known_ids)

    async def update_first_post(self, opened: DebateOpened, outcome: str) -> None:
        if opened.called_by or not (opened.thread and opened.first_post_id):
            return
        # A large crew's welcome can take more than one message.
        kept, *surplus = opened.first_post_id.split(",")
        text = formatting.editable_messages(self._handlers, opened, outcome)[0]
        try:
            await self.edit(opened.thread, kept, Post("first", text))
            for post_id in surplus:
                await self.delete(opened.thread, post_id)
        except (ThreadGone, PostRejected) as error:
            log.warning("Discord thread %s keeps its first post: %s", opened.thread.id, error)

    async def read_thread(self, thread: Thread, most: int) -> list[IncomingMessage]:
        return await history.read_thread(self._client, thread, most)

    async def find_linked(self, link: str, here: Place) -> LinkedMessage | None:
        return await history.find_linked(self._client, link, here)

    async def open_thread(self, message: IncomingMessage, title: str) -> None:
        await access.open_thread(self._client, self._handlers, message, title)

    async def respond(self, message: IncomingMessage, post: Post) -> None:
        thread = message.thread
        post = replace(post, key=f"{message.id}:{post.key}")
        async with self._rate_limits.call(places.parent_id(thread)):
            with translate_errors():
                if message.where != "channel":
                    # A menu may have been used on a message that has no thread.
                    with ignoring(ErrorCode.UNKNOWN_CHANNEL):
                        await self._send_as_bot(self._channel(thread), post)
                        return
                    if message.where != "menu":
                        raise ThreadGone(thread.id)
                await self._reply_in_channel(thread, post)

    async def audience(self, place: Place) -> Audience:
        return await access.audience(self._client, place)

    async def role(self, place: Place, person_id: str) -> Role:
        return await access.role(self._client, place, person_id)

    def link(self, opened: DebateOpened) -> str:
        return places.link(opened)

    async def acknowledge(self, message: IncomingMessage) -> None:
        if not message.click and message.where != "menu":
            # discord.py sleeps after each reaction, until the next would be allowed.
            self._client.spawn(partial(self._react, message))

    async def _reply_in_channel(self, thread: Thread, post: Post) -> None:
        channel = places.parent(self._client, thread)
        asked = channel.get_partial_message(int(thread.id)).to_reference(fail_if_not_exists=False)
        with ignoring(ErrorCode.REPLY_NEEDS_HISTORY):
            await self._send_as_bot(channel, post, reference=asked)
            return
        await self._send_as_bot(channel, post)

    async def _react(self, message: IncomingMessage) -> None:
        channel = places.parent_id(message.thread)
        if channel in self._no_reactions:
            return
        written_in = channel if message.where == "channel" else message.thread.id
        try:
            await self._client.http.add_reaction(written_in, message.id, _SEEN)
        except FAILURES as error:
            if code_of(error) in {ErrorCode.MISSING_ACCESS, ErrorCode.MISSING_PERMISSIONS}:
                self._no_reactions.add(channel)

    async def _send(self, thread: Thread, post: Post) -> str:
        with translate_errors():
            post_id = await self._send_as_agent(thread, post)
            return post_id or await self._send_as_bot(self._channel(thread), post)

    async def _attach(self, thread: Thread, key: str, file: Attachment) -> str:
        upload = discord.File(BytesIO(file.text.encode(errors="replace")), file.name)
        with translate_errors():
            try:
                nonce = formatting.nonce(thread.id, key)
                return str((await self._channel(thread).send(file=upload, nonce=nonce)).id)
            except discord.HTTPException as error:
                if error.code == ErrorCode.MISSING_PERMISSIONS:
                    raise PostRejected("discord.cannot_attach", name=file.name) from None
                if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                    raise PostRejected("discord.file_too_large", name=file.name) from None
                raise

    async def _send_as_bot(
        self,
        channel: discord.PartialMessageable,
        post: Post,
        reference: discord.MessageReference | None = None,
    ) -> str:
        send = partial(channel.send, reference=reference) if reference else channel.send
        message = await send(
            formatting.bot_content(post),
            view=formatting.buttons(post),
            nonce=formatting.nonce(str(channel.id), post.key),
            suppress_embeds=True,
        )
        return str(message.id)

    async def _send_as_agent(self, thread: Thread, post: Post) -> str | None:
        """Post through a webhook. Return None if the name or the channel does not allow that."""
        name = (
            formatting.username(post.agent) if post.agent and not places.is_direct(thread) else ""
        )
        if not name or name in self._refused_names or _FORBIDDEN_NAME.search(name):
            return None
        # The second try is with a new webhook, if someone has deleted the one we knew.
        for _ in range(2):
            if not (hook := await self._webhooks.for_channel(places.parent_id(thread))):
                break
            with ignoring(ErrorCode.UNKNOWN_WEBHOOK):
                return await self._execute(hook, name, thread, post)
            self._webhooks.forget(places.parent_id(thread), hook.id)
        return None

    async def _execute(
        self, hook: discord.Webhook, name: str, thread: Thread, post: Post
    ) -> str | None:
        await self._rate_limits.wait_for_webhook_post(places.parent_id(thread))
        sending = hook.send(
            formatting.persona_content(post),
            username=name,
            view=formatting.buttons(post),
            thread=self._channel(thread),
            suppress_embeds=True,
            wait=True,
        )
        try:
            return f"{(await uncancellable(sending)).id}:{hook.id}"
        except discord.HTTPException as error:
            # Discord does not publish the whole list of names that it refuses.
            if error.code != ErrorCode.INVALID_BODY or "In username" not in error.text:
                raise
            self._refused_names.add(name)
            return None

    async def _change(self, thread: Thread, change: Callable[[], Awaitable[None]]) -> None:
        """Make an edit or a deletion. If the thread is archived, reopen it and try again."""
        async with self._rate_limits.call(places.parent_id(thread)):
            with translate_errors(), ignoring(ErrorCode.UNKNOWN_MESSAGE):
                with ignoring(ErrorCode.THREAD_ARCHIVED):
                    await change()
                    return
                await self._client.http.edit_channel(thread.id, archived=False)
                await change()

    async def _edit(self, thread: Thread, post_id: str, post: Post) -> None:
        message, webhook = self._locate(post_id)
        channel, view = self._channel_of(thread, message), formatting.buttons(post)
        if not webhook:
            await channel.get_partial_message(message).edit(
                content=formatting.bot_content(post), view=view
            )
            return
        text = formatting.persona_content(post)
        if not await self._call_webhook(
            thread,
            webhook,
            lambda h: h.edit_message(message, content=text, view=view, thread=channel),
        ):
            # Nobody can edit a deleted webhook's message, and the speech must still be seen whole.
            self._replacements[post_id] = await self._send(thread, post)
            await self._remove_orphan(thread, message)

    async def _delete(self, thread: Thread, post_id: str) -> None:
        message, webhook = self._locate(post_id)
        channel = self._channel_of(thread, message)
        if not webhook:
            await channel.get_partial_message(message).delete()
        elif not await self._call_webhook(
            thread, webhook, lambda hook: hook.delete_message(message, thread=channel)
        ):
            await self._remove_orphan(thread, message)

    async def _remove_orphan(self, thread: Thread, message: int) -> None:
        """Try to delete a post whose webhook is gone. That needs Manage Messages, if we have it."""
        with suppress(*FAILURES):
            await self._channel(thread).get_partial_message(message).delete()
            return
        log.warning("Post %s stays in Discord thread %s: its webhook is gone", message, thread.id)

    async def _call_webhook(
        self, thread: Thread, webhook: int, call: Callable[[discord.Webhook], Awaitable[object]]
    ) -> bool:
        """Make `call` with the given webhook. Return False if that webhook no longer exists."""
        if hook := await self._webhooks.find(places.parent_id(thread), webhook):
            with ignoring(ErrorCode.UNKNOWN_WEBHOOK):
                await uncancellable(call(hook))
                return True
            self._webhooks.forget(places.parent_id(thread), webhook)
        return False

    def _locate(self, post_id: str) -> tuple[int, int | None]:
        message, _, webhook = self._replacements.get(post_id, post_id).partition(":")
        return int(message), int(webhook) if webhook else None

    def _channel(self, thread: Thread) -> discord.PartialMessageable:
        return places.inside(self._client, thread)

    def _channel_of(self, thread: Thread, post: int) -> discord.PartialMessageable:
        """A response in a channel is the message that its thread would hang from."""
        find = places.parent if str(post) == thread.id else places.inside
        return find(self._client, thread)
