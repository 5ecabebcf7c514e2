"""A model reads each human's message, and the debate does what the reading says."""

import asyncio

import pytest

from bcrew_engine.debate import events as e
from bcrew_engine.debate.schemas import ReadingReply
from bcrew_engine.debate.state import Speech
from bcrew_engine.llm import Profile
from standins.debates import failure, fresh, reply, sensibly, speakers, typed, until


def reads(stage, script):
    """`script` is the reading of every message, or a function of the call that gives it."""
    reading = script if callable(script) else lambda call: script
    stage.model.fills = lambda call: (reading if call.asks_for(ReadingReply) else sensibly)(call)


def slowly(stage):
    """Readings come only when the test puts them in the queue that this returns."""
    readings = asyncio.Queue()
    reads(stage, lambda call: readings.get())
    return readings


async def test_chatter_starts_nothing_and_is_never_a_constraint(stage):
    await stage.run(max_turns=1)
    reads(stage, {"intent": "chatter", "constraints": ["brb"]})
    debate = await stage.then(typed("brb getting some coffee"))
    [said] = debate.human_replies
    assert (debate.turns_taken, debate.reason) == (1, "turn_limit")
    assert (said.manner, said.constraints, said.evidence) == ("aside", [], "")


@pytest.mark.parametrize(("intent", "interrupted"), [("chatter", False), ("input", True)])
async def test_a_speech_is_interrupted_by_input_but_not_by_chatter(stage, intent, interrupted):
    scripts = iter([["Bikes are", go_on := asyncio.Event(), " quick."]])
    stage.model.says = lambda call: next(scripts, None) or fresh()
    reads(stage, {"intent": intent})
    running = await stage.start(max_turns=1)
    await until(lambda: stage.publisher.frames)
    await stage.human(typed("Hm."))
    await until(lambda: any(it.reading for it in stage.event_log.debate.human_replies))
    go_on.set()
    assert (await running).messages[0].interrupted is interrupted


@pytest.mark.parametrize(("intent", "phase"), [("pause", "paused"), ("end", "ended")])
async def test_plain_words_can_pause_or_end_the_debate(stage, intent, phase):
    await stage.run(max_turns=1)
    reads(stage, {"intent": intent})
    debate = await stage.then(typed("ok, enough"))
    assert (debate.phase, debate.reason, debate.turns_taken) == (phase, "user", 1)


@pytest.mark.parametrize("intent", ["chatter", "pause", "end"])
async def test_a_piped_line_steers_whatever_its_intent(stage, intent):
    await stage.run(max_turns=1)
    reads(stage, {"intent": intent})
    debate = await stage.then(typed("stop", piped=True))
    assert (debate.turns_taken, debate.reason) == (2, "turn_limit")


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("text", "addressee", "speaker"),
    [("Product Manager what now?", "pm", "pm"), ("Tech, legal and sales agree.", "none", "devil")],
)
async def test_the_reading_says_who_is_addressed(stage, piped, text, addressee, speaker):
    stage.model.scores = lambda call: 90 if call.agent.id == "devil" else 0
    reads(stage, {"intent": "input", "addressee": addressee})
    assert speakers(await stage.run(typed(text, piped=piped), max_turns=1)) == ["user", speaker]


@pytest.mark.parametrize("answer", [failure("timeout"), failure("busy"), {"intent": "dance"}])
async def test_a_message_whose_reading_fails_steers_and_is_quoted_whole(stage, answer):
    await stage.run(max_turns=1)
    reads(stage, answer)
    debate = await stage.then(typed("pm, we have two bikes."))
    assert speakers(debate)[1:] == ["user", "pm"]
    assert debate.human_replies[0].constraints == ["pm, we have two bikes."]


@pytest.mark.parametrize(
    ("text", "job", "calls"), [("Rain?", "bid", 4), ("pm, rain?", "answer", 1)]
)
async def test_the_crew_prepares_during_the_reading_but_shows_nothing_before_it(
    stage, text, job, calls
):
    readings = slowly(stage)
    await stage.open(typed(text), max_turns=1)
    running = asyncio.create_task(stage.resume())
    await until(lambda: len(stage.model.asked(job)) == calls)
    await asyncio.sleep(0.05)
    assert (stage.publisher.frames, stage.publisher.of(Speech)) == ([], [])
    readings.put_nowait({"intent": "question", "addressee": "pm" if calls == 1 else "none"})
    assert (await running).turns_taken == 1
    assert len(stage.model.asked(job)) == calls


async def test_a_draft_that_was_ready_waits_for_a_reading_and_survives_chatter(stage):
    readings, stage.options["pace_wpm"] = slowly(stage), 1
    stage.publisher.reader_done.clear()
    running = await stage.start(max_turns=2)
    await until(lambda: any(stage.publisher.waits))
    await stage.human(typed("lol"))
    stage.publisher.reader_done.set()
    await asyncio.sleep(0.05)
    assert len(stage.publisher.of(Speech)) == 1
    readings.put_nowait({"intent": "chatter"})
    assert (await running).turns_taken == len(stage.model.asked("speak")) == 2


