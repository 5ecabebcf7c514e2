"""A debate from its opening to each way of stopping."""

import asyncio

import pytest

from bcrew_engine.budget import Allowance
from bcrew_engine.debate import events as e
from bcrew_engine.debate.state import Speech
from bcrew_engine.types import Bid
from standins.debates import AGENTS, fresh, reply, speakers, until


def stopped(debate):
    return debate.phase, debate.reason


async def test_openings_are_blind_and_count_as_turns(stage):
    debate = await stage.run(opening=True, max_turns=4)
    assert speakers(debate)[:3] == ["devil", "tech", "pm"]
    assert [call.lines for call in stage.model.asked("open")] == [(), (), ()]
    [fourth] = stage.model.asked("speak")
    assert [line.text for line in fourth.lines] == [said.text for said in debate.messages[:3]]
    assert stopped(debate) == ("paused", "turn_limit")


async def test_no_opening_is_written_beyond_the_turns(stage):
    await stage.run(opening=True, max_turns=2)
    assert [call.agent.id for call in stage.model.turn_calls] == ["devil", "tech"]


async def test_a_late_opening_sees_the_human_but_no_agent(stage):
    await stage.run(opening=True, max_turns=1)
    await stage.then(reply("Only 730 euros."))
    assert [line.text for line in stage.model.asked("open")[-1].lines] == ["Only 730 euros."]


async def test_bids_are_made_in_parallel(stage):
    everyone = asyncio.Barrier(4)

    async def scores(call):
        await everyone.wait()
        return {"tech": 70}.get(call.agent.id, 30)

    stage.model.scores = scores
    [speech] = (await stage.run(max_turns=1)).messages
    assert speech.agent.id == "tech"
    assert [bid.score for bid in speech.bids] == [30, 30, 70, 30]


async def test_continue_grants_as_many_turns_again_however_often_it_is_clicked(stage):
    await stage.run(max_turns=4)
    await stage.human(e.ContinueRequested())
    debate = await stage.then(e.ContinueRequested())
    assert (debate.turns_taken, *stopped(debate)) == (8, "paused", "turn_limit")


@pytest.mark.parametrize(("max_turns", "granted"), [(5, 3), (2, 2)])
async def test_a_reply_wakes_a_paused_debate_for_three_turns(stage, max_turns, granted):
    await stage.run(max_turns=max_turns)
    assert (await stage.then(reply())).turns_taken == max_turns + granted


async def test_an_addressed_agent_answers_without_bids(stage):
    debate = await stage.run(reply("pm, well?", addressee="pm"), max_turns=1)
    assert speakers(debate) == ["user", "pm"]
    assert [call.job for call in stage.model.turn_calls] == ["answer"]


async def test_no_bid_above_20_ends_with_a_summary(stage):
    stage.model.scores = lambda call: 20
    debate = await stage.run(opening=True)
    assert stopped(debate) == ("ended", "quiet")
    assert debate.messages[-1] == debate.summary
    assert (debate.summary.agent.id, debate.turns_taken) == ("facilitator", 3)


async def test_a_reply_after_a_quiet_ending_brings_a_second_summary_only_with_a_new_speech(stage):
    stage.model.scores = lambda call: 0
    await stage.run(opening=True)
    debate = await stage.then(reply("Thanks."))
    assert (stopped(debate), len(stage.model.asked("sum_up"))) == (("ended", "quiet"), 1)
    await stage.then(reply("tech, one more thing", addressee="tech"))
    assert len(stage.model.asked("sum_up")) == 2


async def test_an_unanswered_question_pauses_and_is_repeated(stage):
    stage.model.scores = lambda call: 0
    stage.model.says = lambda call: "User, how far is it?" if call.agent.id == "tech" else fresh()
    assert stopped(await stage.run(opening=True)) == ("paused", "question")
    assert stage.publisher.news[-1].detail == "User, how far is it?"


async def test_the_facilitator_proposes_to_end(stage):
    concluding = Bid(agent="facilitator", score=85, move="conclude")
    stage.model.scores = lambda call: concluding if call.agent.facilitates else 50
    assert stopped(await stage.run(opening=True)) == ("paused", "facilitator")


async def test_a_loop_of_thanks_goes_quiet_by_itself(stage):
    stage.model.scores = lambda call: Bid(agent=call.agent.id, score=95, point="Thank them")
    stage.model.says = lambda call: "Thank you, great point!"
    debate = await stage.run(reply("Thanks, that settles it."), max_turns=50)
    assert stopped(debate) == ("ended", "quiet")
    assert debate.turns_taken <= 4


async def test_a_spent_budget_pauses_and_pays_for_one_more_summary(stage):
    stage.options["allowance"] = Allowance(1_000)
    debate = await stage.run(max_turns=50)
    assert (stopped(debate), debate.tokens) == (("paused", "budget"), 1_000)
    assert stopped(await stage.then(e.ContinueRequested())) == ("paused", "budget")
    assert not (await stage.then(e.EndRequested())).summary.by_code
    await stage.human(reply())
    assert (await stage.then(e.EndRequested())).summary.by_code
    assert (await stage.stored()).tokens == 1_100


@pytest.mark.parametrize("stop", [e.PauseRequested, e.EndRequested])
async def test_after_a_humans_own_stop_only_continue_or_ask_starts_the_crew(stage, stop):
    await stage.run(max_turns=1)
    await stage.then(stop())
    debate = await stage.then(reply("Kept."))
    assert (debate.turns_taken, debate.messages[-1].text) == (1, "Kept.")
    assert speakers(await stage.then(reply(addressee="pm", manner="ask")))[-1] == "pm"
    await stage.then(stop())
    assert (await stage.then(e.ContinueRequested())).turns_taken == 3


async def test_an_aside_starts_nothing_and_is_read_later(stage):
    await stage.run(max_turns=1)
    assert (await stage.then(reply("// lunch?", manner="aside"))).turns_taken == 1
    await stage.then(e.ContinueRequested())
    assert stage.model.asked("speak")[-1].lines[-1].text == "// lunch?"


async def test_ending_twice_sums_up_once(stage):
    await stage.run(max_turns=1)
    await stage.then(e.EndRequested())
    await stage.then(e.EndRequested())
    assert [end.summed_up for end in stage.publisher.of(e.DebateEnded)] == [True, False]
    assert len(stage.model.asked("sum_up")) == 1


async def test_an_agent_removed_in_mid_draft_never_speaks(stage):
    stage.model.scores = lambda call: {"devil": 90, "pm": 50}.get(call.agent.id, 0)
    stage.model.says = lambda call: [asyncio.Event()] if call.agent.id == "devil" else fresh()
    running = await stage.start(max_turns=1)
    await until(lambda: stage.model.asked("speak"))
    await stage.human(e.AgentLeft(agent=AGENTS["devil"]))
    assert speakers(await running) == ["pm"]


async def test_what_was_shown_is_what_is_stored(stage):
    debate = await stage.run(opening=True, max_turns=6)
    assert await stage.stored() == debate
    assert stage.publisher.of(Speech) == list(debate.messages)
    assert await stage.store.sessions(busy=True) == {}


async def test_a_pause_after_the_end_only_holds_replies(stage):
    stage.model.scores = lambda call: 0
    await stage.run()
    await stage.then(e.PauseRequested())
    debate = await stage.then(reply())
    assert (debate.phase, debate.turns_taken) == ("ended", 0)
