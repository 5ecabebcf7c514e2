"""Both providers' web search, through the real SDKs."""

import asyncio
import json
from dataclasses import replace

import pytest
from anthropic.types import Message
from openai.types.responses import ResponseOutputItem
from pydantic import TypeAdapter

from bcrew_adapters.llm import web_search
from bcrew_adapters.llm.pricing import cost_usd
from bcrew_engine.llm import SEARCH_RESULT_TOKENS, CitedPage
from bcrew_engine.types import Usage
from standins.debates import until
from standins.models import ModelServer, Raw, Refusal
from standins.models_rig import DEVIL, KEY, failure, registry, rig, rig_from_settings
from standins.models_search import OUTPUT_TOKENS, RESULT_TOKENS, Page, Searched

PAGE = Page()
both = pytest.mark.parametrize("provider", ["openai", "anthropic"])


def in_turn(*answers):
    left = iter(answers)
    return lambda request: next(left)


@both
@pytest.mark.parametrize("official", [True, False])
async def test_only_pages_that_the_provider_cites_come_back(provider, official):
    answer = Searched(searches=5, closing="See [this](https://invented.example/page) too.")
    async with rig(provider, answer, official=official) as on:
        citations = await on.search(most=2)
    excerpt = PAGE.excerpt if provider == "anthropic" else ""
    assert citations == [CitedPage(PAGE.url, PAGE.title, PAGE.report, excerpt)]
    tokens = on.server.requests[0].tokens + 2 * RESULT_TOKENS
    assert on.meter.used == [
        Usage(model=on.llm.name, input_tokens=tokens, output_tokens=OUTPUT_TOKENS, searches=2)
    ]
    assert on.meter.reserved[0] > 3 * SEARCH_RESULT_TOKENS


async def test_the_stand_ins_replies_fit_the_sdks_types():
    answer = Searched(error="unavailable")
    async with rig("anthropic", answer) as claude, rig("openai", answer) as gpt:
        await asyncio.gather(claude.search(), gpt.search())
    Message.model_validate(answer.body(claude.server.requests[0]))
    output = answer.body(gpt.server.requests[0])["output"]
    assert len(TypeAdapter(list[ResponseOutputItem]).validate_python(output)) == 3
    assert gpt.body["store"] is False


@both
@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "file:///notes", "https://a.example/\x1b[2J"]
)
async def test_a_citation_that_is_no_web_address_is_dropped(provider, url):
    async with rig(provider, Searched((replace(PAGE, url=url), PAGE))) as on:
        assert [it.url for it in await on.search()] == [PAGE.url]


async def test_each_of_openais_links_gets_the_claim_before_it():
    links = [f"([{it}.example](https://{it}.example/x_(y)))" for it in "abc"]
    text = f"Found:\n자전거는 비쌉니다 {links[0]}. Vans cost more. {links[1]}, {links[2]}"
    annotations = [
        {"type": "url_citation", "url": f"https://{name}.example", "title": name}
        | {"start_index": text.index(link), "end_index": text.index(link) + len(link)}
        for name, link in zip("abc", links, strict=True)
    ]
    part = {"type": "output_text", "text": text, "annotations": annotations}
    calls = [{"type": "web_search_call", "action": {"type": it}} for it in ("search", "open_page")]
    body = {"output": [*calls, {"type": "message", "content": [part]}]}
    async with rig("openai", Raw.json(body)) as on:
        reports = [it.report for it in await on.search()]
    assert reports == ["자전거는 비쌉니다", "Vans cost more.", "Vans cost more."]
    assert [(it.searches, it.estimated) for it in on.meter.used] == [(1, True)]


async def test_a_paused_turn_is_sent_back_and_its_searches_stay_within_the_limit():
    paused = Searched(searches=1, paused=True)
    async with rig("anthropic", in_turn(paused, Searched(searches=9))) as on:
        assert [it.url for it in await on.search(most=2)] == [PAGE.url]
    first, second = on.server.requests
    assert second.body["messages"][-1] == {
        "role": "assistant",
        "content": paused.body(first)["content"],
    }
    assert [it.searches for it in on.meter.used] == [1, 1]
    assert on.meter.reserved[1] > on.meter.used[0].tokens + SEARCH_RESULT_TOKENS


async def test_a_turn_that_pauses_with_no_search_left_may_only_write():
    async with rig("anthropic", in_turn(Searched(searches=2, paused=True), Searched())) as on:
        assert await on.search(most=2)
    assert on.server.requests[1].searches_allowed == 0
    assert "srv_next" not in json.dumps(on.body)


async def test_a_turn_that_never_stops_pausing_is_given_up():
    async with rig("anthropic", Searched(paused=True)) as on:
        assert (await failure(on.search())).fault.detail == "the search kept pausing"
    assert [it.searches for it in on.meter.used] == [1, 1, 0, 0]


