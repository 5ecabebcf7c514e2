"""A loopback Slack: the Web API, Socket Mode and `response_url`, and the people who use it."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from standins.debates import until
from standins.network import noting_callers
from standins.slack_api import APP_TOKEN, BOT_TOKEN, WebApi
from standins.slack_objects import BotMessage, Channel, HumanMessage
from standins.slack_rules import WORKSPACE_URL, escaped, shown
from standins.slack_workspace import (
    BOT_MENTION,
    EVENT_SCOPES,
    MANIFEST,
    TEAM,
    ApiError,
    Workspace,
    as_written,
)


@dataclass
class Command:
    """The result of one `/brainstorm`, click or use of the menu."""

    find_thread: Callable[[], str | None]
    is_click: bool = False
    ack_s: float = math.inf
    private: list[str] = field(default_factory=list)
    responses: int = 0

    async def thread(self) -> str:
        return await until(self.find_thread)


class SlackServer(WebApi):
    channel_id = "C0GENERAL"

    def __init__(self, *, rate_limits: bool = False, team: str = TEAM, tls=None) -> None:
        super().__init__(Workspace(self._announce, team), rate_limits=rate_limits)
        if team != TEAM:
            self.bot_token, self.app_token = f"{BOT_TOKEN}-{team}", f"{APP_TOKEN}-{team}"
        self.pings = self.workspace.pings
        self.violations = self.workspace.violations
        self.ack_deadline_s = 3.0
        self.redeliveries = 0
        """How often an event that is not acknowledged is offered again. Slack's is 3."""
        self.callers: set[int] = set()
        """The ports that requests have come from."""
        self._tls = tls
        self._sockets: list[web.WebSocketResponse] = []
        self._acks: dict[str, asyncio.Future] = {}
        self._commands: list[Command] = []
        self._claimed: dict[str, Command] = {}
        self._topics: set[str] = set()
        self._echoes: list[asyncio.Task] = []
        self._envelopes = itertools.count()

    async def __aenter__(self) -> "SlackServer":
        app = web.Application(client_max_size=1 << 30, middlewares=[noting_callers(self.callers)])
        app.router.add_route("*", "/api/{method}", self._serve_api)
        app.router.add_get("/link", self._serve_socket)
        app.router.add_post("/respond/{command}", self._serve_response)
        app.router.add_post("/upload/{file}", self._serve_upload)
        app.router.add_get("/files/{file}", self._serve_file)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        self.socket_url = f"{self.url.replace('http', 'ws')}/link?ticket=one-time-secret"
        self.workspace.upload_url = f"{self.url}/upload"
        return self

    async def __aexit__(self, *exc_info) -> None:
        for echo in self._echoes:
            echo.cancel()
        await asyncio.gather(*self._echoes, return_exceptions=True)
        await self._runner.cleanup()

    @property
    def env(self) -> dict[str, str]:
        return {
            "SLACK_BOT_TOKEN": self.bot_token,
            "SLACK_APP_TOKEN": self.app_token,
            "SLACK_API_URL": f"{self.url}/api/",
        }

    @property
    def connections(self) -> int:
        return len(self._sockets)

    async def connected(self) -> None:
        # The socket of a process that has just died may not have been read to its end yet.
        await asyncio.sleep(0.02)
        await until(lambda: self._sockets)

    async def refresh(self) -> None:
        """Ask for a new connection, as Slack does every few hours, and wait for it."""
        old = self._sockets[0]
        await old.send_json({"type": "disconnect", "reason": "refresh_requested"})
        await until(lambda: self._sockets and old not in self._sockets)

    async def hang_up(self) -> None:
        await self._sockets[0].close()

    # What people do and see.

    async def brainstorm(
        self, topic, *, agents=None, turns=None, mode=None, user="Mina", channel=channel_id
    ) -> Command:
        self._topics.add(asked := topic)
        if agents:
            topic += f" --agents {agents if isinstance(agents, str) else ','.join(agents)}"
        if turns is not None:
            topic += f" --turns {turns}"
        if mode:
            topic += f" --mode {mode}"
        since = self.workspace.next_ts()
        command = Command(lambda: self._claim_thread(command, channel, user, asked, since))
        payload = {
            "command": "/brainstorm",
            "text": escaped(topic),
            "team_id": self.workspace.team,
            "channel_id": channel,
            "channel_name": self.workspace.channels[channel].name,
            "user_id": self.workspace.user_id(user),
            "user_name": user.lower(),
            "response_url": self._response_url(command),
        }
        started = time.monotonic()
        if ack := await self._deliver("slash_commands", payload):
            command.ack_s = time.monotonic() - started
            if ack.get("payload"):
                self._show_privately(command, ack["payload"])
        return command

    def mention_bot(self) -> str:
        return BOT_MENTION

    async def say(self, text: str, *, user="Mina", channel=channel_id, files=None, **more) -> str:
        """Write in a channel, to which the bot has been invited. Returns the message's id."""
        self.workspace.channels[channel].joined = True
        return await self._write(channel, None, text, user, files=files, **more)

    async def start_thread(
        self, text="Bicycles or vans?", *, user="Mina", channel=channel_id
    ) -> str:
        return await self.say(text, user=user, channel=channel)

    async def direct(self, text: str, *, user="Mina", **more) -> str:
        channel = "D0APP" if user == "Mina" else f"D0APP{self.workspace.user_id(user)}"
        self.workspace.channels.setdefault(channel, Channel("directmessage", private=True))
        return await self.say(text, user=user, channel=channel, **more)

    async def reply(
        self, thread: str, text: str, *, user="Mina", times=1, files=None, **more
    ) -> str:
        """`files` is bytes by name, and `more` any other fields. Returns the message's id."""
        channel = self.workspace.channel_of(thread)
        return await self._write(channel, thread, text, user, times=times, files=files, **more)

    async def forward(self, thread: str, text: str, comment="", *, user="Mina", files=None) -> str:
        shared = {"is_share": True, "is_msg_unfurl": True, "author_name": "Sam"}
        attachment = shared | {"text": escaped(text), "from_url": f"{WORKSPACE_URL}archives/C1/p1"}
        attachment["files"] = [self.host_file(*it) for it in (files or {}).items()]
        return await self.reply(thread, comment, user=user, attachments=[attachment])

    async def edit_reply(self, thread: str, old_text: str, new_text: str, *, times=1) -> None:
        reply = next(reply for reply in self._replies(thread) if reply.text == old_text)
        before = as_written(reply)
        reply.text = new_text
        reply.more["edited"] = {"user": reply.user, "ts": self.workspace.next_ts()}
        for _ in range(times):
            await self.emit(reply.channel, self.workspace.change(before, as_written(reply)))

    def set_role(self, user: str, role: str) -> None:
        """`role` is "member", "admin", "owner", "guest" or "external"."""
        self.workspace.roles[self.workspace.user_id(user)] = role

    async def add_place(self, audience: str) -> str:
        """Add a "public", "private" or "shared" channel, with the bot in it."""
        channel = f"C0ROOM{len(self.workspace.channels)}"
        self.workspace.channels[channel] = Channel(channel.lower(), joined=True)
        await self.set_audience(channel, audience)
        return channel

    async def set_audience(self, channel: str, audience: str) -> None:
        place = self.workspace.channels[channel]
        place.private, place.shared = audience == "private", audience == "shared"

    async def _write(self, channel, thread, text, user, *, times=1, files=None, **more) -> str:
        ts, author = self.workspace.next_ts(), self.workspace.user_id(user)
        message = self.workspace.replies[ts] = HumanMessage(channel, ts, thread, author, text)
        message.files, message.more = [self.host_file(*it) for it in (files or {}).items()], more
        if self.workspace.channels[channel].shared:
            message.files = [
                {"id": file["id"], "file_access": "check_file_info"} for file in message.files
            ]
        for attempt in range(times):
            event = as_written(message)
            if BOT_MENTION in text and not channel.startswith("D"):
                copies = (event, event | {"type": "app_mention"})
                await asyncio.gather(*(self.emit(channel, it, attempt=attempt) for it in copies))
            else:
                await self.emit(channel, event, attempt=attempt)
        return ts

    def host_file(self, name: str, content: bytes) -> dict:
        self._hosted.append(content)
        url = f"{self.url}/files/{len(self._hosted) - 1}"
        file = {"id": f"FH{len(self._hosted)}", "name": name, "size": len(content)}
        return self.workspace.hosted.setdefault(file["id"], file | {"url_private": url})

    async def delete_reply(self, thread: str, text: str) -> None:
        reply = next(reply for reply in self._replies(thread) if reply.text == text)
        del self.workspace.replies[reply.ts]
        await self.emit(reply.channel, self.workspace.deletion(as_written(reply)))

    async def delete_thread(self, thread: str) -> None:
        """Delete the first post. If it has replies a tombstone stays, which still takes more."""
        channel, root = self.workspace.channel_of(thread), self.workspace.listed(thread)
        if self.posts(thread) or any(it.thread for it in self._replies(thread)):
            self.workspace.tombstones.add(thread)
            stone = self.workspace.listed(thread)
            event = self.workspace.change(root | {"thread_ts": thread}, stone)
        else:
            self.workspace.messages.pop(thread, None)
            self.workspace.replies.pop(thread, None)
            event = self.workspace.deletion(root)
        await self.emit(channel, event)

    async def lock(self, thread: str) -> None:
        self.workspace.locked.add(thread)
        await self._announce_lock(thread, locked=True)

    async def unlock(self, thread: str) -> None:
        self.workspace.locked.remove(thread)
        await self._announce_lock(thread, locked=False)

    async def _announce_lock(self, thread: str, *, locked: bool) -> None:
        root = self.workspace.listed(thread) | {"thread_ts": thread}
        event = self.workspace.change(
            root | {"is_locked": not locked}, root | {"is_locked": locked}
        )
        await self.emit(self.workspace.channel_of(thread), event)

    async def click(self, thread: str, label: str, *, user="Mina") -> Command:
        post = [post for post in self.posts(thread) if label in post.buttons][-1]
        button = post.actions[post.buttons.index(label)]
        payload = {
            "type": "block_actions",
            "container": {"type": "message", "message_ts": post.ts, "thread_ts": thread},
            "actions": [{**button, "block_id": "b", "action_ts": self.workspace.next_ts()}],
        }
        return await self._interact(Command(lambda: thread, is_click=True), post.ts, user, payload)

    async def use_menu(self, thread: str, message_id: str | None = None, *, user="Mina") -> Command:
        """Choose "Brainstorm this" on a message: by default, the one that the thread hangs from."""
        [shortcut] = MANIFEST["features"]["shortcuts"]
        payload = {
            "type": f"{shortcut['type']}_action",
            "callback_id": shortcut["callback_id"],
            "action_ts": self.workspace.next_ts(),
        }
        return await self._interact(Command(lambda: thread), message_id or thread, user, payload)

    async def _interact(self, result: Command, ts: str, user: str, payload: dict) -> Command:
        context = {
            "team": {"id": self.workspace.team},
            "channel": {"id": self.workspace.channel_of(ts)},
            "user": {"id": self.workspace.user_id(user), "username": user.lower()},
            "message": self.workspace.listed(ts),
            "response_url": self._response_url(result),
        }
        await self._deliver("interactive", context | payload)
        return result

    async def emit(self, channel: str, event: dict, *, attempt=0) -> bool:
        """Send an event, a `message` unless it says otherwise. True if it was acknowledged."""
        workspace, place = self.workspace, self.workspace.channels[channel]
        kind = event.get("type", f"message.{workspace.kind_of(channel)}")
        if not (
            place.joined and kind in workspace.events and EVENT_SCOPES[kind] in workspace.scopes
        ):
            return False
        payload = {
            "type": "event_callback",
            "team_id": workspace.team,
            "is_ext_shared_channel": place.shared,
            "event": {"type": "message", "channel": channel, **event},
        }
        return bool(await self._deliver("events_api", payload, retry_attempt=attempt))

    def posts(self, thread: str) -> list[BotMessage]:
        return [post for post in self.workspace.messages.values() if post.thread == thread]

    def answers_to(self, message_id: str) -> list[BotMessage]:
        return self.posts(message_id)

    def first_post(self, thread: str) -> BotMessage:
        """The bot's first post. In a thread that hangs from a person's message, it is a reply."""
        return self.workspace.messages.get(thread) or self.posts(thread)[0]

    def files(self, thread: str) -> list[tuple[str, str]]:
        uploads = self.workspace.uploads.values()
        return [(file.name, file.content.decode()) for file in uploads if file.thread == thread]

    def reactions(self, thread: str) -> dict[str, list[str]]:
        return {reply.text: reply.reactions for reply in self._replies(thread)}

    def _replies(self, thread: str) -> list[HumanMessage]:
        return [it for it in self.workspace.replies.values() if thread in (it.thread, it.ts)]

    def _response_url(self, command: Command) -> str:
        self._commands.append(command)
        return f"{self.url}/respond/{len(self._commands) - 1}"

    def _claim_thread(self, command: Command, channel, user, topic, since) -> str | None:
        """Commands can overlap, so a first post that shows another command's topic is left."""
        others = self._topics - {topic}
        for post in self.workspace.messages.values():
            opens = post.channel == channel and not post.thread and post.ts > since
            if (
                opens
                and user in post.text
                and shown(post.sent["blocks"][1:2], {}) not in others
                and self._claimed.setdefault(post.ts, command) is command
            ):
                return post.ts
        return None

    def _show_privately(self, command: Command, message: dict) -> None:
        if message.get("response_type") == "in_channel":
            self.violations.append("an answer to a command that the whole channel sees")
        if command.is_click and message.get("replace_original") is not False:
            self.violations.append("an answer to a click that replaces the post")
        self.workspace.check(message)
        blocks = message.get("blocks") or [{"type": "mrkdwn", "text": message["text"]}]
        command.private.append(shown(blocks, self.workspace.people))

    # Socket Mode.

    def _announce(self, channel: str, event: dict) -> None:
        self._echoes.append(asyncio.create_task(self.emit(channel, event)))

    async def _deliver(self, kind: str, payload: dict, **extra) -> dict | None:
        for _ in range(self.redeliveries):
            if ack := await self._offer(kind, payload, **extra):
                return ack
            if kind != "events_api":
                return None
        return await self._offer(kind, payload, **extra)

    async def _offer(self, kind: str, payload: dict, **extra) -> dict | None:
        if not self._sockets:
            return None
        number = next(self._envelopes)
        socket = self._sockets[number % len(self._sockets)]
        ack = self._acks[str(number)] = asyncio.get_running_loop().create_future()
        envelope = {"type": kind, "envelope_id": str(number), "payload": payload, **extra}
        with suppress(ConnectionError):
            await socket.send_json(envelope)
        await asyncio.wait([ack], timeout=self.ack_deadline_s)
        if not ack.done() and socket in self._sockets and not self.redeliveries:
            self.violations.append(f"{kind} not acknowledged in time")
        return ack.result() if ack.done() else None

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        if request.query["ticket"] == "stale":
            raise web.HTTPForbidden
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self._sockets.append(socket)
        try:
            async for frame in socket:
                if frame.type is web.WSMsgType.TEXT:
                    self._acks.pop(frame.json()["envelope_id"]).set_result(frame.json())
        except ConnectionError:
            pass  # A killed bot's last ping cannot be answered.
        finally:
            self._sockets.remove(socket)
        return socket

    async def _serve_response(self, request: web.Request) -> web.Response:
        command = self._commands[int(request.match_info["command"])]
        command.responses += 1
        if command.responses > 5:
            self.violations.append("a response_url used more than 5 times")
            return web.Response(status=404, text="used_url")
        try:
            self._show_privately(command, await request.json())
        except ApiError as refusal:
            return web.Response(status=400, text=str(refusal))
        return web.Response(text="ok")
