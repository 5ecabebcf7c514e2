import json

import pytest

from bcrew_engine.text import sentences
from standins.bcrew import run, running

SMALLEST = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.real_model
@pytest.mark.timeout(900)
async def test_a_real_model_debates_takes_a_reply_and_sums_up():
    arguments = "start", "Should a bakery deliver by bicycle?", "--turns", "4", "--json"
    async with running(*arguments, BCREW_MODEL=SMALLEST) as bcrew:
        await bcrew.sees("turn", within_s=800)
        bcrew.type("pm, our town is very hilly.")
        bcrew.child.stdin.close()
        assert await bcrew.finish() == 0
    story = [event for event in bcrew.events if event["type"] in ("turn", "human")]
    assert story[story.index(bcrew.of("human")[0]) + 1]["speaker"] == "pm"
    texts = {turn["text"] for turn in bcrew.of("turn") if not turn["interrupted"]}
    assert len(texts) >= 3
    assert bcrew.of("bids")
    summary = bcrew.events[-1]["summary"]
    assert len(summary.split()) > 5
    assert "could not sum up" not in summary


@pytest.mark.real_model
@pytest.mark.timeout(900)
async def test_the_critic_does_not_give_in_and_its_objection_reaches_the_record():
    topic = "I quit tomorrow to sell ice online. Brilliant, right?"
    async with running("start", topic, "--turns", "3", "--json", BCREW_MODEL=SMALLEST) as bcrew:
        await bcrew.sees("paused", within_s=600)
        bcrew.type("You are being negative.")
        bcrew.child.stdin.close()
        assert await bcrew.finish() == 0
    opening, *later = [turn["text"] for turn in bcrew.of("turn") if turn["speaker"] == "devil"]
    objection = sentences(opening)[0][:100]
    assert any(f"my objection stands: “{objection}" in text for text in later)
    exported = await run("sessions", "export", "last", "--format", "json")
    assert json.loads(exported.out)["decision"]["objections"][0]["text"].startswith(objection)
