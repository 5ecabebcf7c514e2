"""Replies that come together are read together and answered once."""

import asyncio
from itertools import count
from random import Random

import pytest

from bcrew_engine.budget import Allowance
from bcrew_engine.debate import events as e
from bcrew_engine.debate.bursts import LULL_S
from bcrew_engine.debate.prompts import bid_prompt, ledger_prompt
from bcrew_engine.debate.schemas import ReadingReply, SharedReading, shared_reading_schema
from bcrew_engine.debate.speaker_selection import addressed
from bcrew_engine.debate.state import AgentFailure
from bcrew_engine.llm import Profile
from bcrew_engine.structured import json_schema
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Mode, Thread
from standins.debates import (
    after,
    debate_of,
    failure,
    fresh,
    reply,
    sensibly,
    speakers,
    typed,
    until,
)
from standins.replies import filled, plainly, reading

THREAD = Thread(platform="slack", workspace="T1", channel="C1", id="1.0")
READINGS = ReadingReply, SharedReading
KINDS = {
    "plain": typed,
    "at": lambda text: reply(text, addressee="tech", read="later"),
    "ask": lambda text: reply(text, addressee="pm", manner="ask", read="later"),
}


@pytest.fixture
def stage(stage):
    def read(text):
        return plainly(text) | {"intent": {"stop": "pause", "lol": "chatter"}.get(text, "input")}

    stage.model.fills = lambda call: (
        reading(call.text, read) if call.asks_for(READINGS) else sensibly(call)
    )
    stage.options["lull_s"] = 0.05
    return stage


async def burst(stage, replies):
    """They arrive one by one at a live runner."""
    stage.options["lull_s"] = LULL_S
    running = asyncio.create_task(stage.resume())
    for each in replies:
        await stage.human(each.model_copy(update={"at": e.now()}))
        if running.done():
            running.result()
            running = asyncio.create_task(stage.resume())
    await running
    return await stage.resume()


@pytest.mark.parametrize("kinds", [["plain"], ["at"], ["ask"], list(KINDS)])
async def test_a_burst_costs_few_calls_and_few_appends(stage, kinds):
    await stage.run(max_turns=3, thread=THREAD)
    calls, position = stage.model.calls, (await stage.stored()).position
    debate = await burst(stage, [KINDS[kinds[n % len(kinds)]](fresh()) for n in range(100)])
    shown = [it for it in await stage.store.read(stage.id, position) if isinstance(it, e.Shown)]
    assert stage.model.calls - calls < 35
    assert len(shown) < 15
    assert (debate.turns_taken, len(stage.publisher.of(e.DebatePaused))) == (6, 2)
    assert all(it.constraints == [it.text] and it.reading for it in debate.human_replies)


async def test_a_burst_starts_no_round_of_notes_for_each_reply(stage):
    await stage.run(max_turns=3, mode=Mode(techniques=("Invert it.",)))
    calls = stage.model.calls
    await burst(stage, [KINDS["at"](fresh()) for _ in range(100)])
    assert stage.model.calls - calls < 45


async def test_the_first_reply_is_read_alone_and_those_that_follow_wait_for_a_lull(stage):
    stage.options["lull_s"] = 3_600
    await stage.open(typed("One."), typed("Two."), typed("Three."))
    running = asyncio.create_task(stage.resume())
    await until(lambda: stage.model.calls and stage.event_log.debate.human_replies[0].reading)
    assert stage.model.calls == len(stage.model.given(ReadingReply)) == 1
    await stage.human(e.EndRequested())
    assert (await running).phase == "ended"
    assert len(stage.model.given(SharedReading)) == 1


async def test_each_message_of_a_shared_reading_has_its_own_effect(stage):
    texts = ["First.", "lol", "pm, is it legal?", "We have two bikes."]
    debate = await stage.run(*map(typed, texts), max_turns=1)
    assert [(it.manner, it.addressee, it.constraints) for it in debate.human_replies[1:]] == [
        ("aside", None, []),
        ("reply", "pm", ["pm, is it legal?"]),
        ("reply", None, ["We have two bikes."]),
    ]
    assert speakers(debate)[-1] == "pm"


async def test_stop_inside_a_burst_pauses_with_one_notice(stage):
    texts = ["First.", "stop", "Rain.", "stop", "Snow."]
    debate = await stage.run(*map(typed, texts), thread=THREAD)
    assert (debate.reason, debate.turns_taken) == ("user", 0)
    assert len(stage.publisher.of(e.DebatePaused)) == 1


