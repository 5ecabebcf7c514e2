"""From a debate that is over to its answer and its record.

The notes are brought up to date. A writer drafts the answer from them and from what the debate
found, a critic attacks that draft, and the writer mends it. Only then is the choice scored, so the
writer has no ranking to follow. Each step's result is stored, and a step that has one is skipped,
so a runner that takes over pays for nothing twice.
"""

from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from bcrew_engine.answer import prompts
from bcrew_engine.answer.decision import DecisionMaker
from bcrew_engine.answer.notes import NoteTakers
from bcrew_engine.answer.record import Decision, Gap
from bcrew_engine.answer.schemas import ChallengeReply
from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import TRANSIENT, Caller
from bcrew_engine.citations import Checker, Doubts
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.judge import Judge
from bcrew_engine.debate.output_filter import OutputFilter
from bcrew_engine.debate.policy import answer_stands
from bcrew_engine.debate.state import Debate
from bcrew_engine.debate.streaming import Delivery, Draft
from bcrew_engine.documents import Search
from bcrew_engine.llm import Prompt
from bcrew_engine.ports import Publisher
from bcrew_engine.tasks import cancel
from bcrew_engine.types import DEVIL, FACILITATOR, Agent, Fault

T = TypeVar("T")

_LEDGER_WAIT_S = 4
"""How long the writer waits for the ledger. It reads any speech that the ledger still lacks."""
_COMPACT_ANSWER_WORDS = 90


