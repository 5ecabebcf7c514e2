"""What a hosted model promises, on both APIs."""

import asyncio
import logging
import traceback
from dataclasses import replace

import pytest

from bcrew_adapters.llm.catalog import PROVIDERS, Access
from bcrew_engine.model import Line
from bcrew_engine.types import Bid, Usage
from standins.models import Raw, Refusal, Reply, bid
from standins.models_stage import CUE, DEVIL, KEY, Stage, failure, pool, stage

pytestmark = pytest.mark.parametrize("provider", ["openai", "anthropic"])

LONG_DEBATE = replace(
    CUE,
    agent=DEVIL.model_copy(update={"text": "Find the flaw. " * 2_000}),
    lines=(
        Line("Ana", "Budget is 730 euros", human=True),
        *(Line("PM", f"Point {n}. " + "More words. " * 40) for n in range(40)),
    ),
)


@pytest.mark.parametrize("text", ["Rain ruins bread.", "비가 오면 빵이 젖어요 🥖"])
async def test_a_speech_streams_as_it_comes(provider, text):
    async with stage(provider, Reply(list(text), hold=(go_on := asyncio.Event()))) as on:
        speech, heard = on.speech(), ""
        while heard != text:
            heard += await anext(speech)
        go_on.set()
        assert [piece async for piece in speech] == []
    [request] = on.server.requests
    assert request.key == KEY
    assert request.system.startswith(DEVIL.text)
    assert CUE.topic in request.text


async def test_a_speech_is_metered_once_with_its_cached_tokens(provider):
    async with stage(provider, Reply("One two three", cached_tokens=40)) as on:
        await on.speak()
    tokens = on.server.requests[0].tokens
    model = f"{provider}:{PROVIDERS[provider].model}"
    assert on.usage == [Usage(model=model, input_tokens=tokens, output_tokens=3, cached_tokens=40)]


async def test_a_crowd_of_calls_is_read_whole_though_one_is_dropped(provider):
    slow = Reply("Rain ruins 빵.", chunk_delay_s=0.01)
    replies = iter([replace(slow, cut="stall")])
    async with stage(provider, lambda _: next(replies, slow)) as on:
        dropped = on.speech()
        await anext(dropped)
        crowd = asyncio.gather(*(on.speak() for _ in range(60)))
        await dropped.aclose()
        assert [*await crowd, await on.speak()] == [slow.text] * 61


async def test_missing_usage_is_estimated(provider):
    async with stage(provider, Reply("One two three", usage=False)) as on:
        await on.speak()
    [usage] = on.usage
    assert usage.estimated
    assert usage.input_tokens > usage.output_tokens > 0


async def test_a_bid_goes_to_the_cheap_model_with_a_schema(provider):
    async with stage(provider, bid(85, "Rain", "object")) as on:
        assert await on.bid() == Bid(agent="devil", score=85, point="Rain", move="object")
    [request] = on.server.requests
    assert request.is_bid
    assert request.model == PROVIDERS[provider].bid_model
    assert "json_schema" in str(request.body)
    assert [usage.model for usage in on.usage] == [f"{provider}:{request.model}"]


async def test_an_unreadable_bid_is_invalid_and_still_paid_for(provider):
    async with stage(provider, "high") as on:
        assert (await failure(on.bid())).fault.cause == "invalid"
    assert len(on.usage) == 1


async def test_reasoning_is_never_yielded(provider):
    async with stage(provider, Reply("Try a waitlist.", reasoning="maybe 2, no 5")) as on:
        assert await on.speak() == "Try a waitlist."


