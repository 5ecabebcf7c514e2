import asyncio

import pytest

from bcrew_engine.debate import events as e
from bcrew_engine.debate.state import AgentFailure, Retraction
from standins.debates import AGENTS, ScriptedModel, failure, fresh, reply, speakers, until


def broken(cause, name="test:broken"):
    model = ScriptedModel(name)
    model.scores = model.says = lambda call: failure(cause, name)
    return model


@pytest.mark.parametrize(
    ("cause", "calls"),
    [("busy", 4), ("unreachable", 4), ("invalid", 2), ("timeout", 1), ("bad_key", 1)],
)
async def test_a_failed_call_is_retried_by_its_kind_and_the_others_go_on(stage, cause, calls):
    stage.understudies["devil"] = devil = broken(cause)
    debate = await stage.run(max_turns=1)
    assert (len(devil.turn_calls), debate.turns_taken) == (calls, 1)
    [notice] = stage.publisher.of(AgentFailure)
    assert (notice.agents, notice.fault.cause) == ((AGENTS["devil"],), cause)


async def test_a_very_long_retry_after_is_not_waited_for(stage):
    stage.model.scores = lambda call: failure("busy", retry_after_s=3_600)
    assert (await stage.run()).reason == "provider"


@pytest.mark.parametrize("cause", ["bad_key", "no_credit", "unknown_model", "invalid", "timeout"])
@pytest.mark.parametrize("opening", [True, False])
async def test_when_every_call_fails_it_pauses_with_the_cause_and_can_go_on(stage, cause, opening):
    stage.model = broken(cause)
    debate = await stage.run(opening=opening, max_turns=3)
    assert (debate.phase, debate.reason, debate.messages) == ("paused", "provider", ())
    assert stage.publisher.news[-1].fault.cause == debate.fault.cause == cause
    stage.model = ScriptedModel()
    debate = await stage.then(e.ContinueRequested())
    assert [said.kind for said in debate.messages] == ["opening" if opening else "turn"] * 3


async def test_speeches_that_all_fail_are_not_taken_for_a_quiet_room(stage):
    stage.model.says = lambda call: failure("timeout")
    assert (await stage.run()).reason == "provider"


async def test_a_lasting_fault_benches_everyone_on_that_model_and_few_are_asked_about(stage):
    stage.understudies = dict.fromkeys(["devil", "tech"], broken("no_credit"))
    assert (await stage.run(opening=True)).reason == "few_agents"
    debate = await stage.then(e.ContinueRequested())
    assert (speakers(debate)[0], debate.reason) == ("pm", "quiet")
    assert len(stage.publisher.of(e.DebatePaused)) == 1


async def test_three_failures_running_bench_an_agent_until_a_human_writes(stage):
    stage.understudies["devil"] = devil = broken("timeout")
    await stage.run(max_turns=6)
    assert [notice.benched for notice in stage.publisher.of(AgentFailure)] == [False, False, True]
    stage.understudies.clear()
    assert len(devil.turn_calls) == 3
    assert "devil" in speakers(await stage.then(reply()))


async def test_a_speech_that_breaks_off_is_taken_back_and_tried_once_more(stage):
    go_on = asyncio.Event()
    scripts = iter([["Half of", go_on, failure("invalid")], "All of it."])
    stage.model.says = lambda call: next(scripts)
    running = await stage.start(max_turns=1)
    await until(lambda: stage.publisher.frames)
    go_on.set()
    assert [said.text for said in (await running).messages] == ["All of it."]
    assert isinstance(stage.publisher.news[0], Retraction)


async def test_reasoning_alone_is_never_a_blank_speech(stage):
    stage.model.scores = lambda call: {"devil": 90, "pm": 50}.get(call.agent.id, 0)
    stage.model.says = lambda call: "<think>hm</think>" if call.agent.id == "devil" else fresh()
    assert speakers(await stage.run(max_turns=1)) == ["pm"]


async def test_a_failed_summary_is_replaced_by_a_plain_one_and_tried_again_later(stage):
    [said] = (await stage.run(max_turns=1)).messages
    stage.model = broken("bad_key")
    debate = await stage.then(e.EndRequested())
    assert (debate.phase, debate.summary.by_code) == ("ended", True)
    assert debate.summary.text == f"- {said.agent.name}: {said.text}"
    assert stage.publisher.of(AgentFailure)[0].fault.cause == "bad_key"
    stage.model = ScriptedModel()
    assert not (await stage.then(e.EndRequested())).summary.by_code


async def test_bids_that_fail_beside_the_facilitators_are_not_taken_for_a_quiet_room(stage):
    stage.model.scores = lambda call: 5 if call.agent.facilitates else failure("timeout")
    assert (await stage.run(opening=True)).reason == "few_agents"
