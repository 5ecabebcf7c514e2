"""Agents post through the channel's webhook, or failing that as the bot.

A post's id is `<message>` if the bot wrote it and `<message>:<webhook>` if a webhook did, since
only its author may change it. Nothing pings, because the client allows no mentions. Nothing
unfurls, because each message is sent with its embeds suppressed, which lasts through edits.
"""

import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from io import BytesIO

import discord

from bcrew_adapters.chat.surface import Attachment, Post
from bcrew_adapters.discord import layout
from bcrew_adapters.discord.failures import FAILURES, Code, ignoring, translated
from bcrew_adapters.discord.traffic import Traffic
from bcrew_adapters.discord.webhooks import Webhooks, to_the_end
from bcrew_engine.errors import PostRejected
from bcrew_engine.types import Thread

log = logging.getLogger(__name__)

_FORBIDDEN_NAME = re.compile(r"clyde|discord|^(?:everyone|here)$", re.IGNORECASE)


class Posts:
    def __init__(self, client: discord.Client, traffic: Traffic) -> None:
        self._client = client
        self._traffic = traffic
        self._webhooks = Webhooks(client)
        self._refused_names: set[str] = set()
        self._successors: dict[str, str] = {}

    async def send(self, thread: Thread, post: Post) -> str:
        with translated():
            return await self._send_as_agent(thread, post) or await self._send_as_bot(thread, post)

    async def edit(self, thread: Thread, post_id: str, post: Post) -> str:
        await self._change(thread, lambda: self._edit(thread, post_id, post))
        return self._successors.get(post_id, post_id)

    async def delete(self, thread: Thread, post_id: str) -> None:
        await self._change(thread, lambda: self._delete(thread, post_id))

    async def attach(self, thread: Thread, key: str, file: Attachment) -> str:
        upload = discord.File(BytesIO(file.text.encode(errors="replace")), file.name)
        with translated():
            try:
                nonce = layout.nonce(thread.id, key)
                return str((await self._place(thread).send(file=upload, nonce=nonce)).id)
            except discord.HTTPException as error:
                if error.code == Code.MISSING_PERMISSIONS:
                    raise PostRejected("discord.cannot_attach", name=file.name) from None
                if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                    raise PostRejected("discord.file_too_large", name=file.name) from None
                raise

    async def _send_as_bot(self, thread: Thread, post: Post) -> str:
        message = await self._place(thread).send(
            layout.bot_content(post),
            view=layout.buttons(post),
            nonce=layout.nonce(thread.id, post.key),
            suppress_embeds=True,
        )
        return str(message.id)

    async def _send_as_agent(self, thread: Thread, post: Post) -> str | None:
        """None if the agent's name or the channel rules out a webhook."""
        name = layout.username(post.agent) if post.agent else ""
        if not name or name in self._refused_names or _FORBIDDEN_NAME.search(name):
            return None
        # The second try is with a new webhook, if someone has deleted the one we knew.
        for _ in range(2):
            if not (hook := await self._webhooks.for_channel(int(thread.channel))):
                break
            with ignoring(Code.UNKNOWN_WEBHOOK):
                return await self._execute(hook, name, thread, post)
            self._webhooks.forget(int(thread.channel), hook.id)
        return None

    async def _execute(
        self, hook: discord.Webhook, name: str, thread: Thread, post: Post
    ) -> str | None:
        await self._traffic.wait_for_webhook_post(thread.channel)
        sending = hook.send(
            layout.persona_content(post),
            username=name,
            view=layout.buttons(post),
            thread=self._place(thread),
            suppress_embeds=True,
            wait=True,
        )
        try:
            return f"{(await to_the_end(sending)).id}:{hook.id}"
        except discord.HTTPException as error:
            # Discord does not publish the whole list of names that it refuses.
            if error.code != Code.INVALID_BODY or "In username" not in error.text:
                raise
            self._refused_names.add(name)
            return None

    async def _change(self, thread: Thread, change: Callable[[], Awaitable[None]]) -> None:
        with translated(), ignoring(Code.UNKNOWN_MESSAGE):
            with ignoring(Code.THREAD_ARCHIVED):
                await change()
                return
            await self._client.http.edit_channel(thread.id, archived=False)
            await change()

    async def _edit(self, thread: Thread, post_id: str, post: Post) -> None:
        message, webhook = self._locate(post_id)
        place, view = self._place(thread), layout.buttons(post)
        if not webhook:
            await place.get_partial_message(message).edit(
                content=layout.bot_content(post), view=view
            )
            return
        text = layout.persona_content(post)
        if not await self._through(
            thread,
            webhook,
            lambda h: h.edit_message(message, content=text, view=view, thread=place),
        ):
            # Nobody can edit a deleted webhook's message, and the speech must still be seen whole.
            self._successors[post_id] = await self.send(thread, post)
            await self._remove_orphan(thread, message)

    async def _delete(self, thread: Thread, post_id: str) -> None:
        message, webhook = self._locate(post_id)
        place = self._place(thread)
        if not webhook:
            await place.get_partial_message(message).delete()
        elif not await self._through(
            thread, webhook, lambda hook: hook.delete_message(message, thread=place)
        ):
            await self._remove_orphan(thread, message)

    async def _remove_orphan(self, thread: Thread, message: int) -> None:
        """This takes Manage Messages, which we do not ask for but a server may have given."""
        with suppress(*FAILURES):
            await self._place(thread).get_partial_message(message).delete()
            return
        log.warning("Post %s stays in Discord thread %s: its webhook is gone", message, thread.id)

    async def _through(
        self, thread: Thread, webhook: int, call: Callable[[discord.Webhook], Awaitable[object]]
    ) -> bool:
        """Make `call` with this very webhook, and say whether it was still to be had."""
        if hook := await self._webhooks.find(int(thread.channel), webhook):
            with ignoring(Code.UNKNOWN_WEBHOOK):
                await to_the_end(call(hook))
                return True
            self._webhooks.forget(int(thread.channel), webhook)
        return False

    def _locate(self, post_id: str) -> tuple[int, int | None]:
        message, _, webhook = self._successors.get(post_id, post_id).partition(":")
        return int(message), int(webhook) if webhook else None

    def _place(self, thread: Thread) -> discord.PartialMessageable:
        return self._client.get_partial_messageable(int(thread.id))
