"""What the bot remembers, in both chats and in a terminal."""

import json
import re

import pytest

from standins.bcrew import lively, run, running
from standins.debates import until
from standins.serving import open_thread, says, serving

QUESTION = "what did we decide about fees?"


def remembering(request):
    """Knows a question about the past, and cites the first debate that it is shown."""
    keys = request.schema["properties"] if request.schema else ()
    if "intent" in keys and QUESTION in request.text.rpartition("<message>")[2]:
        return json.dumps({"intent": "recall", "addressee": "none"})
    if "search_words" in keys:
        return json.dumps({"search_words": ["price"]})
    if "sources" in keys or "relevant" in keys:
        return json.dumps({"sources": ["1"], "relevant": ["1"], "answer": "You chose a cap."})
    if "personality" in keys:
        return json.dumps({"name": "Baker", "role": "Knows flour."})
    return lively(request)


@pytest.fixture(autouse=True)
def script(models):
    models.script = remembering


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.real_redis)])
def each_store(request, monkeypatch):
    if request.param == "redis":
        monkeypatch.setenv("REDIS_URL", request.getfixturevalue("redis_url"))


def bot_for(chat):
    return serving(chat, BCREW_PERSON_COMMANDS="100", BCREW_LEASE_S="2")


async def decided(chat, topic, choice, **options):
    thread = await open_thread(chat, topic, turns=0, mode="decide", **options)
    await says(chat, thread, "The debate has ended.")
    await chat.reply(thread, f"!bcrew decide {choice}")
    await says(chat, thread, "Mina decided")
    return thread


async def two_direct_debates(chat):
    for number in (1, 2):
        thread = await chat.direct(f"Vans, take {number}? --turns 0")
        await says(chat, thread, "The debate has ended.", times=number)
    return thread


async def response(chat, text, **where):
    message = await chat.say(text.replace("@bcrew", chat.mention_bot()), **where)
    return with_links((await until(lambda: chat.answers_to(message)))[0])


def with_links(post):
    """Slack's stand-in keeps the addresses apart from the text."""
    return " ".join([post.text, *getattr(post, "links", ())])


def links_to(text, thread):
    return bool(re.search(rf"https://\S*{thread.replace('.', '')}", text))


def prompts(models, since=0):
    return "".join(request.text for request in models.requests[since:])


async def test_a_decision_is_listed_recalled_and_given_to_the_next_debate(chat, models):
    async with bot_for(chat):
        assert "Mina changed" in await response(chat, "!bcrew profile Four bakers, one oven.")
        first = await decided(chat, "Pricing per seat?", "Cap it at 40 --owner Jo --review 0d")
        await says(chat, first, "How did it turn out?")
        await chat.reply(first, "Churn fell.")
        await says(chat, first, "kept with the decision")

        for asked in ("!bcrew list", "@bcrew search prices", f"@bcrew {QUESTION}"):
            text = await response(chat, asked)
            assert "Decided: Cap it at 40 · Owner: Jo · How it turned out: Churn fell." in text
            assert links_to(text, first)
        assert text.startswith("You chose a cap.")
        slash = await chat.brainstorm("list")
        assert "Decided: Cap it" in (await until(lambda: slash.private))[0]
        tokens = sum(request.tokens for request in models.requests)
        usage = await response(chat, "!bcrew usage")
        assert int(re.search(r"Debates: 1\. Tokens: ([\d,]+)", usage)[1].replace(",", "")) > tokens

        since = len(models.requests)
        second = await open_thread(chat, "Raise the price?", turns=1)
        await says(chat, second, "Go on, or sum up?")
        assert "Pricing per seat?" in chat.first_post(second).text
        assert links_to(with_links(chat.first_post(second)), first)
        speech = next(it.text for it in reversed(models.requests[since:]) if not it.schema)
        assert all(it in speech for it in ("Four bakers", "Cap it at 40", "Churn fell."))
        await chat.reply(second, QUESTION)
        await says(chat, second, "You chose a cap.")


