"""What a team can do in a thread, and the limits on a bot that is left running."""

import asyncio
import json

import pytest

from standins.bcrew import is_summary, lively, run
from standins.debates import until
from standins.models import Reply
from standins.serving import open_thread, says, serving, speeches

ASKS = "Go on, or sum up?"


async def stored(**env):
    return (await run("sessions", "export", "last", "--format", "json", **env)).out


async def refusal(chat, topic="Bikes?", **options):
    command = await chat.brainstorm(topic, **options)
    return (await until(lambda: command.private))[0]


async def test_the_end_leaves_a_record_to_weigh_and_the_answer_in_the_first_post(chat, models):
    async with serving(chat):
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, ASKS)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, "The debate has ended. Turns: 1. Tokens: ")
        ending = chat.posts(thread)[-1]
        assert "the price is unknown" in ending.text
        [(name, record)] = chat.files(thread)
        assert (name[:9], name[-3:]) == ("decision-", ".md")
        assert all(it in record for it in ("| Total | 100% | 7.75 |", "## Transcript"))
        assert all(it in chat.first_post(thread).text for it in ("Bikes?", "Pilot one street"))

        calls = len(models.requests)
        await chat.reply(thread, "!bcrew weigh reach=60", user="Jo")
        await says(chat, thread, "It is not saved: only Mina")
        assert "Buy a van" not in chat.first_post(thread).text
        await chat.reply(thread, "!bcrew weigh reach=60")
        await until(lambda: "Recommendation: Buy a van" in chat.first_post(thread).text)
        assert all(it in chat.posts(thread)[-1].text for it in ("██░░  8.27", "The answer chooses"))
        await chat.reply(thread, "!bcrew export")
        await until(lambda: len(chat.files(thread)) == 2)
        assert "## Recommendation: Buy a van" in chat.files(thread)[1][1]
        assert len(models.requests) == calls


async def test_replies_are_acknowledged_told_apart_and_erased_when_deleted(chat, models):
    async with serving(chat) as bot:
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, ASKS)
        await chat.reply(thread, "// the code is 4711", user="Jo")
        await chat.reply(thread, "// we open at six")
        await until(lambda: len(list(filter(None, chat.reactions(thread).values()))) == 2)
        await chat.delete_reply(thread, "// the code is 4711")
        await chat.reply(thread, "And in winter?", user="Jo")
        await says(chat, thread, ASKS, times=2)
    prompts = "".join(request.text for request in models.requests)
    assert all(it in prompts for it in ("Mina (human, aside): // we", "Jo (human): And in winter?"))
    assert "code is 4711" not in prompts + await stored() + bot.err


async def test_only_the_opener_can_erase_a_debate_and_later_replies_are_ignored(chat, models):
    async with serving(chat):
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, ASKS)
        await chat.reply(thread, "!bcrew delete", user="Jo")
        await says(chat, thread, "Only Mina")
        await chat.reply(thread, "!bcrew delete")
        await says(chat, thread, "is erased")
        await chat.reply(thread, "Anyone there?")
        other = await open_thread(chat, "Vans?", turns=1)
        await says(chat, other, ASKS)
    sessions = json.loads((await run("sessions", "list", "--json")).out)
    assert [session["topic"] for session in sessions] == ["Vans?"]
    assert not any("Anyone there" in request.text for request in models.requests)


async def test_spending_stops_when_the_thread_is_deleted(chat, models):
    models.script = lambda request: Reply(hold=asyncio.Event())
    async with serving(chat):
        thread = await open_thread(chat, agents="devil", mode="decide")
        await until(lambda: models.requests)
        await chat.delete_thread(thread)
        await until(lambda: models.requests[0].abandoned)
    assert len(models.requests) == 1


