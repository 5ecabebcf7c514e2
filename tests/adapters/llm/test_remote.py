"""What the `LLM` port promises, on both APIs."""

import asyncio
import logging
import traceback
from dataclasses import replace

import pytest

from bcrew_adapters.llm.catalog import PROVIDERS
from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import Caller
from bcrew_engine.llm import Models, Request, user_message
from bcrew_engine.types import Usage
from standins.models import Raw, Refusal, Reply, bid
from standins.models_rig import DEVIL, KEY, SPEECH, Score, failure, rig, rig_at

pytestmark = pytest.mark.parametrize("provider", ["openai", "anthropic"])


def filling(profile):
    """A request as long as the profile allows."""
    return Request("Judge.", user_message("word " * (profile.context_tokens * 3 // 4)), 100)


async def ask_with_retries(llm):
    return await Caller(lambda _: Models(llm, llm)).parse(DEVIL, filling, Score)


@pytest.mark.parametrize("text", ["Rain ruins bread.", "비가 오면 빵이 젖어요 🥖"])
async def test_a_speech_streams_as_it_comes(provider, text):
    async with rig(provider, Reply(list(text), hold=(go_on := asyncio.Event()))) as on:
        speech, heard = on.stream(), ""
        while heard != text:
            heard += await anext(speech)
        go_on.set()
        assert [piece async for piece in speech] == []
    [request] = on.server.requests
    assert request.key == KEY
    assert request.system.startswith(DEVIL.text)
    assert SPEECH.messages[0].text in request.text


async def test_a_speech_is_metered_once_with_its_cached_tokens(provider):
    async with rig(provider, Reply("One two three", cached_tokens=4)) as on:
        await on.speak()
    tokens = on.server.requests[0].tokens
    model = f"{provider}:{PROVIDERS[provider].model}"
    assert on.meter.used == [
        Usage(model=model, input_tokens=tokens, output_tokens=3, cached_tokens=4)
    ]
    assert on.meter.reserved == [SPEECH.input_tokens + SPEECH.max_output_tokens]


async def test_nothing_is_sent_that_the_budget_refuses(provider):
    async def refuse(tokens):
        raise OverBudget("debate", 10)

    async with rig(provider, "Hello.") as on:
        on.meter.reserve = refuse
        with pytest.raises(OverBudget):
            await on.speak()
    assert (on.server.requests, on.meter.used) == ([], [])


async def test_more_calls_than_a_default_pool_holds_run_at_once(provider):
    everyone = asyncio.Barrier(110)

    async def script(_):
        await everyone.wait()
        return "Hello."

    async with rig(provider, script) as on:
        assert await asyncio.gather(*(on.speak() for _ in range(110))) == ["Hello."] * 110


async def test_a_crowd_of_calls_is_read_whole_though_one_is_dropped(provider):
    slow = Reply("Rain ruins 빵.", chunk_delay_s=0.01)
    replies = iter([replace(slow, cut="stall")])
    async with rig(provider, lambda _: next(replies, slow)) as on:
        dropped = on.stream()
        await anext(dropped)
        crowd = asyncio.gather(*(on.speak() for _ in range(60)))
        await dropped.aclose()
        assert [*await crowd, await on.speak()] == [slow.text] * 61


@pytest.mark.parametrize("official", [True, False])
async def test_a_crowd_asks_a_models_maker_for_structured_replies_in_one_piece(provider, official):
    choice = {"message": {"content": bid(85)}, "finish_reason": "stop"}
    message = {"content": [{"type": "text", "text": bid(85)}], "stop_reason": "end_turn"}
    whole = Raw.json({"choices": [choice]} if provider == "openai" else message)
    speech = Reply("Rain.", hold=(go_on := asyncio.Event()))

    def script(request):
        return speech if not request.schema else bid(85) if request.body.get("stream") else whole

    async with rig(provider, script, official=official) as on:
        crowd = [on.stream() for _ in range(30)]
        assert await asyncio.gather(*map(anext, crowd)) == ["Rain."] * 30
        assert await on.score() == 85
        assert bool(on.body.get("stream")) != official
        go_on.set()
        assert [piece for it in crowd async for piece in it] == []
        assert await on.score() == 85
        assert on.body["stream"]


async def test_missing_usage_is_estimated(provider):
    async with rig(provider, Reply("One two three", usage=False)) as on:
        await on.speak()
    [usage] = on.meter.used
    assert usage.estimated
    assert usage.input_tokens > usage.output_tokens > 0


async def test_parse_sends_the_schema_and_reads_json_out_of_a_code_fence(provider):
    async with rig(provider, f"```json\n{bid(85)}\n```") as on:
        assert await on.score() == 85
    assert on.server.requests[0].schema["required"] == ["score"]
    assert len(on.meter.used) == 1


async def test_an_unreadable_structured_reply_is_invalid_and_still_paid_for(provider):
    async with rig(provider, "high") as on:
        assert (await failure(on.score())).fault.cause == "invalid"
    assert len(on.meter.used) == 1


async def test_reasoning_is_never_yielded(provider):
    async with rig(provider, Reply("Try a waitlist.", reasoning="maybe 2, no 5")) as on:
        assert await on.speak() == "Try a waitlist."


async def test_half_a_character_does_not_crash_the_call(provider):
    text = '{"choices": [{"delta": {"content": "\\ud83d"}}], "delta": {"text": "\\ud83d"}}'
    async with rig(provider, Raw(f"event: content_block_delta\ndata: {text}\n\n")) as on:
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
        (Refusal(403, "Your input was flagged by moderation."), "filtered"),
        (Refusal(406), "refused"),
    ],
    ids=str,
)
async def test_a_rejection_names_its_cause_costs_nothing_and_is_not_retried(
    provider, answer, cause
):
    async with rig(provider, answer) as on:
        fault = (await failure(on.speak())).fault
    assert (fault.cause, fault.model) == (cause, on.llm.name)
    assert fault.key_setting == PROVIDERS[provider].key_setting
    assert fault.detail
    assert "<" not in fault.detail
    assert (len(on.server.requests), on.meter.used) == (1, [])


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
        (Reply("Half a", finish="refusal"), "filtered"),
        (Reply("Half a", finish="content_filter"), "filtered"),
        (Reply(" \n"), "invalid"),
        (Reply(reasoning="Only a thought."), "invalid"),
        (Raw(""), "invalid"),
    ],
)
async def test_a_broken_reply_is_never_whole_but_is_metered(provider, answer, cause):
    async with rig(provider, answer) as on:
        assert (await failure(on.speak())).fault.cause == cause
    assert (len(on.server.requests), len(on.meter.used)) == (1, 1)


