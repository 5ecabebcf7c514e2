"""Carries out `next_step` until a debate comes to rest. The same runner serves every front.

It keeps nothing that matters outside the log, so it can die at any point and another goes on.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random
from typing import assert_never

from bcrew_engine.answer.notes import NoteTakers, Research
from bcrew_engine.answer.pipeline import AnswerPipeline
from bcrew_engine.answer.web_search import WebSearch
from bcrew_engine.budget import Allowance, Budget, OverBudget
from bcrew_engine.calls import BACKOFF_S, TRANSIENT, Caller
from bcrew_engine.citations import Doubts
from bcrew_engine.debate import events as e
from bcrew_engine.debate import policy
from bcrew_engine.debate.bidding import Round
from bcrew_engine.debate.bursts import LONGEST_GATHERING_S, LULL_S, Bursts
from bcrew_engine.debate.event_log import EventLog, Interrupted
from bcrew_engine.debate.judge import Judge
from bcrew_engine.debate.ledger import with_withdrawn
from bcrew_engine.debate.prefetch import Prefetch
from bcrew_engine.debate.prompts import SpeechPrompt
from bcrew_engine.debate.reducer import fold
from bcrew_engine.debate.speaker_selection import Grant, Job, Pause, Quiet, give_floor
from bcrew_engine.debate.state import Debate
from bcrew_engine.debate.streaming import Delivery
from bcrew_engine.documents import Search
from bcrew_engine.errors import Fenced, ThreadGone, Unavailable
from bcrew_engine.llm import ModelsFor
from bcrew_engine.ports import Publisher
from bcrew_engine.tasks import cancel
from bcrew_engine.text import count_words, one_line
from bcrew_engine.types import FACILITATOR, Agent, Bid, Fault

_WORDS_BEFORE_EARLY_BIDS = 12
_KINDS: dict[Job, e.SpeechKind] = {"open": "opening", "sum_up": "summary"}


@dataclass(frozen=True)
class RunOptions:
    """From the settings of the process that runs a debate, so a change applies to old ones too."""

    pace_wpm: int
    allowance: Allowance
    search: Search
    backoff_s: tuple[float, ...] = BACKOFF_S
    grace_s: float = 2
    """How long slow bidders may keep people waiting once most bids are in."""
    lull_s: float = LULL_S
    longest_gathering_s: float = LONGEST_GATHERING_S
    rng: Random = field(default_factory=Random)
    slice_is_over: Callable[[], bool] = lambda: False
    """If so, the runner returns once it has shown a turn and has nothing else under way."""
    may_run: Callable[[Debate], Awaitable[bool]] | None = None
    """Asked before each step. If not, the debate pauses: its opener has too many running."""
    carry_out: Callable[[Debate, e.CommandReceived, Caller], Awaitable[str]] | None = None
    """Carries out a command that needs a model, and returns the response."""
    research: tuple[Research, ...] = ()
    doubts: Doubts = field(default_factory=Doubts)
    web_search: bool = False


class Runner:
    def __init__(
        self, log: EventLog, publisher: Publisher, models: ModelsFor, options: RunOptions
    ) -> None:
        self._log = log
        self._publisher = publisher
        self._options = options
        budget = Budget(options.allowance, log.tokens, log.add_usage, log.until_storable)
        quiet_caller = Caller(models, budget, options.backoff_s)
        self._caller = replace(quiet_caller, on_rate_limit=self._announce_wait)
        self._prefetch = Prefetch(self._caller, options.search, reasoning_aloud := set[str]())
        self._bursts = Bursts(log, options.lull_s, options.longest_gathering_s)
        self._judge = Judge(log, quiet_caller, options.search)
        self._web = WebSearch(log, options.search) if options.web_search else None
        research = (*options.research, self._web.look_up) if self._web else options.research
        self._note_takers = NoteTakers(log, quiet_caller, options.search, research, options.doubts)
        self._answer = AnswerPipeline(
            log,
            publisher,
            self._caller,
            self._judge,
            self._note_takers,
            options.search,
            options.rng,
            reasoning_aloud,
            options.doubts,
        )
        self._turns_at_start = log.debate.turns_taken
        self._erasures = log.debate.erasures
        self._just_spoke = False
        self._commands: asyncio.Task[None] | None = None
        self._wait_announced_until = 0.0

    async def run(self) -> Debate:
        """Return at rest, or between speeches once the log is `leaving`. May raise `Fenced`."""
        self._log.on_change = self._start_background_work
        try:
            while step := await self._next():
                try:
                    await self._take_if_affordable(step)
                except Interrupted:
                    pass
                except ThreadGone:
                    await self._log.append(e.ThreadClosed())
        finally:
            self._log.on_change = lambda: None
            await self._drop_work()
            await cancel(*self._log.background)
            with suppress(Unavailable, Fenced):
                await self._caller.budget.settle()
                await self._log.flush()
        return self._debate

    @property
    def _debate(self) -> Debate:
        return self._log.debate

    async def _next(self) -> policy.Step | None:
        if await self._log.begin_step():
            await self._prefetch.drop()
        await self._prefetch.check_speculation(self._debate)
        if self._options.may_run and not await self._options.may_run(self._debate):
            await self._drop_work()
            self._judge.update(may_start_ledger=False, gathered=set())  # A pause awaits readings.
            return policy.Retract() if self._debate.live else Pause("too_many")
        if self._is_over():
            await self._drop_work()
            await self._log.append()
            # That append may have turned up a reply.
            return None if self._is_over() else await self._next()
        self._start_background_work()
        in_burst = bool(self._bursts.gathered) and not self._log.leaving
        return policy.next_step(self._debate, in_burst=in_burst)

    def _start_background_work(self) -> None:
        self._caller.budget.spent = self._log.tokens  # Others may have logged calls too.
        if self._web:
            self._web.announce_unable(self._caller)
        self._bursts.update()
        gathered = self._bursts.gathered
        has_spoken = self._debate.turns_taken > self._turns_at_start
        handing_over = has_spoken and self._options.slice_is_over()
        self._judge.update(may_start_ledger=not (handing_over or gathered), gathered=gathered)
        erased, self._erasures = self._debate.erasures != self._erasures, self._debate.erasures
        if not gathered or erased or self._debate.phase != "running":
            self._note_takers.update()  # In some modes, each reply would start a round of notes.
        if not gathered:
            self._prefetch.speculate(self._debate)
        if self._debate.commands and (not self._commands or self._commands.done()):
            self._commands = self._log.in_background(self._carry_out_commands())

    async def _carry_out_commands(self) -> None:
        """One at a time, so that each sees what the last one did."""
        carry_out = self._options.carry_out
        while self._debate.commands:
            debate, command = self._debate, self._debate.commands[0]
            text = await carry_out(debate, command, self._caller) if carry_out else ""
            if self._debate.erasures == debate.erasures:  # Or it may quote the deleted reply.
                answer = e.CommandAnswered(message_id=command.message_id, text=text, by_model=True)
                await self._log.queue_and_wait(answer)

    def _is_over(self) -> bool:
        debate = self._debate
        between_turns = self._just_spoke and debate.phase == "running" and not debate.to_open
        leaving = self._log.leaving or (between_turns and self._should_hand_over())
        return debate.at_rest or (leaving and not debate.outbox)

    def _should_hand_over(self) -> bool:
        return self._options.slice_is_over() and not self._log.background

    async def _drop_work(self) -> None:
        await self._prefetch.drop(speculation_too=True)

    async def _take_if_affordable(self, step: policy.Step) -> None:
        try:
            await self._take(step)
        except OverBudget as over:
            await self._drop_work()
            size = f"{over.limit:,}"
            await self._stop(e.DebatePaused(reason="budget", budget=over.budget, detail=size))

    async def _take(self, step: policy.Step) -> None:
        if not isinstance(step, policy.Show):
            self._just_spoke = False
        match step:
            case policy.Retract():
                await self._log.append(e.SpeechRetracted())
            case policy.Show():
                await self._log.show(self._publisher)
            case policy.AwaitLull():
                await self._log.wait_until(
                    lambda: not self._bursts.gathered, self._publisher, in_burst=True
                )
            case policy.AwaitReadings(message_ids):
                await self._log.wait_until(
                    lambda: set(message_ids).isdisjoint(self._debate.unread), self._publisher
                )
            case policy.Open(agents):
                for agent in agents:
                    self._prefetch.draft(self._debate, Grant(agent, "open"))
                await self._speak(Grant(agents[0], "open"))
            case policy.CollectBids(agents):
                await self._hold_round(agents)
            case Grant():
                await self._speak(step)
            case Pause():
                await self._pause(step)
            case policy.SumUp():
                await self._sum_up()
            case policy.WriteAnswer():
                await self._answer.run()
            case policy.End(reason, summed_up):
                await self._log.append_if_current(e.DebateEnded(reason=reason, summed_up=summed_up))
            case policy.Rest():
                await self._log.wait_until(
                    lambda: not self._debate.commands or bool(self._debate.unanswered),
                    self._publisher,
                )
            case _:
                assert_never(step)

    async def _hold_round(self, agents: tuple[Agent, ...]) -> None:
        round_, outcome = await self._log.wait(self._collect_bids(agents), self._publisher)
        bids, faults = round_.bids, round_.faults
        if faults and not bids and not all(fault.lasting for fault in faults.values()):
            fault = max(faults.values(), key=lambda fault: fault.lasting)
            await self._pause(Pause("provider", fault=fault))
            return
        if faults:
            await self._record_failures(faults, "bid")
            await self._log.show(self._publisher)
            # With no bids at all, whoever was not asked may still be on a model that works.
            if not bids or not isinstance(policy.next_step(self._debate), policy.CollectBids):
                return
            outcome = give_floor(self._debate, bids, self._options.rng)
        match outcome:
            case Grant():
                await self._speak(outcome, bids)
            case Pause():
                await self._pause(outcome, bids)
            case Quiet() if faults and all(bid.agent == FACILITATOR for bid in bids):
                pass  # Nobody who argues was heard. Ask again, until they answer or are benched.
            case Quiet():
                await self._log.append_if_current(e.TalkRanOut(bids=bids))

    async def _collect_bids(self, agents: tuple[Agent, ...]) -> tuple[Round, Grant | Pause | Quiet]:
        debate, options, bidding = self._debate, self._options, self._prefetch.bidding
        # Waiting costs nothing while the last speech is still being read.
        spare_s = policy.reading_left_s(debate, options.pace_wpm, e.now()) - options.grace_s
        grace_s = max(options.grace_s, spare_s) if self._prefetch.can_overlap(debate) else None
        round_ = await bidding.most(debate, agents, grace_s)
        outcome = give_floor(replace(debate, ledger=self._debate.ledger), round_.bids, options.rng)
        if not isinstance(outcome, Grant):
            # The debate stops only once everyone is heard, and any open question is in the ledger.
            round_ = await bidding.all(debate, agents)
            await self._judge.ledger_caught_up(options.grace_s)
            debate = replace(debate, ledger=self._debate.ledger)
            outcome = give_floor(debate, round_.bids, options.rng)
        await bidding.close(round_)
        return round_, outcome

    async def _speak(self, grant: Grant, bids: tuple[Bid, ...] = (), *, again: bool = True) -> bool:
        """Return whether the speech was given. One that breaks off on screen is tried `again`."""
        ledger = with_withdrawn(self._debate.ledger, {bid.withdraws for bid in bids})
        draft = self._prefetch.draft(replace(self._debate, ledger=ledger), grant)
        delivery = Delivery(draft, _KINDS.get(grant.job, "turn"), bids, self._log, self._publisher)
        bidding_early, erasures, self._prefetch.spoken = False, self._debate.erasures, ""

        def on_text(text: str) -> None:
            nonlocal bidding_early
            self._prefetch.spoken = text
            if self._options.pace_wpm or bidding_early or draft.done or self._should_hand_over():
                return
            if bidding_early := count_words(text) >= _WORDS_BEFORE_EARLY_BIDS:
                debate = self._debate
                live = debate if debate.live else fold(debate, [delivery.started])
                self._prefetch.bid_early(live, text)

        fault = await delivery.run(self._options.pace_wpm, on_text)
        self._prefetch.used(grant)
        if not fault:
            self._just_spoke = not bidding_early
            trimmed = isinstance(draft.prompt, SpeechPrompt) and draft.prompt.trimmed
            if trimmed and grant.agent.id not in self._debate.trimmed:
                await self._log.append(e.FileTrimmed(agent=grant.agent.id, name=grant.agent.name))
            return True
        await self._prefetch.bidding.drop()
        if self._debate.erasures != erasures:
            raise Interrupted  # The bids may have drawn on the reply that was deleted.
        if draft.published and again and fault.cause in (*TRANSIENT, "invalid"):
            await self._log.show(self._publisher)
            return await self._speak(grant, bids, again=False)
        await self._record_failures({grant.agent.id: fault}, "speech")
        return False

    async def _sum_up(self) -> None:
        grant = Grant(self._debate.facilitator, "sum_up")
        # First, so that the summary is first in line for the budget and for the model.
        self._prefetch.draft(self._debate, grant)
        self._judge.start_ledger()
        self._note_takers.prepare_for_answer()
        try:
            written = await self._speak(grant)
        except OverBudget:
            await self._prefetch.drop()
            written = await self._sum_up_on_credit(grant)
        if not written:
            await self._list_last_words()

    async def _sum_up_on_credit(self, grant: Grant) -> bool:
        """A spent budget still pays for one summary."""
        if self._debate.overdrawn or not self._debate.turns_taken:
            return False
        await self._log.append_if_current(e.BudgetOverdrawn())
        self._prefetch.draft(self._debate, grant, on_credit=True)
        return await self._speak(grant, again=False)

    async def _list_last_words(self) -> None:
        """In place of a summary. Humans' words are left out, since they may yet be deleted."""
        await self._log.show(self._publisher)
        last = {speech.agent.name: speech.text for speech in self._debate.recent_speeches()}
        text = "\n".join(f"- {name}: {one_line(text, 300)}" for name, text in last.items())
        await self._log.append_if_current(
            e.SpeechStarted(speaker=FACILITATOR, kind="summary"),
            e.SpeechFinished(text=text, by_code=True),
        )

    async def _record_failures(self, faults: dict[str, Fault], stage: e.Stage) -> None:
        """One event for each kind of fault. A lasting one takes out everyone on that model."""
        model_of = {it.id: self._caller.models(it).main.name for it in self._debate.active}
        groups: dict[tuple[str, str], tuple[Fault, set[str]]] = {}
        for agent, fault in faults.items():
            _, agents = groups.setdefault((fault.cause, fault.model), (fault, set()))
            agents.add(agent)
            if fault.lasting:
                agents.update(it for it in model_of if model_of[it] == model_of.get(agent))
        await self._log.append_if_current(
            *(
                e.AgentsFailed(agents=tuple(sorted(agents)), stage=stage, fault=fault)
                for fault, agents in groups.values()
            )
        )

    async def _pause(self, pause: Pause, bids: tuple[Bid, ...] = ()) -> None:
        if self._web and pause.reason in ("turn_limit", "facilitator", "question"):
            # A pause drops unfinished notes, and with them searches that are already paid for.
            await self._log.wait_until(lambda: not self._note_takers.busy, self._publisher)
        await self._stop(
            e.DebatePaused(reason=pause.reason, bids=bids, detail=pause.detail, fault=pause.fault)
        )

    async def _stop(self, pause: e.DebatePaused) -> None:
        for_question = self._debate.is_stopped and bool(self._debate.unanswered)
        await self._log.append_if_current(pause.model_copy(update={"keeps_reason": for_question}))

    def _announce_wait(self, fault: Fault, seconds: float) -> None:
        """Once for each wait, although every call that is under way meets it."""
        if time.monotonic() >= self._wait_announced_until:
            self._wait_announced_until = time.monotonic() + seconds
            self._log.queue(e.RateLimited(model=fault.model, wait_s=seconds))
