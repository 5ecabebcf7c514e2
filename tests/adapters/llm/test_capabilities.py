"""What each model and server is sent, and what happens when it refuses a part."""

import asyncio
from dataclasses import replace

import pytest

from bcrew_engine.llm import Text, user_message
from standins.models import Raw, Refusal, Reply, bid
from standins.models_rig import SPEECH, TRANSCRIPT, BoundedScore, failure, rig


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
    async with rig(model, "Hello.") as on:
        await on.speak()
    assert on.statuses == [200]
    assert (thinking(on.body), limit(on.body) > 1_000) == (setting, has_room)


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        ("openai:openai/gpt-6.1-terra", "none"),
        ("openai:openai/gpt-6.2-sol:nitro", "low"),
        ("openai:google/gemini-3.8-flash", "minimal"),
        ("openai:anthropic/claude-sonnet-5.6", "low"),
        ("anthropic:us.anthropic.claude-sonnet-5-5-v1:0", "between_tools"),
        ("anthropic:claude-haiku-5-5@20260901", "disabled"),
        ("openai:meta/llama-5", None),
    ],
)
async def test_a_model_renamed_by_a_router_thinks_as_little_as_under_its_plain_name(model, setting):
    async with rig(model, "Hello.", official=False) as on:
        await on.speak()
    assert (on.body["model"], thinking(on.body)) == (model.partition(":")[2], setting)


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

    async with rig(f"{provider}:next-year", script) as on:
        await on.speak()
        await on.speak()
    assert [thinking(request.body) for request in on.server.requests] == [*tried, takes]


@pytest.mark.parametrize(
    "reply", [Reply(finish="length"), Reply("<think>Hm" * 400, finish="length")], ids=["hid", "tag"]
)
async def test_a_model_that_thinks_anyway_has_room_next_time(reply):
    replies = iter([reply, "Hello."])
    async with rig("openai:qwen", lambda _: next(replies), official=False) as on:
        await failure(on.speak())
        await on.speak()
    assert [limit(request.body) for request in on.server.requests] == [1_000, 5_000]


marks = pytest.mark.parametrize(
    ("provider", "mark"), [("openai", "prompt_cache_breakpoint"), ("anthropic", "cache_control")]
)


@marks
async def test_a_later_speech_begins_with_the_blocks_that_an_earlier_one_stored(provider, mark):
    more = (Text("PM: Two\n\nparagraphs.", cache=True), Text("\n\n", cache=True), "Your turn.")
    later = replace(SPEECH, messages=user_message(*TRANSCRIPT, *more))
    async with rig(provider, "Hello.") as on:
        await on.speak()
        await on.speak(later)
    first, second = (request.body["messages"][-1]["content"] for request in on.server.requests)
    stored = [block["text"] for block in first[:-1]]
    assert [block["text"] for block in second[: len(stored)]] == stored
    assert (mark in second[len(stored) - 1]) == (provider == "openai")
    assert "".join(block["text"] for block in second) == later.messages[0].text


@marks
async def test_a_request_with_no_marked_part_does_not_pay_to_be_stored(provider, mark):
    async with rig(provider, bid(40)) as on:
        await on.score()
    assert not any(mark in str(request.body) for request in on.server.requests)


@marks
async def test_refused_marks_are_dropped_once(provider, mark):
    async with rig(provider, "Hello.", unknown_fields=[mark]) as on:
        assert [await on.speak(), await on.speak()] == ["Hello."] * 2
    assert on.statuses == [400, 200, 200]


@marks
async def test_the_system_prompt_and_the_marked_parts_are_marked_for_the_cache(provider, mark):
    async with rig(provider, "Hello.") as on:
        await on.speak()
    [system] = on.body.get("system") or on.body["messages"][0]["content"]
    *_, shared, tail = on.body["messages"][-1]["content"]
    assert shared["text"] == TRANSCRIPT[-1].text
    assert [mark in part for part in (system, shared, tail)] == [True, True, False]
    assert on.body.get("prompt_cache_key") == (SPEECH.cache_key if provider == "openai" else None)