async def test_retry_after_is_passed_on(provider):
    async with rig(provider, Refusal(429, headers={"Retry-After": "7"})) as on:
        assert (await failure(on.speak())).retry_after_s == 7


@pytest.mark.parametrize("greeting", [b"", b"-ERR this is not HTTP\r\n\r\n"])
async def test_a_server_that_hangs_up_is_unreachable(provider, greeting):
    async def hang_up(reader, writer):
        await reader.read(2**16)
        writer.write(greeting)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with rig_at(f"http://{host}", provider) as on:
            fault = (await failure(on.speak())).fault
    assert (fault.cause, on.meter.used) == ("unreachable", [])
    assert host in fault.detail


@pytest.mark.parametrize(
    "script",
    [lambda _: asyncio.Event().wait(), Reply("Half a", cut="stall")],
    ids=["mute", "pings"],
)
async def test_silence_times_out(provider, script):
    async with rig(provider, script, timeout_s=0.1) as on:
        fault = (await failure(on.speak())).fault
    assert (fault.cause, fault.waited_s) == ("timeout", 0.1)
    assert [usage.estimated for usage in on.meter.used] == [True]


async def test_a_slow_reader_is_not_silence(provider, monkeypatch):
    loop, hold = asyncio.get_running_loop(), asyncio.Event()
    async with rig(provider, Reply("One", hold=hold)) as on:
        speech = on.stream()
        assert await anext(speech) == "One"
        hold.set()
        while not on.meter.used:  # noqa: ASYNC110
            await asyncio.sleep(0)
        monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 3_600)
        assert [text async for text in speech] == []


