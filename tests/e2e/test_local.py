import pytest

from standins.bcrew import running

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
    later = bcrew.events[bcrew.events.index(bcrew.of("human")[0]) :]
    answer = next(event for event in later if event["type"] == "turn")
    assert answer["speaker"] == "pm"
    speeches = [turn["text"] for turn in bcrew.of("turn")]
    assert len(set(speeches)) == len(speeches) >= 3
    summary = bcrew.events[-1]["summary"]
    assert summary not in speeches
    assert len(summary.split()) > 5
    assert "could not sum up" not in summary
