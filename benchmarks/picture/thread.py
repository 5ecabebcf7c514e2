"""Replays part of a stored debate through the bot's publisher, and keeps what Slack would get.

`events.json` is from the debate of `docs/example.md`, with `null` where posts are left out. The
agents' words and bids are as they were stored. The person's name is made up.
"""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from pydantic import TypeAdapter

from bcrew.i18n import tr
from bcrew.server.publisher import ThreadPublisher
from bcrew.server.reconcile import Reconciler
from bcrew_adapters.chat.platform import Platform, Post
from bcrew_adapters.slack.formatting import Json, first_post, sections, thread_post, to_mrkdwn
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.types import Agent, Thread

_THREAD = Thread(platform="slack", workspace="T", channel="C", id="0")
_BOT = "Brainstorm Crew"


@dataclass
class Message:
    name: str
    blocks: list[Json]
    """In Slack's Block Kit."""
    agent: Agent | None = None
    is_app: bool = True


@dataclass
class _Slack:
    """As much of a `Platform` as the publisher uses. A post's id is its index."""

    shown: list[Message | None] = field(default_factory=lambda: [None])
    streams = False

    def fit(self, post: Post) -> list[Post]:
        """Slack would get a long answer as two posts, but the picture cuts it within the first."""
        return post.in_parts([to_mrkdwn(post.text)])

    async def send(self, thread: Thread, post: Post) -> str:
        self.shown.append(None)
        return await self.edit(thread, str(len(self.shown) - 1), post)

    async def edit(self, thread: Thread, post_id: str, post: Post) -> str:
        blocks = thread_post(post, signed=False)["blocks"]
        name = post.agent.name if post.agent else _BOT
        self.shown[int(post_id)] = Message(name, blocks, post.agent)
        return post_id

    async def update_first_post(self, opened: e.DebateOpened, outcome: str) -> None:
        heading = tr("slack.heading", opener=opened.opener.name)
        message = first_post(heading, opened.topic, sections(outcome, to_mrkdwn))
        self.shown[0] = Message(_BOT, message["blocks"])

    def human_wrote(self, name: str, text: str) -> None:
        blocks = thread_post(Post("", to_mrkdwn(text)), signed=False)["blocks"]
        self.shown.append(Message(name, blocks, is_app=False))


async def messages() -> list[Message | None]:
    """The first post and its thread. None stands for posts that are left out."""
    source = Path(__file__).with_name("events.json").read_bytes()
    opened, *events = TypeAdapter(list[e.Event | None]).validate_json(source)
    assert isinstance(opened, e.DebateOpened)
    slack = _Slack()
    platform = cast(Platform, slack)
    with TemporaryDirectory() as folder:
        async with open_sqlite(Path(folder, "sessions.db")) as store:
            debate_id = await store.create([opened.model_copy(update={"thread": _THREAD})])
            log = await EventLog.claim(store, debate_id, asyncio.Event())
            publisher = ThreadPublisher(platform, Reconciler(store, platform, log.debate), log)

            async def happens(event: e.Event) -> None:
                await log.append(cast(e.RunnerEvent, event))
                while log.debate.outbox:
                    post_ids = await publisher.show(log.debate, log.debate.outbox[0])
                    await log.append(e.Shown(post_ids=post_ids))

            for event in events:
                if isinstance(event, e.HumanReplied):
                    slack.human_wrote(event.author.name, event.text)
                if event:
                    await happens(event)
                else:
                    slack.shown.append(None)
            await publisher.aclose()
    return slack.shown
