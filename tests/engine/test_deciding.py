"""From the summary to the decision, through the driver."""

import asyncio
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcrew.export.markdown import as_markdown
from bcrew_engine.answer.deciding import decide
from bcrew_engine.answer.framing import Framing
from bcrew_engine.answer.matrix import ranking
from bcrew_engine.answer.outlook import Challenging, Foreseeing
from bcrew_engine.answer.record import Decision
from bcrew_engine.answer.scoring import Scoring
from bcrew_engine.budget import Allowance
from bcrew_engine.debate import events as e
from bcrew_engine.debate.calls import Caller
from bcrew_engine.debate.state import Speech, Verdict
from bcrew_engine.debate.upkeep import Recapping, Seeding
from bcrew_engine.forms import json_fields
from bcrew_engine.types import Document
from standins.debates import (
    AGENTS,
    ScriptedModel,
    debate_of,
    failure,
    fresh,
    reply,
    sensibly,
    until,
)
from standins.forms import SCORES, filled, frame, sheet


def text_of(form, budget=8_000):
    prompt = form.prompt(budget)
    return f"{prompt.system}\n{prompt.shared}\n{prompt.tail}"


def answering(kind, script):
    return lambda form: script(form) if isinstance(form, kind) else sensibly(form)


async def end(stage, *events, **options):
    await stage.run(*events, **{"max_turns": 3, "opening": True} | options)
    return await stage.then(e.EndRequested())


async def test_the_decision_follows_the_summary_and_its_steps_come_in_order(stage):
    debate = await end(stage)
    assert [type(news) for news in stage.sink.news[-3:]] == [Speech, Verdict, e.DebateEnded]
    steps = [type(form) for form in stage.model.forms]
    assert steps == [Framing, *[Scoring] * 4, Foreseeing, Challenging]
    assert [it.total for it in ranking(debate.decision)] == [7.75, 6.75, 5.3]
    assert debate.decision.outlook.risks[0].mitigation == "Use sealed boxes."
    assert await stage.stored() == debate


async def test_each_agent_scores_blind_and_in_an_order_of_its_own(stage):
    stage.model.says = lambda cue: f"Product Manager, says {cue.job}{len(cue.lines)} here."
    await end(stage, reply("We have 730 euros."), reply("I really prefer the bicycle!"))
    forms = stage.model.given(Scoring)
    assert len({form.order for form in forms}) == len({form.cue.agent for form in forms}) == 4
    for form in forms:
        transcript = form.prompt(8_000).shared.partition("<transcript>")[2]
        assert "730 euros" in transcript
        assert not any(word in transcript for word in ("Manager", "Devil", "prefer", "sum_up"))
        assert "25" not in text_of(form)


async def test_those_who_time_out_are_named_and_are_not_zeros(stage):
    stage.model.fills = answering(
        Scoring, lambda form: sensibly(form) if form.cue.agent.id == "pm" else failure("timeout")
    )
    decision = (await end(stage)).decision
    assert [it.name for it in decision.missing] == ["Facilitator", "Devil's Advocate", "Tech Lead"]
    assert (ranking(decision)[0].total, decision.challenge.name) == (7.75, "Product Manager")


@pytest.mark.parametrize("hole", [None, "", "high", 11, -1, float("nan"), True])
async def test_a_sheet_with_a_hole_is_left_out_whole(stage, hole):
    holed = SCORES | {"Buy a van": [3, hole, 9, 6, 6, 4]}
    stage.model.fills = answering(
        Scoring, lambda form: sheet(text_of(form), holed if form.cue.agent.id == "pm" else SCORES)
    )
    decision = (await end(stage)).decision
    assert ([it.name for it in decision.missing], len(decision.sheets)) == (["Product Manager"], 3)


async def test_without_a_devil_the_agent_that_scored_the_leader_lowest_argues_against_it(stage):
    cool = SCORES | {"Pilot one street": [8, 8, 8, 5, 8, 5]}
    stage.model.fills = answering(
        Scoring, lambda form: sheet(text_of(form), cool if form.cue.agent.id == "pm" else SCORES)
    )
    crew = tuple(AGENTS[agent] for agent in ("facilitator", "tech", "pm"))
    assert (await end(stage, crew=crew)).decision.challenge.name == "Product Manager"
    assert (await end(stage)).decision.challenge.name == "Devil's Advocate"


@pytest.mark.parametrize(
    ("kind", "answer", "cause"),
    [
        (Framing, frame(["", ""]) | {"no_choice": "It was a greeting."}, "no_choice"),
        (Framing, frame(["Go!", "go"]), "no_choice"),
        (Framing, frame(["", " "]), "no_options"),
        (Framing, {"options": "some", "criteria": 7}, "no_options"),
        (Framing, frame() | {"criteria": [{"name": "Cost"}]}, "no_options"),
        (Framing, failure("no_credit"), "no_options"),
        (Scoring, failure("timeout"), "no_scores"),
    ],
)
async def test_there_is_never_a_made_up_matrix(stage, kind, answer, cause):
    stage.model.fills = answering(kind, lambda form: answer)
    debate = await end(stage)
    assert (debate.phase, debate.decision, debate.verdict.outcome.cause) == ("ended", None, cause)
    assert not debate.summary.by_code
    assert "has not withdrawn this objection" in as_markdown(debate)


