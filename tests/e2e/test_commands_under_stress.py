"""Commands and caps under crashes, floods and races, with real replicas on a real Redis."""

import asyncio
import json
import os
from itertools import count
from pathlib import Path

import pytest

from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate.event_log import load
from standins.audit import ENDED
from standins.bcrew import lively, run
from standins.debates import until
from standins.discord_state import Refusal
from standins.fleet import eventually, fleet_in
from standins.models import Reply
from standins.serving import open_thread, says, serving, speeches
from standins.slack import SlackServer

PAUSED = "Go on, or sum up?"
ERASED = "Everything I stored of this debate is erased"


@pytest.fixture
async def fleet(models, tmp_path):
    async with fleet_in(tmp_path, {"BCREW_PACE": "0", "BCREW_LEASE_S": "1"}) as fleet:
        yield fleet
    assert fleet.slack.violations == fleet.discord.violations == []


def drafts_an_agent(request):
    return request.is_form and "role" in request.schema["properties"]


def count_of(chat, thread, text):
    return sum(text in post.text for post in chat.posts(thread))


async def paused_debate(chat, **options):
    thread = await open_thread(chat, agents="devil", turns=1, mode="decide", **options)
    await says(chat, thread, PAUSED)
    return thread


@pytest.mark.real_redis
async def test_acknowledged_commands_are_carried_out_and_answered_after_a_kill(fleet, models):
    replica, never = await fleet.start(), asyncio.Event()
    threads = {chat: await paused_debate(chat) for chat in fleet.chats}
    for chat, thread in threads.items():
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
    models.script = lambda request: Reply(hold=never)
    for chat, thread in threads.items():
        for command in ("!bcrew add a stingy accountant", "!bcrew plan"):
            await chat.reply(thread, command)
            await until(lambda: chat.reactions(thread)[command])  # noqa: B023
    await fleet.end(replica)

    models.script = lively
    await fleet.start()
    for chat, thread in threads.items():
        await says(chat, thread, "Take orders")
        assert [count_of(chat, thread, it) for it in ("joins the crew", "Take orders")] == [1, 1]


@pytest.mark.real_redis
@pytest.mark.parametrize("posted", [False, True])
@pytest.mark.parametrize(("command", "response"), [("delete", ERASED), ("status", "1 taken")])
async def test_a_response_appears_once_after_a_kill(fleet, command, response, posted):
    chat, replica = fleet.slack, await fleet.start(fleet.slack)
    thread = await paused_debate(chat)
    chat.faults["chat.postMessage"] = [] if posted else [500] * 50
    gate = chat.gates.set("chat.postMessage", carried_out=True) if posted else None
    await chat.reply(thread, f"!bcrew {command}")
    await until(
        lambda: gate.reached.is_set() if gate else len(chat.faults["chat.postMessage"]) < 50
    )
    await fleet.end(replica)
    chat.faults.clear()

    await fleet.start(chat)

    async def settled():
        busy = await fleet.store.sessions(busy=True)
        return not busy and not await fleet.redis.keys("bcrew:held:deletions:*")

    await eventually(settled)
    assert count_of(chat, thread, response) == 1
    assert bool(await fleet.store.sessions()) == (command == "status")


@pytest.mark.real_redis
async def test_a_reply_that_beats_its_debate_into_the_store_is_kept(fleet):
    chat = fleet.slack
    for _ in range(2):
        await fleet.start(chat)
    chat.workspace.channels[chat.channel_id].joined = True
    gate = chat.gates.set("chat.postMessage", carried_out=True)
    thread = await open_thread(chat, agents="devil", turns=1, mode="decide")
    await gate.reached.wait()
    texts = ["// first", "// second"]  # The stand-in sends one to each replica.
    await asyncio.gather(*(chat.reply(thread, text) for text in texts))
    assert not await fleet.store.sessions()
    gate.opened.set()
    await until(lambda: all(chat.reactions(thread).values()))
    stored = [it.text for it in await fleet.log(thread) if it.type == "human_replied"]
    assert sorted(stored) == texts


