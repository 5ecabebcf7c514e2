"""From a debate that has been summed up to its decision, or to the reason why there is none.

The facilitator frames the choice, every agent scores it blind, code adds up the scores, and then
the winner gets its risks, its next steps and the case against it.
"""

from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from bcrew_engine.answer.matrix import ranking, totals_of
from bcrew_engine.answer.prompts import DecisionPrompts
from bcrew_engine.answer.record import Absence, Decision, Gap, OpenObjection, Quote, Sheet
from bcrew_engine.answer.schemas import (
    ChallengeReply,
    Frame,
    FrameReply,
    OutlookReply,
    scores_schema,
)
from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import Caller
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.documents import Search
from bcrew_engine.structured import Schema, bounded
from bcrew_engine.tasks import together
from bcrew_engine.types import DEVIL, Agent, Fault

S = TypeVar("S", bound=Schema)


async def decide(debate: Debate, caller: Caller, search: Search, rng: Random) -> Decision | Gap:
    return await Pipeline(debate, caller, DecisionPrompts(debate, search), rng).run()


@dataclass(frozen=True)
class Pipeline:
    debate: Debate
    caller: Caller
    prompts: DecisionPrompts
    rng: Random

    async def run(self) -> Decision | Gap:
        frame: Frame | Gap = Gap(cause="budget")
        outcome: Decision | Gap = Gap(cause="budget")
        with suppress(OverBudget):
            frame = await self.frame()
            outcome = await self.score(frame) if isinstance(frame, Frame) else frame
            if isinstance(outcome, Decision):
                outcome = await self._with_outlook(outcome)
        return self._with_ledger(outcome, frame)

    async def frame(self) -> Frame | Gap:
        debate, facilitator = self.debate, self.debate.facilitator
        if debate.summary and debate.summary.by_code:
            failed = facilitator.id in debate.skipped
            return Gap(cause="no_summary", fault=debate.fault) if failed else Gap(cause="budget")
        if not any(isinstance(it, Speech) and it.kind != "summary" for it in debate.messages):
            return Gap(cause="no_debate")
        schema = self._sized(FrameReply, facilitator, "no_choice", "others", "objections", "best")
        reply = await self.caller.parse(facilitator, self.prompts.frame(schema), schema)
        if isinstance(reply, Fault):
            return Gap(cause="no_options", fault=reply)
        return reply.to_frame()

    async def score(self, frame: Frame) -> Decision | Gap:
        crew = self.debate.crew
        orders = _orders(len(frame.options), len(crew), self.rng)
        answers = await together(map(self._sheet, crew, [frame] * len(crew), orders))
        sheets = tuple(answer for answer in answers if isinstance(answer, Sheet))
        missing = tuple(answer for answer in answers if isinstance(answer, Absence))
        if not sheets:
            names = ", ".join(absence.name for absence in missing)
            return Gap(cause="no_scores", detail=names, fault=missing[0].fault)
        decision = Decision(
            criteria=frame.criteria, options=frame.options, sheets=sheets, missing=missing
        )
        return decision.model_copy(update={"written_for": ranking(decision)[0].option})

    async def _sheet(self, agent: Agent, frame: Frame, order: tuple[int, ...]) -> Sheet | Absence:
        remarks = not self._is_compact(agent)
        schema = scores_schema(len(frame.options), len(frame.criteria), remarks=remarks)
        prompt = self.prompts.scores(agent, frame, order, schema)
        reply = await self.caller.parse(agent, prompt, schema)
        if isinstance(reply, Fault):
            return Absence(name=agent.name, fault=reply)
        return reply.to_sheet(agent, order)

    async def _with_outlook(self, decision: Decision) -> Decision:
        facilitator, critic = self.debate.facilitator, self._critic(decision)
        written: dict[str, object] = {}

        async def outlook() -> None:
            schema = self._sized(OutlookReply, facilitator, "assumptions", "deferred")
            reply = await self.caller.parse(
                facilitator, self.prompts.outlook(decision, schema), schema
            )
            written["outlook"] = None if isinstance(reply, Fault) else reply.to_outlook()

        async def challenge() -> None:
            schema = self._sized(ChallengeReply, critic)
            prompt = self.prompts.challenge(critic, decision, schema)
            reply = await self.caller.parse(critic, prompt, schema)
            written["challenge"] = None if isinstance(reply, Fault) else reply.to_challenge(critic)

        await together((outlook(), challenge()))
        return decision.model_copy(update=written)

    def _critic(self, decision: Decision) -> Agent:
        """The devil's advocate, or whoever scored the leader lowest. Only one that answered."""

        def reluctance(sheet: Sheet) -> tuple[bool, bool, float]:
            leader = totals_of(sheet, decision)[decision.written_for]
            return sheet.agent != DEVIL, self.debate.agent(sheet.agent).facilitates, leader

        return self.debate.agent(min(decision.sheets, key=reluctance).agent)

    def _with_ledger(self, outcome: Decision | Gap, frame: Frame | Gap) -> Decision | Gap:
        def against(number: int) -> tuple[str, ...] | None:
            if isinstance(outcome, Gap) or isinstance(frame, Gap):
                return None
            return tuple(name for name, numbers in frame.objections.items() if number in numbers)

        ledger = self.debate.ledger
        objections = tuple(
            OpenObjection(name=it.name, text=it.text, against=against(it.number))
            for it in ledger.open_objections
        )
        guesses = tuple(dict.fromkeys(Quote(name=it.name, text=it.text) for it in ledger.guesses))
        return outcome.model_copy(update={"objections": objections, "guesses": guesses})

    def _is_compact(self, agent: Agent) -> bool:
        return self.caller.models(agent).main.profile.compact

    def _sized(self, schema: type[S], agent: Agent, *dispensable: str) -> type[S]:
        return bounded(schema, without=dispensable) if self._is_compact(agent) else schema


def _orders(options: int, scorers: int, rng: Random) -> list[tuple[int, ...]]:
    """Models favour a position, so the options take turns at each."""
    drawn = rng.sample(range(options), options)
    turns = [(*row[n:], *row[:n]) for row in (drawn, drawn[::-1]) for n in range(options)]
    return [turns[n % len(turns)] for n in range(scorers)]
