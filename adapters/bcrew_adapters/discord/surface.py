"""The way out. Each post, edit and file is counted against its channel's rate budget."""

import logging
from collections.abc import Container, Sequence
from functools import partial

from bcrew_adapters.chat.surface import Attachment, Desk, Found, History, Message, Post
from bcrew_adapters.discord import first_post, history, layout
from bcrew_adapters.discord.client import Client
from bcrew_adapters.discord.failures import FAILURES, Code, code_of
from bcrew_adapters.discord.posts import Posts
from bcrew_adapters.discord.refusals import Refusals
from bcrew_adapters.discord.traffic import Traffic
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.errors import ThreadGone, Unavailable
from bcrew_engine.types import Agent, Thread

log = logging.getLogger(__name__)

_SEEN = "👀"


class DiscordSurface:
    streams = True
    # A tenth of the bot's 50 calls a second.
    readings_a_minute = 300

    def __init__(self, client: Client, desk: Desk) -> None:
        self._client = client
        self._desk = desk
        self._traffic = Traffic()
        self._posts = Posts(client, self._traffic)
        self._no_reactions = Refusals()

    @property
    def connected(self) -> bool:
        return self._client.listening

    @property
    def link(self) -> object:
        return self._client.sessions

    def fit(self, post: Post) -> list[Post]:
        return layout.fit(post)

    def has_room(self, thread: Thread) -> bool:
        return self._traffic.has_room(thread.channel)

    async def send(self, thread: Thread, post: Post) -> str:
        async with self._traffic.call(thread.channel):
            return await self._posts.send(thread, post)

    async def edit(self, thread: Thread, post_id: str, post: Post) -> str:
        async with self._traffic.call(thread.channel):
            return await self._posts.edit(thread, post_id, post)

    async def delete(self, thread: Thread, post_id: str) -> None:
        async with self._traffic.call(thread.channel):
            await self._posts.delete(thread, post_id)

    async def attach(self, thread: Thread, key: str, file: Attachment) -> str:
        async with self._traffic.call(thread.channel):
            return await self._posts.attach(thread, key, file)

    async def find(self, thread: Thread, after: str, crew: Sequence[Agent]) -> list[Found]:
        return await history.find(self._client, thread, after, crew)

    async def history(self, thread: Thread, heard: Container[str]) -> History:
        return await history.history(self._client, thread, heard)

    async def headline(self, opened: DebateOpened, outcome: str) -> None:
        if not (opened.thread and opened.first_post_id):
            return
        # A large crew's welcome can take more than one message.
        kept, *surplus = opened.first_post_id.split(",")
        text = first_post.changing(self._desk, opened, outcome)[0]
        try:
            await self.edit(opened.thread, kept, Post("first", text))
            for post_id in surplus:
                await self.delete(opened.thread, post_id)
        except (ThreadGone, Unavailable) as error:
            # Edits of old messages have a quota of their own, which must not hold up the record.
            log.warning("Discord thread %s keeps its first post: %s", opened.thread.id, error)

    async def acknowledge(self, message: Message) -> None:
        if not message.clicked:
            # discord.py sleeps after each reaction, until the next would be allowed.
            self._client.spawn(partial(self._react, message))

    async def _react(self, message: Message) -> None:
        channel = int(message.thread.channel)
        if channel in self._no_reactions:
            return
        try:
            await self._client.http.add_reaction(message.thread.id, message.id, _SEEN)
        except FAILURES as error:
            if code_of(error) in {Code.MISSING_ACCESS, Code.MISSING_PERMISSIONS}:
                self._no_reactions.add(channel)
