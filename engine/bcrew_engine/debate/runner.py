"""Carries out `next_step` until a debate comes to rest. The same driver serves every front.

It keeps nothing that matters outside the log, so it can die at any point and another goes on.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import assert_never

from bcrew_engine.answer.deciding import decide
from bcrew_engine.budget import Allowance, Budget, OverBudget
from bcrew_engine.debate import events as e
from bcrew_engine.debate import policy
from bcrew_engine.debate.ahead import Ahead
from bcrew_engine.debate.calls import BACKOFF_S, RETRIED, Caller
from bcrew_engine.debate.cues import cue_for
from bcrew_engine.debate.event_log import EventLog, Interrupted
from bcrew_engine.debate.failing import failures, last_words
from bcrew_engine.debate.hands import Round
from bcrew_engine.debate.speaker_selection import Grant, Pause, Quiet, give_floor
from bcrew_engine.debate.speaking import Speaking
from bcrew_engine.debate.state import Debate
from bcrew_engine.debate.upkeep import Upkeep
from bcrew_engine.documents import Search
from bcrew_engine.errors import Fenced, Unavailable
from bcrew_engine.model import Casting, Cue
from bcrew_engine.ports import Publisher
from bcrew_engine.types import FACILITATOR, Agent, Bid, Fault


@dataclass(frozen=True)
class RunOptions:
    """Taken from the settings of the process that drives, so a change applies to old debates."""

    pace_wpm: int
    allowance: Allowance
    search: Search
    backoff_s: tuple[float, ...] = BACKOFF_S
    grace_s: float = 2
    """How long slow bidders may keep a room waiting once most bids are in."""
    rng: Random = field(default_factory=Random)
    slice_is_over: Callable[[], bool] = lambda: False
    """If so, the driver returns once it has shown a turn and has nothing else under way."""


class Runner:
    def __init__(
        self, event_log: EventLog, sink: Publisher, cast: Casting, tuning: RunOptions
    ) -> None:
        self._event_log = event_log
        self._sink = sink
        self._tuning = tuning
        purse = Budget(tuning.allowance, event_log.debate.tokens, event_log.meter)
        self._caller = Caller(cast, purse, tuning.backoff_s, tuning.search)
        self._ahead = Ahead(self._caller)
        self._upkeep = Upkeep(self._caller, event_log.note)
        self._just_spoke = False

    async def run(self) -> Debate:
        """Return at rest, or between speeches once the event_log is leaving. May raise `Fenced`."""
        try:
            while step := await self._next():
                with suppress(Interrupted):
                    await self._take_if_affordable(step)
        finally:
            await self._drop_work()
            with suppress(Unavailable, Fenced):
                await self._caller.purse.settle()
                await self._event_log.flush()
        return self._debate

    @property
    def _debate(self) -> Debate:
        return self._event_log.debate

    async def _next(self) -> policy.Step | None:
        if await self._event_log.begin_step():
            await self._ahead.drop()
        if self._is_over():
            await self._drop_work()
            await self._event_log.record()
            # That append may have turned up a reply.
            return None if self._is_over() else await self._next()
        await self._upkeep.tend(self._debate)
        return policy.next_step(self._debate)

    def _is_over(self) -> bool:
        debate = self._debate
        between_turns = self._just_spoke and debate.phase == "running" and not debate.to_open
        leaving = self._event_log.leaving or (between_turns and self._tuning.slice_is_over())
        return debate.at_rest or (leaving and not debate.outbox)

    async def _drop_work(self) -> None:
        await self._ahead.drop()
        await self._upkeep.drop()

    async def _take_if_affordable(self, step: policy.Step) -> None:
        try:
            await self._take(step)
        except OverBudget as over:
            await self._drop_work()
            size = f"{over.limit:,}"
            await self._event_log.decide(
                e.DebatePaused(reason="budget", budget=over.budget, detail=size)
            )

    async def _take(self, step: policy.Step) -> None:
        self._just_spoke &= isinstance(step, policy.Show)
        match step:
            case policy.Retract():
                await self._event_log.record(e.SpeechRetracted())
            case policy.Show():
                await self._event_log.show(self._sink)
            case policy.Open(agents):
                for agent in agents:
                    self._ahead.draft(cue_for(self._debate, agent, "open"))
                await self._speak(Grant(agents[0], "open"))
            case policy.CollectBids(agents):
                await self._raise_hands(agents)
            case Grant():
                await self._speak(step)
            case Pause():
                await self._pause(step)
            case policy.SumUp():
                await self._sum_up()
            case policy.Decide():
                await self._decide()
            case policy.End(reason, summed_up):
                await self._event_log.decide(e.DebateEnded(reason=reason, summed_up=summed_up))
            case policy.Rest():
                pass
            case _:
                assert_never(step)

    async def _raise_hands(self, agents: tuple[Agent, ...]) -> None:
        hands, verdict = await self._event_log.wait(self._count(agents), self._sink)
        if hands.faults and not hands.bids:
            await self._round_failed(hands)
            return
        if hands.faults:
            await self._fail(hands.faults, "bid")
            await self._event_log.show(self._sink)
            if not isinstance(policy.next_step(self._debate), policy.CollectBids):
                return
            verdict = give_floor(self._debate, hands.bids, self._tuning.rng)
        match verdict:
            case Grant():
                await self._speak(verdict, hands.bids)
            case Pause():
                await self._pause(verdict, hands.bids)
            case Quiet() if hands.faults and all(bid.agent == FACILITATOR for bid in hands.bids):
                pass  # Nobody who argues was heard. Ask again, until they answer or are benched.
            case Quiet():
                await self._event_log.decide(e.TalkRanOut(bids=hands.bids))

    async def _count(self, agents: tuple[Agent, ...]) -> tuple[Round, Grant | Pause | Quiet]:
        debate, tuning, asking = self._debate, self._tuning, self._ahead.hands
        cue = partial(cue_for, debate, job="bid")
        # Waiting costs nothing while the last speech is still being read.
        spare_s = policy.reading_left_s(debate, tuning.pace_wpm, e.now()) - tuning.grace_s
        grace_s = max(tuning.grace_s, spare_s) if self._ahead.overlaps(debate.crew) else None
        hands = await asking.most(agents, cue, grace_s)
        verdict = give_floor(debate, hands.bids, tuning.rng)
        if not hands.whole and not isinstance(verdict, Grant):
            hands = await asking.all(agents, cue)
            verdict = give_floor(debate, hands.bids, tuning.rng)
        await asking.close(hands)
        return hands, verdict

    async def _round_failed(self, hands: Round) -> None:
        faults = list(hands.faults.values())
        if all(fault.lasting for fault in faults):
            # Whoever was not asked may be on a model that works.
            await self._fail(hands.faults, "bid")
        else:
            await self._pause(Pause("provider", fault=max(faults, key=lambda f: f.lasting)))

    async def _speak(self, grant: Grant, bids: tuple[Bid, ...] = (), *, again: bool = True) -> bool:
        draft = self._ahead.draft(cue_for(self._debate, grant.agent, grant.job, grant.point))
        pace_wpm, is_last = self._tuning.pace_wpm, self._tuning.slice_is_over
        speaking = Speaking(
            draft, bids, self._event_log, self._sink, self._ahead, pace_wpm, is_last
        )
        fault = await speaking.run()
        self._ahead.used(draft)
        if not fault:
            self._just_spoke = not speaking.bidding
            await self._disclose_trimming(draft.cue)
            return True
        await self._ahead.hands.drop()
        if draft.published and again and fault.cause in RETRIED:
            await self._event_log.show(self._sink)
            return await self._speak(grant, bids, again=False)
        await self._fail({grant.agent.id: fault}, "speech")
        return False

    async def _disclose_trimming(self, cue: Cue) -> None:
        agent = cue.agent
        if agent.id not in self._debate.trimmed and self._caller.cast(agent).trims(cue):
            await self._event_log.record(e.FileTrimmed(agent=agent.id, name=agent.name))

    async def _decide(self) -> None:
        deciding = decide(self._debate, self._caller, self._tuning.rng)
        await self._event_log.decide(
            e.DecisionRecorded.of(await self._event_log.wait(deciding, self._sink))
        )

    async def _sum_up(self) -> None:
        grant = Grant(self._debate.facilitator, "sum_up")
        try:
            written = await self._speak(grant)
        except OverBudget:
            await self._ahead.drop()
            written = await self._sum_up_on_credit(grant)
        if not written:
            await self._sum_up_by_code()

    async def _sum_up_on_credit(self, grant: Grant) -> bool:
        """A spent budget still pays for one summary."""
        if self._debate.overdrawn or not self._debate.turns_taken:
            return False
        await self._event_log.decide(e.BudgetOverdrawn())
        self._ahead.draft(cue_for(self._debate, grant.agent, grant.job), on_credit=True)
        return await self._speak(grant, again=False)

    async def _sum_up_by_code(self) -> None:
        await self._event_log.show(self._sink)
        await self._event_log.decide(
            e.SpeechStarted(speaker=FACILITATOR, kind="summary"),
            e.SpeechFinished(text=last_words(self._debate), by_code=True),
        )

    async def _fail(self, faults: dict[str, Fault], stage: e.Stage) -> None:
        await self._event_log.decide(*failures(self._debate, self._caller.cast, faults, stage))

    async def _pause(self, pause: Pause, bids: tuple[Bid, ...] = ()) -> None:
        await self._event_log.decide(
            e.DebatePaused(reason=pause.reason, bids=bids, detail=pause.detail, fault=pause.fault)
        )
