"""Receives Slack's events (commands, messages, clicks and the menu) and passes them to the bot.

Bolt acknowledges an event when its listener returns, and Slack resends an event that was not
acknowledged. So a listener returns once the reply is stored, or just before Slack's deadline if
that comes first. To keep a thread's replies in order, a listener must not await anything before it
calls `OrderedTasks.add`.
"""

import asyncio
import logging
import re
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp

from bcrew_adapters.chat.platform import Click, Handlers, IncomingMessage
from bcrew_adapters.slack.access import Access
from bcrew_adapters.slack.client import Identity, SlackClient, UserNames, is_direct
from bcrew_adapters.slack.command import PLATFORM, CommandHandler, refusal
from bcrew_adapters.slack.content import quoted
from bcrew_adapters.slack.formatting import Json, private_posts, to_plain_text
from bcrew_adapters.slack.incoming import MessageParser
from bcrew_adapters.slack.tasks import Job, OrderedTasks
from bcrew_engine.debate.events import now
from bcrew_engine.errors import BcrewError, Unavailable
from bcrew_engine.types import Person, Thread

logger = logging.getLogger(__name__)

_Handle = Callable[[str], Awaitable[None]]
"""Handles an event, given the id of its thread's debate."""

ACK_WITHIN_S = 2.0

_ANY = re.compile("")
_MENTIONS_REMEMBERED = 1000