@dataclass(frozen=True)
class AnswerPipeline:
    log: EventLog
    publisher: Publisher
    caller: Caller
    judge: Judge
    note_takers: NoteTakers
    search: Search
    rng: Random
    reasoning_aloud: set[str]
    doubts: Doubts

    async def run(self) -> None:
        """Ends by recording a decision or a gap, unless it raises `Interrupted`."""
        debate = self._debate
        outcome: Decision | Gap = Gap(cause="budget")
        with suppress(OverBudget):
            unsummed = debate.summary_is_new and debate.summary and debate.summary.by_code
            if unsummed and debate.facilitator.id in debate.benched:
                outcome = Gap(cause="no_summary", fault=debate.fault)
            elif unsummed and debate.facilitator.id not in debate.skipped:
                pass  # It was the budget that stopped the summary.
            elif fault := await self._answer():
                outcome = Gap(cause="no_answer", fault=fault)
            else:
                outcome = await self._record()
        answer = self._debate.answer if self._debate.ending.answered else None
        event = e.DecisionRecorded.of(self._maker().with_ledger(outcome))
        await self.log.append_if_current(
            event.model_copy(update={"heard": answer and answer.heard})
        )

    @property
    def _debate(self) -> Debate:
        return self.log.debate

    @property
    def _is_compact(self) -> bool:
        return self.caller.is_compact(self._debate.facilitator)

    async def _answer(self) -> Fault | None:
        """Returns why there is no answer, if there is none."""
        if answer_stands(self._debate):
            return None
        if not self._is_compact:
            await self._notes()
            await self._first_draft()
        try:
            await self._challenge()
            fault = await self._last_draft()
        except OverBudget:
            if not self._debate.ending.draft:
                raise
            await self._let_first_draft_stand(None)
            return None
        if fault and self._debate.ending.draft:
            await self._let_first_draft_stand(fault)
            return None
        return fault

    async def _notes(self) -> None:
        if self._debate.ending.stage_after_notes:
            return
        await self._begin("notes")
        takers = self.note_takers
        takers.prepare_for_answer()
        self.judge.start_ledger()
        await self.log.wait_until(lambda: not (self._debate.unread or takers.busy), self.publisher)
        await self._wait(self.judge.ledger_caught_up(_LEDGER_WAIT_S))
        failed = [
            e.AnswerStepFailed(step="notes", agent=author, fault=fault)
            for author, fault in takers.faults.items()
            if fault or not self._debate.overdrawn  # The record will say that the budget is spent.
        ]
        await self.log.append_if_current(*failed, e.StageBegan(stage="draft"))

    async def _first_draft(self) -> None:
        if self._debate.ending.draft or "draft" in self._debate.ending.failed:
            return
        checker = await self._checker()
        heard = len(self._debate.messages)
        draft = self._draft(prompts.draft_prompt(self._debate, self.search))
        fault = await self._wait(draft.task)
        await self.log.append_if_current(
            e.AnswerStepFailed(step="draft", agent=FACILITATOR, fault=fault)
            if fault
            else e.AnswerDrafted(text=checker.check(draft.text, keep_quotes=True).text, heard=heard)
        )

    async def _challenge(self) -> None:
        ending = self._debate.ending
        if not ending.draft or ending.challenge or "challenge" in ending.failed:
            return
        await self._begin("challenge")
        critic = self._critic()
        prompt = prompts.challenge_prompt(self._debate, critic, self.search)
        reply = await self._wait(self.caller.parse(critic, prompt, ChallengeReply))
        await self.log.append_if_current(
            e.AnswerStepFailed(step="challenge", agent=critic.id, fault=reply)
            if isinstance(reply, Fault)
            else e.DraftChallenged(challenge=reply.to_challenge(critic))
        )

    async def _last_draft(self, *, again: bool = True) -> Fault | None:
        await self._begin("revision" if self._debate.ending.draft else "draft")
        checker = await self._checker()
        draft = self._draft(prompts.answer_prompt(self._debate, self.search), checker)
        try:
            delivery = Delivery(draft, "answer", (), self.log, self.publisher)
            fault = await delivery.run(pace_wpm=0, on_text=lambda text: None)
        finally:
            await cancel(draft.task)
        if fault and again and draft.published and fault.cause in (*TRANSIENT, "invalid"):
            await self.log.show(self.publisher)
            return await self._last_draft(again=False)
        return fault

    async def _let_first_draft_stand(self, fault: Fault | None) -> None:
        await self.log.append_if_current(
            e.AnswerStepFailed(step="revision", agent=FACILITATOR, fault=fault)
        )
        await self.log.show(self.publisher)
        text, citations = (await self._checker()).check(self._debate.ending.draft)
        heard = self._debate.ending.draft_heard
        await self.log.append_if_current(
            e.SpeechStarted(speaker=FACILITATOR, kind="answer", heard=heard),
            e.SpeechFinished(text=text, citations=citations),
        )

    async def _record(self) -> Decision | Gap:
        await self._begin("record")
        outcome = await self._scored()
        with suppress(OverBudget):
            return await self._wait(self._maker().with_outlook(outcome))
        return outcome

    async def _scored(self) -> Decision | Gap:
        if not self._debate.opened.mode.has_matrix:
            return Gap(cause="no_matrix")
        if not (frame := self._debate.ending.frame):
            framed = await self._wait(self._maker().frame())
            if isinstance(framed, Gap):
                return framed
            await self.log.append_if_current(e.OptionsFramed(frame=(frame := framed)))
        if self._debate.ending.scored:
            return self._debate.ending.scored
        scored = await self._wait(self._maker().score(frame))
        if isinstance(scored, Decision):
            await self.log.append_if_current(e.OptionsScored(decision=scored))
        return scored

    def _critic(self) -> Agent:
        """The devil's advocate, or else another agent that argued, but not on a small model."""

        def unfitness(agent: Agent) -> tuple[bool, bool, bool]:
            small = self.caller.is_compact(agent)
            return small, agent.id != DEVIL, agent.facilitates

        return min(self._debate.active or self._debate.crew, key=unfitness)

    def _maker(self) -> DecisionMaker:
        return DecisionMaker(self._debate, self.caller, self.search, self.rng)

    async def _checker(self) -> Checker:
        if not self._debate.documents:
            return Checker((), self.doubts)
        return await self._wait(Checker.of(self._debate.documents, self.doubts))

    def _draft(self, prompt: Prompt, checker: Checker | None = None) -> Draft:
        writer, words = self._debate.facilitator, _COMPACT_ANSWER_WORDS * self._is_compact
        output = OutputFilter(self._debate, writer, summary=True, max_words=words)
        return Draft(self.caller, writer, prompt, output, self.reasoning_aloud, checker=checker)

    async def _begin(self, stage: e.AnswerStage) -> None:
        if self._debate.ending.stage != stage:
            await self.log.append_if_current(e.StageBegan(stage=stage))

    async def _wait(self, work: Awaitable[T]) -> T:
        return await self.log.wait(work, self.publisher)