@pytest.mark.usefixtures("each_store")
async def test_private_debates_surface_only_where_they_were_held(chat, models):
    async def sightings(**where):
        since = len(models.requests)
        asked = ("!bcrew list", "!bcrew search pricing", f"@bcrew {QUESTION}")
        texts = [await response(chat, it, **where) for it in asked]
        thread = await open_thread(chat, "Pricing again?", turns=0, mode="decide", **where)
        await says(chat, thread, "The debate has ended.")
        await until(lambda: chat.files(thread))
        texts += [chat.first_post(thread).text, chat.files(thread)[0][1], prompts(models, since)]
        await chat.reply(thread, "!bcrew delete", user=where.get("user", "Mina"))
        await says(chat, thread, "is erased")
        return set(re.findall(r"Plan([A-Z]\w+)", "".join(texts)))

    async with bot_for(chat):
        board, other = await chat.add_place("private"), await chat.add_place("public")
        chat.set_role("Gil", "guest")
        await decided(chat, "Pricing PlanBoard?", "Cut", channel=board)
        await decided(chat, "Pricing PlanOpen?", "Cap", channel=other)
        direct = await chat.direct("Pricing PlanDirect? --turns 0")
        await says(chat, direct, "The debate has ended.")
        await response(chat, "!bcrew profile We follow PlanProfile.")

        assert await sightings() == {"Open", "Profile"}
        assert await sightings(channel=board) == {"Open", "Board", "Profile"}
        assert await sightings(user="Gil") == set()
        for command in ("!bcrew profile", "!bcrew usage"):
            assert "only for the workspace's members" in await response(chat, command, user="Gil")
        await chat.set_audience(other, "private")
        assert await sightings() == {"Profile"}

        own = await chat.direct("!bcrew list")
        await until(lambda: any("Advised" in post.text for post in chat.posts(own)))
        assert "PlanDirect" in chat.posts(own)[-1].text
        his = await chat.direct("!bcrew list", user="Jo")
        await says(chat, his, "no past debate")

    since = len(models.requests)
    here = await run("start", "Pricing again?", "--turns", "0")
    assert (here.code, re.findall(r"Plan[A-Z]", here.out + prompts(models, since))) == (0, [])


@pytest.mark.parametrize("chat", ["slack"], indirect=True)
async def test_a_channel_shared_with_outsiders_gets_only_its_own_debates(chat):
    async with bot_for(chat):
        shared = await chat.add_place("shared")
        await decided(chat, "Pricing at home?", "Cap")
        await decided(chat, "Pricing with partners?", "Split", channel=shared)
        there, here = (
            await response(chat, "!bcrew list", channel=shared),
            await response(chat, "!bcrew list"),
        )
        assert ("partners" in there, "home" in there, "partners" in here) == (True, False, False)
        assert "only for the workspace's" in await response(chat, "!bcrew usage", channel=shared)


async def test_a_kept_agent_can_be_called_after_a_restart(chat):
    async with bot_for(chat):
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, "Go on, or sum up?")
        await chat.reply(thread, "!bcrew add a master baker")
        await says(chat, thread, "Baker")
        await chat.reply(thread, "!bcrew keep baker")
        await says(chat, thread, "Mina kept")
    async with bot_for(chat):
        assert "(baker, kept)" in await response(chat, "!bcrew agents")
        later = await open_thread(chat, "Rye?", agents="baker,devil", turns=1)
        assert "Baker" in chat.first_post(later).text


@pytest.mark.usefixtures("each_store")
async def test_a_terminal_remembers_its_own_debates(models):
    async def data(*arguments):
        return json.loads((await run(*arguments, "--json")).out)

    assert await data("sessions", "search", "pricing") == []
    assert "changed the team's profile" in (await run("profile", "Four", "bakers.")).out
    await run("profile", "clear")
    assert "Four bakers." in (await run("profile", "undo")).out
    await run("start", "Pricing per seat?", "--turns", "0")
    assert [it["outcome"] for it in await data("sessions", "list")] == [None]
    await run("sessions", "decide", "last", "Cap it at 40", "--owner", "Jo")

    [listed], [found] = await data("sessions", "list"), await data("sessions", "search", "capped")
    assert found["id"] == listed["id"]
    assert found["outcome"] == {"choice": "Cap it at 40", "owner": "Jo"}
    assert found["outcome"].items() <= listed["outcome"].items()
    assert (await run("sessions", "list")).out.endswith("Pricing per seat?\tCap it at 40\n")
    assert "\tDecided: Cap it at 40" in (await run("sessions", "search", "prices")).out
    assert (await run("sessions", "search", "?")).code == 2
    usage = await data("usage")
    assert (usage["debates"], usage["costUsd"]) == (1, None)
    assert usage["tokens"] == usage["models"][0]["tokens"] > 0
    assert f"Debates: 1. Tokens: {usage['tokens']:,}" in (await run("usage")).out

    since = len(models.requests)
    async with running("start", "Raise the price?", "--turns", "1", "--json") as second:
        assert f"Pricing per seat? ({found['id']})" in (await second.sees("notice"))["text"]
        await second.sees("paused")
        second.type("!bcrew search seat")
        await until(lambda: "Decided: Cap it at 40" in second.out)
    assert all(it in prompts(models, since) for it in ("Four bakers.", "team decided: Cap it"))

    await run("sessions", "delete", found["id"], "--yes")
    assert await data("sessions", "search", "seat") == []


async def reviewed(chat, models):
    """A decision whose review was kept, and a paused debate that was told of both."""
    first = await decided(chat, "Pricing per seat?", "Cap it at 40 --review 0d")
    await says(chat, first, "How did it turn out?")
    await chat.reply(first, "Churn fell.")
    await says(chat, first, "kept with the decision")
    since = len(models.requests)
    second = await open_thread(chat, "Raise the price?", turns=1)
    await says(chat, second, "Go on, or sum up?")
    assert "Churn fell." in prompts(models, since)
    return first, second


