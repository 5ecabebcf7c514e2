"""Real replicas on a real Redis. Each serves Slack and Discord, and each test is run on both."""

import asyncio
import itertools
import signal
from dataclasses import replace
from functools import partial
from random import Random
from types import SimpleNamespace

import pytest

from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import replay
from standins.audit import ENDED, audit, speech
from standins.bcrew import is_summary, lively, run
from standins.debates import until
from standins.discord_http import Lost
from standins.fleet import eventually, fleet_in
from standins.models import Reply
from standins.serving import says, speeches

pytestmark = [pytest.mark.real_redis, pytest.mark.timeout(240)]

PAUSED = "Go on, or sum up?"
STREAMED = "Tricycles?"
"""On this topic a speech does not end before its preview is posted, however slow the machine."""
# Where a call is held: its name, whether it has taken effect, and how many such calls pass first.
IN_A_TURN = {
    "slack": [("chat.postMessage", done, skip) for done in (False, True) for skip in (1, 2)],
    "discord": [
        *(
            (call, done, 0)
            for call in ("execute_webhook", "edit_webhook_message")
            for done in (False, True)
        ),
        ("create_message", True, 1),
    ],
}
IN_AN_ENDING = {
    "slack": [
        # The summary's two posts, the status, the answer, and the line above the record.
        *(("chat.postMessage", True, skip) for skip in (0, 2, 3, 4)),
        *(("chat.postMessage", False, skip) for skip in (1, 2)),
        *(("files.completeUploadExternal", done, 0) for done in (False, True)),
    ],
    "discord": [
        *(("execute_webhook", done, 1) for done in (False, True)),
        ("execute_webhook", True, 2),
        # The status, the line above the record, and its file.
        *(("create_message", True, skip) for skip in (0, 1, 2)),
    ],
}


def streaming(request):
    """A summary takes two posts on either platform."""
    if request.is_bid or request.is_form:
        return lively(request)
    first, *rest = speech(420 if is_summary(request) else 14).split(" ")
    return Reply([f"{first} {rest[0]} {rest[1]}", " " + " ".join(rest[2:])], chunk_delay_s=0.3)


def is_on_discord(fleet, word):
    channels = fleet.discord.state.channels.values()
    return any(post.content.startswith(word) for it in channels for post in it.messages.values())


@pytest.fixture
async def fleet(models, tmp_path):
    def script(request):
        reply = streaming(request)
        if isinstance(reply, Reply) and STREAMED in request.text:
            shown = partial(is_on_discord, fleet, reply.chunks[0].split()[0])
            return replace(reply, hold=SimpleNamespace(wait=partial(until, shown, 200)))
        return reply

    models.script = script
    async with fleet_in(tmp_path, {"BCREW_PACE": "0", "BCREW_LEASE_S": "3"}) as fleet:
        yield fleet
    for replica in fleet.replicas:
        assert "ERROR" not in replica.err
    assert fleet.slack.violations == fleet.discord.violations == []


async def open_debate(fleet, chat, turns=1, agents="devil", topic="Bikes?"):
    channel = await fleet.new_channel(chat)
    command = await chat.brainstorm(topic, agents=agents, turns=turns, channel=channel)
    thread = await command.thread()
    await eventually(lambda: fleet.id_of(thread))
    return thread


async def on_both(fleet, scenario):
    return await asyncio.gather(*map(scenario, fleet.chats))


async def wait_until_consistent(fleet, chat, thread, sent=(), answers=0):
    """Wait for the debate to rest with its thread and its log in agreement, and return the log."""
    seen = []

    async def check():
        log = await fleet.log(thread)
        seen[:] = [audit(chat, thread, log, sent, answers)]
        return log if replay("", log).at_rest and seen[0].clean else None

    try:
        return await eventually(check)
    except TimeoutError:
        pytest.fail(f"{type(chat).__name__} {thread}: {seen[0]}")


def gates_of(chat):
    return getattr(chat, "http", chat).gates


