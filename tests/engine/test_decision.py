"""From the summary to the decision, through the runner."""

import asyncio
from random import Random

import pytest

from bcrew.export.markdown import as_markdown
from bcrew_engine.answer.matrix import ranking
from bcrew_engine.answer.record import Decision
from bcrew_engine.answer.schemas import (
    ChallengeReply,
    FrameReply,
    NotesReply,
    OutlookReply,
    ScoresReply,
)
from bcrew_engine.budget import Allowance
from bcrew_engine.debate import events as e
from bcrew_engine.debate.schemas import LedgerReply, RecapReply, SharedReading
from bcrew_engine.debate.state import Verdict
from bcrew_engine.llm import Profile
from bcrew_engine.structured import json_schema, parse_reply
from bcrew_engine.types import Document
from standins.debates import (
    ScriptedModel,
    failure,
    fresh,
    read,
    reply,
    sensibly,
    until,
)
from standins.replies import ANSWER, OUTLOOK, SCORES, filled, frame, sheet


def answering(kind, script):
    return lambda call: script(call) if call.asks_for(kind) else sensibly(call)


async def end(stage, *events, **options):
    await stage.run(*events, **{"max_turns": 3, "opening": True} | options)
    return await stage.then(e.EndRequested())


async def test_the_decision_follows_the_answer_and_is_stored(stage):
    debate = await end(stage)
    assert [type(news) for news in stage.publisher.news[-2:]] == [Verdict, e.DebateEnded]
    assert ANSWER in stage.model.given(FrameReply)[0].text
    assert ANSWER in stage.model.given(OutlookReply)[0].text
    assert not any(ANSWER in call.text for call in stage.model.given(ScoresReply))
    assert [it.total for it in ranking(debate.decision)] == [7.75, 6.75, 5.3]
    assert debate.decision.outlook.risks[0].mitigation == "Use sealed boxes."
    assert await stage.stored() == debate


async def test_each_agent_scores_blind_and_in_an_order_of_its_own(stage):
    stage.model.says = lambda call: f"Product Manager, says {call.job}{len(call.lines)} here."
    liking = read("I love bicycles. It rains here.", preferences=["I love bicycles."])
    await end(stage, reply("We have 730 euros."), liking, read("lol that deck", intent="chatter"))
    forms = stage.model.given(ScoresReply)
    assert (
        len({str(sheet(call.text)) for call in forms}) == len({call.agent for call in forms}) == 4
    )
    for call in forms:
        transcript = str(call.lines)
        assert "730 euros" in transcript
        assert "It rains here." in transcript
        assert not any(word in transcript for word in ("Manager", "Devil", "love", "lol", "sum_up"))
        assert "25" not in call.text


async def test_a_preference_inside_a_very_long_reply_is_kept_from_the_scorers(stage):
    await end(stage, read(f"I love vans. {fresh() * 300}", preferences=["I love vans."]))
    assert ["I love vans" in call.text for call in stage.model.given(ScoresReply)] == [False] * 4


async def test_a_reply_that_comes_during_the_scoring_is_not_recorded_as_heard(stage):
    async def interrupted(call):
        if call.agent.id == "pm":
            await stage.human(reply("Bicycles are banned here."))
            await until(lambda: stage.event_log.debate.replies)
        return sensibly(call)

    stage.model.fills = answering(ScoresReply, interrupted)
    assert "The debate went on after this record was made" in as_markdown(await end(stage))


async def test_those_who_time_out_are_named_and_are_not_zeros(stage):
    stage.model.fills = answering(
        ScoresReply, lambda call: sensibly(call) if call.agent.id == "pm" else failure("timeout")
    )
    decision = (await end(stage)).decision
    assert [it.name for it in decision.missing] == ["Facilitator", "Devil's Advocate", "Tech Lead"]
    assert (ranking(decision)[0].total, decision.challenge.name) == (7.75, "Devil's Advocate")


@pytest.mark.parametrize("hole", [None, "", "high", 11, -1, float("nan"), True])
async def test_a_sheet_with_a_hole_is_left_out_whole(stage, hole):
    holed = SCORES | {"Buy a van": [3, hole, 9, 6, 6, 4]}
    stage.model.fills = answering(
        ScoresReply, lambda call: sheet(call.text, holed if call.agent.id == "pm" else SCORES)
    )
    decision = (await end(stage)).decision
    assert ([it.name for it in decision.missing], len(decision.sheets)) == (["Product Manager"], 3)


async def test_new_weights_are_whole_numbers_that_add_up_to_100(stage):
    weights = dict.fromkeys("UVWXYZ", 1)
    stage.model.fills = answering(FrameReply, lambda call: frame(weights=weights))
    criteria = (await end(stage)).decision.criteria
    assert [it.weight for it in criteria] == [17, 17, 17, 17, 16, 16]


@pytest.mark.parametrize("departs", [False, True])
async def test_the_record_says_why_if_the_answers_choice_is_outscored(stage, departs):
    options = list(SCORES)[::-1] if departs else list(SCORES)
    replies = {FrameReply: frame(options), OutlookReply: OUTLOOK | {"departure": "It is safe."}}
    stage.model.fills = lambda call: (
        next((reply for kind, reply in replies.items() if call.asks_for(kind)), None)
        or sensibly(call)
    )
    decision = (await end(stage)).decision
    assert decision.options[decision.written_for].name == options[0]
    assert ranking(decision)[0].name == "Pilot one street"
    assert decision.departure == ("It is safe." if departs else "")


