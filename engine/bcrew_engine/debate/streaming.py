"""Writing a speech, and showing it when it is due and only until a human interrupts."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace

from bcrew_engine.calls import Caller
from bcrew_engine.citations import Checker, Cited
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog, Interrupted
from bcrew_engine.debate.output_filter import OutputFilter
from bcrew_engine.debate.policy import reading_left_s
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import Meter, Prompt, Request
from bcrew_engine.ports import Publisher
from bcrew_engine.text import unopened_reasoning_end
from bcrew_engine.types import Agent, Bid, Citation, Fault

_MAX_REPLY_CHARS = 200_000
"""With the reasoning that comes before the speech."""
_SHORT_REPLY_CHARS = 300
_FILTERING_SHARE = 0.05
_SAVED_UP_S = 0.4


async def _reply_so_far(chunks: AsyncIterator[str]) -> AsyncGenerator[str]:
    """Yield the text after each chunk, but skip some if the caller's work on it is slow.

    The filter reads the whole reply each time. This keeps that to a small share of the loop's time,
    however long the reply is and however fast it comes. The whole reply is always yielded last.
    """
    reply, yielded, due = "", 0, 0.0
    async for chunk in chunks:
        reply += chunk[: _MAX_REPLY_CHARS - len(reply)]
        if len(reply) == _MAX_REPLY_CHARS:
            break
        if len(reply) <= _SHORT_REPLY_CHARS or time.monotonic() >= due:
            began, yielded = time.thread_time(), len(reply)
            yield reply
            cost = time.thread_time() - began
            due = max(due, time.monotonic() - _SAVED_UP_S) + cost / _FILTERING_SHARE
    if len(reply) > yielded:
        yield reply


class Draft:
    """A speech being written. Until it is `published`, a failed attempt is silently begun again."""

    def __init__(
        self,
        caller: Caller,
        agent: Agent,
        prompt: Prompt,
        output_filter: OutputFilter,
        reasoning_aloud: set[str],
        *,
        on_credit: bool = False,
        checker: Checker | None = None,
    ) -> None:
        """`reasoning_aloud` collects the models whose reasoning has only a closing tag."""
        self.agent = agent
        self.prompt = prompt
        self.text = ""
        self.citations: tuple[Citation, ...] = ()
        self.published = False
        self._llm = llm = caller.models(agent).main
        self._filter = output_filter
        self._checker = checker
        self._reasoning_aloud = reasoning_aloud
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(
            caller.call(
                llm,
                self.prompt,
                self._write,
                may_retry=lambda: not self.published,
                on_credit=on_credit,
            )
        )
        self.task.add_done_callback(lambda _: self._changed.set())

    @property
    def done(self) -> bool:
        return self.task.done()

    @property
    def fault(self) -> Fault | None:
        return self.task.result() if self.done else None

    @property
    def finished(self) -> e.SpeechFinished:
        return e.SpeechFinished(text=self.text, citations=self.citations)

    async def until(self, enough: Callable[[str], object]) -> None:
        """Return once the text is `enough`, or there will be no more."""
        while not enough(self.text) and not self.done:
            self._changed.clear()
            await self._changed.wait()

    async def _write(self, request: Request, meter: Meter) -> None:
        reply, past_reasoning = "", False
        try:
            async with (
                aclosing(self._llm.stream(request, meter)) as chunks,
                aclosing(_reply_so_far(chunks)) as replies,
            ):
                async for reply in replies:
                    past_reasoning = past_reasoning or self._ends_reasoning(reply)
                    if self._llm.name in self._reasoning_aloud and not past_reasoning:
                        continue
                    own, over = self._filter.apply(reply, complete=False)
                    self.text = self._checked(own, complete=False).text
                    self._changed.set()
                    if over:
                        break
        except ModelError:
            self.text = self.text if self.published else ""
            raise
        own = self._filter.apply(reply, complete=True).text
        self.text, self.citations = self._checked(own, complete=True)
        if not self.text:
            raise ModelError(Fault(cause="invalid", model=self._llm.name))

    def _checked(self, text: str, *, complete: bool) -> Cited:
        return self._checker.check(text, complete=complete) if self._checker else Cited(text, ())

    def _ends_reasoning(self, reply: str) -> bool:
        if not unopened_reasoning_end(reply):
            return False
        self._reasoning_aloud.add(self._llm.name)
        if self.published:
            detail = "it showed its reasoning"
            raise ModelError(Fault(cause="invalid", model=self._llm.name, detail=detail))
        return True


class Delivery:
    """Brings one draft before the humans."""

    def __init__(
        self,
        draft: Draft,
        kind: e.SpeechKind,
        bids: tuple[Bid, ...],
        log: EventLog,
        publisher: Publisher,
    ) -> None:
        self._draft = draft
        self._log = log
        self._publisher = publisher
        self._shown = ""
        self._started = e.SpeechStarted(
            speaker=draft.agent.id,
            kind=kind,
            bids=bids,
            heard=len(log.debate.messages),
        )

    @property
    def started(self) -> e.SpeechStarted:
        return self._started.model_copy(update={"at": e.now()})

    async def run(self, pace_wpm: int, on_text: Callable[[str], None]) -> Fault | None:
        """Return why the speech failed, if it did. Raises `Interrupted` if a human came first.

        `on_text` is given the text so far whenever it grows, once the speech is certain to be next.
        """
        await self._log.wait(self._until_due(pace_wpm, on_text), self._publisher)
        if self._draft.fault:
            return self._draft.fault
        if self._draft.done:
            await self._log.append_if_current(self.started, self._draft.finished)
            return None
        return await self._stream(on_text)

    async def _until_due(self, pace_wpm: int, on_text: Callable[[str], None]) -> None:
        while True:
            await self._draft.until(bool if self._publisher.streams else on_text)
            if self._draft.fault:
                return
            await self._publisher.wait(reading_left_s(self._log.debate, pace_wpm, e.now()))
            # The attempt may have failed and begun again during the wait.
            if self._draft.text or self._draft.done:
                return

    async def _stream(self, on_text: Callable[[str], None]) -> Fault | None:
        def extend(text: str) -> None:
            if text != self._shown:
                self._shown = text
                self._publisher.extend(text)
            on_text(text)

        self._draft.published = True
        self._shown = self._draft.text
        await self._log.append_if_current(self.started)
        debate = self._log.debate
        assert debate.live
        post_ids = await self._publisher.begin(debate, replace(debate.live, text=self._shown))
        await self._log.append(e.SpeechPosted(post_ids=post_ids))
        try:
            await self._log.wait(self._draft.until(extend), self._publisher)
        except Interrupted:
            cut = e.SpeechFinished(text=self._shown, interrupted=True)
            # Half a summary or answer would pass for the whole.
            await self._log.append(
                e.SpeechRetracted() if debate.live.kind in ("summary", "answer") else cut
            )
            raise
        fault = self._draft.fault
        await self._log.append(e.SpeechRetracted() if fault else self._draft.finished)
        return fault
