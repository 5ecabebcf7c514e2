"""One slow bidder does not hold up the room."""

import asyncio

import pytest

from bcrew_engine.debate.state import AgentFailure
from bcrew_engine.llm import Profile
from standins.debates import failure, speakers, until


@pytest.fixture
def slow(stage):
    """The devil's bids come only when the test puts them in this queue."""
    answers = asyncio.Queue()
    stage.options["grace_s"] = 0.01
    others = {"facilitator": 5, "tech": 60, "pm": 50}
    stage.model.scores = lambda call: others.get(call.agent.id) or answers.get()
    return answers


def asked(stage):
    return [call for call in stage.model.asked("bid") if call.agent.id == "devil"]


async def test_the_others_go_on_and_it_is_not_asked_twice_at_once(stage, slow):
    debate = await stage.run(max_turns=4)
    assert (speakers(debate), len(asked(stage))) == (["tech", "pm"] * 2, 1)
    assert stage.model.running == 0


@pytest.mark.parametrize("late", [95, failure("timeout")])
async def test_its_late_answer_counts_in_the_next_round(stage, slow, late):
    stage.model.says = lambda call: slow.put_nowait(late) or f"{call.agent.id} speaks first."
    debate = await stage.run(max_turns=2)
    assert speakers(debate) == ["tech", "devil" if late == 95 else "pm"]
    assert len(stage.publisher.of(AgentFailure)) == (late != 95)


async def test_the_talk_does_not_run_out_without_it(stage, slow):
    stage.model.scores = lambda call: slow.get() if call.agent.id == "devil" else 0
    running = await stage.start(max_turns=1)
    await until(lambda: asked(stage))
    await asyncio.sleep(0.1)
    slow.put_nowait(70)
    assert speakers(await running) == ["devil"]


async def test_a_model_that_takes_one_call_at_a_time_is_waited_for(stage, slow):
    stage.model.profile = Profile(8_000, parallel=False)
    running = await stage.start(max_turns=1)
    await asyncio.sleep(0.1)
    slow.put_nowait(95)
    assert speakers(await running) == ["devil"]