@pytest.mark.parametrize(
    ("kind", "answer", "cause"),
    [
        (FrameReply, frame(["", ""]) | {"no_choice": "It was a greeting."}, "no_choice"),
        (FrameReply, frame(["Go!", "go"]), "no_choice"),
        (FrameReply, frame(["", " "]), "no_options"),
        (FrameReply, {"options": "some", "criteria": 7}, "no_options"),
        (FrameReply, frame() | {"criteria": [{"name": "Cost"}]}, "no_options"),
        (FrameReply, failure("no_credit"), "no_options"),
        (ScoresReply, failure("timeout"), "no_scores"),
    ],
)
async def test_there_is_never_a_made_up_matrix(stage, kind, answer, cause):
    stage.model.fills = answering(kind, lambda call: answer)
    debate = await end(stage)
    assert (debate.phase, debate.decision, debate.verdict.outcome.cause) == ("ended", None, cause)
    assert not debate.summary.by_code
    assert debate.answer.text == ANSWER


async def test_ending_again_retries_only_a_decision_that_a_failure_spoilt(stage):
    stage.model.fills = answering(OutlookReply, lambda call: failure("refused"))
    assert (await end(stage)).decision.outlook is None
    stage.model.fills = sensibly
    assert (await stage.then(e.EndRequested())).decision.outlook
    calls = stage.model.calls
    await stage.then(e.EndRequested())
    assert (stage.model.calls, len(stage.model.asked("sum_up"))) == (calls, 1)
    assert len(stage.model.drafts) == 2


async def test_a_reply_during_the_scoring_of_a_quiet_ending_is_answered_first(stage):
    stage.model.scores = lambda call: 0
    stage.model.fills = answering(ScoresReply, lambda call: asyncio.Event().wait())
    running = await stage.start(opening=True)
    await until(lambda: stage.model.given(ScoresReply))
    stage.model.fills = sensibly
    await stage.human(reply("It must work in snow.", addressee="pm"))
    assert (await running).decision
    assert len(stage.publisher.of(Verdict)) == 1
    assert "snow" in stage.model.given(ScoresReply)[-1].text


async def test_a_spent_budget_pays_for_no_decision(stage):
    stage.options["allowance"] = Allowance(300)
    debate = await end(stage)
    assert (debate.verdict.outcome.cause, debate.tokens) == ("budget", 400)


async def test_weights_for_a_decision_that_has_been_replaced_change_nothing(stage):
    before = (await end(stage)).decision
    assert (await stage.then(e.DecisionWeighed(weights={"Other": 100}))).decision == before


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("seed", range(10))
async def test_any_reply_that_fills_the_schemas_makes_a_whole_decision(stage, seed, compact):
    rng, stage.model.profile = Random(seed), Profile(8_000, compact=compact)
    stage.model.fills = lambda call: filled(json_schema(call.schema), rng)
    decision = (await end(stage, max_turns=1)).decision
    assert isinstance(decision, Decision)
    assert (decision.missing, len(decision.sheets)) == ((), 4)
    assert 2 <= len(decision.options) <= 5
    assert sum(criterion.weight for criterion in decision.criteria) == pytest.approx(100)
    assert decision.outlook
    assert bool(decision.challenge) is not compact


@pytest.mark.parametrize(
    "text",
    [
        '{"Failure": "a"}',
        'Sure!\n```json\n{"failure": "a", "test": null}\n```\nOr {b}?',
        '<think>{"failure": "b"}</think>{"failure": "a"}',
    ],
)
def test_an_untidy_structured_reply_is_read(text):
    assert parse_reply(text, ChallengeReply) == ChallengeReply(failure="a")


@pytest.mark.parametrize("budget", [1_500, 8_000])
@pytest.mark.parametrize("word", ["word", "자전거"])
async def test_every_structured_call_fits_and_has_the_topic_and_the_constraint(stage, budget, word):
    stage.model.profile = Profile(budget)
    stage.model.says = lambda call: " ".join(f"{word} {fresh()}" for _ in range(20))
    long = [f"{name} {f'{word} ' * 30}" for name in "ABCDE"]
    stage.model.fills = lambda call: (
        frame(long, {f"{name} {word * 20}": 1 for name in "UVWXYZ"})
        if call.asks_for(FrameReply)
        else filled(json_schema(call.schema))
    )
    topic = "¿Abro una panadería sin gluten en Lugo?"
    notes = Document(name="notes.md", text=f"{word} " * 9_000)
    await end(stage, reply("Budget is 730 euros"), max_turns=30, topic=topic, documents=[notes])
    kinds = {
        NotesReply,
        LedgerReply,
        RecapReply,
        FrameReply,
        ScoresReply,
        OutlookReply,
        ChallengeReply,
    }
    assert all(map(stage.model.given, kinds))
    for call in stage.model.other_calls:
        assert call.request.input_tokens <= budget, call.schema
        assert f'the language of the topic ("{topic}")' in call.text
        assert "730 euros" in call.text or call.asks_for(RecapReply), call.schema


async def test_a_failure_at_a_later_ending_leaves_the_decision_that_there_was(stage):
    before = (await end(stage)).decision
    stage.model.writes = lambda call: failure("no_credit")
    await stage.human(reply("We sold the van."))
    debate = await stage.then(e.EndRequested())
    assert (debate.decision, stage.publisher.of(Verdict)[-1].standing) == (before, before)
    stage.model = ScriptedModel()
    assert (await stage.then(e.EndRequested())).verdict.summary == debate.summary


async def test_thanks_and_small_talk_do_not_redo_a_decision(stage):
    await end(stage)
    calls = stage.model.calls
    stage.model.fills = lambda call: {"intent": "chatter"}
    for said in (
        reply("Thanks all!", read="first"),
        reply("// lunch?", manner="aside", read="later"),
    ):
        await stage.human(said)
    await stage.then(e.EndRequested())
    assert stage.model.calls - calls == len(stage.model.given(SharedReading)) == 1
