"""The smallest real model. Its words vary, so these check only what the code guarantees."""

import asyncio
from contextlib import aclosing

import pytest

from bcrew_engine.model import Line
from standins.debates import Tally
from standins.local_cues import CHAIR, DEVIL, LAWYER, TECH, cue, human, local_model

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

DOUBT = Line(DEVIL.name, "Rain will soak every loaf before noon.")


@pytest.fixture
async def model():
    async with aclosing(local_model("HuggingFaceTB/SmolLM2-135M-Instruct")) as model:
        yield model


async def hear(model, cue, meter):
    return "".join([piece async for piece in model.speak(cue, meter)])


async def test_speeches_are_whole_and_share_the_transcript(model):
    usages = Tally()
    for agent in (TECH, LAWYER):
        text = await hear(model, cue("speak", agent, DOUBT), usages)
        assert text.startswith(DEVIL.name)
        assert text.rstrip('"”')[-1] in ".!?"
    assert usages[1].cached_tokens > 30


async def test_a_legal_question_raises_the_lawyers_hand(model):
    async def score(text):
        return (await model.bid(cue("bid", LAWYER, human(text)), Tally())).score

    legal = await score("If a rider is hurt, could we be sued in court?")
    assert legal > await score("Which gears and brakes should the bicycle have?")


async def test_the_summary_keeps_the_humans_constraint(model):
    text = await hear(model, cue("sum_up", CHAIR, DOUBT, human("We have $500.")), Tally())
    assert "We have $500." in text


async def test_a_cancelled_speech_is_metered_and_frees_the_model(model):
    usages, started = Tally(), asyncio.Event()

    async def listen():
        async for _ in model.speak(cue("open", DEVIL), usages):
            started.set()

    speech = asyncio.create_task(listen())
    await started.wait()
    speech.cancel()
    assert await hear(model, cue("open", TECH), usages)
    assert speech.cancelled()
    assert len(usages) == 2
