"""The one post that says what the crew is doing between the summary and the answer."""

import asyncio
from contextlib import suppress

from bcrew.i18n import tr
from bcrew.presenter import stage_text
from bcrew_adapters.chat.platform import Platform, Post
from bcrew_engine.debate.events import AnswerStage, StageBegan
from bcrew_engine.debate.state import Debate, News, Verdict
from bcrew_engine.errors import PostRejected, ThreadGone, Unavailable
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Thread

_EDIT_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 2


def status_text(debate: Debate, stage: AnswerStage) -> str:
    if stage != "record":
        return f"⏳ {stage_text(stage)}…"
    return tr("answer.status_done" if debate.ending.answered else "answer.status_stands")


class StatusPost:
    """Edits the status post in the background, so that a slow or failed edit delays nothing."""

    def __init__(self, platform: Platform, thread: Thread, debate: Debate) -> None:
        self._platform = platform
        self._thread = thread
        self._unfinished = () if debate.ending.stage == "record" else debate.ending.status_post_ids
        """The post's id, while it says that work is under way."""
        self._wanted: dict[str, str] = {}
        """By post id, the newest text that is not sent yet."""
        self._failed = True
        """Whether the last edit may not have been made. An earlier runner's is in doubt."""
        self._editing: asyncio.Task[None] | None = None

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

    async def aclose(self) -> None:
        if self._editing:
            await asyncio.wait([self._editing], timeout=_CLOSE_TIMEOUT_S)
            await cancel(self._editing)

    def _edit(self, post_ids: tuple[str, ...], text: str, *, last: bool) -> None:
        self._unfinished = () if last else post_ids
        self._wanted |= dict.fromkeys(post_ids, text)
        if not self._editing or self._editing.done():
            self._editing = asyncio.create_task(self._send_edits())

    async def _send_edits(self) -> None:
        while self._wanted:
            post_id, text = self._wanted.popitem()
            [post] = self._platform.fit(Post("status", text))
            failed = True
            with suppress(PostRejected, ThreadGone, TimeoutError, Unavailable):
                async with asyncio.timeout(_EDIT_TIMEOUT_S):
                    await self._platform.edit(self._thread, post_id, post)
                failed = False
            self._failed = failed
