"""Pace, thinking ahead, and humans who cut in."""

import asyncio
from datetime import timedelta

import pytest

from bcrew_engine.debate import events as e
from bcrew_engine.debate.policy import reading_left_s
from bcrew_engine.debate.state import Retraction, Speech
from bcrew_engine.errors import Fenced
from bcrew_engine.llm import Profile
from standins.debates import AGENTS, after, debate_of, fresh, reply, speakers, speech, until

TWELVE_WORDS = "one two three four five six seven eight nine ten eleven twelve."


def first_speech(stage, *parts):
    scripts = iter([list(parts)])
    stage.model.says = lambda call: next(scripts, None) or fresh()


def slow_reader(stage):
    stage.options["pace_wpm"] = 1
    stage.publisher.reader_done.clear()


def test_a_reader_needs_the_words_over_the_pace_unless_they_have_replied():
    debate = debate_of(speech("pm", "word " * 50))
    shown = debate.on_screen.since
    assert reading_left_s(debate, 300, shown + timedelta(seconds=4)) == 6
    assert reading_left_s(debate, 300, shown + timedelta(seconds=11)) == 0
    assert reading_left_s(debate, 0, shown) == 0
    assert reading_left_s(after(debate, reply()), 300, shown) == 0
    assert reading_left_s(after(debate, reply(manner="aside")), 300, shown) == 10


async def test_the_next_speech_is_drafted_while_the_last_is_read(stage):
    slow_reader(stage)
    running = await stage.start(max_turns=2)
    await until(lambda: any(stage.publisher.waits))
    assert len(stage.model.asked("speak")) == 2
    assert len((await stage.stored()).messages) == len(stage.publisher.of(Speech)) == 1
    stage.publisher.reader_done.set()
    assert (await running).turns_taken == 2
    assert len(stage.model.asked("speak")) == 2


async def test_a_reply_discards_the_draft_and_is_answered_at_once(stage):
    slow_reader(stage)
    stage.model.says = lambda call: f"{fresh()} Heard {len(call.lines)}."
    running = await stage.start(max_turns=2)
    await until(lambda: any(stage.publisher.waits))
    await stage.human(reply("It has to work offline."))
    await until(lambda: len(stage.publisher.of(Speech)) == 2)
    stage.publisher.reader_done.set()
    await running
    assert stage.publisher.of(Speech)[1].text.endswith("Heard 2.")
    assert "Heard 1." not in str(await stage.store.read(stage.id))


async def test_a_speech_that_is_cut_into_is_kept_as_shown_and_uses_no_turn(stage):
    first_speech(stage, "Bikes are", asyncio.Event(), " never shown.")
    running = await stage.start(max_turns=4)
    await until(lambda: stage.publisher.frames)
    await stage.human(reply("Wait."))
    debate = await running
    cut, human = debate.messages[:2]
    assert (cut.text, cut.interrupted, human.text) == ("Bikes are", True, "Wait.")
    assert stage.publisher.news[:2] == [cut, human]
    assert (len(debate.messages), debate.turns_taken, stage.model.running) == (6, 4, 0)


async def test_an_aside_does_not_cut_in(stage):
    first_speech(stage, "Bikes are", go_on := asyncio.Event(), " quick.")
    running = await stage.start(max_turns=1)
    await until(lambda: stage.publisher.frames)
    await stage.human(reply("// hm", manner="aside"))
    await until(lambda: stage.event_log.debate.messages)
    go_on.set()
    assert [said.text for said in (await running).messages] == ["Bikes are quick.", "// hm"]


async def test_where_speeches_do_not_stream_an_unfinished_one_leaves_no_trace(stage):
    stage.publisher.streams = False
    first_speech(stage, "Bikes are", asyncio.Event())
    running = await stage.start(max_turns=1)
    await until(lambda: stage.model.asked("speak"))
    await stage.human(reply())
    assert speakers(await running)[0] == "user"
    assert stage.publisher.frames == []


async def test_end_cancels_pending_bids_and_sums_up_at_once(stage):
    slow_reader(stage)
    stage.model.scores = lambda call: asyncio.Event().wait() if call.lines else 50
    running = await stage.start()
    await until(lambda: stage.model.running == 3)
    await stage.human(e.EndRequested())
    debate = await running
    assert [said.kind for said in debate.messages] == ["turn", "summary"]
    assert (debate.phase, debate.reason, stage.model.running) == ("ended", "user", 0)
    assert debate.tokens == 100 * stage.model.calls


@pytest.mark.parametrize("event", [reply(), e.EndRequested()])
async def test_a_summary_that_a_human_asked_for_is_not_cut_into(stage, event):
    first_speech(stage, "In short,", go_on := asyncio.Event(), " yes.")
    await stage.open(e.EndRequested())
    running = asyncio.create_task(stage.resume())
    await until(lambda: stage.publisher.frames)
    await stage.human(event)
    go_on.set()
    debate = await running
    assert (debate.summary.text, debate.phase, len(stage.model.turn_calls)) == (
        "In short, yes.",
        "ended",
        1,
    )