async def hold_at_every_point(fleet, chat):
    """Open one debate for each of the points above, and hold its call there."""
    platform, held = "slack" if chat is fleet.slack else "discord", []
    to_end = [await open_debate(fleet, chat) for _ in IN_AN_ENDING[platform]]
    for thread in to_end:
        await says(chat, thread, PAUSED)
    for thread, (call, done, skip) in zip(to_end, IN_AN_ENDING[platform], strict=True):
        gate = gates_of(chat).set(call, carried_out=done, skip=skip)
        await chat.reply(thread, "!bcrew end")
        await until(gate.reached.is_set)
        held.append((chat, thread, gate, ENDED))
    for call, done, skip in IN_A_TURN[platform]:
        gate = gates_of(chat).set(call, carried_out=done, skip=skip)
        thread = await open_debate(fleet, chat, topic=STREAMED if "edit" in call else "Bikes?")
        await until(gate.reached.is_set)
        held.append((chat, thread, gate, PAUSED))
    return held


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_replica_stopped_at_any_point_leaves_every_post_once_and_whole(fleet, fate):
    first = await fleet.start()
    held = [*itertools.chain(*await on_both(fleet, lambda it: hold_at_every_point(fleet, it)))]
    first.child.send_signal(fate)
    await fleet.start()
    logs = {}
    for chat, thread, _, last in held:
        await says(chat, thread, last)
        logs[thread] = await wait_until_consistent(fleet, chat, thread)
    if fate == signal.SIGKILL:
        return

    for _, _, gate, _ in held:
        gate.opened.set()
    await until(lambda: any(audit(c, t, logs[t]).doubled for c, t, _, _ in held))
    first.child.send_signal(signal.SIGCONT)
    await until(lambda: first.err.count("taken over") >= len(held))
    for chat, thread, _, _ in held:
        later = (await wait_until_consistent(fleet, chat, thread))[len(logs[thread]) :]
        assert {event.type for event in later} <= {"tokens_spent"}


async def test_a_post_whose_answer_is_lost_appears_once(fleet):
    await fleet.start()
    fleet.slack.faults |= {
        "chat.postMessage": ["lost"] * 8,
        "files.completeUploadExternal": ["lost"],
    }
    fleet.discord.http.faults["create_message"] = [Lost()]
    fleet.discord.http.faults["execute_webhook"] = [Lost(502), Lost(), Lost(500), Lost()]
    fleet.discord.http.faults["edit_webhook_message"] = [Lost()]

    async def scenario(chat):
        thread = await open_debate(fleet, chat)
        if chat is fleet.discord:
            chat.http.faults["create_message"] = [Lost(502), *[Lost()] * 3]
        await says(chat, thread, PAUSED)
        await chat.reply(thread, "!bcrew status")
        await says(chat, thread, "1 taken")
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
        await wait_until_consistent(fleet, chat, thread, answers=1)

    await on_both(fleet, scenario)


async def test_duplicate_replies_that_race_a_pause_are_stored_once_and_answered(fleet):
    await asyncio.gather(fleet.start(), fleet.start())

    async def scenario(chat):
        thread, rng = await open_debate(fleet, chat), Random(5)
        sent = [f"devil, point {n}?" for n in range(6)]
        for number, text in enumerate(sent, 1):
            await says(chat, thread, PAUSED, times=number)
            await asyncio.sleep(rng.choice([0, 0, 0.002, 0.01]))
            await chat.reply(thread, text, times=2)
        await says(chat, thread, PAUSED, times=len(sent) + 1)
        await chat.reply(thread, "!bcrew status", times=2)
        await chat.reply(thread, "", files={"plan.md": b"Two bikes."}, times=2)
        await says(chat, thread, PAUSED, times=len(sent) + 2)
        log = await wait_until_consistent(
            fleet, chat, thread, [*sent, "(attached: plan.md)"], answers=1
        )
        assert [document.text for document in replay("", log).documents] == ["Two bikes."]
        assert not any(isinstance(event, e.SpeechRetracted) for event in log)
        assert chat.downloads == 1

    await on_both(fleet, scenario)
    await until(lambda: fleet.discord.http.calls.count("add_reaction") >= 7)
    assert fleet.discord.http.calls.count("add_reaction") == 7
    assert not any("taken over" in replica.err for replica in fleet.replicas)


