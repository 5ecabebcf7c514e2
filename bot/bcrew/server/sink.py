"""A debate's news as posts in its thread."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import assert_never

from bcrew.export.digest import digest, headline
from bcrew.export.markdown import as_markdown, file_name
from bcrew.i18n import tr
from bcrew.presenter import Presenter, footnote, speech_text
from bcrew.server.publishing import PostWriter
from bcrew.server.trail import Posted, Trail, next_to_show
from bcrew_adapters.chat.live import LivePost
from bcrew_adapters.chat.surface import Attachment, Button, Found, Post, Surface
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.state import Debate, Failure, Outgoing, Retraction, Speech, Verdict
from bcrew_engine.errors import ThreadGone, Unavailable
from bcrew_engine.text import one_line

_STILL_WRITING = " …"


class ThreadSink:
    def __init__(
        self,
        surface: Surface,
        trail: Trail,
        event_log: EventLog,
        on_gone: Callable[[], Awaitable[object]],
    ) -> None:
        self.streams = surface.streams
        self._surface = surface
        self._trail = trail
        self._thread = trail.thread
        self._event_log = event_log
        self._on_gone = on_gone
        self._gone = False
        self._presenter = Presenter("chat")
        self._live: LivePost | None = None
        self._posted = Posted()
        # A driver that stops in good order leaves nothing to show.
        self._in_doubt = next_to_show(event_log.debate)

    async def wait(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def begin(self, debate: Debate, speech: Speech) -> tuple[str, ...]:
        post = _speech_post(debate, speech)
        frame = self._frame(post, speech.text)
        self._posted = Posted(speech.position, unanswered=frame)
        try:
            post_id = await self._surface.send(self._thread, frame)
        except (ThreadGone, Unavailable):
            # The speech is finished unseen, and `show` posts it whole or stops the driver.
            # Raising here would have each new driver pay for the same turn again.
            self._in_doubt = speech.position
            return ()
        self._posted = Posted(speech.position, [post_id])
        self._live = LivePost(
            partial(self._edit_frame, post_id, post),
            has_room=partial(self._surface.has_room, self._thread),
        )
        return (post_id,)

    def extend(self, text: str) -> None:
        if self._live:
            self._live.update(text)

    async def show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        await self.aclose()
        if self._gone or isinstance(outgoing.news, e.HumanReplied | e.TalkRanOut):
            return ()
        try:
            await self._show(debate, outgoing)
        except ThreadGone:
            await self._on_gone()
            self._gone = True
        return tuple(self._posted.ids) if self._posted.position == outgoing.position else ()

    def unrecorded(self, debate: Debate) -> Posted | None:
        """What we last posted, unless `debate` has it as shown."""
        return self._posted if 0 < self._posted.position == next_to_show(debate) else None

    async def aclose(self) -> None:
        live, self._live = self._live, None
        if live:
            await live.close()

    async def _show(self, debate: Debate, outgoing: Outgoing) -> None:
        position, news = outgoing.position, outgoing.news
        speech = news.speech if isinstance(news, Retraction) else news
        frames = speech.post_ids if isinstance(speech, Speech) else ()
        # Another driver's frame is never edited: if that driver is only frozen, an edit of its
        # own may yet land on ours.
        begun = frames if self._posted.position == position else ()
        found: list[Found] = []
        if position == self._in_doubt or frames != begun:
            found = await self._trail.unrecorded()
            await self._event_log.record()  # Or what was found could be a successor's.
        self._posted = posted = Posted(position, kind=type(speech))
        publisher = PostWriter(self._surface, self._thread, self._presenter, posted, found)
        if isinstance(news, Verdict):
            await self._announce(debate, news, str(position), publisher)
        elif post := self._post_for(debate, outgoing):
            await publisher.publish(post, begun)
        left = frames if isinstance(news, Retraction) or not begun else ()
        await publisher.withdraw({*left, *publisher.strays()}.difference(posted.ids))

    def _post_for(self, debate: Debate, outgoing: Outgoing) -> Post | None:
        key, news = str(outgoing.position), outgoing.news
        match news:
            case Speech():
                return _speech_post(debate, news)
            case Failure() | e.AgentJoined() | e.AgentLeft() | e.FileTrimmed():
                return Post(key, self._presenter.notice(news))
            case e.DebatePaused():
                buttons = (
                    Button(tr("chat.continue"), "!bcrew continue"),
                    Button(tr("chat.sum_up"), "!bcrew end"),
                )
                return Post(key, self._presenter.paused(news), buttons=buttons)
            case e.DebateEnded():
                return Post(key, self._presenter.ended(debate, news))
            case Retraction() | Verdict() | e.HumanReplied() | e.TalkRanOut():
                return None
            case _:
                assert_never(news)

    async def _announce(
        self, debate: Debate, verdict: Verdict, key: str, publisher: PostWriter
    ) -> None:
        await publisher.publish(Post(key, digest(verdict)))
        if not verdict.weighed and (debate.turns_taken or debate.decision):
            await self._event_log.record()  # The post may have waited past our lease.
            file = Attachment(file_name(debate), as_markdown(debate) + "\n")
            await publisher.attach(f"{key}f", file)
        await self._event_log.record()  # A successor may have a newer outcome there.
        with suppress(Unavailable):  # The thread has the outcome, and must not wait for this.
            await self._surface.headline(debate.opened, headline(verdict))

    def _frame(self, post: Post, text: str) -> Post:
        """As much of an unfinished speech as one post holds.

        Its key is its own, or Discord would take the finished speech for a repeat of it.
        """
        frame = replace(post, key=f"{post.key}~", text=text + _STILL_WRITING, footnote="")
        return self._surface.fit(frame)[0]

    async def _edit_frame(self, post_id: str, post: Post, text: str) -> None:
        await self._surface.edit(self._thread, post_id, self._frame(post, text))


def _speech_post(debate: Debate, speech: Speech) -> Post:
    small = one_line(footnote(debate, speech), 300)
    return Post(str(speech.position), speech_text(speech), speech.agent, small)
