"""The way in: commands, thread replies, deletions and clicks.

An envelope is acknowledged when its listener returns. Slack sends an event again if it is not,
so a reply is acknowledged once it is stored, or just before Slack's deadline if that is sooner.
No listener awaits anything before it has joined its lane, which keeps a thread's replies in order.
"""

import asyncio
import re
from functools import partial

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp

from bcrew_adapters.chat.surface import Desk, Message
from bcrew_adapters.slack.backlog import Backlog, Job
from bcrew_adapters.slack.client import Client
from bcrew_adapters.slack.layout import Json
from bcrew_adapters.slack.opening import PLATFORM, Opener, refusal, summons_of
from bcrew_adapters.slack.people import People
from bcrew_adapters.slack.reading import as_seen, first_addressee, mentioned
from bcrew_adapters.slack.uploads import uploads_of
from bcrew_engine.errors import BcrewError
from bcrew_engine.types import Person, Thread

ACK_WITHIN_S = 2.0

_WRITTEN_BY_PEOPLE = {None, "thread_broadcast", "file_share"}
_SLACKBOT = "USLACKBOT"
_ANY = re.compile("")


class Inbound:
    def __init__(self, desk: Desk, client: Client, backlog: Backlog, bot_user: str) -> None:
        self._desk = desk
        self._client = client
        self._backlog = backlog
        self._bot_user = bot_user
        self._people = People(client)
        self._opener = Opener(desk, client, self._people, bot_user)

    def listen(self, app: AsyncApp) -> None:
        # Any name will do: a workspace that already has a /brainstorm can rename ours.
        app.command(_ANY)(self._on_command)
        app.action(_ANY)(self._on_click)
        # An event that no listener takes is never acknowledged, and comes back.
        app.event(_ANY)(self._on_event)

    async def _on_command(self, ack: AsyncAck, command: Json) -> None:
        summons = summons_of(command)
        with self._desk.in_language(summons.text):
            try:
                proposal = self._desk.propose(summons)
            except BcrewError as error:
                await ack(refusal(self._desk, command, error))
                return
        self._backlog.add(command["channel_id"], partial(self._opener.open, command, proposal))
        await ack()

    async def _on_event(self, body: Json, event: Json) -> BoltResponse:
        if self.is_reply(event):
            thread = _thread(body["team_id"], event["channel"], event["thread_ts"])
            return await self._take(thread, partial(self._hear_reply, thread, event))
        if ended := _ended_message(event):
            thread = _thread(
                body["team_id"], event["channel"], ended.get("thread_ts") or ended["ts"]
            )
            if ended["ts"] == thread.id:
                return await self._take(thread, partial(self._desk.lose, thread))
            if not ended.get("bot_id"):
                return await self._take(thread, partial(self._desk.unsay, thread, ended["ts"]))
        return BoltResponse(status=200)

    async def _on_click(self, body: Json, action: Json) -> BoltResponse:
        thread = _thread(body["team"]["id"], body["channel"]["id"], body["message"]["thread_ts"])
        return await self._take(thread, partial(self._hear_click, thread, body["user"], action))

    def is_reply(self, event: Json) -> bool:
        return (
            event["type"] == "message"
            and "thread_ts" in event
            and event.get("subtype") in _WRITTEN_BY_PEOPLE
            and not event.get("bot_id")
            and event.get("user") not in {None, self._bot_user, _SLACKBOT}
        )

    async def _take(self, thread: Thread, hear: Job) -> BoltResponse:
        heard = self._backlog.add(thread.key, partial(self._if_ours, thread, hear))
        await asyncio.wait([heard], timeout=ACK_WITHIN_S)
        failed = heard.done() and (heard.cancelled() or not heard.result())
        return BoltResponse(status=503 if failed else 200)

    async def _if_ours(self, thread: Thread, hear: Job) -> None:
        # A thread can be seen, and replied to, a moment before its debate is stored.
        openings = self._backlog.pending(thread.channel)
        ours = await self._desk.hosts(thread)
        if openings and not ours:
            await asyncio.wait(openings)
            ours = await self._desk.hosts(thread)
        if ours:
            await hear()

    async def _hear_reply(self, thread: Thread, event: Json) -> None:
        if message := await self.message_of(thread, event):
            await self._desk.hear(message)

    async def message_of(self, thread: Thread, event: Json) -> Message | None:
        user, text = event["user"], event.get("text", "")
        uploads = uploads_of(self._client, event)
        if not (text.strip() or uploads):
            return None
        names = await self._people.names([user, *mentioned(text)])
        author = Person(id=user, name=names.get(user) or user)
        to_person = first_addressee(text) not in {None, self._bot_user}
        seen = as_seen(text, names)
        return Message(event["ts"], thread, author, seen, to_person, uploads=uploads)

    async def _hear_click(self, thread: Thread, user: Json, action: Json) -> None:
        author = await self._people.person(user["id"], login=user.get("username", ""))
        click_id = f"click-{author.id}-{action['action_ts']}"
        await self._desk.hear(Message(click_id, thread, author, action["value"], clicked=True))


def _ended_message(event: Json) -> Json | None:
    """The message that `event` deletes or, if it begins a thread, locks."""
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


def _thread(team: str, channel: str, root: str) -> Thread:
    return Thread(platform=PLATFORM, workspace=team, channel=channel, id=root)
