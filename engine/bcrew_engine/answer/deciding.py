"""From a debate that has been summed up to its decision, or to the reason why there is none."""

from contextlib import suppress
from dataclasses import replace
from random import Random

from bcrew_engine.answer.framing import Frame, Framing
from bcrew_engine.answer.matrix import ranking, totals_of
from bcrew_engine.answer.outlook import Challenging, Foreseeing
from bcrew_engine.answer.record import Absence, Decision, Gap, Quote, Sheet
from bcrew_engine.answer.scoring import Scoring, orders, unattributed
from bcrew_engine.budget import OverBudget
from bcrew_engine.debate.calls import Caller
from bcrew_engine.debate.cues import cue_for, grounded
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.model import Cue
from bcrew_engine.tasks import together
from bcrew_engine.types import DEVIL, Agent, Fault


async def decide(debate: Debate, caller: Caller, rng: Random) -> Decision | Gap:
    try:
        scored = await _scored(debate, caller, rng)
    except OverBudget:
        scored = Gap(cause="budget")
    objections = tuple(Quote(name=it.name, text=it.text) for it in debate.ledger.objections)
    scored = scored.model_copy(update={"objections": objections})
    if isinstance(scored, Decision):
        with suppress(OverBudget):
            return await _with_outlook(debate, scored, caller)
    return scored


async def _scored(debate: Debate, caller: Caller, rng: Random) -> Decision | Gap:
    if debate.summary and debate.summary.by_code:
        failed = debate.facilitator.id in debate.skipped
        return Gap(cause="no_summary", fault=debate.fault) if failed else Gap(cause="budget")
    if not any(isinstance(said, Speech) and said.kind != "summary" for said in debate.messages):
        return Gap(cause="no_debate")
    frame = await caller.fill(debate.facilitator, Framing(_cue(debate, debate.facilitator, caller)))
    if isinstance(frame, Fault):
        return Gap(cause="no_options", fault=frame)
    return await score(debate, frame, caller, rng) if isinstance(frame, Frame) else frame


async def score(debate: Debate, frame: Frame, caller: Caller, rng: Random) -> Decision | Gap:
    crew = debate.crew
    answers = await together(
        caller.fill(agent, Scoring(unattributed(_cue(debate, agent, caller)), frame, order))
        for agent, order in zip(crew, orders(len(frame.options), len(crew), rng), strict=True)
    )
    missing = tuple(
        Absence(name=agent.name, fault=answer)
        for agent, answer in zip(crew, answers, strict=True)
        if isinstance(answer, Fault)
    )
    if len(missing) == len(crew):
        names = ", ".join(absence.name for absence in missing)
        return Gap(cause="no_scores", detail=names, fault=missing[0].fault)
    decision = Decision(
        criteria=frame.criteria,
        options=frame.options,
        sheets=tuple(answer for answer in answers if isinstance(answer, Sheet)),
        missing=missing,
    )
    return decision.model_copy(update={"written_for": ranking(decision)[0].option})


async def _with_outlook(debate: Debate, decision: Decision, caller: Caller) -> Decision:
    chair, critic = debate.facilitator, _critic(debate, decision)
    outlook = caller.fill(chair, Foreseeing(_cue(debate, chair, caller), decision))
    challenge = caller.fill(critic, Challenging(_cue(debate, critic, caller), decision))
    answers = zip(("outlook", "challenge"), await together((outlook, challenge)), strict=True)
    written = {name: answer for name, answer in answers if not isinstance(answer, Fault)}
    return decision.model_copy(update=written)


def _critic(debate: Debate, decision: Decision) -> Agent:
    """The devil's advocate, or whoever scored the leader lowest. Only one that answers will do."""

    def reluctance(sheet: Sheet) -> tuple[bool, bool, float]:
        leader = totals_of(sheet, decision)[decision.written_for]
        return sheet.agent != DEVIL, debate.agent(sheet.agent).facilitates, leader

    return debate.agent(min(decision.sheets, key=reluctance).agent)


def _cue(debate: Debate, agent: Agent, caller: Caller) -> Cue:
    """A human's bare preference is no evidence, so those who weigh the evidence never see it."""
    cue = cue_for(debate, agent, "sum_up")
    lines = tuple(line for line in cue.lines if not line.opinion)
    return grounded(replace(cue, lines=lines), caller.search)
