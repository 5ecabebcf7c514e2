"""Terminals that are killed, and that share a home folder."""

import asyncio
import json

from standins.bcrew import lively, run, running
from standins.debates import until
from standins.models import Reply


async def transcript(session):
    exported = await run("sessions", "export", session, "--format", "json")
    return [message["content"] for message in json.loads(exported.out)["messages"]]


async def test_a_killed_terminal_resumes_with_every_reply_and_finished_speech(models):
    def stuck_after_the_reply(request):
        stuck = "730 euros" in request.text and not (request.is_bid or request.is_form)
        return Reply("Half of a", hold=asyncio.Event()) if stuck else lively(request)

    models.script = stuck_after_the_reply
    async with running("start", "Bikes?", "--turns", "2", "--json") as first:
        await first.sees("paused")
        first.type("pm, we have 730 euros")
        await until(lambda: any("Half" in delta["text"] for delta in first.of("delta")))
        first.child.kill()
    before = [*(turn["text"] for turn in first.of("turn")), "pm, we have 730 euros"]

    models.script = lively
    resumed = await run("sessions", "resume", "last", "--json")
    said = await transcript("last")
    assert (resumed.code, len(before), said[:3]) == (0, 3, before)
    assert said[3].startswith("Product Manager says")
    assert not any("Half" in text for text in said)


async def test_terminals_that_start_together_in_a_new_home_keep_separate_sessions(models):
    topics = [f"Topic {number}?" for number in range(3)]
    runs = await asyncio.gather(*(run("start", it, "--turns", "6", "--json") for it in topics))
    assert [bcrew.code for bcrew in runs] == [0, 0, 0]
    sessions = json.loads((await run("sessions", "list", "--json")).out)
    stored = await asyncio.gather(*(transcript(session["id"]) for session in sessions))
    seen = [[*(turn["text"] for turn in it.of("turn")), "In short, try it."] for it in runs]
    assert sorted(stored) == sorted(seen)
