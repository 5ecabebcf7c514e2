"""`bcrew start` and `sessions` through pipes."""

import asyncio
import json
import signal

import pytest

from standins.bcrew import KEY, is_summary, lively, run, running, speaker_of
from standins.debates import until
from standins.models import Refusal, Reply
from standins.replies import ANSWER, written


def hanging_first_speech(models):
    replies = iter([Reply("Bikes are", hold=asyncio.Event())])
    models.script = lambda request: (
        (not (request.is_bid or request.is_form) and next(replies, None)) or lively(request)
    )


async def exported(**env):
    return json.loads((await run("sessions", "export", "last", "--format", "json", **env)).out)


async def test_with_nobody_at_the_keyboard_the_turn_limit_is_the_end(models):
    bcrew = await run("start", "Bikes?", "--turns", "5", "--json")
    assert bcrew.code == 0
    assert bcrew.events[0]["agents"] == ["facilitator", "devil", "tech", "pm"]
    assert [turn["speaker"] for turn in bcrew.of("turn")][:4] == ["devil", "tech", "pm", "tech"]
    assert bcrew.of("bids")[0]["scores"] == {"facilitator": 5, "devil": 60, "tech": 80}
    assert bcrew.events[-1] == {
        "type": "ended",
        "reason": "turn_limit",
        "summary": "In short, try it.",
        "answer": ANSWER,
    }
    said = [*(turn["text"] for turn in bcrew.of("turn")), "In short, try it."]
    assert "".join(delta["text"] for delta in bcrew.of("delta")) == "".join(said)
    assert (len(said), bcrew.of("paused")) == (6, [])
    assert bcrew.err.startswith("Model: openai:test · Store: SQLite")
    assert [message["content"] for message in (await exported())["messages"]] == said


async def test_piped_output_is_plain_text_whatever_the_model_writes(models):
    models.script = lambda request: "[bold]자전거[/bold] \x1b]0;title\x07:smile:"
    bcrew = await run("start", "[red]Bikes\x1b[2J?", "--turns", "1", "--agents", "Tech Lead")
    assert "🔧 Tech Lead · opening position\n[bold]자전거[/bold] :smile:\n" in bcrew.out
    assert bcrew.out.startswith("[red]Bikes?\n")
    assert "\x1b" not in bcrew.out + bcrew.err


async def test_a_typed_reply_cuts_in_and_q_ends(models):
    hanging_first_speech(models)
    async with running("start", "Bikes?", "--turns", "1", "--json", BCREW_OPENING="no") as bcrew:
        await until(lambda: "".join(delta["text"] for delta in bcrew.of("delta")) == "Bikes are")
        bcrew.type("pm, it must cost under 730 euros")
        assert (await bcrew.sees("paused"))["reason"] == "turn_limit"
        bcrew.type("!BCREW status")
        assert "1 taken" in (await bcrew.sees("notice"))["text"]
        bcrew.type(" Q ")
        assert await bcrew.finish() == 0
    story = [event for event in bcrew.events if event["type"] in ("turn", "human", "ended")]
    assert story[0] == {"type": "turn", "speaker": "tech", "text": "Bikes are", "interrupted": True}
    assert [story[1]["type"], story[2]["speaker"], story[3]["reason"]] == ["human", "pm", "user"]
    assert "730 euros" in next(filter(is_summary, models.requests)).text


@pytest.mark.parametrize("store", ["sqlite", pytest.param("redis", marks=pytest.mark.real_redis)])
async def test_ctrl_c_leaves_a_session_that_resumes(models, store, request):
    env = {"BCREW_OPENING": "false"}
    if store == "redis":
        env["REDIS_URL"] = request.getfixturevalue("redis_url")
    hanging_first_speech(models)
    async with running("start", "Bikes?", "--turns", "2", "--json", **env) as bcrew:
        await until(lambda: "".join(delta["text"] for delta in bcrew.of("delta")) == "Bikes are")
        bcrew.child.send_signal(signal.SIGINT)
        assert await bcrew.finish() == 130
    [session] = json.loads((await run("sessions", "list", "--json", **env)).out)
    assert f"bcrew sessions resume {session['id']}" in bcrew.err
    assert "Traceback" not in bcrew.err

    resumed = await run("sessions", "resume", session["id"], "--json", **env)
    assert (resumed.code, len(resumed.of("turn"))) == (0, 2)
    messages = (await exported(**env))["messages"]
    assert (messages[0]["content"], messages[0]["interrupted"], len(messages)) == (
        "Bikes are",
        True,
        4,
    )


async def test_a_refused_key_is_named_never_shown_and_the_session_is_kept(models, home):
    wrong = "sk-wrong-0123456789"
    bcrew = await run("start", "Bikes?", "--json", "--debug", OPENAI_API_KEY=wrong)
    assert (bcrew.code, bcrew.events[-1]["reason"]) == (1, "provider")
    assert "check OPENAI_API_KEY" in bcrew.err
    assert wrong not in bcrew.out + bcrew.err
    assert (await run("sessions", "resume", "last")).code == 0
    stored = (home / "sessions.db").read_bytes()
    assert wrong.encode() not in stored
    assert KEY.encode() not in stored


async def test_agents_on_two_providers_share_a_debate(models, home):
    (home / "agents").mkdir(parents=True)
    (home / "agents" / "cfo.md").write_text(
        "# Finance\nprovider: anthropic\nmodel: other\n\nCount."
    )
    anthropic = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": models.anthropic_url}
    bcrew = await run(
        "start", "Bikes?", "--agents", "cfo,pm", "--turns", "4", "--json", **anthropic
    )
    assert [turn["speaker"] for turn in bcrew.of("turn")] == ["cfo", "pm", "cfo", "pm"]
    calls = [call for call in models.requests if not (call.is_form or written(call.text))]
    assert {(speaker_of(call), call.api, call.model) for call in calls} == {
        ("Finance", "anthropic", "other"),
        ("Product Manager", "openai", "test"),
        ("Facilitator", "openai", "test"),
    }


async def test_a_summary_that_fails_names_the_cause_and_keeps_the_transcript(models):
    models.script = lambda request: Refusal(402) if is_summary(request) else lively(request)
    bcrew = await run("start", "Bikes?", "--turns", "1", "--json")
    assert "out of credit" in bcrew.of("notice")[-1]["text"]
    summary = bcrew.events[-1]["summary"]
    assert summary.startswith("The facilitator could not sum up")
    assert bcrew.of("turn")[0]["text"] in summary
