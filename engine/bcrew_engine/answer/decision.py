"""The record behind an answer: its options scored blind, and what follows from it."""

from random import Random
from typing import TypeVar

from bcrew_engine.answer.decision_prompts import DecisionPrompts
from bcrew_engine.answer.matrix import ranking
from bcrew_engine.answer.record import Absence, Decision, Frame, Gap, OpenObjection, Quote, Sheet
from bcrew_engine.answer.schemas import (
    DepartureReply,
    FrameReply,
    OutlookReply,
    scores_schema,
)
from bcrew_engine.calls import Caller
from bcrew_engine.debate.state import Debate
from bcrew_engine.documents import Search
from bcrew_engine.structured import Schema, bounded
from bcrew_engine.tasks import together
from bcrew_engine.text import one_line
from bcrew_engine.types import Agent, Fault

S = TypeVar("S", bound=Schema)


class DecisionMaker:
    def __init__(self, debate: Debate, caller: Caller, search: Search, rng: Random) -> None:
        self.debate = debate
        self.caller = caller
        self.prompts = DecisionPrompts(debate, search)
        self.rng = rng

    async def frame(self) -> Frame | Gap:
        facilitator = self.debate.facilitator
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
        return Decision(
            criteria=frame.criteria,
            options=frame.options,
            sheets=sheets,
            missing=missing,
            follows_answer=True,
        )

    async def _sheet(self, agent: Agent, frame: Frame, order: tuple[int, ...]) -> Sheet | Absence:
        remarks = not self.caller.is_compact(agent)
        schema = scores_schema(len(frame.options), len(frame.criteria), remarks=remarks)
        prompt = self.prompts.scores(agent, frame, order, schema)
        reply = await self.caller.parse(agent, prompt, schema)
        if isinstance(reply, Fault):
            return Absence(name=agent.name, fault=reply)
        return reply.to_sheet(agent, order)

    async def with_outlook(self, outcome: Decision | Gap) -> Decision | Gap:
        """Add the risks and next steps, and why the answer departs from the matrix if it does."""
        if isinstance(outcome, Gap) and outcome.fault:
            return outcome
        leader = ranking(outcome)[0] if isinstance(outcome, Decision) else None
        higher = leader.name if leader and leader.option else ""
        facilitator = self.debate.facilitator
        wanted = DepartureReply if higher else OutlookReply
        schema = self._sized(wanted, facilitator, "assumptions", "deferred")
        reply = await self.caller.parse(facilitator, self.prompts.outlook(higher, schema), schema)
        if isinstance(reply, Fault):
            return outcome
        written: dict[str, object] = {"outlook": reply.to_outlook()}
        if isinstance(reply, DepartureReply):
            written["departure"] = one_line(reply.departure, 600)
        return outcome.model_copy(update=written)

    def with_ledger(self, outcome: Decision | Gap) -> Decision | Gap:
        """Add the open objections, the guesses and the challenge."""
        frame, answer = self.debate.ending.frame, self.debate.answer

        def against(number: int) -> tuple[str, ...] | None:
            if isinstance(outcome, Gap) or not frame:
                return None
            return tuple(name for name, numbers in frame.objections.items() if number in numbers)

        ledger = self.debate.ledger
        objections = tuple(
            OpenObjection(name=it.name, text=it.text, against=against(it.number))
            for it in ledger.open_objections
        )
        guesses = tuple(dict.fromkeys(Quote(name=it.name, text=it.text) for it in ledger.guesses))
        return outcome.model_copy(
            update={
                "objections": objections,
                "guesses": guesses,
                "challenge": answer and answer.challenge,
            }
        )

    def _sized(self, schema: type[S], agent: Agent, *dispensable: str) -> type[S]:
        return bounded(schema, without=dispensable) if self.caller.is_compact(agent) else schema


def _orders(options: int, scorers: int, rng: Random) -> list[tuple[int, ...]]:
    """Models favour a position, so the options take turns at each."""
    drawn = rng.sample(range(options), options)
    turns = [(*row[n:], *row[:n]) for row in (drawn, drawn[::-1]) for n in range(options)]
    return [turns[n % len(turns)] for n in range(scorers)]