@pytest.mark.parametrize(
    ("model", "official", "extra"),
    [
        ("openai:llama", False, set()),
        ("google", True, {"reasoning_effort"}),
        ("ollama", True, {"reasoning_effort"}),
    ],
)
async def test_other_servers_get_no_field_that_only_openai_takes(model, official, extra):
    async with rig(model, "Hello.", official=official) as on:
        await on.speak()
    assert on.body.keys() == {"model", "messages", "stream", "stream_options", "max_tokens"} | extra
    assert all(isinstance(message["content"], str) for message in on.body["messages"])


@pytest.mark.parametrize(
    ("provider", "field"),
    [
        ("openai", "response_format"),
        ("openai", "stream_options"),
        ("openai", "prompt_cache_options"),
        ("anthropic", "output_config"),
    ],
)
async def test_only_the_refused_field_is_dropped_and_only_once(provider, field):
    async with rig(provider, bid(40), unknown_fields=[field]) as on:
        assert [await on.score() for _ in range(2)] == [40, 40]
    assert on.statuses == [400, 200, 200]
    assert len(on.server.requests[0].body) - len(on.body) <= 1
    assert len(on.meter.used) == 2


async def test_a_refused_cache_key_is_dropped_once():
    async with rig("openai", "Hello.", unknown_fields=["prompt_cache_key"]) as on:
        assert [await on.speak(), await on.speak()] == ["Hello."] * 2
    assert on.statuses == [400, 200, 200]


@pytest.mark.parametrize(
    ("model", "official", "bounded"),
    [
        ("openai", True, False),
        ("anthropic", True, False),
        ("google", True, False),
        ("ollama", True, True),
        ("openai:llama", False, True),
    ],
)
async def test_only_compatible_servers_are_sent_a_schemas_bounds(model, official, bounded):
    async with rig(model, bid(40), official=official) as on:
        await on.score(BoundedScore)
    [request] = on.server.requests
    fields = request.schema["properties"]
    assert ("maximum" in fields["score"], "maxItems" in fields["pattern"]) == (bounded, bounded)


async def test_a_server_that_refuses_bounds_still_gets_the_schema():
    async with rig("ollama", bid(40), unknown_fields=["maxItems"]) as on:
        assert [await on.score(BoundedScore) for _ in range(2)] == [40, 40]
    assert on.statuses == [400, 200, 200]
    assert on.server.requests[-1].schema


async def test_parallel_bids_all_recover():
    async with rig("openai", bid(40), unknown_fields=["reasoning_effort", "strict"]) as on:
        bids = await asyncio.gather(*(on.score() for _ in range(4)))
        asked = len(on.statuses)
        await on.score()
    assert bids == [40] * 4
    assert on.statuses[asked:] == [200]


async def test_a_proxy_for_openai_is_sent_the_newer_name_of_the_output_limit():
    async with rig("openai", "Hello.", official=False) as on:
        await on.speak()
        await on.speak()
    assert on.statuses == [400, 200, 200]
    assert on.body["max_completion_tokens"] == 1_000


@pytest.mark.parametrize(
    "refusal",
    [Raw('[{"error": {"message": "Invalid argument."}}]', 400), Refusal(500, "Bad json_schema")],
)
async def test_a_vague_rejection_drops_the_schema_first(refusal):
    def script(request):
        return refusal if "response_format" in request.body else bid(85)

    async with rig("google", script) as on:
        assert await on.score() == 85
    assert on.statuses == [refusal.status, 200]
    assert "stream_options" in on.body


async def test_one_reply_in_prose_does_not_cost_later_calls_their_schema():
    async with rig("anthropic", "Quite good.") as on:
        for _ in range(2):
            await failure(on.score())
    assert ["output_config" in request.body for request in on.server.requests] == [True, True]


async def test_a_rejection_of_something_else_costs_no_feature():
    answers = iter([Refusal(400, "No.")] * 3 + [bid(40)])
    async with rig("openai", lambda _: next(answers)) as on:
        fault = (await failure(on.score())).fault
        await on.score()
    assert (fault.cause, fault.detail) == ("refused", "No.")
    assert on.body == on.server.requests[0].body


async def test_a_speech_does_not_make_bids_lose_their_schema():
    async with rig("ollama", bid(40)) as on:
        await on.speak()
        await on.score()
    assert "response_format" in on.body