@both
async def test_a_search_error_inside_a_success_is_a_fault_unless_something_was_cited(provider):
    script = in_turn(Searched((), 0, "unavailable"), Searched(error="unavailable"))
    async with rig(provider, script) as on:
        assert (await failure(on.search())).fault.cause == "busy"
        assert len(await on.search()) == 1
    assert [it.searches for it in on.meter.used] == [0, 1]


async def test_reaching_the_calls_own_limit_is_no_fault():
    async with rig("anthropic", Searched((), 2, "max_uses_exceeded")) as on:
        assert await on.search() == []


@both
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Refusal(400, "Web search is not enabled for this organization."), "no_search"),
        (Refusal(403, "Your organization may not use this tool."), "no_search"),
        (Raw("404 page not found", 404), "no_search"),
        (Raw("<html>Welcome</html>"), "no_search"),
        (Refusal(401, f"Bad key {KEY}"), "bad_key"),
        (Refusal(400, "Your credit balance is too low."), "no_credit"),
        (Refusal(429), "busy"),
        (Raw.json({"error": {"code": "server_error", "message": "Oops."}}), "busy"),
    ],
)
async def test_a_rejected_search_is_asked_for_once_and_costs_nothing(provider, answer, cause):
    async with rig(provider, answer) as on:
        fault = (await failure(on.search())).fault
    assert (fault.cause, len(on.server.requests), on.meter.used) == (cause, 1, [])
    assert KEY not in fault.detail


@both
@pytest.mark.parametrize("body", [{}, {"output": [7], "content": [7]}])
async def test_a_reply_of_another_shape_is_invalid(provider, body):
    async with rig(provider, Raw.json(body)) as on:
        assert (await failure(on.search())).fault.cause == "invalid"


async def test_a_refused_level_of_thinking_is_not_taken_for_a_lack_of_search():
    refusal = Refusal(400, "web_search cannot be used with reasoning.effort 'none'.")
    async with rig("openai", in_turn(refusal, Searched())) as on:
        assert await on.search()
    assert on.body["reasoning"] == {"effort": "low"}


@both
async def test_a_search_may_be_silent_for_longer_than_a_speech(provider):
    async def slowly(request):
        await asyncio.sleep(0.2)
        return Searched()

    async with rig(provider, slowly, timeout_s=0.01) as on:
        assert await on.search()


@both
async def test_a_search_that_times_out_or_is_cancelled_is_charged_by_estimate(
    provider, monkeypatch
):
    async with rig(provider, lambda _: asyncio.Event().wait()) as on:
        call = asyncio.create_task(on.search())
        await until(lambda: on.server.requests)
        call.cancel()
        await asyncio.gather(call, return_exceptions=True)
    monkeypatch.setattr(web_search, "SEARCH_S", 0.1)
    async with rig(provider, lambda _: asyncio.Event().wait(), timeout_s=0.1) as silent:
        fault = (await failure(silent.search())).fault
    assert (fault.cause, fault.waited_s) == ("timeout", 0.2)
    used = on.meter.used + silent.meter.used
    assert [(it.estimated, it.searches) for it in used] == [(True, 1)] * 2


@pytest.mark.parametrize(
    ("provider", "setting", "header"),
    [
        ("openai", "OPENAI_ORG_ID", "OpenAI-Organization"),
        ("openai", "OPENAI_PROJECT_ID", "OpenAI-Project"),
        ("anthropic", "ANTHROPIC_WORKSPACE_ID", "anthropic-workspace-id"),
    ],
)
async def test_a_search_is_billed_to_the_account_that_is_named(provider, setting, header):
    async with ModelServer(lambda _: Searched(), key=KEY) as server:
        vendor, url = provider.upper(), getattr(server, f"{provider}_url")
        environ = {f"{vendor}_API_KEY": KEY, f"{vendor}_BASE_URL": url, setting: "ours"}
        async with rig_from_settings(provider, environ) as on:
            await on.search()
    assert server.requests[0].headers[header] == "ours"


@pytest.mark.parametrize("model", ["google", "ollama", "local", "azure:x", "bedrock:x", "vertex:x"])
def test_other_providers_have_no_search(model):
    assert registry(model).models_for(DEVIL).web is None


@pytest.mark.parametrize("model", ["openai:gpt-6.1-terra", "anthropic:claude-sonnet-5-5"])
def test_a_search_costs_a_cent_and_older_usage_has_none(model):
    old = Usage.model_validate({"model": model, "input_tokens": 900, "output_tokens": 90})
    searches = Usage(model=model, input_tokens=0, output_tokens=0, searches=3)
    assert cost_usd([old + searches]) == pytest.approx(cost_usd([old]) + 0.03)
