"""Who sees what, by every path and on both stores. The model repeats whatever it is shown."""

import asyncio
import re

import pytest

from bcrew.memory import Asker, visibility
from bcrew_agents.generator import AgentReply, agent_from
from bcrew_engine.debate.event_log import delete
from bcrew_engine.errors import BadInput
from bcrew_engine.llm import Profile
from bcrew_engine.types import Person, Thread
from standins.debates import MINA, debate_of, opened, reply
from standins.memory import credulously, past_debate

LAWYER = agent_from("our lawyer", AgentReply(name="Counsel", role="Knows the lawsuit."))


async def hold(team, mark, *where, **more):
    return await team.held(f"Pricing of mark{mark}", *where, choice=f"Cap mark{mark}", **more)


async def seen_by(team, path, *where, **who):
    """The marks that reach the asker or a model."""
    team.model.other_calls.clear()
    team.model.profile = Profile(8_000, compact=path == "small model")
    if path == "briefing":
        shown = (await team.briefed("New pricing?", *where, **who)).model_dump_json()
    elif path in ("recall", "small model"):
        shown = await team.recall("And our pricing?", *where, **who)
    else:
        shown = await team.command(path, *where, **who)
    return set(re.findall(r"mark([A-Z]\w*)", " ".join([shown, *team.prompts])))


@pytest.fixture(params=["list", "search pricing", "recall", "small model", "briefing"])
def seen(request, team):
    return lambda *where, **who: seen_by(team, request.param, *where, **who)


async def test_each_place_sees_its_own_debates_and_its_workspaces_public_ones(team, seen):
    await hold(team, "Public", "public")
    await hold(team, "Board", "private-board")
    await hold(team, "Direct", "private-dm")
    await hold(team, "Partner", "shared")
    await hold(team, "Rival", "public", "T2")
    await hold(team, "Discord", "public", "T1", "discord")
    await hold(team, "Terminal", None)
    await team.store.create([opened(topic="Pricing markCopy"), *past_debate("", choice="Cap")[1:]])

    assert await seen("public") == await seen("public-2") == {"Public"}
    assert await seen("private-other") == {"Public"}
    assert await seen("private-board") == {"Public", "Board"}
    assert await seen("private-dm") == {"Public", "Direct"}
    assert await seen("shared") == {"Partner"}
    assert await seen("shared-2") == set()
    assert await seen("public", who="Guest") == {"Public"}
    assert await seen("public-2", who="Guest") == set()
    assert await seen("private-board", who="Guest") == {"Board"}
    assert await seen("private-board", workspace="T2") == {"Rival"}
    assert await seen("private-board", platform="discord") == {"Discord"}
    assert await seen(None) == {"Terminal"}


async def test_a_channel_counts_as_what_it_is_now(team, seen):
    await hold(team, "Moved", "public-2")
    for audience in ("public", "private", "public", "shared"):
        team.audiences["public-2"] = audience
        assert await seen() == ({"Moved"} if audience == "public" else set())


async def test_a_deleted_debate_is_gone(team, seen):
    debate_id = await hold(team, "Gone")
    assert await seen() == {"Gone"}
    await delete(team.store, debate_id)
    assert await seen() == set()


async def test_better_private_matches_do_not_crowd_out_a_public_one(team):
    await team.held("Lunch", "public-2", answer="Mind the pricing of markOpen.")
    for n in range(30):
        await team.held("Pricing tiers markHidden", f"private-{n}", choice="Tiers")
    await team.store.index.update(100)
    for path in ("list", "search pricing tiers", "recall"):
        assert await seen_by(team, path) == {"Open"}


async def test_a_response_does_not_tell_that_something_is_hidden(team):
    async def responses():
        return [
            await team.command("list"),
            await team.command("search pricing"),
            await team.recall(),
        ]

    before = await responses()
    await hold(team, "Board", "private-board")
    assert await responses() == before


async def test_only_the_channels_of_the_best_matches_are_checked(team):
    for n in range(20):
        await hold(team, f"N{n}", f"public-{n}")
    assert await seen_by(team, "search pricing") == {f"N{n}" for n in range(15, 20)}
    assert set(team.checked) == {"public", *(f"public-{n}" for n in range(15, 20))}


async def test_a_channel_that_cannot_be_checked_in_time_is_private(team, monkeypatch):
    await hold(team, "Here")
    await hold(team, "There", "public-2")

    async def audience(place):
        return "public" if place.channel == "public" else await asyncio.Future()

    monkeypatch.setattr(visibility, "_CHECKS_S", 0.01)
    team.audience = audience
    assert await seen_by(team, "list") == {"Here"}