async def test_a_reply_takes_back_the_summary_of_a_quiet_ending(stage):
    stage.model.scores = lambda call: 60 if call.lines else 0
    first_speech(stage, "In short,", asyncio.Event())
    running = await stage.start(max_turns=1)
    await until(lambda: stage.publisher.frames)
    await stage.human(reply())
    debate = await running
    assert (debate.summary, debate.turns_taken, len(stage.publisher.of(Retraction))) == (None, 1, 1)


@pytest.mark.parametrize("streams", [True, False])
async def test_without_a_pace_bids_start_early_and_the_speech_still_sees_all(stage, streams):
    stage.publisher.streams = streams
    stage.model.scores = lambda call: 0 if call.agent.facilitates else 60
    first_speech(stage, TWELVE_WORDS, go_on := asyncio.Event(), " The end.")
    running = await stage.start(max_turns=2)
    await until(lambda: len(stage.model.asked("bid")) == 7)
    heard = stage.model.asked("bid")[-1].lines[-1]
    assert (heard.text, heard.note) == (TWELVE_WORDS, "still speaking")
    go_on.set()
    await running
    assert len(stage.model.asked("bid")) == 7
    assert stage.model.asked("speak")[1].lines[-1].text == f"{TWELVE_WORDS} The end."


async def test_early_bids_cannot_end_the_debate(stage):
    stage.model.scores = lambda call: 0 if call.lines and call.lines[-1].note else 60
    first_speech(stage, TWELVE_WORDS, go_on := asyncio.Event())
    running = await stage.start(max_turns=2)
    await until(lambda: len(stage.model.asked("bid")) == 7)
    go_on.set()
    assert (await running).turns_taken == 2


@pytest.mark.parametrize(("pace_wpm", "parallel"), [(300, True), (0, False)])
async def test_bids_wait_for_the_whole_speech_when_starting_early_gains_nothing(
    stage, pace_wpm, parallel
):
    stage.options["pace_wpm"], stage.model.profile = pace_wpm, Profile(8_000, parallel=parallel)
    first_speech(stage, TWELVE_WORDS, go_on := asyncio.Event())
    running = await stage.start(max_turns=2)
    await until(lambda: stage.publisher.frames and stage.event_log.debate.on_screen.since)
    go_on.set()
    await running
    assert {line.note for call in stage.model.turn_calls for line in call.lines} == {""}


async def test_a_runner_that_is_told_to_leave_finishes_its_speech_first(stage):
    first_speech(stage, "Bikes are", go_on := asyncio.Event(), " quick.")
    running = await stage.start(max_turns=3)
    await until(lambda: stage.publisher.frames)
    stage.event_log.leave()
    go_on.set()
    assert [said.text for said in (await running).messages] == ["Bikes are quick."]
    assert list(await stage.store.sessions(busy=True)) == [stage.id]
    assert (await stage.resume()).turns_taken == 3


async def test_a_new_runner_takes_back_a_half_speech_and_the_old_one_adds_nothing(stage):
    first_speech(stage, "Half of", go_on := asyncio.Event(), " it.")
    frozen = await stage.start(max_turns=1)
    await until(lambda: stage.publisher.frames and stage.event_log.debate.live.post_ids)
    debate = await stage.resume()
    go_on.set()
    with pytest.raises(Fenced):
        await frozen
    assert stage.publisher.of(Retraction)[0].speech.post_ids
    assert await stage.stored() == debate
    assert "Half" not in debate.messages[0].text


async def test_a_reply_that_a_summary_missed_is_in_the_next_one(stage):
    stage.publisher.streams = False
    first_speech(stage, go_on := asyncio.Event(), "In short, yes.")
    await stage.open(e.EndRequested())
    running = asyncio.create_task(stage.resume())
    await until(lambda: stage.model.turn_calls)
    await stage.human(reply("The budget is 500."))
    go_on.set()
    await running
    await stage.then(e.EndRequested())
    assert [len(call.lines) for call in stage.model.asked("sum_up")] == [0, 2]


@pytest.mark.parametrize("change", [e.AgentJoined, e.AgentLeft])
async def test_a_change_of_crew_does_not_cut_into_anothers_speech(stage, change):
    first_speech(stage, "Bikes are", go_on := asyncio.Event(), " quick.")
    running = await stage.start(opening=True, max_turns=1)
    await until(lambda: stage.publisher.frames)
    await stage.human(change(agent=AGENTS["pm"]))
    await until(lambda: stage.event_log.debate.outbox)
    go_on.set()
    assert [said.text for said in (await running).messages] == ["Bikes are quick."]


@pytest.mark.parametrize("event", [reply(manner="aside"), e.AgentLeft(agent=AGENTS["pm"])])
async def test_what_steers_no_reader_is_shown_at_once_and_keeps_the_pace(stage, event):
    slow_reader(stage)
    running = await stage.start(opening=True, max_turns=2)
    await until(lambda: any(stage.publisher.waits))
    await stage.human(event)
    await until(lambda: event in stage.publisher.news)
    assert reading_left_s(await stage.stored(), 1, e.now()) > 0
    stage.publisher.reader_done.set()
    await running
    assert stage.publisher.news[1] == event