@pytest.mark.real_redis
async def test_a_person_cannot_pass_the_cap_by_continuing_or_replying(fleet, models):
    fleet.env["BCREW_PERSON_DEBATES"] = "2"
    chat = fleet.slack
    for _ in range(2):
        await fleet.start(chat)
    threads = [await paused_debate(chat) for _ in range(5)]
    go_on = asyncio.Event()
    models.script = lambda request: (
        lively(request) if request.is_form else Reply(lively(request), hold=go_on)
    )
    words = ["!bcrew continue"] * 3 + ["More, please.", "@devil why?"]
    await asyncio.gather(*map(chat.reply, threads, words))

    def refused():
        return [it for it in threads if count_of(chat, it, "BCREW_PERSON_DEBATES")]

    await until(lambda: len(refused()) == 3)
    infos = await fleet.store.sessions()
    assert sum(info.reason == "too_many" for info in infos.values()) == 3
    command = await chat.brainstorm("One more?")
    assert "2 debates running" in (await until(lambda: command.private))[0]
    go_on.set()

    async def none_is_busy():
        return not await fleet.store.sessions(busy=True)

    await eventually(none_is_busy)
    await chat.reply(refused()[0], "@devil and now?")
    await until(lambda: len(speeches(chat, refused()[0])) == 2)


async def test_agents_described_together_fill_the_crew_and_no_more_are_paid_for(chat, models):
    serial = count()

    def script(request):
        agent = {"name": f"Expert {next(serial)}", "role": "Knows."}
        return json.dumps(agent) if drafts_an_agent(request) else lively(request)

    models.script = script
    async with serving(chat):
        thread = await paused_debate(chat)
        wishes = (f"!bcrew add an expert in field {n}" for n in range(25))
        await asyncio.gather(*(chat.reply(thread, it, user=f"Person{it[-1]}") for it in wishes))
        await says(chat, thread, "joins the crew", times=10)
        await says(chat, thread, "at most 12 agents")
    [session] = json.loads((await run("sessions", "list", "--json")).out)
    assert (len(session["agents"]), sum(map(drafts_an_agent, models.requests))) == (12, 10)


async def test_a_flood_of_commands_is_cut_short_but_the_debate_can_be_ended(chat):
    async with serving(chat, BCREW_PERSON_COMMANDS="3"):
        thread = await paused_debate(chat)
        for _ in range(30):
            await chat.reply(thread, "!bcrew status", times=2)
        await chat.reply(thread, "!bcrew help", user="Jo")
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
    texts = "1 taken", "Mina, you have sent 3 commands", "for an aside"
    assert [count_of(chat, thread, text) for text in texts] == [3, 1, 1]
    if isinstance(chat, SlackServer):  # Other debates need these, and Slack allows few.
        assert "conversations.replies" not in chat.calls


async def test_responses_that_pile_up_are_not_repeated(models):
    async with SlackServer() as chat, serving(chat):
        thread = await paused_debate(chat)
        gate = chat.gates.set("chat.postMessage", carried_out=True)
        for text in ["!bcrew status"] * 15 + ["!bcrew help"]:
            await chat.reply(thread, text)
        gate.opened.set()
        await says(chat, thread, "for an aside")
    assert count_of(chat, thread, "1 taken") <= 6


async def test_what_fell_due_in_a_locked_thread_is_posted_when_it_reopens(chat):
    async with serving(chat, BCREW_LEASE_S="0.2"):
        thread = await paused_debate(chat)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
        slack = isinstance(chat, SlackServer)
        await (chat.lock(thread) if slack else chat.archive(thread, lock=True))
        posts = len(chat.posts(thread))
        assert (await run("sessions", "weigh", "last", "reach=60")).code == 0

        async def given_up():
            async with open_sqlite(Path(os.environ["BCREW_HOME"]) / "sessions.db") as store:
                [debate_id] = await store.sessions()
                return (await load(store, debate_id)).thread_closed

        await eventually(given_up)
        assert len(chat.posts(thread)) == posts
        await chat.unlock(thread)
        await until(lambda: "Recommendation: Buy a van" in chat.first_post(thread).text)
        assert count_of(chat, thread, "8.27") == 1


async def test_the_first_post_gets_its_outcome_after_a_server_error(chat):
    async with serving(chat):
        thread = await paused_debate(chat)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
        if isinstance(chat, SlackServer):
            chat.faults["chat.update"] = [500]
        else:
            chat.http.faults["edit_message"] = [Refusal(503, 0, "Service Unavailable")]
        await chat.reply(thread, "!bcrew weigh reach=60")
        await until(lambda: "Recommendation: Buy a van" in chat.first_post(thread).text)


