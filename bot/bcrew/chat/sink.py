"""A debate's news as posts in its thread."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import assert_never

from bcrew.chat.publishing import Publisher
from bcrew.presenter import Presenter, footnote, speech_text
from bcrew.record.digest import digest, headline
from bcrew.record.markdown import as_markdown, file_name
from bcrew.wording import word
from bcrew_adapters.chat.live import LivePost
from bcrew_adapters.chat.surface import Attachment, Button, Post, Surface
from bcrew_engine.debate import events as e
from bcrew_engine.debate.state import Debate, Failure, Outgoing, Retraction, Speech, Verdict
from bcrew_engine.errors import ThreadGone, Unavailable
from bcrew_engine.text import one_line
from bcrew_engine.values import Thread

_STILL_WRITING = " …"


class ThreadSink:
    def __init__(
        self, surface: Surface, thread: Thread, on_gone: Callable[[], Awaitable[object]]
    ) -> None:
        self.streams = surface.streams
        self._surface = surface
        self._thread = thread
        self._on_gone = on_gone
        self._gone = False
        self._presenter = Presenter("chat")
        self._publisher = Publisher(surface, thread, self._presenter)
        self._live: LivePost | None = None

    async def wait(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def begin(self, debate: Debate, speech: Speech) -> tuple[str, ...]:
        post = _speech_post(debate, speech)
        # If this fails the speech is finished unseen, and `show` posts it whole or stops the
        # driver. Raising here would have each new driver pay for the same turn again.
        with suppress(ThreadGone, Unavailable):
            post_id = await self._surface.send(self._thread, self._frame(post, speech.text))
            self._live = LivePost(
                partial(self._edit_frame, post_id, post),
                has_room=partial(self._surface.has_room, self._thread),
            )
            return (post_id,)
        return ()

    def extend(self, text: str) -> None:
        if self._live:
            self._live.update(text)

    async def show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        await self.aclose()
        try:
            return () if self._gone else await self._show(debate, outgoing)
        except ThreadGone:
            await self._on_gone()
            self._gone = True
            return ()

    async def aclose(self) -> None:
        live, self._live = self._live, None
        if live:
            await live.close()

    async def _show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        key, news = str(outgoing.position), outgoing.news
        match news:
            case Speech():
                return await self._publisher.publish(_speech_post(debate, news), news.post_ids)
            case Retraction():
                await self._publisher.withdraw(news.speech.post_ids)
                return ()
            case Verdict():
                return await self._announce(debate, news, key)
            case Failure() | e.AgentJoined() | e.AgentLeft() | e.FileTrimmed():
                return await self._publisher.publish(Post(key, self._presenter.notice(news)))
            case e.DebatePaused():
                buttons = (
                    Button(word("chat.continue"), "!bcrew continue"),
                    Button(word("chat.sum_up"), "!bcrew end"),
                )
                text = self._presenter.paused(news)
                return await self._publisher.publish(Post(key, text, buttons=buttons))
            case e.DebateEnded():
                return await self._publisher.publish(Post(key, self._presenter.ended(debate, news)))
            case e.HumanReplied() | e.TalkRanOut():
                return ()
            case _:
                assert_never(news)

    async def _announce(self, debate: Debate, verdict: Verdict, key: str) -> tuple[str, ...]:
        post_ids = await self._publisher.publish(Post(key, digest(verdict)))
        if not verdict.weighed and (debate.turns_taken or debate.decision):
            file = Attachment(file_name(debate), as_markdown(debate) + "\n")
            await self._publisher.attach(f"{key}f", file)
        with suppress(Unavailable):  # Trying again would post the rest twice.
            await self._surface.headline(debate.opened, headline(verdict))
        return post_ids

    def _frame(self, post: Post, text: str) -> Post:
        """As much of an unfinished speech as one post holds."""
        return self._surface.fit(replace(post, text=text + _STILL_WRITING, footnote=""))[0]

    async def _edit_frame(self, post_id: str, post: Post, text: str) -> None:
        await self._surface.edit(self._thread, post_id, self._frame(post, text))


def _speech_post(debate: Debate, speech: Speech) -> Post:
    small = one_line(footnote(debate, speech), 300)
    return Post(str(speech.position), speech_text(speech), speech.agent, small)
