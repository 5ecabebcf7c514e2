"""Receives Slack's events (commands, replies, deletions and clicks) and passes them to the bot.

Bolt acknowledges an event when its listener returns, and Slack resends an event that was not
acknowledged. So a listener returns once the reply is stored, or just before Slack's deadline if
that comes first. To keep a thread's replies in order, a listener must not await anything before it
calls `OrderedTasks.add`.
"""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp
from yarl import URL

from bcrew_adapters.chat.download import download, not_fetched
from bcrew_adapters.chat.platform import Click, Handlers, IncomingMessage, Upload
from bcrew_adapters.slack.client import SlackClient, UserNames
from bcrew_adapters.slack.command import PLATFORM, CommandHandler, refusal, slash_command_of
from bcrew_adapters.slack.formatting import Json, first_addressee, mentioned, to_plain_text
from bcrew_engine.errors import BcrewError, Unavailable
from bcrew_engine.tasks import cancel
from bcrew_engine.text import one_line
from bcrew_engine.types import Person, Thread

logger = logging.getLogger(__name__)

_Job = Callable[[], Awaitable[None]]
_Handle = Callable[[str], Awaitable[None]]
"""Handles an event, given the id of its thread's debate."""

ACK_WITHIN_S = 2.0

_HUMAN_SUBTYPES = {None, "thread_broadcast", "file_share"}
_SLACKBOT = "USLACKBOT"
_ANY = re.compile("")

_FILE_HOSTS = {"files.slack.com", "files.slack-gov.com"}
_DELETED_FILE = "tombstone"


class OrderedTasks:
    """Runs jobs in the background. Jobs with the same key run one at a time, in the order added."""

    def __init__(self) -> None:
        self._keys: dict[asyncio.Task[bool], str] = {}

    def add(self, key: str, job: _Job) -> asyncio.Task[bool]:
        """Return a task whose result says whether the job succeeded."""
        earlier = [task for task, its_key in self._keys.items() if its_key == key]
        task = asyncio.create_task(_run(job, after=earlier[-1:]))
        self._keys[task] = key
        task.add_done_callback(self._keys.pop)
        return task

    async def close(self, grace_s: float) -> None:
        """Let the jobs finish, and cancel those that have not in `grace_s`."""
        if self._keys:
            _, late = await asyncio.wait(self._keys, timeout=grace_s)
            await cancel(*late)


async def _run(job: _Job, after: list[asyncio.Task[bool]]) -> bool:
    if after:
        await asyncio.wait(after)
    try:
        await job()
    except BcrewError as error:
        logger.warning("Could not handle input from Slack: %s", error.code)
    except Exception:
        logger.exception("Could not handle input from Slack")
    else:
        return True
    return False