async def test_slices_and_sigterm_hand_over_between_turns_and_read_no_thread(fleet, models):
    fleet.env |= {"BCREW_SLICE_S": "0.1", "BCREW_LEASE_S": "600"}
    slack_only, both = await asyncio.gather(fleet.start(fleet.slack), fleet.start())

    async def scenario(chat):
        thread = await open_debate(fleet, chat, turns=6, agents="devil,tech")
        await says(chat, thread, PAUSED)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
        await wait_until_consistent(fleet, chat, thread)
        assert int(await fleet.redis.hget("bcrew:epochs", await fleet.id_of(thread))) >= 5

    await on_both(fleet, scenario)
    drafts = [it for it in models.requests if not (it.is_bid or it.is_form)]
    bids = [it.text for it in models.requests if it.is_bid]
    assert (len(drafts), len(bids)) == (2 * (6 + 3), len(set(bids)))
    assert not any(request.abandoned for request in models.requests)
    assert "conversations.replies" not in fleet.slack.calls
    assert "list_messages" not in fleet.discord.http.calls

    # The lease outlasts this test, so only a hand-over can keep these going.
    held = asyncio.Event()
    models.script = lambda it: (
        replace(reply, hold=held) if isinstance(reply := streaming(it), Reply) else reply
    )
    threads = await on_both(fleet, lambda chat: open_debate(fleet, chat, 3, "devil,tech"))
    await fleet.start()
    leaving = asyncio.gather(*(fleet.end(it, signal.SIGTERM) for it in (slack_only, both)))
    await until(lambda: "Stopping" in both.err)
    held.set()
    assert await leaving == [0, 0]
    for chat, thread in zip(fleet.chats, threads, strict=True):
        log = await wait_until_consistent(fleet, chat, thread)
        assert len(speeches(chat, thread)) == 3
        assert not any(isinstance(event, e.SpeechRetracted) for event in log)


async def test_messages_missed_while_disconnected_are_backfilled_in_order(fleet):
    first = await fleet.start()
    fleet.slack.workspace.page_size = 2

    async def before(chat):
        thread, erased = await open_debate(fleet, chat), await open_debate(fleet, chat)
        await says(chat, thread, PAUSED)
        await chat.reply(thread, "// regretted")
        await chat.reply(thread, "// kept")
        await chat.reply(erased, "!bcrew delete")
        await says(chat, erased, "is erased")
        await wait_until_consistent(fleet, chat, thread, ["// regretted", "// kept"])
        return thread, erased

    async def meanwhile(chat):
        thread, erased = threads[chat]
        await chat.delete_reply(thread, "// regretted")
        for text in ("// one", "// two", "devil, three?"):
            await chat.reply(thread, text)
        await chat.reply(erased, "Anyone?")

    async def after(chat):
        thread, erased = threads[chat]
        sent = ["// kept", "// one", "// two", "devil, three?"]
        await says(chat, thread, PAUSED, times=2)
        await wait_until_consistent(fleet, chat, thread, sent)
        # Between two connections: the first is never delivered, and the second overtakes it.
        await chat.reply(thread, "// unheard", times=0)
        await (chat.refresh() if chat is fleet.slack else chat.gateway.hang_up(1000))
        await chat.connected()
        await chat.reply(thread, "// heard")
        sent += ["// unheard", "// heard"]
        log = await wait_until_consistent(fleet, chat, thread, sent)
        assert [it.text for it in log if isinstance(it, e.HumanReplied)] == ["", *sent]
        assert not await fleet.id_of(erased)

    threads = dict(zip(fleet.chats, await on_both(fleet, before), strict=True))
    await fleet.end(first)
    await on_both(fleet, meanwhile)
    await fleet.start()
    await on_both(fleet, after)


async def test_debates_survive_a_redis_crash_and_a_sweep_finds_unqueued_work(fleet):
    await asyncio.gather(fleet.start(), fleet.start())
    threads = await on_both(fleet, lambda chat: open_debate(fleet, chat, 5, "devil,tech"))
    places = dict(zip(fleet.chats, threads, strict=True))
    await until(lambda: all(speeches(*place) for place in places.items()))
    fleet.kill_redis()
    await on_both(fleet, lambda chat: chat.reply(places[chat], "devil, still there?"))
    await until(lambda: all("does not answer" in replica.err for replica in fleet.replicas))
    fleet.start_redis()

    async def scenario(chat):
        thread, sent = places[chat], ["devil, still there?"]
        await wait_until_consistent(fleet, chat, thread, sent)
        await fleet.store.add(await fleet.id_of(thread), e.EndRequested(), key="never woken")
        await says(chat, thread, ENDED)
        log = await wait_until_consistent(fleet, chat, thread, sent)
        return replay("", log).decision.criteria[0].name

    criterion, _ = await on_both(fleet, scenario)
    debate_id = await fleet.id_of(threads[0])
    weighed = await run("sessions", "weigh", debate_id, f"{criterion}=90", REDIS_URL=fleet.url)
    assert weighed.code == 0, weighed.err

    async def swept():
        return not await fleet.store.sessions(busy=True)

    await eventually(swept)