async def test_each_word_restarts_the_time_limit(provider, monkeypatch):
    loop, late_s = asyncio.get_running_loop(), 0
    monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + late_s)
    async with rig(provider, Reply("One two three four", chunk_delay_s=20)) as on:
        async for _ in on.stream():
            late_s += 20
    assert on.meter.used[0].output_tokens == 4


async def test_a_runaway_stream_is_cut(provider):
    async with rig(provider, Reply(["and on " * 100] * 50, cut="stall")) as on:
        assert (await failure(on.speak())).fault.cause == "invalid"
        await on.server.requests[0].over.wait()
    assert on.server.requests[0].abandoned


@pytest.mark.parametrize("how", ["closed", "cancelled"])
async def test_an_abandoned_speech_hangs_up_and_meters_an_estimate(provider, how):
    async with rig(provider, Reply("One", cut="stall")) as on:
        speech = on.stream()
        await anext(speech)
        if how == "closed":
            await speech.aclose()
        else:
            reading = asyncio.ensure_future(anext(speech))
            await asyncio.sleep(0)
            reading.cancel()
            await asyncio.wait([reading])
            assert reading.cancelled()
        assert [(usage.estimated, usage.output_tokens) for usage in on.meter.used] == [(True, 1)]
        await on.server.requests[0].over.wait()
        assert on.server.requests[0].abandoned


async def test_an_overflow_lowers_the_context_for_this_call_and_later_ones(provider):
    async with rig(provider, bid(40), context_tokens=4_000) as on:
        assert [await ask_with_retries(on.llm) for _ in range(2)] == [Score(score=40)] * 2
    assert on.statuses == [400, 400, 200, 200]


async def test_the_context_stops_falling_when_nothing_fits(provider):
    async with rig(provider, bid(40), context_tokens=10) as on:
        assert (await ask_with_retries(on.llm)).cause == "overflow"
    assert len(on.server.requests) < 10
    assert on.llm.profile.context_tokens == 800


async def test_an_overflow_after_text_was_shown_is_invalid_and_lowers_the_context(provider):
    async with rig(provider, Reply("Half a", finish="model_context_window_exceeded")) as on:
        before = on.llm.profile
        assert (await failure(on.speak(filling(before)))).fault.cause == "invalid"
    assert on.llm.profile.context_tokens < before.context_tokens


@pytest.mark.parametrize("echo", [KEY, f"{KEY[:14]}…", f"sk-te*****{KEY[-4:]}"])
async def test_an_echoed_key_goes_nowhere(provider, echo, caplog):
    caplog.set_level(logging.DEBUG)
    async with rig(provider, Refusal(401, f"Incorrect key: {echo} is wrong")) as on:
        error = await failure(on.speak())
    assert error.fault.detail == "Incorrect key: [key] is wrong"
    assert echo not in repr(error) + "".join(traceback.format_exception(error)) + caplog.text


@pytest.mark.parametrize(("key", "cause"), [(None, "no_key"), ("sk-“pasted”", "bad_key")])
async def test_a_key_that_cannot_work_fails_before_any_request(provider, key, cause):
    async with rig(provider, "Hello.", api_key=key) as on:
        for call in (on.llm.prepare, on.score, on.speak):
            assert (await failure(call())).fault.cause == cause
    assert on.server.requests == []


async def test_a_server_that_wants_a_key_when_none_is_set_says_so(provider):
    async with rig(provider, "Hello.", official=False, api_key=None, key=KEY) as on:
        assert (await failure(on.speak())).fault.cause == "no_key"