@pytest.mark.usefixtures("each_store")
@pytest.mark.parametrize("chat", ["slack"], indirect=True)
@pytest.mark.parametrize("deleted", ["debate", "review"])
async def test_a_debate_stops_quoting_what_has_been_deleted(chat, models, deleted):
    async with bot_for(chat):
        first, second = await reviewed(chat, models)
        if deleted == "debate":
            await chat.reply(first, "!bcrew delete")
            await says(chat, first, "is erased")
        else:
            await chat.delete_reply(first, "Churn fell.")
        since = len(models.requests)
        await chat.reply(second, "!bcrew export")
        await until(lambda: chat.files(second))
        await chat.reply(second, "!bcrew end")
        await says(chat, second, "The debate has ended.")
    assert "Churn fell." not in chat.files(second)[0][1] + prompts(models, since)


@pytest.mark.usefixtures("each_store")
@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_a_debate_whose_thread_is_deleted_is_no_longer_found(chat):
    async with bot_for(chat):
        await decided(chat, "Pricing per shop?", "Keep it")
        await chat.delete_thread(await decided(chat, "Pricing per seat?", "Cap it"))
        listed = await response(chat, "!bcrew list")
    assert ("per shop" in listed, "per seat" in listed) == (True, False)


@pytest.mark.usefixtures("each_store")
@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_the_debates_of_a_direct_message_can_be_deleted_one_after_another(chat):
    async with bot_for(chat):
        thread = await two_direct_debates(chat)
        command = await chat.reply(thread, "!bcrew delete")
        await says(chat, thread, "is erased")
        await chat.reply(thread, "!bcrew delete", id=command)  # It is delivered again.
        await chat.delete_reply(thread, "Vans, take 1? --turns 0")
        await chat.direct("!bcrew list")
        await says(chat, thread, "Advised")
        assert "Vans" not in chat.posts(thread)[-1].text
        await chat.direct("!bcrew delete")
        await says(chat, thread, "is erased", times=2)
    assert json.loads((await run("sessions", "list", "--json")).out) == []


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_an_unanswered_follow_up_swallows_no_new_debate_in_a_direct_message(chat, models):
    def script(request):
        if "The bot has just asked that" in request.text:
            intent = "input" if "Churn fell." in request.text else "question"
            return json.dumps({"intent": intent, "addressee": "none"})
        return remembering(request)

    models.script = script
    async with bot_for(chat):
        thread = await chat.direct("Pricing per seat? --turns 0")
        await says(chat, thread, "The debate has ended.")
        await chat.direct("!bcrew decide Cap it --review 0d")
        await says(chat, thread, "How did it turn out?")
        for number in (2, 3):
            await chat.direct(f"Vans, take {number}? --turns 0")
            await says(chat, thread, "The debate has ended.", times=number)
        await chat.direct("Churn fell.")
        await says(chat, thread, "kept with the decision")
    [found] = json.loads((await run("sessions", "search", "churn", "--json")).out)
    assert found["topic"] == "Pricing per seat?"
    assert len(json.loads((await run("sessions", "list", "--json")).out)) == 3


async def test_a_thread_where_a_guest_has_written_is_told_nothing_of_other_channels(chat, models):
    async with bot_for(chat):
        chat.set_role("Gil", "guest")
        await decided(chat, "Pricing PlanOpen?", "Cap", channel=await chat.add_place("public"))
        await response(chat, "!bcrew profile We follow PlanProfile.")
        since = len(models.requests)
        thread = await chat.start_thread("What about pricing?")
        await chat.reply(thread, "It is too high for us.", user="Gil")
        await chat.reply(thread, f"{chat.mention_bot()} settle the pricing --turns 0")
        await says(chat, thread, "I stop reading this thread")
        await chat.reply(thread, "!bcrew list")
        await says(chat, thread, "The newest debates")
    shown = "".join(post.text for post in chat.posts(thread))
    assert re.findall(r"Plan[A-Z]\w+", shown + prompts(models, since)) == []


@pytest.mark.usefixtures("each_store")
@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_a_restart_passes_nothing_of_a_deleted_direct_debate_to_the_one_before(chat):
    async with bot_for(chat):
        thread = await two_direct_debates(chat)
        await chat.direct("// Jo is leaving.")
        await chat.direct("!bcrew delete")
        await says(chat, thread, "is erased")
    async with bot_for(chat):
        await chat.direct("!bcrew status")
        await says(chat, thread, "-001: ended")
    kept = (await run("sessions", "export", "last", "--format", "json")).out
    assert ("take 1" in kept, "Jo is leaving" in kept) == (True, False)
    assert sum("is erased" in post.text for post in chat.posts(thread)) == 1