async def test_half_a_character_does_not_crash_the_call(provider):
    text = '{"choices": [{"delta": {"content": "\\ud83d"}}], "delta": {"text": "\\ud83d"}}'
    async with stage(provider, Raw(f"event: content_block_delta\ndata: {text}\n\n")) as on:
        assert (await failure(on.speak())).fault.cause == "invalid"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Refusal(401), "bad_key"),
        (Refusal(403), "bad_key"),
        (Raw('[{"error": {"message": "Please pass a valid API key"}}]', 400), "bad_key"),
        (Refusal(402), "no_credit"),
        (Refusal(429, type="insufficient_quota", code="anything"), "no_credit"),
        (Refusal(429, code="enforced_spend_limit_reached"), "no_credit"),
        (Refusal(400, "Your credit balance is too low."), "no_credit"),
        (Refusal(400, "You have reached your specified API usage limits."), "no_credit"),
        (Refusal(404), "unknown_model"),
        (Refusal(403, code="model_not_found"), "unknown_model"),
        (Refusal(429), "busy"),
        (Refusal(500), "busy"),
        (Refusal(529), "busy"),
        (Raw("<html>Bad gateway</html>", 502), "busy"),
        (Refusal(400, code="context_length_exceeded"), "overflow"),
        (Refusal(400, type="exceed_context_size_error"), "overflow"),
        (Refusal(413), "overflow"),
        (Refusal(403, "Your input was flagged by moderation."), "refused"),
        (Refusal(405), "refused"),
    ],
    ids=str,
)
async def test_a_rejection_names_its_cause_costs_nothing_and_is_not_retried(
    provider, answer, cause
):
    async with stage(provider, answer) as on:
        fault = (await failure(on.speak())).fault
    assert (fault.cause, fault.model) == (cause, on.model.name)
    assert fault.key_setting == PROVIDERS[provider].key_setting
    assert fault.detail
    assert "<" not in fault.detail
    assert (len(on.server.requests), on.usage) == (1, [])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Reply("Half a", cut="close"), "invalid"),
        (Reply("Half a", cut="garble"), "invalid"),
        (Reply("Half a", cut="drop"), "unreachable"),
        (Reply("Half a", cut=Refusal(529)), "busy"),
        (Reply("Half a", cut=Refusal(400)), "refused"),
        (Reply("Half a", finish="length"), "invalid"),
        (Reply("Half a", finish="schema_enforcement_failed"), "invalid"),
        (Reply("Half a", finish="refusal"), "refused"),
        (Reply("Half a", finish="content_filter"), "refused"),
        (Reply(" \n"), "invalid"),
        (Reply(reasoning="Only a thought."), "invalid"),
        (Raw("<html>Sign in</html>"), "invalid"),
    ],
)
async def test_a_broken_reply_is_never_whole_but_is_metered(provider, answer, cause):
    async with stage(provider, answer) as on:
        assert (await failure(on.speak())).fault.cause == cause
    assert (len(on.server.requests), len(on.usage)) == (1, 1)


async def test_retry_after_is_passed_on(provider):
    async with stage(provider, Refusal(429, headers={"Retry-After": "7"})) as on:
        assert (await failure(on.speak())).retry_after_s == 7


@pytest.mark.parametrize("greeting", [b"", b"-ERR this is not HTTP\r\n\r\n"])
async def test_a_server_that_hangs_up_is_unreachable(provider, greeting):
    async def hang_up(reader, writer):
        await reader.read(2**16)
        writer.write(greeting)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        models = pool(provider, access={provider: Access(base_url=f"http://{host}")})
        on = Stage(server, models.cast(DEVIL))
        fault = (await failure(on.speak())).fault
        await models.aclose()
    assert (fault.cause, on.usage) == ("unreachable", [])
    assert host in fault.detail


@pytest.mark.parametrize(
    "script",
    [lambda _: asyncio.Event().wait(), Reply("Half a", cut="stall")],
    ids=["mute", "pings"],
)
async def test_silence_times_out(provider, script):
    async with stage(provider, script, timeout_s=0.1) as on:
        fault = (await failure(on.speak())).fault
    assert (fault.cause, fault.waited_s) == ("timeout", 0.1)
    assert [usage.estimated for usage in on.usage] == [True]


