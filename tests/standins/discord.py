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
    DIRECT,
    DM,
    GENERAL,
    GUILD,
    MEMBER,
    NOW,
    PRIVATE_THREAD,
    PUBLIC_THREAD,
    REPLY,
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
        for shared in ("channels", "webhooks", "people", "roles"):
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
        """`files` is bytes by name, and `fields` replace the message's. Returns its id.

        A reply to a top-level message that has no thread yet starts one.
        """
        if thread not in self.state.channels:
            owner = self.state.person(user)["id"]
            await self._rest.hang_thread(self._channel_of(thread), thread, "Lunch", owner)
        place = self.state.channels[thread]
        message = {
            **{"id": snowflake(), "type": 0, "channel_id": thread, **self._content(text)},
            **{"author": self.state.person(user), "edited_timestamp": None},
            **({} if place.type == DIRECT else {"member": MEMBER}),
            "attachments": [self._host_file(*file) for file in (files or {}).items()],
            **fields,
        }
        if place.type == PRIVATE_THREAD and self.mention_bot() in text:
            place.members.add(self.state.bot)
        place.archived = False
        place.replies[message["id"]] = HumanMessage(text, message)
        for _ in range(times):
            await self.gateway.dispatch(event, message)
        return message["id"]

    async def say(self, text, *, user="Mina", channel=GENERAL, files=None, **fields):
        """Write a top-level message. A thread under it has the id that this returns."""
        return await self.reply(channel, text, user=user, files=files, **fields)

    async def direct(self, text, *, user="Mina", **fields):
        """Write to the bot alone. Returns the conversation's id, which serves as a thread's."""
        place = self.state.directs.setdefault(user, Channel(user, DIRECT))
        self.state.channels[place.id] = place
        await self.reply(place.id, text, user=user, **fields)
        return place.id

    async def reply_to(self, thread, post, text, *, user="Mina"):
        """Use Reply, which pings the author, on one of `posts` or on a message's id."""
        id = getattr(post, "id", post)
        earlier = next(it for it in self._rest.payloads(thread) if it["id"] == id)
        pinged = [] if "webhook_id" in earlier else [earlier["author"]]
        fields = {"type": REPLY, "mentions": self._content(text)["mentions"] + pinged}
        fields["message_reference"] = {"type": 0, "message_id": id, "channel_id": thread}
        return await self.reply(thread, text, user=user, referenced_message=earlier, **fields)

    async def forward(self, thread, text, comment="", *, user="Mina", files=None):
        forwarded = {"type": 0, "content": text, "embeds": [], "timestamp": NOW}
        forwarded["attachments"] = [self._host_file(*file) for file in (files or {}).items()]
        return await self.reply(
            thread,
            comment,
            user=user,
            message_reference={"type": 1, "message_id": snowflake(), "channel_id": GENERAL},
            message_snapshots=[{"message": forwarded | {"edited_timestamp": None}}],
        )

    async def edit_reply(self, thread, old_text, new_text, *, times=1):
        said = self._said(thread, old_text)
        said.text = new_text
        said.payload |= self._content(new_text) | {"edited_timestamp": NOW}
        for _ in range(times):
            await self.gateway.dispatch("MESSAGE_UPDATE", said.payload)

    async def delete_reply(self, thread, *texts):
        """Its author deletes a reply, or a moderator deletes several at once."""
        messages = [self._said(thread, text).payload for text in texts]
        ids, channel = [it["id"] for it in messages], messages[0]["channel_id"]
        for id in ids:
            del self.state.channels[channel].replies[id]
        if len(ids) == 1:
            await self.gateway.dispatch("MESSAGE_DELETE", {"id": ids[0], "channel_id": channel})
        else:
            await self.gateway.dispatch("MESSAGE_DELETE_BULK", {"ids": ids, "channel_id": channel})

    async def use_menu(self, thread, message_id=None, *, user="Mina"):
        """Choose "Brainstorm this" on a message, by default the thread's first by a person."""
        id = message_id or self._people_in(thread)[0].payload["id"]
        channel = self._channel_of(id).id
        chosen = next(it for it in self._rest.payloads(channel) if it["id"] == id)
        (menu,) = (it for it in self.state.commands if it["type"] == 3)
        data = {"id": snowflake(), "name": menu["name"], "type": 3, "target_id": id}
        data["resolved"] = {"messages": {id: chosen}}
        interaction = await self._interact(COMMAND, data, user, channel)
        await until(lambda: not interaction.thinking)
        return interaction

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
        """Click the newest button with this label, in a thread or in an answer to a message."""
        shown = self.answers_to(thread) + self._messages(thread)
        posts = [post for post in shown if label in post.buttons]
        assert posts, f"no button says {label!r}"
        data = {"component_type": 2, "custom_id": posts[-1].custom_ids[label]}
        return await self._interact(
            CLICK, data, user, posts[-1].channel, message=posts[-1].payload()
        )

    def answers_to(self, message_id):
        posts = (post for place in self.state.channels.values() for post in place.messages.values())
        return [post for post in posts if post.answers == message_id]

    def posts(self, thread):
        later = self._messages(thread)[len(self._opening(thread)) :]
        return [post for post in later if not post.files]

    def files(self, thread):
        return [(name, data.decode()) for m in self._messages(thread) for name, data in m.files]

    def reactions(self, thread):
        return {said.text: said.reactions for said in self._people_in(thread)}

    def first_post(self, thread):
        parts = self._opening(thread) or self._messages(thread)[:1]
        return FirstPost("\n".join(part.text for part in parts), parts[-1].footnote)

    def mention(self, user):
        return f"<@{self.state.person(user)['id']}>"

    def mention_bot(self):
        return f"<@{self.state.bot}>"

    def set_role(self, user, role):
        self.state.roles[user] = role

    async def add_place(self, audience):
        channel = await self.add_channel()
        await self.set_audience(channel, audience)
        return channel

    async def set_audience(self, channel, audience):
        """Discord shares no channels, so "shared" is private. The bot is not told of the change."""
        self.state.channels[channel].hidden = set() if audience == "public" else {"view_channel"}

    async def add_channel(self, kind=0, **fields):
        channel = Channel("more", kind, guild=self.state.guild_id, **fields)
        self.state.channels[channel.id] = channel
        await self.gateway.dispatch("CHANNEL_CREATE", channel.payload())
        return channel.id

    async def start_thread(self, text="Lunch?", *, user="Mina", channel=GENERAL, private=False):
        """People's own thread or forum post, which begins with `text`."""
        parent, owner = self.state.channels[channel], self.state.person(user)["id"]
        if parent.type in {0, 5} and not private:
            root = await self.say(text, user=user, channel=channel)
            if root not in self.state.channels:
                await self._rest.hang_thread(parent, root, "Lunch", owner)
            return root
        thread = Channel("Lunch", PRIVATE_THREAD if private else PUBLIC_THREAD, parent=channel)
        thread.guild, thread.owner = self.state.guild_id, owner
        self.state.channels[thread.id] = thread
        await self.gateway.dispatch("THREAD_CREATE", thread.payload())
        # A forum post's first message has the post's id.
        await self.reply(thread.id, text, user=user, id=snowflake() if private else thread.id)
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
        place = self.state.channels.get(thread)
        return list(place.messages.values()) if place else []

    def _people_in(self, thread):
        """People's messages in a thread, beginning with the one that it hangs from."""
        places = self.state.channels.values()
        root = [it.replies[thread] for it in places if thread in it.replies and it.id != thread]
        return root + [said for it in places if it.id == thread for said in it.replies.values()]

    def _said(self, thread, text):
        return next(said for said in self._people_in(thread) if said.text == text)

    def _channel_of(self, message):
        places = self.state.channels.values()
        return next(it for it in places if message in it.replies or message in it.messages)

    def _content(self, text):
        mentions = [person | {"member": MEMBER} for person in self.state.mentioned(text)]
        return {"content": text, "mentions": mentions}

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
        if channel == DM or self.state.is_direct(channel):
            return {"user": user, "channel": {"id": channel, "type": DIRECT}}
        place = {"guild_id": self.state.guild_id, "channel": self.state.channels[channel].payload()}
        return place | {"member": MEMBER | {"user": user}}
