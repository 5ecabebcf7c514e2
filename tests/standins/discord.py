"""A loopback Discord, and the people who use it. It enforces limits and records who is pinged."""

import asyncio
import time
from dataclasses import dataclass

from aiohttp import web

from standins.debates import until
from standins.discord_gateway import Gateway
from standins.discord_http import HttpLayer, RateLimit
from standins.discord_rest import Rest
from standins.discord_state import (
    BOT,
    DM,
    GENERAL,
    GUILD,
    MEMBER,
    Channel,
    HumanMessage,
    Interaction,
    State,
    attachment,
    bits,
    snowflake,
)
from standins.network import noting_callers

USUAL_RATE_LIMITS = {
    "channel": RateLimit(5, 5),
    "webhook": RateLimit(5, 2),
    "reaction": RateLimit(1, 0.25),
}
COMMAND, CLICK, TYPING = 2, 3, 4


@dataclass
class CommandResult:
    ack_s: float
    private: list[str]
    """The bot's private answers. Later ones are added to this list."""
    opened: str | None

    async def thread(self):
        assert self.opened, f"no thread was opened; the user was told {self.private}"
        return self.opened


@dataclass
class FirstPost:
    """A thread's first post, joined into one text if it took several messages."""

    text: str
    footnote: str


class DiscordServer:
    channel_id = GENERAL

    def __init__(self, *, rate_limits=False, bot=BOT, guild=GUILD, tls=None):
        """`rate_limits` is True for Discord's own, or a dict like `USUAL_RATE_LIMITS`."""
        self.state = State(bot, guild)
        self.gateway = Gateway(self.state)
        self.http = HttpLayer(
            self.state, USUAL_RATE_LIMITS if rate_limits is True else rate_limits or {}
        )
        self.pings, self.violations = self.state.pings, self.state.violations
        self._rest = Rest(self.state, self.gateway)
        self._claimed = set()
        self._hosted = {}
        self.downloads = 0
        self.callers = set()
        """The ports that requests have come from."""
        self._tls = tls

    async def __aenter__(self):
        app = web.Application(middlewares=[noting_callers(self.callers)])
        app.router.add_get("/gateway", self.gateway.serve)
        app.router.add_get("/attachments/{file}", self._serve_file)
        for method, path, handler in self._rest.routes():
            app.router.add_route(method, f"/api/v10{path}", self.http.guard(handler))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        self.gateway.url = f"{self.url.replace('http', 'ws')}/gateway"
        self.env = {
            "DISCORD_BOT_TOKEN": self.state.token,
            "DISCORD_API_URL": f"{self.url}/api/v10",
            "DISCORD_GATEWAY_URL": self.gateway.url,
        }
        return self

    async def __aexit__(self, *_):
        await self.gateway.hang_up(1001)
        await self._runner.cleanup()

    def join(self, other):
        """Put this bot in the other's server, which must have the same id."""
        for shared in ("channels", "webhooks", "people"):
            setattr(self.state, shared, getattr(other.state, shared))
        self.gateway.in_server = other.gateway.in_server
        self.gateway.in_server.append(self.gateway)

    async def connected(self, bots=1):
        # A killed bot's socket may still look open for a turn or two of the loop.
        await asyncio.sleep(0.01)
        await until(lambda: len(self.gateway.ready) >= bots)

    async def brainstorm(
        self, topic, *, agents=None, turns=None, mode=None, user="Mina", channel=GENERAL
    ):
        """Type the command, and wait until the bot has stopped "thinking"."""
        given = [
            ("topic", 3, topic or None),
            ("agents", 3, agents),
            ("turns", 4, turns),
            ("mode", 3, mode),
        ]
        options = [{"name": n, "type": t, "value": v} for n, t, v in given if v is not None]
        data = {"id": snowflake(), "name": "brainstorm", "type": 1, "options": options}
        before = set(self.state.channels)
        interaction = await self._interact(COMMAND, data, user, channel)
        await until(lambda: not interaction.thinking)
        opened = None if interaction.private else self._claim_thread(user, topic, before)
        return CommandResult(interaction.ack_s, interaction.private, opened)

    async def suggestions(self, typed, name="agents"):
        """What is offered to someone who has typed this into the option."""
        option = {"name": name, "type": 3, "value": typed, "focused": True}
        data = {"id": snowflake(), "name": "brainstorm", "type": 1, "options": [option]}
        interaction = await self._interact(TYPING, data, "Mina", GENERAL)
        return [choice["value"] for choice in interaction.choices]

    async def reply(
        self, thread, text, *, user="Mina", times=1, files=None, event="MESSAGE_CREATE", **fields
    ):
        """`files` is bytes by name, and `fields` replace the message's. Returns its id."""
        message = {
            **{"id": snowflake(), "type": 0, "channel_id": thread, "content": text},
            **{"author": self.state.person(user), "member": MEMBER},
            "mentions": [person | {"member": MEMBER} for person in self.state.mentioned(text)],
            "attachments": [self._host_file(*file) for file in (files or {}).items()],
        }
        self.state.channels[thread].archived = False
        self.state.channels[thread].replies[message["id"]] = HumanMessage(text, message | fields)
        for _ in range(times):
            await self.gateway.dispatch(event, message | fields)
        return message["id"]

    async def delete_reply(self, thread, *texts):
        """Its author deletes a reply, or a moderator deletes several at once."""
        replies = self.state.channels[thread].replies
        ids = [next(id for id, said in replies.items() if said.text == text) for text in texts]
        for id in ids:
            del replies[id]
        if len(ids) == 1:
            await self.gateway.dispatch("MESSAGE_DELETE", {"id": ids[0], "channel_id": thread})
        else:
            await self.gateway.dispatch("MESSAGE_DELETE_BULK", {"ids": ids, "channel_id": thread})

    async def delete_thread(self, thread):
        gone = self.state.channels.pop(thread).payload()
        told = {key: gone[key] for key in ("id", "guild_id", "parent_id", "type")}
        await self.gateway.dispatch("THREAD_DELETE", told)

    async def delete_channel(self, channel):
        """Its threads go with it, and get no event of their own."""
        for thread in [c for c in self.state.channels.values() if c.parent == channel]:
            del self.state.channels[thread.id]
        await self.gateway.dispatch("CHANNEL_DELETE", self.state.channels.pop(channel).payload())

    async def click(self, thread, label, *, user="Mina"):
        """Click the newest button with this label."""
        posts = [post for post in self._messages(thread) if label in post.buttons]
        assert posts, f"no button says {label!r}"
        data = {"component_type": 2, "custom_id": posts[-1].custom_ids[label]}
        return await self._interact(CLICK, data, user, thread, message=posts[-1].payload())

    def posts(self, thread):
        later = self._messages(thread)[len(self._opening(thread)) :]
        return [post for post in later if not post.files]

    def files(self, thread):
        return [(name, data.decode()) for m in self._messages(thread) for name, data in m.files]

    def reactions(self, thread):
        return {said.text: said.reactions for said in self.state.channels[thread].replies.values()}

    def first_post(self, thread):
        parts = self._opening(thread)
        return FirstPost("\n".join(part.text for part in parts), parts[-1].footnote)

    def mention(self, user):
        return f"<@{self.state.person(user)['id']}>"

    async def add_channel(self, kind=0, **fields):
        channel = Channel("more", kind, guild=self.state.guild_id, **fields)
        self.state.channels[channel.id] = channel
        await self.gateway.dispatch("CHANNEL_CREATE", channel.payload())
        return channel.id

    async def start_thread(self, parent=GENERAL):
        """A thread that no command opened."""
        thread = Channel("Lunch", 11, parent=parent, guild=self.state.guild_id)
        self.state.channels[thread.id] = thread
        await self.gateway.dispatch("THREAD_CREATE", thread.payload())
        return thread.id

    async def archive(self, thread, *, lock=False):
        self.state.channels[thread].locked = lock
        await self._rest.set_archived(self.state.channels[thread], True)

    async def unlock(self, thread):
        self.state.channels[thread].locked = False
        await self._rest.set_archived(self.state.channels[thread], False)

    def _host_file(self, name, content):
        self._hosted[id := snowflake()] = content
        return attachment(id, name, content, f"{self.url}/attachments/{id}")

    async def _serve_file(self, request):
        self.downloads += 1
        if "Authorization" in request.headers:
            self.violations.append("the bot's token was sent for an attachment")
        return web.Response(body=self._hosted[request.match_info["file"]])

    def _messages(self, thread):
        return list(self.state.channels[thread].messages.values())

    def _opening(self, thread):
        """A long first post takes several messages, and ends with the one that has the byline."""
        messages = self._messages(thread)
        return messages[
            : next((n for n, post in enumerate(messages, 1) if "<@" in post.footnote), 0)
        ]

    def _claim_thread(self, user, topic, before):
        """Commands can overlap, so a new thread goes by its member and, failing that, its name."""
        taken = before | self._claimed
        new = [c for c in self.state.channels.values() if c.id not in taken and user in c.members]
        if not new:
            return None
        thread = next((c for c in new if topic.startswith(c.name.rstrip("…"))), new[0])
        self._claimed.add(thread.id)
        return thread.id

    async def _interact(self, kind, data, user, channel, **fields):
        interaction = Interaction(time.monotonic())
        self.state.interactions[interaction.token] = interaction
        payload = {
            **{"id": interaction.id, "token": interaction.token, "type": kind, "data": data},
            **{"application_id": self.state.bot, "version": 1, "attachment_size_limit": 10 << 20},
            "app_permissions": bits([] if channel == DM else self.state.granted(channel)),
        }
        place = self._place(self.state.person(user), channel)
        await self.gateway.dispatch("INTERACTION_CREATE", payload | place | fields)
        await until(lambda: interaction.ack_s is not None)
        return interaction

    def _place(self, user, channel):
        if channel == DM:
            return {"user": user, "channel": {"id": DM, "type": 1}}
        place = {"guild_id": self.state.guild_id, "channel": self.state.channels[channel].payload()}
        return place | {"member": MEMBER | {"user": user}}