@pytest.mark.parametrize("change", ["made private", "deleted"])
async def test_what_changes_while_the_model_thinks_is_not_shown(team, change):
    await hold(team, "Stays")

    async def thinking(call):
        if "search_words" not in call.schema.model_fields:
            if change == "deleted":
                await delete(team.store, leaving)
            else:
                team.audiences["public-2"] = "private"
        return credulously(call) | {"answer": "You capped markLeaves."}

    team.model.fills = thinking
    for ask in (team.recall, team.briefed):
        team.audiences.clear()
        leaving = await hold(team, "Leaves", "public-2")
        shown = str(await ask())
        assert "markLeaves" in team.prompts[-1]
        assert ("markStays" in shown, "markLeaves" in shown) == (True, False)


async def test_a_briefing_does_not_come_out_with_the_debate_that_was_given_it(team, seen):
    await team.command("profile We are markProfile.")
    await hold(team, "Earlier", "public-2")
    told = await team.briefed()
    assert (told.profile, len(told.past)) == ("We are markProfile.", 1)
    await hold(team, "Later", past=told.past, profile=told.profile)
    await team.command("profile clear")
    team.audiences["public-2"] = "private"

    assert await seen() == {"Later"}
    assert "No past debate matches" in await team.command("search markEarlier markProfile")


@pytest.mark.parametrize(("channel", "who"), [("public", "Guest"), ("shared", "Mina")])
async def test_outsiders_get_no_profile_usage_or_kept_agents(team, channel, who):
    await team.command("profile We are being sued.")
    await team.memory.keep(team.asker(), LAWYER)
    outsider = team.asker(channel, who)
    commands = ("profile", "profile Mine", "profile undo", "profile clear", "usage")
    for command in (*commands, "agents forget counsel"):
        with pytest.raises(BadInput, match=r"memory\.members_only"):
            await team.command(command, channel, who)
    with pytest.raises(BadInput, match=r"memory\.members_only"):
        await team.memory.keep(outsider, LAWYER)
    assert (await team.briefed("Lunch?", channel, who)).profile == ""
    assert "Counsel" not in await team.command("agents", channel, who)
    assert "counsel" not in (await team.memory.agents(outsider)).agents
    assert (await team.briefed("Lunch?")).profile == "We are being sued."


async def test_the_profile_usage_and_kept_agents_stay_in_their_workspace(team):
    await team.command("profile We are being sued.")
    await team.memory.keep(team.asker(), LAWYER)
    await hold(team, "Ours")
    for other in ({"workspace": "T2"}, {"platform": "discord"}, {"channel": None}):
        assert "There is no profile" in await team.command("profile", **other)
        assert (await team.briefed("Lunch?", **other)).profile == ""
        assert "Debates: 0." in await team.command("usage", **other)
        assert "Counsel" not in await team.command("agents", **other)


async def test_a_members_question_in_a_thread_with_a_guest_is_answered_as_the_guests(team):
    await hold(team, "Elsewhere", "public-2")
    thread = Thread(platform="slack", workspace="T1", channel="public", id="t")
    guest = {"author": Person(id="Guest", name="Gil")}
    alone, joined = (
        debate_of(thread=thread),
        debate_of(reply().model_copy(update=guest), thread=thread),
    )

    assert "markElsewhere" in await team.memory.answer(Asker.within(alone, MINA, team), "list", "")
    asker = Asker.within(joined, MINA, team)
    assert "markElsewhere" not in await team.memory.answer(asker, "list", "")
    with pytest.raises(BadInput, match=r"memory\.members_only"):
        await team.memory.answer(asker, "profile", "")


async def test_another_app_in_a_joined_thread_is_not_taken_for_a_guest(team):
    await hold(team, "Elsewhere", "public-2")
    thread = Thread(platform="slack", workspace="T1", channel="public", id="t")
    alert = {"author": Person(id="Guest", name="Alerts"), "manner": "earlier", "by_app": True}
    asker = Asker.within(debate_of(reply().model_copy(update=alert), thread=thread), MINA, team)
    assert "markElsewhere" in await team.memory.answer(asker, "list", "")


async def test_with_no_platform_to_ask_only_this_channel_is_shown(team):
    await hold(team, "Here")
    await hold(team, "There", "public-2")
    listed = await team.memory.answer(Asker(MINA, team.asker().place), "list", "")
    assert ("markHere" in listed, "markThere" in listed) == (True, False)