async def test_a_korean_topic_gets_korean_wording_beside_an_english_one(chat, models):
    async with serving(chat):
        korean = await open_thread(chat, "자전거로 배달할까요?", turns=1)
        english = await open_thread(chat, turns=1)
        await says(chat, korean, "계속할까요, 요약할까요?")
        await says(chat, english, ASKS)
        assert "스레드에 답글을 달아" in chat.first_post(korean).text
        await chat.click(korean, "요약")
        await says(chat, korean, "전체 기록은 아래 파일에")
        assert "답변:" in chat.first_post(korean).text


@pytest.mark.parametrize("setting", ["BCREW_WORKSPACE_TOKENS", "BCREW_DAILY_TOKENS"])
async def test_a_shared_budget_holds_across_debates_and_restarts(chat, models, setting):
    async with serving(chat, **{setting: "9000"}):
        threads = [await open_thread(chat, turns=50) for _ in range(2)]
        for thread in threads:
            await says(chat, thread, setting)
    assert sum(request.tokens for request in models.requests if request.status) <= 9_000
    async with serving(chat, **{setting: "2000"}):
        calls = len(models.requests)
        await says(chat, await open_thread(chat), setting)
        assert len(models.requests) == calls
        talked = max(threads, key=lambda thread: len(speeches(chat, thread)))
        await chat.reply(talked, "!bcrew end")
        await says(chat, talked, "The debate has ended.")
    assert [is_summary(request) for request in models.requests[calls:]] == [True]


async def test_one_person_cannot_start_debates_without_limit(chat, models):
    models.script = lambda request: Reply(hold=asyncio.Event())
    async with serving(chat, BCREW_PERSON_DEBATES="1", BCREW_PERSON_HOURLY="2"):
        for refused in ("1 debates running", "1 debates running"):
            thread = await open_thread(chat, mode="decide")
            assert refused in await refusal(chat)
            await chat.reply(thread, "!bcrew pause")
            await says(chat, thread, "Paused.")
        assert "2 debates this hour" in await refusal(chat)
        assert await open_thread(chat, user="Jo", mode="decide")


async def test_only_allowed_channels_are_served(chat, models):
    async with serving(chat, BCREW_ALLOWED_CHANNELS=f"C0OTHER, {chat.channel_id}"):
        await says(chat, await open_thread(chat, turns=1), ASKS)
    async with serving(chat, BCREW_ALLOWED_CHANNELS="C0OTHER"):
        assert "BCREW_ALLOWED_CHANNELS" in (await refusal(chat)).replace("\\", "")


async def test_attached_text_files_reach_the_model_and_unreadable_ones_are_named(chat, models):
    async with serving(chat):
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, ASKS)
        files = {"lease.md": "The rent is 900.".encode("utf-16"), "scan.pdf": b"%PDF-1.7"}
        await chat.reply(thread, "", files=files)
        await says(chat, thread, "scan.pdf is damaged")
        await says(chat, thread, ASKS, times=2)
    assert any("File: lease.md\nThe rent is 900." in request.text for request in models.requests)


async def test_the_crew_can_be_picked_and_added_to_by_description(chat, models):
    def script(request):
        if "Choose two" in request.text:
            return json.dumps({"first": "finance", "second": "devil"})
        drafting = "a stingy CFO" in request.text and request.is_form
        return json.dumps({"name": "Scrooge", "role": "Saves."}) if drafting else lively(request)

    models.script = script
    async with serving(chat):
        thread = await open_thread(chat, agents="auto", turns=1)
        assert "Finance" in chat.first_post(thread).text
        await says(chat, thread, ASKS)
        await chat.reply(thread, "!bcrew add a stingy CFO")
        await says(chat, thread, "Scrooge joins the crew.")
        await chat.reply(thread, "!bcrew ask scrooge can we afford it?")
        await until(lambda: "Scrooge" in speeches(chat, thread)[-1].name)


async def test_a_decision_is_broken_into_a_checklist(chat, models):
    async with serving(chat):
        thread = await open_thread(chat, turns=1)
        await says(chat, thread, ASKS)
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, "The debate has ended.")
        await chat.reply(thread, "!bcrew plan")
        await says(chat, thread, "T1-S1")
    assert "Pilot one street" in models.requests[-1].text