class SlackListeners:
    def __init__(
        self, handlers: Handlers, client: SlackClient, tasks: OrderedTasks, bot_user: str
    ) -> None:
        self._handlers = handlers
        self._client = client
        self._tasks = tasks
        self._bot_user = bot_user
        self._users = UserNames(client)
        self._commands = CommandHandler(handlers, client, self._users, bot_user)

    def listen(self, app: AsyncApp) -> None:
        # Accept any name, so that a workspace that already has a /brainstorm can rename ours.
        app.command(_ANY)(self._on_command)
        app.action(_ANY)(self._on_click)
        # Accept every event. One without a listener is never acknowledged, and is resent.
        app.event(_ANY)(self._on_event)

    async def _on_command(self, ack: AsyncAck, command: Json) -> None:
        slash_command = slash_command_of(command)
        with self._handlers.in_language(slash_command.text):
            try:
                pending = self._handlers.parse_command(slash_command)
            except BcrewError as error:
                await ack(refusal(self._handlers, command, error))
                return
        self._tasks.add(command["channel_id"], partial(self._commands.open, command, pending))
        await ack()

    async def _on_event(self, body: Json, event: Json) -> BoltResponse:
        if self.is_reply(event):
            thread = _thread(body["team_id"], event["channel"], event["thread_ts"])
            return await self._dispatch(thread, partial(self._handle_reply, thread, event))
        if gone := _deleted_or_locked(event):
            thread = _thread(body["team_id"], event["channel"], gone.get("thread_ts") or gone["ts"])
            if gone["ts"] == thread.id:
                return await self._dispatch(
                    thread, lambda _: self._handlers.on_thread_closed(thread)
                )
            if not gone.get("bot_id"):
                erase = partial(
                    self._handlers.on_message_deleted, thread=thread, message_id=gone["ts"]
                )
                return await self._dispatch(thread, erase)
        elif root := _unlocked(event):
            thread = _thread(body["team_id"], event["channel"], root)
            return await self._dispatch(thread, lambda _: self._handlers.on_thread_open(thread))
        return BoltResponse(status=200)

    async def _on_click(self, body: Json, action: Json) -> BoltResponse:
        thread = _thread(body["team"]["id"], body["channel"]["id"], body["message"]["thread_ts"])
        return await self._dispatch(
            thread, partial(self._handle_click, thread, body["user"], action)
        )

    def is_reply(self, event: Json) -> bool:
        return (
            event["type"] == "message"
            and "thread_ts" in event
            and event.get("subtype") in _HUMAN_SUBTYPES
            and not event.get("bot_id")
            and event.get("user") not in {None, self._bot_user, _SLACKBOT}
        )

    async def _dispatch(self, thread: Thread, handle: _Handle) -> BoltResponse:
        """Call `handle` after the thread's earlier events, and return the acknowledgement."""
        task = self._tasks.add(thread.key, partial(self._with_debate_id, thread, handle))
        await asyncio.wait([task], timeout=ACK_WITHIN_S)
        failed = task.done() and (task.cancelled() or not task.result())
        return BoltResponse(status=503 if failed else 200)

    async def _with_debate_id(self, thread: Thread, handle: _Handle) -> None:
        if debate_id := await self._handlers.find_debate(thread):
            await handle(debate_id)

    async def _handle_reply(self, thread: Thread, event: Json, debate_id: str) -> None:
        if message := await self.message_of(thread, event):
            await self._handlers.on_message(debate_id, message)

    async def message_of(self, thread: Thread, event: Json) -> IncomingMessage | None:
        user, text = event["user"], event.get("text", "")
        uploads = uploads_of(self._client, event)
        if not (text.strip() or uploads):
            return None
        names = await self._users.names([user, *mentioned(text)])
        author = Person(id=user, name=names.get(user) or user)
        to_person = first_addressee(text) not in {None, self._bot_user}
        seen = to_plain_text(text, names)
        return IncomingMessage(event["ts"], thread, author, seen, to_person, uploads=uploads)

    async def _handle_click(self, thread: Thread, user: Json, action: Json, debate_id: str) -> None:
        author = await self._users.person(user["id"], login=user.get("username", ""))
        click_id = f"click-{author.id}-{action['action_ts']}"
        click = IncomingMessage(click_id, thread, author, action["value"], click=Click("", ""))
        await self._handlers.on_message(debate_id, click)


def _deleted_or_locked(event: Json) -> Json | None:
    """Return the message that `event` deletes, or the first post of the thread that it locks."""
    # Slack has been seen to send an empty list for the previous message.
    before, after = event.get("previous_message") or {}, event.get("message") or {}
    match event.get("subtype"):
        case "message_deleted" if "deleted_ts" in event:
            return {**before, "ts": event["deleted_ts"]}
        # A deleted message that has replies is changed into a tombstone.
        case "message_changed" if after.get("subtype") == "tombstone":
            return {**before, **after}
        case "message_changed" if after.get("is_locked") and after["ts"] == after.get("thread_ts"):
            return after
    return None


def _unlocked(event: Json) -> str | None:
    """Return the id of the thread that `event` unlocks."""
    before, after = event.get("previous_message") or {}, event.get("message") or {}
    return after.get("ts") if before.get("is_locked") and not after.get("is_locked") else None


def _thread(team: str, channel: str, root: str) -> Thread:
    return Thread(platform=PLATFORM, workspace=team, channel=channel, id=root)


def uploads_of(client: SlackClient, message: Json) -> tuple[Upload, ...]:
    files = (file for file in message.get("files") or () if file.get("mode") != _DELETED_FILE)
    return tuple(
        Upload(_name(file), file.get("size") or 0, partial(_fetch, client, file)) for file in files
    )


def may_have_token(url: str, api_url: str) -> bool:
    """Whether the bot token may be sent to `url`. A shared file can have any address at all."""
    try:
        origin = URL(url).origin()
    except ValueError:
        return False
    return origin == URL(api_url).origin() or (
        origin.host in _FILE_HOSTS and origin.scheme == "https" and origin.is_default_port()
    )


async def _fetch(client: SlackClient, file: Json, max_bytes: int) -> bytes:
    name, url = _name(file), file.get("url_private_download") or file.get("url_private") or ""
    if file.get("is_external") or not may_have_token(url, client.base_url):
        raise not_fetched(name)
    try:
        headers = {"Authorization": f"Bearer {client.token}"}
        return await download(name, url, max_bytes, headers=headers)
    except Unavailable:
        # Check the scope only after a failure: it may have been granted since Slack last told us.
        if client.lacks("files:read"):
            raise Unavailable("slack.cannot_read", file=one_line(name, 120)) from None
        raise


def _name(file: Json) -> str:
    return str(file.get("name") or file.get("title") or file.get("id"))
