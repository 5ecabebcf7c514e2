"""The smallest real model. Its words vary, so these check only what the code guarantees."""

import asyncio
from contextlib import aclosing
from typing import Annotated

import pytest
from pydantic import Field

from bcrew_adapters.llm.local.llm import LocalLLM
from bcrew_engine.llm import Request, user_message
from bcrew_engine.structured import Schema
from standins.debates import Tally

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRANSCRIPT = "Topic: should a bakery deliver by bicycle?\nAnn: Rain will soak every loaf by noon.\n"


class Bid(Schema):
    score: Annotated[int, Field(ge=0, le=100)]
    point: Annotated[str, Field(max_length=40)]


@pytest.fixture
async def model():
    llm = LocalLLM(SMALLEST, context_tokens=None, timeout_s=None, compact=None)
    async with aclosing(llm):
        yield llm


def request(task, max_output_tokens):
    return Request("You are in a debate.", user_message(TRANSCRIPT, task), max_output_tokens)


async def test_a_bounded_schema_is_filled_in_even_if_the_prompt_does_not_ask_for_json(model):
    for task in ("Hello.", "Write a poem.", "What do you think?"):
        bid = await model.parse(request(task, 80), Bid, Tally())
        assert 0 <= bid.score <= 100


async def test_a_cancelled_speech_is_metered_frees_the_model_and_leaves_its_prompt_cached(model):
    usages, pieces, speaking = Tally(), [], asyncio.Event()

    async def listen():
        async for piece in model.stream(request("Write a long essay on this.", 3_000), usages):
            pieces.append(piece)
            if len(pieces) == 2:
                speaking.set()

    speech = asyncio.create_task(listen())
    await speaking.wait()
    speech.cancel()
    await model.parse(request("How much do you want to speak?", 80), Bid, usages)
    assert speech.cancelled()
    assert [usage.estimated for usage in usages] == [True, False]
    assert usages[1].cached_tokens > 30