async def test_a_slow_reader_is_not_silence(provider, monkeypatch):
    loop, hold = asyncio.get_running_loop(), asyncio.Event()
    async with stage(provider, Reply("One", hold=hold)) as on:
        speech = on.speech()
        assert await anext(speech) == "One"
        monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 3_600)
        hold.set()
        assert [text async for text in speech] == []


async def test_a_runaway_stream_is_cut(provider):
    async with stage(provider, Reply(["and on " * 100] * 50, cut="stall")) as on:
        assert (await failure(on.speak())).fault.cause == "invalid"
        await on.server.requests[0].over.wait()
    assert on.server.requests[0].abandoned


@pytest.mark.parametrize("how", ["closed", "cancelled"])
async def test_an_abandoned_speech_hangs_up_and_meters_an_estimate(provider, how):
    async with stage(provider, Reply("One", cut="stall")) as on:
        speech = on.speech()
        await anext(speech)
        if how == "closed":
            await speech.aclose()
        else:
            reading = asyncio.ensure_future(anext(speech))
            await asyncio.sleep(0)
            reading.cancel()
            await asyncio.wait([reading])
            assert reading.cancelled()
        assert [(usage.estimated, usage.output_tokens) for usage in on.usage] == [(True, 1)]
        await on.server.requests[0].over.wait()
        assert on.server.requests[0].abandoned


async def test_an_overflow_shrinks_this_prompt_and_later_ones(provider):
    async with stage(provider, "Fits.", context_tokens=4_000) as on:
        assert await on.speak(LONG_DEBATE) == "Fits."
        await on.speak(LONG_DEBATE)
    assert on.statuses == [400, 400, 200, 200]
    assert CUE.topic in on.server.requests[-1].text
    assert "730 euros" in on.server.requests[-1].text


async def test_shrinking_gives_up_when_nothing_fits(provider):
    async with stage(provider, "Fits.", context_tokens=10) as on:
        assert (await failure(on.speak(LONG_DEBATE))).fault.cause == "overflow"
    assert len(on.server.requests) < 10


async def test_an_overflow_in_mid_speech_is_left_to_the_engine_to_retry(provider):
    replies = iter([Reply("Half a", finish="model_context_window_exceeded"), "Whole."])
    async with stage(provider, lambda _: next(replies)) as on:
        assert (await failure(on.speak(LONG_DEBATE))).fault.cause == "invalid"
        assert await on.speak(LONG_DEBATE) == "Whole."
    first, second = on.server.requests
    assert second.tokens < first.tokens


@pytest.mark.parametrize("echo", [KEY, f"{KEY[:14]}…", f"sk-te*****{KEY[-4:]}"])
async def test_an_echoed_key_goes_nowhere(provider, echo, caplog):
    caplog.set_level(logging.DEBUG)
    async with stage(provider, Refusal(401, f"Incorrect key: {echo} is wrong")) as on:
        error = await failure(on.speak())
    assert error.fault.detail == "Incorrect key: [key] is wrong"
    assert echo not in repr(error) + "".join(traceback.format_exception(error)) + caplog.text


async def test_the_variables_of_the_vendors_sdks_are_ignored(provider, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{provider.upper()}_{name}", "ambient")
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "Authorization: ambient\nX-A: ambient")
    async with stage(provider, "Hello.", official=False, api_key=None) as on:
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", f"{on.server.anthropic_url}/ambient")
        assert await on.speak() == "Hello."
    assert "ambient" not in str(list(on.server.requests[0].headers.values()))


@pytest.mark.parametrize(("key", "cause"), [(None, "no_key"), ("sk-“pasted”", "bad_key")])
async def test_a_key_that_cannot_work_fails_before_any_request(provider, key, cause):
    async with stage(provider, "Hello.", api_key=key) as on:
        for call in (on.model.prepare, on.bid, on.speak):
            assert (await failure(call())).fault.cause == cause
    assert on.server.requests == []


async def test_a_server_that_wants_a_key_when_none_is_set_says_so(provider):
    async with stage(provider, "Hello.", official=False, api_key=None, key=KEY) as on:
        assert (await failure(on.speak())).fault.cause == "no_key"
