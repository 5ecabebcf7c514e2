"""Posts that are edited as the debate goes on: the ending's status, and those with buttons.

The edits are made in the background, so that a slow or failed one delays nothing.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from bcrew.i18n import tr
from bcrew.presenter import stage_text
from bcrew.server.posts import as_it_is_now
from bcrew_adapters.chat.platform import Platform, Post
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.events import AnswerStage, ButtonsRemoved, StageBegan, VoteCast
from bcrew_engine.debate.state import Debate, News, Verdict
from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Thread

_EDIT_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 2


class Edits:
    """Sends one edit at a time. Of several that wait for the same post, only the newest is sent."""

    def __init__(self, platform: Platform, thread: Thread) -> None:
        self._platform = platform
        self._thread = thread
        self._wanted: dict[str, tuple[Post, Callable[[bool], None]]] = {}
        self._sending: asyncio.Task[None] | None = None

    def add(self, post_id: str, post: Post, when_done: Callable[[bool], None]) -> None:
        """`when_done` is told whether the edit was made."""
        self._wanted[post_id] = post, when_done
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    async def aclose(self) -> None:
        if self._sending:
            await asyncio.wait([self._sending], timeout=_CLOSE_TIMEOUT_S)
            await cancel(self._sending)

    async def _send(self) -> None:
        while self._wanted:
            post_id = next(iter(self._wanted))
            (post, when_done), made = self._wanted.pop(post_id), False
            with suppress(PostRejected, ThreadGone, TimeoutError, Unavailable):
                async with asyncio.timeout(_EDIT_TIMEOUT_S):
                    await self._platform.edit(self._thread, post_id, self._platform.fit(post)[-1])
                made = True
            when_done(made)


class ButtonPosts:
    def __init__(self, edits: Edits, event_log: EventLog) -> None:
        self._edits = edits
        self._event_log = event_log
        self._sent: dict[str, Post] = {}

    def follow(self, debate: Debate, news: News | None = None) -> None:
        """Bring them up to date. If an edit fails, the next runner makes it."""
        for posted in debate.button_posts:
            post = as_it_is_now(debate, posted)
            voted_on = isinstance(news, VoteCast) and news.vote == posted.shown.position
            if (voted_on or not post.buttons) and self._sent.get(posted.id) != post:
                self._sent[posted.id] = post
                self._edits.add(posted.id, post, partial(self._edited, posted.id, post))

    def _edited(self, post_id: str, post: Post, made: bool) -> None:
        if made and not post.buttons:
            self._event_log.queue(ButtonsRemoved(post_id=post_id))


def status_text(debate: Debate, stage: AnswerStage) -> str:
    if stage != "record":
        return f"⏳ {stage_text(stage)}…"
    return tr("answer.status_done" if debate.ending.answered else "answer.status_stands")


class StatusPost:
    """The one post that says what the crew is doing between the summary and the answer."""

    def __init__(self, edits: Edits, debate: Debate) -> None:
        self._edits = edits
        self._unfinished = () if debate.ending.stage == "record" else debate.ending.status_post_ids
        """The post's id, while it says that work is under way."""
        self._failed = True
        """Whether the last edit may not have been made. An earlier runner's is in doubt."""

    def posted(self, stage: AnswerStage, post_ids: tuple[str, ...]) -> None:
        self._unfinished, self._failed = () if stage == "record" else post_ids, False

    def follow(self, debate: Debate, news: News) -> None:
        """Bring the post up to date. Call this for every item of the outbox."""
        ending = debate.ending
        post_ids = ending.status_post_ids
        if self._unfinished not in ((), post_ids):  # A human has steered.
            self._edit(self._unfinished, tr("answer.status_stopped"), last=True)
        if isinstance(news, StageBegan):
            self._edit(post_ids, status_text(debate, news.stage), last=news.stage == "record")
        elif isinstance(news, Verdict) and not news.weighed:
            if ending.stage != "record":
                self._edit(post_ids, tr("answer.status_stopped"), last=True)
            elif self._failed:
                self._edit(post_ids, status_text(debate, "record"), last=True)

    def _edit(self, post_ids: tuple[str, ...], text: str, *, last: bool) -> None:
        self._unfinished = () if last else post_ids
        for post_id in post_ids:
            self._edits.add(post_id, Post("status", text), self._edited)

    def _edited(self, made: bool) -> None:
        self._failed = not made
