"""The Discord stand-in's gateway. Every connection gets every event."""

import contextlib
import itertools

from aiohttp import web

from standins.discord_state import snowflake

HEARTBEAT, IDENTIFY, RESUME, HELLO, HEARTBEAT_ACK = 1, 2, 6, 10, 11
GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 9, 1 << 12, 1 << 15


class Gateway:
    def __init__(self, state):
        self.url = ""
        self.ready = {}
        """The intents of each socket that has identified or resumed."""
        self.identifies = 0
        self.in_server = [self]
        """The gateway of each bot in this server."""
        self._state = state
        self._sessions = {}
        self._sequence = itertools.count(1)

    async def serve(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        try:
            with contextlib.suppress(ConnectionError):
                await socket.send_json({"op": HELLO, "d": {"heartbeat_interval": 41250}})
                async for frame in socket:
                    if frame.type is web.WSMsgType.TEXT:
                        await self._answer(socket, **frame.json())
        finally:
            self.ready.pop(socket, None)
        return socket

    async def dispatch(self, event, data):
        ours = event == "INTERACTION_CREATE" or self._state.is_direct(data.get("channel_id"))
        for gateway in [self] if ours else self.in_server:
            await gateway.tell_bot(event, data)

    async def tell_bot(self, event, data):
        for socket, intents in list(self.ready.items()):
            if not event.startswith("MESSAGE_"):
                await self._send(socket, event, data)
            elif self._state.is_direct(data["channel_id"]):
                if intents & DIRECT_MESSAGES:
                    await self._send(socket, event, data)
            elif intents & GUILD_MESSAGES:
                blank = {} if intents & MESSAGE_CONTENT else {"content": ""}
                await self._send(socket, event, data | blank | {"guild_id": self._state.guild_id})

    async def hang_up(self, code):
        sockets, self.ready = self.ready, {}
        for socket in sockets:
            await socket.close(code=code)

    async def _answer(self, socket, op, d):
        if op == HEARTBEAT:
            await socket.send_json({"op": HEARTBEAT_ACK})
        elif d["token"] != self._state.token:
            await socket.close(code=4004)
        elif op == IDENTIFY:
            await self._identify(socket, d["intents"])
        elif op == RESUME:
            await self._send(socket, "RESUMED", {})
            self.ready[socket] = self._sessions[d["session_id"]]

    async def _identify(self, socket, intents):
        self.identifies += 1
        if intents & MESSAGE_CONTENT and not self._state.content_intent:
            await socket.close(code=4014)
            return
        session = snowflake()
        ready = {
            "user": self._state.bot_user,
            "application": {"id": self._state.bot, "flags": 0},
            "guilds": [{"id": self._state.guild_id, "unavailable": True}],
            "session_id": session,
            "resume_gateway_url": self.url,
        }
        await self._send(socket, "READY", ready)
        await self._send(socket, "GUILD_CREATE", self._state.guild())
        self.ready[socket] = self._sessions[session] = intents

    async def _send(self, socket, event, data):
        with contextlib.suppress(ConnectionError):
            await socket.send_json({"op": 0, "t": event, "s": next(self._sequence), "d": data})