async def test_long_replies_do_not_count_as_files(chat):
    async with serving(chat):
        thread = await paused_debate(chat)
        for n in range(20):
            await chat.reply(thread, f"// {n} " + "word " * 801)
        await chat.reply(thread, "// the lease", files={"lease.txt": b"The rent is 900."})
        await chat.reply(thread, "!bcrew export")
        [(_, record)] = await until(lambda: chat.files(thread))
    assert "(attached: lease.txt)" in record


@pytest.mark.real_redis
@pytest.mark.parametrize("damage", ["record", "order", "card"])
async def test_a_damaged_debate_stops_no_other_and_can_be_deleted(fleet, damage):
    chat, replica = fleet.slack, await fleet.start(fleet.slack)
    broken, sound = await paused_debate(chat), await paused_debate(chat)
    await fleet.end(replica)
    debate_id = await fleet.id_of(broken)
    if damage == "card":
        await fleet.redis.hset("bcrew:cards", debate_id, "{")
    else:
        record = "{" if damage == "record" else '{"v":3,"type":"speech_retracted"}'
        await fleet.redis.rpush(f"bcrew:log:{debate_id}", record)
    await fleet.redis.sadd("bcrew:busy", debate_id)

    await fleet.start(chat)
    await chat.reply(sound, "!bcrew end")
    await says(chat, sound, ENDED)
    if damage == "card":
        assert (await run("sessions", "delete", debate_id, "--yes", **fleet.env)).code == 0
    else:
        for text in ("Hello?", "Anyone?", "!bcrew delete"):
            await chat.reply(broken, text)
        await says(chat, broken, ERASED)
        assert count_of(chat, broken, "is damaged") == 1
    assert list(await fleet.store.sessions()) == [await fleet.id_of(sound)]


async def test_a_lost_response_after_an_export_is_not_doubled(models):
    async with SlackServer() as chat, serving(chat):
        thread = await paused_debate(chat)
        await chat.reply(thread, "!bcrew export")
        chat.faults["chat.postMessage"] = ["lost"]
        for command in ("status", "help"):
            await chat.reply(thread, f"!bcrew {command}")
        await says(chat, thread, "for an aside")
    assert count_of(chat, thread, "1 taken") == 1


async def test_a_plan_that_a_deletion_blanks_before_it_is_posted_is_not_lost_silently(models):
    async with SlackServer() as chat, serving(chat):
        thread = await paused_debate(chat)
        for text in ("// a secret", "!bcrew end"):
            await chat.reply(thread, text)
        await says(chat, thread, ENDED)
        chat.faults["chat.postMessage"] = [500] * 9
        await chat.reply(thread, "!bcrew plan")
        await until(lambda: len(chat.faults["chat.postMessage"]) < 9)
        await chat.delete_reply(thread, "// a secret")
        chat.faults.clear()
        await says(chat, thread, "send that command again")


@pytest.mark.real_redis
async def test_a_lock_that_every_replica_hears_of_pauses_once(fleet, models):
    chat, never = fleet.discord, asyncio.Event()
    for _ in range(3):
        await fleet.start(chat)
    models.script = lambda request: Reply(hold=never)
    thread = await open_thread(chat, mode="decide")
    await until(lambda: models.requests)
    await chat.archive(thread, lock=True)

    async def types():
        logged = [event.type for event in await fleet.log(thread)]
        return "thread_closed" in logged and logged

    assert (await eventually(types)).count("pause_requested") == 1


@pytest.mark.real_redis
async def test_a_debate_with_no_turns_takes_a_place_until_it_is_deleted(fleet, models):
    fleet.env["BCREW_PERSON_DEBATES"] = "1"
    chat, replica, never = fleet.discord, await fleet.start(fleet.discord), asyncio.Event()
    models.script = lambda request: Reply(hold=never)
    thread = await open_thread(chat, turns=0, mode="decide")
    await until(lambda: models.requests)
    assert "1 debates running" in (await chat.brainstorm("Two?", mode="decide")).private[0]
    await fleet.end(replica)
    await chat.reply(thread, "!bcrew delete")
    await fleet.start(chat)
    await says(chat, thread, ERASED)
    assert await open_thread(chat, mode="decide")
