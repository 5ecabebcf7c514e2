"""Bringing one draft before the humans: when it is due, and only as far as they let it run."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bcrew_engine.debate import events as e
from bcrew_engine.debate.ahead import WORDS_BEFORE_BIDDING, Ahead
from bcrew_engine.debate.calls import Draft
from bcrew_engine.debate.event_log import EventLog, Interrupted
from bcrew_engine.debate.policy import reading_left_s
from bcrew_engine.debate.reducer import fold
from bcrew_engine.model import Job
from bcrew_engine.ports import Publisher
from bcrew_engine.text import count_words
from bcrew_engine.types import Bid, Fault

_KINDS: dict[Job, e.SpeechKind] = {"open": "opening", "sum_up": "summary"}


@dataclass
class Speaking:
    draft: Draft
    bids: tuple[Bid, ...]
    event_log: EventLog
    sink: Publisher
    ahead: Ahead
    pace_wpm: int
    is_last: Callable[[], bool]
    """Whether the driver hands over after this speech, and so would throw early bids away."""
    bidding: bool = False
    _shown: str = ""

    def __post_init__(self) -> None:
        self._heard = len(self.event_log.debate.messages)

    async def run(self) -> Fault | None:
        """Return why the speech failed, if it did. Raise `Interrupted` if a human came first."""
        await self.event_log.wait(self._due(), self.sink)
        if self.draft.fault:
            return self.draft.fault
        if self.draft.done:
            await self.event_log.decide(self._started(), e.SpeechFinished(text=self.draft.text))
            return None
        return await self._stream()

    async def _due(self) -> None:
        while True:
            await self.draft.until(bool if self.sink.streams else self._bid_meanwhile)
            if self.draft.fault:
                return
            await self.sink.wait(reading_left_s(self.event_log.debate, self.pace_wpm, e.now()))
            # The attempt may have failed and begun again during the wait.
            if self.draft.text or self.draft.done:
                return

    async def _stream(self) -> Fault | None:
        self.draft.published = True
        self._shown = self.draft.text
        await self.event_log.decide(started := self._started())
        debate = self.event_log.debate
        assert debate.live
        post_ids = await self.sink.begin(debate, replace(debate.live, text=self._shown))
        await self.event_log.record(e.SpeechPosted(post_ids=post_ids))
        try:
            await self.event_log.wait(self.draft.until(self._extend), self.sink)
        except Interrupted:
            cut = e.SpeechFinished(text=self._shown, interrupted=True)
            # Half a summary would pass for the outcome.
            await self.event_log.record(e.SpeechRetracted() if started.kind == "summary" else cut)
            raise
        fault = self.draft.fault
        whole = e.SpeechFinished(text=self.draft.text)
        await self.event_log.record(e.SpeechRetracted() if fault else whole)
        return fault

    def _extend(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            self.sink.extend(text)
        self._bid_meanwhile(text)

    def _bid_meanwhile(self, text: str) -> None:
        if self.pace_wpm or self.bidding or self.draft.done or self.is_last():
            return
        if count_words(text) >= WORDS_BEFORE_BIDDING:
            self.bidding = True
            debate = self.event_log.debate
            speaking = debate if debate.live else fold(debate, [self._started()])
            self.ahead.start_round(speaking, text)

    def _started(self) -> e.SpeechStarted:
        cue = self.draft.cue
        return e.SpeechStarted(
            speaker=cue.agent.id,
            kind=_KINDS.get(cue.job, "turn"),
            bids=self.bids,
            heard=self._heard,
            brings_up=cue.point if cue.job == "unstick" else "",
        )
