"""What each model and server is sent, and what happens when it refuses a part."""

import asyncio
from dataclasses import replace

import pytest

from bcrew_engine.debate.prompts import speech_prompt
from bcrew_engine.debate.upkeep import Recapping
from bcrew_engine.model import Line
from standins.models import Raw, Refusal, Reply, bid
from standins.models_stage import CUE, failure, stage


def thinking(body):
    effort = body.get("reasoning_effort") or body.get("output_config", {}).get("effort")
    return effort or body.get("thinking", {}).get("type")


def limit(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


@pytest.mark.parametrize(
    ("model", "setting", "has_room"),
    [
        ("openai", "none", False),
        ("openai:gpt-6.2-sol", "low", True),
        ("anthropic", "between_tools", False),
        ("anthropic:claude-haiku-5-5", "disabled", False),
        ("anthropic:claude-sonnet-5-6", "low", True),
        ("google", "minimal", True),
        ("ollama", "none", False),
    ],
)
async def test_thinking_is_off_or_has_room(model, setting, has_room):
    async with stage(model, "Hello.") as on:
        await on.speak()
    assert on.statuses == [200]
    assert (thinking(on.body), limit(on.body) > 1_000) == (setting, has_room)


@pytest.mark.parametrize(
    ("provider", "takes", "tried"),
    [
        ("openai", "low", ["none", "low"]),
        ("openai", None, ["none", "low", None]),
        ("anthropic", "low", ["disabled", "between_tools", "low"]),
    ],
)
async def test_a_new_model_gets_the_least_thinking_that_it_takes(provider, takes, tried):
    def script(request):
        return "Hello." if thinking(request.body) == takes else Refusal(400, "Bad thinking effort.")

    async with stage(f"{provider}:next-year", script) as on:
        await on.speak()
        await on.speak()
    assert [thinking(request.body) for request in on.server.requests] == [*tried, takes]


@pytest.mark.parametrize(
    "reply", [Reply(finish="length"), Reply("<think>Hm" * 400, finish="length")], ids=["hid", "tag"]
)
async def test_a_model_that_thinks_anyway_has_room_next_time(reply):
    replies = iter([reply, "Hello."])
    async with stage("openai:qwen", lambda _: next(replies), official=False) as on:
        await failure(on.speak())
        await on.speak()
    assert [limit(request.body) for request in on.server.requests] == [1_000, 5_000]


marks = pytest.mark.parametrize(
    ("provider", "mark"), [("openai", "prompt_cache_breakpoint"), ("anthropic", "cache_control")]
)


@marks
async def test_a_later_speech_begins_with_the_blocks_that_an_earlier_one_stored(provider, mark):
    later = replace(CUE, lines=(*CUE.lines, Line("PM", "Two\n\nparagraphs."), Line("Ana", "")))
    async with stage(provider, "Hello.") as on:
        await on.speak()
        await on.speak(later)
    first, second = (request.body["messages"][-1]["content"] for request in on.server.requests)
    stored = [block["text"] for block in first[:-1]]
    assert [block["text"] for block in second[: len(stored)]] == stored
    assert (mark in second[len(stored) - 1]) == (provider == "openai")
    prompt = speech_prompt(later, 8_000)
    assert "".join(block["text"] for block in second) == f"{prompt.shared}\n\n{prompt.tail}"


@marks
async def test_what_no_later_call_repeats_does_not_pay_to_be_stored(provider, mark):
    async with stage(provider, '{"score": 40, "recap": "Rain."}') as on:
        await on.bid()
        await on.speak(replace(CUE, job="sum_up"))
        await on.model.fill(Recapping(CUE), on.usage)
    assert not any(mark in str(request.body) for request in on.server.requests)


@marks
async def test_refused_marks_are_dropped_once(provider, mark):
    async with stage(provider, "Hello.", unknown_fields=[mark]) as on:
        assert [await on.speak(), await on.speak()] == ["Hello."] * 2
    assert on.statuses == [400, 200, 200]


@marks
async def test_the_file_and_the_transcript_are_marked_for_the_cache(provider, mark):
    async with stage(provider, "Hello.") as on:
        await on.speak()
    [system] = on.body.get("system") or on.body["messages"][0]["content"]
    *_, shared, tail = on.body["messages"][-1]["content"]
    assert shared["text"].endswith(CUE.lines[-1].text)
    assert [mark in part for part in (system, shared, tail)] == [True, True, False]
    assert on.body.get("prompt_cache_key") == (CUE.debate_id if provider == "openai" else None)


@pytest.mark.parametrize(
    ("model", "official", "extra"),
    [
        ("openai:llama", False, set()),
        ("google", True, {"reasoning_effort"}),
        ("ollama", True, {"reasoning_effort"}),
    ],
)
async def test_other_servers_get_no_field_that_only_openai_takes(model, official, extra):
    async with stage(model, "Hello.", official=official) as on:
        await on.speak()
    assert on.body.keys() == {"model", "messages", "stream", "stream_options", "max_tokens"} | extra
    assert all(isinstance(message["content"], str) for message in on.body["messages"])


@pytest.mark.parametrize(
    ("provider", "field"),
    [
        ("openai", "response_format"),
        ("openai", "stream_options"),
        ("openai", "prompt_cache_key"),
        ("anthropic", "output_config"),
    ],
)
async def test_only_the_refused_field_is_dropped_and_only_once(provider, field):
    async with stage(provider, bid(40), unknown_fields=[field]) as on:
        assert [(await on.bid()).score for _ in range(2)] == [40, 40]
    assert on.statuses == [400, 200, 200]
    assert len(on.server.requests[0].body) - len(on.body) <= 1
    assert len(on.usage) == 2


async def test_parallel_bids_all_recover():
    async with stage("openai", bid(40), unknown_fields=["reasoning_effort", "strict"]) as on:
        bids = await asyncio.gather(*(on.bid() for _ in range(4)))
        asked = len(on.statuses)
        await on.bid()
    assert [each.score for each in bids] == [40] * 4
    assert on.statuses[asked:] == [200]


async def test_a_proxy_for_openai_gets_its_own_name_for_the_limit():
    async with stage("openai", "Hello.", official=False) as on:
        await on.speak()
        await on.speak()
    assert on.statuses == [400, 200, 200]
    assert on.body["max_completion_tokens"] == 1_000


@pytest.mark.parametrize(
    "refusal",
    [Raw('[{"error": {"message": "Invalid argument."}}]', 400), Refusal(500, "Bad json_schema")],
)
async def test_a_schema_is_the_first_suspect(refusal):
    def script(request):
        return refusal if "response_format" in request.body else "Score: 85/100"

    async with stage("google", script) as on:
        assert (await on.bid()).score == 85
    assert on.statuses == [refusal.status, 200]
    assert "stream_options" in on.body


async def test_one_reply_in_prose_does_not_cost_later_calls_their_schema():
    async with stage("anthropic", "Score: 40") as on:
        assert [(await on.bid()).score for _ in range(2)] == [40, 40]
    assert ["output_config" in request.body for request in on.server.requests] == [True, True]


async def test_a_rejection_of_something_else_costs_no_feature():
    answers = iter([Refusal(400, "No.")] * 3 + [bid(40)])
    async with stage("openai", lambda _: next(answers)) as on:
        fault = (await failure(on.bid())).fault
        await on.bid()
    assert (fault.cause, fault.detail) == ("refused", "No.")
    assert on.body == on.server.requests[0].body


async def test_a_speech_does_not_make_bids_lose_their_schema():
    async with stage("ollama", bid(40)) as on:
        await on.speak()
        await on.bid()
    assert "response_format" in on.body
