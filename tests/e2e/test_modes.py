"""Modes and `--turns 0`, in the terminal and in each chat."""

import asyncio

import pytest

from standins.bcrew import lively, run
from standins.serving import open_thread, says, serving

ANSWER = "Pilot one street"


def is_pick(request):
    return "mode" in (request.schema or {}).get("properties", {})


async def test_a_picked_mode_is_stored_and_named_in_the_terminal(models):
    models.script = lambda request: '{"mode": "ideas"}' if is_pick(request) else lively(request)
    opened = (await run("start", "Names?", "--turns", "1", "--json")).events[0]
    assert (opened["mode"], opened["agents"][-1]) == ("ideas", "wildcard")
    assert "\nMode: ideas\n" in (await run("sessions", "resume", "last")).out
    assert sum(map(is_pick, models.requests)) == 1


@pytest.mark.parametrize(("flags", "env"), [(["--turns", "0"], {}), ([], {"BCREW_MAX_TURNS": "0"})])
async def test_no_turns_gives_the_answer_without_bids_or_speeches(models, flags, env):
    bcrew = await run("start", "Bikes?", *flags, **env)
    assert (bcrew.code, ANSWER in bcrew.out) == (0, True)
    assert " says " not in bcrew.out
    assert "Mode:" not in bcrew.out
    assert not any(request.is_bid for request in models.requests)


async def test_a_chat_is_acknowledged_before_the_pick_and_then_told_the_mode(chat, models):
    async def script(request):
        if not is_pick(request):
            return lively(request)
        await asyncio.sleep(3.1)  # Longer than either platform waits for an acknowledgement.
        return '{"mode": "review"}'

    models.script = script
    async with serving(chat):
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, "Go on, or sum up?")
        assert "Mode: review" in chat.first_post(thread).text
        await chat.reply(thread, "!bcrew status")
        await says(chat, thread, "Turns: 1 taken")
        assert "Mode: review" in chat.posts(thread)[-1].text


async def test_a_chat_with_no_turns_is_told_so_and_gets_the_answer(chat, models):
    read = asyncio.Event()

    async def script(request):
        await read.wait()
        return lively(request)

    models.script = script
    async with serving(chat):
        thread = await open_thread(chat, turns=0, mode="premortem")
        welcome = chat.first_post(thread).text
        assert all(it in welcome for it in ("Mode: premortem", "no spoken debate"))
        read.set()
        await says(chat, thread, ANSWER)
    assert not any(request.is_bid or is_pick(request) for request in models.requests)