class SlackListeners:
    def __init__(
        self,
        handlers: Handlers,
        client: SlackClient,
        identity: Identity,
        users: UserNames,
        access: Access,
    ) -> None:
        self.tasks = OrderedTasks()
        self._handlers = handlers
        self._client = client
        self._identity = identity
        self._users = users
        self._access = access
        self._parser = MessageParser(client, users, identity)
        self._commands = CommandHandler(handlers, client, identity, users, access)
        self._mentions: deque[tuple[str, str]] = deque(maxlen=_MENTIONS_REMEMBERED)

    def listen(self, app: AsyncApp) -> None:
        # Accept any name, so that a workspace that already has a /brainstorm can rename ours.
        app.command(_ANY)(self._on_command)
        app.action(_ANY)(self._on_click)
        app.message_shortcut(_ANY)(self._on_menu)
        # Accept every event. One without a listener is never acknowledged, and is resent.
        app.event(_ANY)(self._on_event)

    async def _on_command(self, ack: AsyncAck, command: Json) -> None:
        # Each command has a key of its own, so that none waits for another.
        typed, key = self._commands.parse(command), command["response_url"]
        if self._handlers.is_command_word(typed):
            self.tasks.add(key, partial(self._commands.answer, command))
            await ack()
            return
        with self._handlers.in_language(typed.text):
            try:
                pending = self._handlers.parse_command(typed)
            except BcrewError as error:
                await ack(refusal(self._handlers, command, error))
                return
        self.tasks.add(key, partial(self._commands.open, command, pending))
        await ack()

    async def _on_event(self, body: Json, event: Json) -> BoltResponse:
        if event["type"] not in {"message", "app_mention"}:
            return BoltResponse(status=200)
        self._access.note_sharing(event["channel"], shared=bool(body.get("is_ext_shared_channel")))
        thread_of = partial(self._thread, body["team_id"], event["channel"])
        if self._parser.is_from_person(event):
            is_call, thread = self._is_call(event), thread_of(event)
            if self._parser.mentions_bot(event):
                return await self._dispatch(thread, partial(self._hear_mention, thread, event))
            if event["type"] == "message" and (is_call or "thread_ts" in event):
                parse = partial(self._parser.parse, thread, event)
                return await self._dispatch(thread, partial(self._hear, thread, parse, is_call))
        elif change := self._change(event):
            message, handle = change
            thread = thread_of(message)
            job = partial(self._if_debate, thread, partial(handle, thread, message))
            return await self._dispatch(thread, job)
        return BoltResponse(status=200)

    async def _on_click(self, body: Json, action: Json) -> BoltResponse:
        thread = self._thread(body["team"]["id"], body["channel"]["id"], body["message"])
        parse = partial(self._parse_click, thread, body, action)
        return await self._dispatch(thread, partial(self._hear, thread, parse, True))

    async def _on_menu(self, ack: AsyncAck, body: Json) -> None:
        thread = self._thread(body["team"]["id"], body["channel"]["id"], body["message"])
        parse = partial(self._parse_menu, thread, body)
        self.tasks.add(thread.key, partial(self._hear, thread, parse, True))
        await ack()

    def _is_call(self, event: Json) -> bool:
        return is_direct(event["channel"]) or self._handlers.is_command(event.get("text") or "")

    def _change(
        self, event: Json
    ) -> tuple[Json, Callable[[Thread, Json, str], Awaitable[None]]] | None:
        """Return the message that `event` changes and its handler, if the change matters."""
        # Slack has been seen to send an empty list for the previous message.
        before, after = event.get("previous_message") or {}, event.get("message") or {}
        if event.get("subtype") == "message_deleted" and "deleted_ts" in event:
            return {**before, "ts": event["deleted_ts"]}, self._handle_deletion
        if event.get("subtype") != "message_changed" or not after:
            return None
        # A deleted message that has replies is changed into a tombstone.
        if after.get("subtype") == "tombstone":
            return {**before, **after}, self._handle_deletion
        if self._parser.is_from_person(after) and _is_reworded(before, after):
            return after, self._handle_edit
        if after.get("is_locked") and after["ts"] == after.get("thread_ts"):
            return after, lambda thread, *_: self._handlers.on_thread_closed(thread)
        if before.get("is_locked") and not after.get("is_locked"):
            return after, lambda thread, *_: self._handlers.on_thread_open(thread)
        return None

    async def _dispatch(self, thread: Thread, job: Job) -> BoltResponse:
        """Run `job` after the thread's earlier events, and return the acknowledgement."""
        task = self.tasks.add(thread.key, job)
        await asyncio.wait([task], timeout=ACK_WITHIN_S)
        failed = task.done() and (task.cancelled() or not task.result())
        return BoltResponse(status=503 if failed else 200)

    async def _hear(
        self, thread: Thread, parse: Callable[[], Awaitable[IncomingMessage]], is_call: bool
    ) -> None:
        """Parsing may call Slack, so it waits until the message is known to be for us."""
        if debate_id := await self._handlers.find_debate(thread):
            await self._handlers.on_message(debate_id, await parse())
        elif is_call:
            message = await parse()
            if is_direct(thread.channel) and message.where == "thread":
                message = replace(message, to_bot=True)  # Nobody else is there.
            await self._handlers.on_call(message)

    async def _hear_mention(self, thread: Thread, event: Json) -> None:
        """Slack sends a mention twice, as a `message` and as an `app_mention`, in either order."""
        if (mention := (thread.channel, event["ts"])) not in self._mentions:
            await self._hear(thread, partial(self._parser.parse, thread, event), is_call=True)
            self._mentions.append(mention)

    async def _if_debate(self, thread: Thread, handle: _Handle) -> None:
        if debate_id := await self._handlers.find_debate(thread):
            await handle(debate_id)

    async def _handle_edit(self, thread: Thread, message: Json, debate_id: str) -> None:
        await self._handlers.on_message_edited(debate_id, await self._parser.parse(thread, message))

    async def _handle_deletion(self, thread: Thread, message: Json, debate_id: str) -> None:
        if message["ts"] == thread.id:
            await self._handlers.on_thread_closed(thread)
        if not self._identity.wrote(message):
            await self._handlers.on_message_deleted(debate_id, thread, message["ts"])

    async def _parse_click(self, thread: Thread, body: Json, action: Json) -> IncomingMessage:
        author = await self._person(body["user"])
        label = to_plain_text(action.get("text", {}).get("text", ""), {})
        return IncomingMessage(
            id=f"click-{author.id}-{action['action_ts']}",
            thread=thread,
            author=author,
            text=action["value"],
            click=Click(body["message"]["ts"], label),
            tell_privately=partial(self._tell_privately, body),
        )

    async def _parse_menu(self, thread: Thread, body: Json) -> IncomingMessage:
        author = await self._person(body["user"])
        return replace(
            await self._parser.parse(thread, body["message"]),
            id=f"menu-{author.id}-{body['action_ts']}",
            author=author,
            to_person=False,
            to_bot=False,
            where="menu",
            tell_privately=partial(self._tell_privately, body),
            at=now(),
        )

    async def _tell_privately(self, body: Json, markdown: str) -> None:
        root = body["message"].get("thread_ts")
        place = {"thread_ts": root} if root not in {None, body["message"]["ts"]} else {}
        try:
            for post in private_posts(markdown, self._identity.url):
                await self._client.respond(body["response_url"], post | place)
        except Unavailable as error:
            logger.warning("Could not answer someone privately in Slack: %s", error.code)

    async def _person(self, user: Json) -> Person:
        return await self._users.person(user["id"], login=user.get("username", ""))

    def _thread(self, team: str, channel: str, message: Json) -> Thread:
        root, workspace = message.get("thread_ts") or message["ts"], self._identity.workspace(team)
        return Thread(platform=PLATFORM, workspace=workspace, channel=channel, id=root)


def _is_reworded(before: Json, after: Json) -> bool:
    """Slack also reports a change when it adds a link's preview, or counts a new reply."""
    if not before:
        return "edited" in after
    return (before.get("text"), quoted(before)) != (after.get("text"), quoted(after))
