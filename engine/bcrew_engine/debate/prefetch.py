"""Bids and drafts that are started before their turn, and thrown away if a human steers.

With a pace, the runner is ahead anyway: it bids and drafts while the last speech is being read.
Two more cases would leave a silence. With no pace, bids start while the speech is still being
written. And after a human's reply, the crew starts to answer while a model is still reading it.
"""

from dataclasses import dataclass, field, replace

from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate.bidding import Bidding
from bcrew_engine.debate.output_filter import OutputFilter
from bcrew_engine.debate.policy import CollectBids, Open, Step, next_step
from bcrew_engine.debate.prompts import COMPACT_WORDS, SpeechPrompt
from bcrew_engine.debate.reading import without_reading
from bcrew_engine.debate.reducer import fold
from bcrew_engine.debate.speaker_selection import Grant
from bcrew_engine.debate.state import Debate
from bcrew_engine.debate.streaming import Draft
from bcrew_engine.documents import Search
from bcrew_engine.tasks import cancel


@dataclass
class _Work:
    bidding: Bidding
    drafts: dict[tuple[str, str], Draft] = field(default_factory=dict)

    async def drop(self) -> None:
        drafts, self.drafts = self.drafts, {}
        # Waiting lets each call report the tokens that it has used.
        await cancel(*(draft.task for draft in drafts.values()))
        await self.bidding.drop()


@dataclass(frozen=True)
class _Speculation:
    """Work for the debate as it will be if a reply proves to be ordinary input."""

    message_id: str
    expected: tuple[Step, int, int]
    work: _Work


class Prefetch:
    def __init__(self, caller: Caller, search: Search, reasoning_aloud: set[str]) -> None:
        self.spoken = ""
        """The text so far of the speech that is being shown."""
        self._caller = caller
        self._search = search
        self._work = _Work(Bidding(caller))
        self._speculation: _Speculation | None = None
        self._reasoning_aloud = reasoning_aloud

    @property
    def bidding(self) -> Bidding:
        return self._work.bidding

    def can_overlap(self, debate: Debate) -> bool:
        models = map(self._caller.models, debate.crew)
        return all(it.main.profile.parallel and it.cheap.profile.parallel for it in models)

    def draft(self, debate: Debate, grant: Grant, *, on_credit: bool = False) -> Draft:
        """The draft for this agent and job, started now unless it is under way."""
        return self._draft(self._work, debate, grant, on_credit=on_credit)

    def used(self, grant: Grant) -> None:
        del self._work.drafts[grant.agent.id, grant.job]

    def bid_early(self, debate: Debate, spoken: str) -> None:
        """Start the bids that will follow `debate.live`, of which `spoken` is the text so far."""
        step = _step_after_news(fold(debate, [e.SpeechFinished(text=spoken)]))
        if isinstance(step, CollectBids) and self.can_overlap(debate):
            self.bidding.start(debate, step.agents, spoken)

    def speculate(self, debate: Debate) -> None:
        """If one reply is awaited, start the step that would follow if it is ordinary input."""
        if self._speculation or len(debate.awaited) != 1 or not self.can_overlap(debate):
            return
        [message_id], work = debate.awaited, _Work(Bidding(self._caller))
        events: list[e.Event] = [without_reading(debate, debate.reply(message_id))]
        if debate.live:
            cut = e.SpeechFinished(text=self.spoken, interrupted=True)
            events.append(e.SpeechRetracted() if debate.live.kind in ("summary", "answer") else cut)
        after = fold(debate, events)
        step = _step_after_news(after)
        if debate.live and not isinstance(step, CollectBids):
            return  # A speech must see the one before it as it really ends.
        match step:
            case CollectBids(agents):
                work.bidding.start(after, agents)
            case Grant() as grant:
                self._draft(work, after, grant)
            case Open(agents):
                self._draft(work, after, Grant(agents[0], "open"))
        self._speculation = _Speculation(message_id, _what_is_needed(after), work)

    async def check_speculation(self, debate: Debate) -> None:
        """Once its reply is read, keep the speculative work if it is what the debate now needs."""
        if not self._speculation or self._speculation.message_id in debate.awaited:
            return
        speculation, self._speculation = self._speculation, None
        unwanted = speculation.work
        if speculation.expected == _what_is_needed(debate):
            unwanted, self._work = self._work, speculation.work
        await unwanted.drop()

    async def drop(self, *, speculation_too: bool = False) -> None:
        await self._work.drop()
        if speculation_too and self._speculation:
            speculation, self._speculation = self._speculation, None
            await speculation.work.drop()

    def _draft(
        self, work: _Work, debate: Debate, grant: Grant, *, on_credit: bool = False
    ) -> Draft:
        key = grant.agent.id, grant.job
        if key not in work.drafts:
            agent, summary = grant.agent, grant.job == "sum_up"
            compact = self._caller.is_compact(agent)
            max_words = COMPACT_WORDS["summary" if summary else "speech"] if compact else 0
            work.drafts[key] = Draft(
                self._caller,
                agent,
                SpeechPrompt(debate, grant, self._search),
                OutputFilter(debate, agent, summary=summary, max_words=max_words),
                self._reasoning_aloud,
                on_credit=on_credit,
            )
        return work.drafts[key]


def _step_after_news(debate: Debate) -> Step:
    return next_step(replace(debate, outbox=()))


def _what_is_needed(debate: Debate) -> tuple[Step, int, int]:
    """Speculative work can be used if this is the same as when it was started."""
    return _step_after_news(debate), len(debate.messages), debate.erasures