async def test_a_debate_in_which_nobody_spoke_costs_no_decision(stage):
    debate = await stage.run(e.EndRequested())
    assert (debate.verdict.outcome.cause, stage.model.forms) == ("no_debate", [])


async def test_ending_again_retries_only_a_decision_that_a_failure_spoilt(stage):
    stage.model.fills = answering(Foreseeing, lambda form: failure("refused"))
    assert (await end(stage)).decision.outlook is None
    stage.model.fills = sensibly
    assert (await stage.then(e.EndRequested())).decision.outlook
    calls = stage.model.calls
    await stage.then(e.EndRequested())
    assert (stage.model.calls, len(stage.model.asked("sum_up"))) == (calls, 1)


async def test_a_reply_during_the_scoring_of_a_quiet_ending_is_answered_first(stage):
    stage.model.scores = lambda cue: 0
    stage.model.fills = answering(Scoring, lambda form: asyncio.Event().wait())
    running = await stage.start(opening=True)
    await until(lambda: stage.model.given(Scoring))
    stage.model.fills = sensibly
    await stage.human(reply("It must work in snow.", addressee="pm"))
    assert (await running).decision
    assert len(stage.sink.of(Verdict)) == 1
    assert "snow" in text_of(stage.model.given(Scoring)[-1])


async def test_a_spent_budget_pays_for_no_decision(stage):
    stage.tuning["allowance"] = Allowance(300)
    debate = await end(stage)
    assert (debate.verdict.outcome.cause, debate.tokens) == ("budget", 400)


async def test_weights_for_a_decision_that_has_been_replaced_change_nothing(stage):
    before = (await end(stage)).decision
    assert (await stage.then(e.DecisionWeighed(weights={"Other": 100}))).decision == before


@given(st.integers(0, 10**6))
def test_any_answer_that_fits_the_schemas_makes_a_whole_decision(seed):
    rng, model = Random(seed), ScriptedModel()
    model.fills = lambda form: filled(form.prompt(8_000).schema, rng)
    decision = asyncio.run(decide(debate_of("pm"), Caller(lambda agent: model), rng))
    assert isinstance(decision, Decision)
    assert (decision.missing, len(decision.sheets)) == ((), 4)
    assert 2 <= len(decision.options) <= 5
    assert sum(criterion.weight for criterion in decision.criteria) == pytest.approx(100)
    assert decision.outlook
    assert decision.challenge


@pytest.mark.parametrize(
    "reply",
    ['{"A": 1}', 'Sure!\n```json\n{"a": 1}\n```\nOr {b}?', '<think>{"a": 2}</think>{"a": 1}'],
)
def test_an_untidy_form_is_read(reply):
    assert json_fields(reply) == {"a": 1}


@pytest.mark.parametrize("budget", [1_000, 4_000, 8_000])
@pytest.mark.parametrize("word", ["word", "자전거"])
async def test_every_form_fits_and_has_the_topic_the_constraint_and_the_language(
    stage, budget, word
):
    stage.model.says = lambda cue: " ".join(f"{word} {fresh()}" for _ in range(20))
    long = [f"{name} {f'{word} ' * 30}" for name in "ABCDE"]
    stage.model.fills = lambda form: (
        frame(long, {f"{name} {word * 20}": 1 for name in "UVWXYZ"})
        if isinstance(form, Framing)
        else filled(form.prompt(8_000).schema)
    )
    topic = "¿Abro una panadería sin gluten en Lugo?"
    notes = Document(name="notes.md", text=f"{word} " * 9_000)
    await end(stage, reply("Budget is 730 euros"), max_turns=40, topic=topic, documents=[notes])
    kinds = {Seeding, Recapping, Framing, Scoring, Foreseeing, Challenging}
    assert {type(form) for form in stage.model.forms} == kinds
    for form in stage.model.forms:
        prompt = form.prompt(budget)
        assert prompt.tokens <= budget, type(form)
        assert topic in prompt.shared
        assert f'the language of the topic ("{topic}")' in prompt.tail
        assert "730 euros" in prompt.shared or isinstance(form, Recapping), type(form)


async def test_a_failure_at_a_later_ending_leaves_the_decision_that_there_was(stage):
    before = (await end(stage)).decision
    stage.model.fills = lambda form: failure("no_credit")
    await stage.human(reply("We sold the van."))
    debate = await stage.then(e.EndRequested())
    assert (debate.decision, stage.sink.of(Verdict)[-1].standing) == (before, before)
    stage.model.fills = sensibly
    assert (await stage.then(e.EndRequested())).verdict.summary == debate.summary


async def test_thanks_and_small_talk_do_not_redo_a_decision(stage):
    await end(stage)
    calls = stage.model.calls
    for said in (reply("Thanks all!"), reply("// lunch?", manner="aside")):
        await stage.human(said)
    await stage.then(e.EndRequested())
    assert stage.model.calls == calls
