"""What real servers do that the APIs' own documents do not, and the advice for each failure."""

import json
from typing import get_args

import pytest

from bcrew.i18n import set_language
from bcrew.presenter import fault_text
from bcrew_engine.types import Cause, Fault
from standins.models import Raw, Refusal, Reply, bid
from standins.models_rig import failure, rig, rig_at

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])


def events(*items):
    lines = (it if isinstance(it, str) else json.dumps(it) for it in items)
    return Raw("".join(f"data: {line}\n\n" for line in lines), content_type="text/event-stream")


def chunk(content, finish=None):
    return {"choices": [{"delta": {"content": content}, "finish_reason": finish}]}


def unstreamed(provider, text):
    if provider == "openai":
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return Raw.json({"choices": [choice], "usage": {"prompt_tokens": 9, "total_tokens": 12}})
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
    usage = {"input_tokens": 9, "output_tokens": 3}
    return Raw.json({"content": content, "stop_reason": "end_turn", "usage": usage})


def gemini_quota(quota_id):
    details = [
        {"@type": "google.rpc.QuotaFailure", "violations": [{"quotaId": quota_id}]},
        {"@type": "google.rpc.RetryInfo", "retryDelay": "35s"},
    ]
    message = "You exceeded your current quota, please check your plan and billing details."
    return Raw.json([{"error": {"code": 429, "message": message, "details": details}}], 429)


async def test_content_as_a_list_of_parts_is_read_and_its_thinking_is_hidden():
    answer = events(
        chunk([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]),
        chunk([{"type": "text", "text": "Rain "}, {"type": "reference", "reference_ids": [1]}]),
        chunk("ruins bread.", "stop"),
    )
    async with rig("openai:magistral", answer, official=False) as on:
        assert [await on.speak(), await on.speak()] == ["Rain ruins bread."] * 2
    assert on.body["max_tokens"] == 5_000


@both
async def test_a_stream_that_ends_properly_needs_no_finish_reason(provider):
    async with rig(provider, Reply("Rain ruins bread.", finish=None)) as on:
        assert await on.speak() == "Rain ruins bread."


@pytest.mark.parametrize("ending", ["data: [DONE]", "data: [DONE]\n", "data: [DONE]\r\n"])
async def test_the_end_marker_needs_no_blank_line_after_it(ending):
    answer = Raw(f"data: {json.dumps(chunk('Hello.'))}\n\n{ending}")
    async with rig("openai", answer) as on:
        assert await on.speak() == "Hello."


async def test_the_address_of_the_call_itself_works_as_a_base_url():
    async with (
        rig("openai", "Hello.") as real,
        rig_at(f"{real.server.openai_url}/chat/completions") as on,
    ):
        assert await on.speak() == "Hello."


async def test_https_in_the_address_of_an_http_server_is_named_as_the_cause():
    async with (
        rig("openai", "Hello.") as real,
        rig_at(real.server.openai_url.replace("http:", "https:")) as on,
    ):
        assert "speaks http, not https" in fault_text((await failure(on.speak())).fault)


async def test_a_stream_that_stops_before_its_end_marker_is_a_failure():
    async with rig("openai", events(chunk("It ends with data: [DONE]"))) as on:
        assert (await failure(on.speak())).fault.cause == "invalid"


@both
async def test_a_server_that_ignores_stream_is_read_and_metered(provider):
    async with rig(provider, unstreamed(provider, bid(40))) as on:
        assert (await on.speak(), await on.score()) == (bid(40), 40)
    counts = [(it.input_tokens, it.output_tokens, it.estimated) for it in on.meter.used]
    assert counts == [(9, 3, False)] * 2


@both
async def test_a_server_that_refuses_stream_is_asked_without_it_from_then_on(provider):
    async with rig(provider, unstreamed(provider, "Hello."), unknown_fields=["stream"]) as on:
        assert [await on.speak(), await on.speak()] == ["Hello."] * 2
    assert on.statuses == [400, 200, 200]
    assert "stream_options" not in on.body


async def test_a_server_that_refuses_stream_without_saying_so_is_asked_without_it():
    def script(request):
        return Refusal(400) if request.body.get("stream") else unstreamed("openai", "Hello.")

    async with rig("openai:mine", script, official=False) as on:
        assert await on.speak() == "Hello."


@both
@pytest.mark.parametrize(
    ("answer", "cause", "shown"),
    [
        (Raw.json({"error": "No such endpoint"}), "bad_address", "No such endpoint"),
        (Raw.json({"detail": "Not Found"}, 404), "bad_address", "Not Found"),
        (Refusal(404, "File Not Found"), "bad_address", "File Not Found"),
        (Refusal(404, "The model x was not found"), "unknown_model", "BCREW_MODEL"),
        (Raw("404 page not found", 404), "bad_address", "_BASE_URL"),
        (Raw("<html>Sign in</html>"), "bad_address", "_BASE_URL"),
        (Raw.json({"error": {"code": 429, "message": "Slow down"}}), "busy", "Slow down"),
        (Raw.json({"error": {"message": "Invalid model x"}}), "unknown_model", "Invalid model x"),
    ],
)
async def test_an_error_in_any_body_is_shown_in_the_servers_words(provider, answer, cause, shown):
    async with rig(f"{provider}:mine", answer, official=False) as on:
        fault = (await failure(on.speak())).fault
    assert (fault.cause, on.meter.used) == (cause, [])
    assert shown in fault_text(fault)


async def test_an_address_without_v1_is_blamed_and_not_the_model():
    async with rig("openai", "Hello.") as real, rig_at(real.server.anthropic_url) as on:
        assert "OPENAI_BASE_URL" in fault_text((await failure(on.speak())).fault)


async def test_a_delay_in_the_body_of_a_rate_limit_is_passed_on():
    async with rig("google", gemini_quota("GenerateRequestsPerMinutePerProject-FreeTier")) as on:
        error = await failure(on.speak())
    assert (error.fault.cause, error.retry_after_s) == ("busy", 35)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (gemini_quota("GenerateRequestsPerDayPerProject-FreeTier"), "daily_quota"),
        (Refusal(429, "Rate limit exceeded: free-models-per-day."), "daily_quota"),
        (Refusal(429, "Limit on tokens per day.", headers={"Retry-After": "9"}), "busy"),
    ],
)
async def test_a_daily_quota_is_named_unless_it_refills_in_seconds(answer, cause):
    async with rig("google", answer) as on:
        assert (await failure(on.speak())).fault.cause == cause


@pytest.mark.parametrize(
    ("model", "answer", "advice"),
    [
        ("ollama", Refusal(404, 'model "gemma4" not found, try pulling it first'), "ollama pull"),
        ("anthropic", Refusal(400, "anthropic-workspace-id is required"), "ANTHROPIC_WORKSPACE_ID"),
        (
            "openai",
            Refusal(400, "The prompt was blocked.", code="content_filter"),
            "content filter",
        ),
        ("openai", Reply("Half a", finish="content_filter"), "content filter"),
    ],
)
async def test_the_advice_names_the_real_cause_after_one_request(model, answer, advice):
    async with rig(model, answer) as on:
        assert advice in fault_text((await failure(on.speak())).fault)
    assert len(on.server.requests) == 1


@pytest.mark.parametrize("language", ["en", "ko"])
def test_every_cause_has_advice_of_its_own_that_names_the_model(language):
    set_language(language)
    texts = {fault_text(Fault(cause=cause, model="openai:m")) for cause in get_args(Cause)}
    assert len(texts) == len(get_args(Cause))
    assert all("openai:m" in text for text in texts)