@pytest.mark.parametrize(
    ("intent", "each"),
    [
        ("input", [None, None, "input"]),
        ("pause", [None, None, "pause"]),
        ("chatter", ["chatter"] * 3),
    ],
)
@pytest.mark.parametrize("messages", [[], "none", [{"number": 1, "intent": "end"}, 7], "filler"])
def test_without_a_usable_list_the_reading_of_the_whole_stands(intent, each, messages):
    schema = shared_reading_schema(("pm",))
    if messages == "filler":
        messages = filled(json_schema(schema), Random(1))["messages"]
    shared = schema.model_validate({"intent": intent, "messages": messages})
    assert [it and it.intent for it in shared.for_each(["a", "b", "c"])] == each


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lull_s", [0, 3_600], ids=["each after a lull", "with no lull"])
@pytest.mark.parametrize("goal", ["speeches", "an answer"])
async def test_an_endless_stream_of_replies_does_not_starve_the_crew(stage, kind, lull_s, goal):
    sent = []

    async def interrupted(script, call):
        """Nothing that the crew asks for comes before another reply has."""
        seen = len(sent)
        await until(lambda: len(sent) > seen + 1)
        return script(call)

    async def stream():
        for n in count():
            sent.append(KINDS[kind](f"Fact {n}."))
            await stage.human(sent[-1])
            await asyncio.sleep(0.01)

    says, writes = stage.model.says, stage.model.writes
    stage.model.says = lambda call: interrupted(says, call)
    stage.model.writes = lambda call: interrupted(writes, call)
    stage.options |= {"lull_s": lull_s, "longest_gathering_s": 0.05}
    await stage.open(KINDS[kind]("First."), max_turns=10 if goal == "speeches" else 0)
    running, streaming = asyncio.create_task(stage.resume()), asyncio.create_task(stream())
    await until(lambda: stage.model.calls)
    await until(lambda: stage.event_log.debate.turns_taken >= 2 or stage.event_log.debate.answer)
    await cancel(streaming, running)
    debate = await stage.then(e.PauseRequested())
    texts = [it.text for it in debate.human_replies[1:]]
    assert texts in ([it.text for it in sent], [it.text for it in sent[:-1]])


def test_a_deferred_reply_takes_effect_after_the_next_speech():
    debate = debate_of(reply(), e.RepliesDeferred(), reply(addressee="pm"))
    assert (speakers(debate), addressed(debate)) == (["user"], None)
    debate = after(debate, "tech")
    assert (speakers(debate), addressed(debate).id) == (["user", "tech", "user"], "pm")


async def test_a_deferred_reply_can_be_deleted(stage):
    await stage.open(e.RepliesDeferred(), max_turns=1)
    secret = typed("A secret.")
    await stage.store.add(stage.id, secret, key=secret.message_id)
    await stage.store.erase(stage.id, secret.message_id)
    assert (await stage.resume()).turns_taken == 1
    assert stage.model.given(READINGS) == []


@pytest.mark.parametrize("trouble", ["budget", "provider"])
async def test_a_pause_is_not_announced_again_for_each_reply(stage, trouble):
    stage.options["lull_s"] = 0
    if trouble == "budget":
        stage.options["allowance"] = Allowance(50)
    stage.model.says = lambda call: failure("bad_key")
    await stage.run(thread=THREAD)
    stage.publisher.news.clear()
    for _ in range(5):
        assert (await stage.then(typed(fresh()))).reason == trouble
    assert len(stage.publisher.of((e.DebatePaused, AgentFailure))) == 1
    await stage.then(e.ContinueRequested())
    assert len(stage.publisher.of(e.DebatePaused)) == 2


def test_a_burst_pushes_neither_the_speeches_nor_an_addressee_out_of_sight():
    debate = debate_of("tech", reply(addressee="pm"), [reply() for _ in range(200)])
    assert ([it.agent.id for it in debate.recent_speeches()], addressed(debate).id) == (
        ["tech"],
        "pm",
    )


def test_a_bid_sees_the_first_and_the_newest_replies_of_a_burst():
    debate = debate_of([reply(f"Fact {n}.") for n in range(200)])
    [message] = bid_prompt(debate, debate.facilitator)(Profile(8_000)).messages
    seen = [n for n in range(200) if f"Fact {n}." in message.text]
    assert seen == [*range(9), *range(191, 200)]


def test_a_burst_does_not_swell_the_ledgers_call():
    debate = debate_of([reply(fresh()) for _ in range(200)], "tech")
    request = ledger_prompt(debate, range(1, 202), None)(Profile(100_000))
    assert request.input_tokens + request.max_output_tokens < 7_000
