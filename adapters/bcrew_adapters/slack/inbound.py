"""The way in: commands, thread replies and clicks.

An envelope is acknowledged when its listener returns. Slack sends an event again if it is not,
so a reply is acknowledged once it is stored, or just before Slack's deadline if that is sooner.
No listener awaits anything before it has joined its lane, which keeps a thread's replies in order.
"""

import asyncio
import re
from functools import partial

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from bcrew_adapters.chat.surface import Desk, Message, Summons
from bcrew_adapters.slack.backlog import Backlog, Job
from bcrew_adapters.slack.layout import Json
from bcrew_adapters.slack.markup import as_seen, first_addressee, mentioned
from bcrew_adapters.slack.opening import PLATFORM, Opener, refusal
from bcrew_adapters.slack.people import People
from bcrew_engine.errors import BcrewError
from bcrew_engine.values import Person, Thread

ACK_WITHIN_S = 2.0

_WRITTEN_BY_PEOPLE = {None, "thread_broadcast", "file_share"}
_SLACKBOT = "USLACKBOT"
_ANY = re.compile("")


class Inbound:
    def __init__(self, desk: Desk, client: AsyncWebClient, backlog: Backlog, bot_user: str) -> None:
        self._desk = desk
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
        opener = Person(id=command["user_id"], name=command["user_name"])
        try:
            proposal = self._desk.propose(Summons(opener, as_seen(command["text"], {})))
        except BcrewError as error:
            await ack(refusal(self._desk, command, error))
        else:
            self._backlog.add(command["channel_id"], partial(self._opener.open, command, proposal))
            await ack()

    async def _on_event(self, body: Json, event: Json) -> BoltResponse:
        if not self._is_human_reply(event):
            return BoltResponse(status=200)
        thread = _thread(body["team_id"], event["channel"], event["thread_ts"])
        return await self._take(thread, partial(self._hear_reply, thread, event))

    async def _on_click(self, body: Json, action: Json) -> BoltResponse:
        thread = _thread(body["team"]["id"], body["channel"]["id"], body["message"]["thread_ts"])
        return await self._take(thread, partial(self._hear_click, thread, body["user"], action))

    def _is_human_reply(self, event: Json) -> bool:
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
        user, text = event["user"], event.get("text", "")
        if not text.strip():
            return
        names = await self._people.names([user, *mentioned(text)])
        author = Person(id=user, name=names.get(user) or user)
        to_person = first_addressee(text) not in {None, self._bot_user}
        await self._desk.hear(Message(event["ts"], thread, author, as_seen(text, names), to_person))

    async def _hear_click(self, thread: Thread, user: Json, action: Json) -> None:
        names = await self._people.names([user["id"]])
        name = names.get(user["id"]) or user.get("username") or user["id"]
        author = Person(id=user["id"], name=name)
        click_id = f"click-{author.id}-{action['action_ts']}"
        await self._desk.hear(Message(click_id, thread, author, action["value"]))


def _thread(team: str, channel: str, root: str) -> Thread:
    return Thread(platform=PLATFORM, workspace=team, channel=channel, id=root)