async def test_a_message_with_an_at_sign_is_answered_without_waiting_for_its_reading(stage):
    slowly(stage)
    debate = await stage.run(reply("@pm well?", addressee="pm", read="later"), max_turns=1)
    assert speakers(debate) == ["user", "pm"]


async def test_readings_apply_in_the_order_of_the_messages(stage):
    async def reading(call):
        stops = "<message>\nstop" in call.text
        await until(lambda: stops or stage.model.given(ReadingReply)[1:])
        await asyncio.sleep(0.05 * (not stops))
        return {"intent": "pause" if stops else "input"}

    reads(stage, reading)
    await stage.open(typed("Rain matters."))
    running = asyncio.create_task(stage.resume())
    await until(lambda: stage.model.given(ReadingReply))
    await stage.human(typed("stop"))
    await running
    read = [it for it in await stage.store.read(stage.id) if isinstance(it, e.ReplyRead)]
    assert [it.reading.intent for it in read] == ["input", "pause"]


async def test_a_late_reading_cannot_undo_a_command_that_followed_its_message(stage):
    await stage.run(max_turns=1)
    await stage.human(typed("We have two bikes."))
    debate = await stage.then(e.EndRequested())
    assert (debate.phase, debate.turns_taken) == ("ended", 1)
    assert debate.human_replies[0].reading


@pytest.mark.parametrize("command", [e.ContinueRequested(), reply(addressee="pm", manner="ask")])
async def test_a_late_reading_of_stop_cannot_undo_a_command_to_go_on(stage, command):
    reads(stage, {"intent": "pause"})
    debate = await stage.run(typed("stop"), command, max_turns=2)
    assert (debate.turns_taken, debate.reason) == (2, "turn_limit")


async def test_an_answer_sees_the_whole_of_a_speech_that_ended_during_the_reading(stage):
    readings = slowly(stage)
    scripts = iter([["Bikes are", go_on := asyncio.Event(), " quick."]])
    stage.model.says = lambda call: next(scripts, None) or fresh()
    running = await stage.start(max_turns=1)
    await until(lambda: stage.publisher.frames)
    await stage.human(typed("pm, is that right?"))
    await until(lambda: stage.model.given(ReadingReply))
    go_on.set()
    await until(lambda: stage.publisher.of(Speech))
    readings.put_nowait({"intent": "question", "addressee": "pm"})
    await running
    assert [call.lines[0].text for call in stage.model.asked("answer")] == ["Bikes are quick."]


async def test_after_a_humans_own_pause_a_message_costs_nothing_until_the_end(stage):
    await stage.run(max_turns=1)
    await stage.then(e.PauseRequested())
    calls = stage.model.calls
    await stage.then(typed("We have two bikes."))
    assert stage.model.calls == calls
    assert (await stage.then(e.EndRequested())).human_replies[0].reading


@pytest.mark.parametrize(
    ("quote", "kept"),
    [
        ("Our lease ends in March.", "Our lease ends in March."),
        ("our lease ends in  march", "Our lease ends in March."),
        ("we have 2M", "We have $2M."),
        ("The lease runs out soon", "Hi. Our lease ends in March. We have $2M."),
    ],
)
def test_a_constraint_is_always_the_humans_own_words(quote, kept):
    text = "Hi. Our lease ends in March. We have $2M."
    reading = ReadingReply(intent="input", constraints=[quote]).to_reading(text)
    assert reply(text, reading=reading).constraints == [kept]


def test_a_preference_never_hides_a_constraint_from_the_scorers():
    text = "I love it, but we have two bikes."
    reading = ReadingReply(intent="input", constraints=["we have two bikes"], preferences=[text])
    assert "two bikes" in reply(text, reading=reading.to_reading(text)).evidence


async def test_a_reply_too_long_for_one_prompt_is_read_in_pieces(stage):
    needle = "Our lease ends in March."
    reads(stage, lambda call: {"intent": "input", "constraints": [needle] * (needle in call.text)})
    debate = await stage.run(typed(f"{'예산 이야기. ' * 4_000}{needle}"), max_turns=1)
    assert debate.human_replies[0].constraints == [needle]
    assert max(it.request.input_tokens for it in stage.model.given(ReadingReply)) <= 8_000


async def test_a_small_model_judges_nothing_and_every_reply_steers(stage):
    stage.model.profile = Profile(1_200, compact=True, parallel=False)
    debate = await stage.run(typed("pm, lol"), max_turns=4)
    assert (speakers(debate)[:2], stage.model.other_calls) == (["user", "pm"], [])


async def test_a_fault_of_our_own_in_a_background_call_stops_the_runner(stage):
    reads(stage, lambda call: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await stage.run(typed("Rain?"))
