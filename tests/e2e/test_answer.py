"""The first questions, the stages and the answer, in a thread and through pipes."""

import asyncio
import json

from standins.audit import ENDED
from standins.bcrew import lively, run
from standins.debates import until
from standins.models import Refusal, Reply
from standins.replies import ANSWER, DRAFT, written
from standins.serving import open_thread, says, serving, speeches
from standins.slack import SlackServer

PAUSED = "Go on, or sum up?"


def asks_for(request, key):
    return key in (request.schema or {}).get("properties", {})


def is_last_draft(request):
    return not request.is_form and written(request.text) == ANSWER


async def test_json_has_the_stages_and_one_answer_that_is_no_speech(models):
    bcrew = await run("start", "Bikes?", "--turns", "0", "--json")
    assert [event.get("stage", event["type"]) for event in bcrew.events] == [
        *("opened", "notes", "draft", "challenge", "revision"),
        *("answer", "record", "decision", "ended"),
    ]
    assert bcrew.of("answer") == [{"type": "answer", "text": ANSWER}]
    assert (bcrew.events[-1]["answer"], bcrew.events[-1]["summary"]) == (ANSWER, "")


async def test_a_last_draft_that_breaks_off_is_named_and_never_retracted_in_json(models):
    broken = Reply(["Half of", " it"], chunk_delay_s=0.1, cut="drop")
    models.script = lambda request: broken if is_last_draft(request) else lively(request)
    bcrew = await run("start", "Bikes?", "--turns", "0", "--json")
    assert bcrew.of("delta") + bcrew.of("retracted") + bcrew.of("turn") == []
    assert [event["text"] for event in bcrew.of("answer")] == [DRAFT]
    assert (
        "could not revise the answer, so its first draft stands." in bcrew.of("notice")[0]["text"]
    )


async def test_a_pipe_gets_the_answer_as_written_and_the_rest_on_standard_error(models):
    text = "**Pilot it.**\n\n## Steps\n- Borrow a bicycle."

    def script(request):
        if asks_for(request, "failure"):
            return Refusal(402)
        return text if is_last_draft(request) else lively(request)

    models.script = script
    bcrew = await run("start", "Bikes?", "--turns", "0")
    assert bcrew.out.endswith(f"🎯 Facilitator · answer\n{text}\n\n")
    lines = bcrew.err.splitlines()
    assert sum(line.startswith("… ") for line in lines) == 5
    assert any("could not challenge" in line and "out of credit" in line for line in lines)
    assert lines[-1].startswith("The whole record: bcrew sessions export ")


async def test_a_thread_gets_questions_one_status_post_the_whole_answer_and_a_file(chat, models):
    words = ["Pilot", "it.", *(f"Word{n}" for n in range(600))]
    asked, challenge = asyncio.Event(), asyncio.Event()

    async def script(request):
        if asks_for(request, "questions"):
            return json.dumps({"questions": ["How far, <!channel> @everyone?"]})
        if request.is_bid:
            await asked.wait()
        if asks_for(request, "failure"):
            await challenge.wait()
        return Reply([" ".join(words)]) if is_last_draft(request) else lively(request)

    models.script = script
    async with serving(chat):
        thread = await open_thread(chat, agents="devil,tech", turns=3)
        await says(chat, thread, "The crew goes on meanwhile")
        asked.set()
        await says(chat, thread, PAUSED)
        before = len(chat.posts(thread))
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, "The draft is being challenged")
        challenge.set()
        await says(chat, thread, ENDED)
        await says(chat, thread, "The answer is below.")
    [questions] = [post for post in chat.posts(thread) if "How far" in post.text]
    assert ("Facilitator asks" in questions.text, chat.pings) == (True, ["Mina"])
    _summary, status, *answer, line, _ended = chat.posts(thread)[before:]
    assert status.text == "✅ The answer is below."
    assert (" ".join(post.text for post in answer).split(), len(answer) > 1) == (words, True)
    assert answer[-1].footnote == "answer"
    assert (line.text, len(chat.files(thread))) == ("📎 The whole record is in the file below.", 1)
    first_post = chat.first_post(thread).text
    assert ("Pilot it." in first_post, "Word0" in first_post) == (True, False)


async def test_a_reply_during_the_ending_closes_its_status_post(chat, models):
    held = iter([Reply(hold=asyncio.Event())])
    models.script = lambda it: (asks_for(it, "failure") and next(held, None)) or lively(it)
    async with serving(chat):
        thread = await open_thread(chat, turns=0)
        await says(chat, thread, "The draft is being challenged")
        await chat.reply(thread, "We have 730 euros")
        await says(chat, thread, ENDED)
        await says(chat, thread, "The answer is below.")
    assert [post.text for post in chat.posts(thread)[:3]] == [
        "The crew stopped before this answer was finished.",
        "✅ The answer is below.",
        ANSWER,
    ]
    assert ANSWER in chat.files(thread)[0][1]


async def test_an_edit_of_the_status_post_that_hangs_does_not_delay_the_answer(models):
    async with SlackServer() as chat, serving(chat):
        gate = chat.gates.set("chat.update", carried_out=False)
        thread = await open_thread(chat, turns=0)
        await until(lambda: speeches(chat, thread))
        assert (gate.reached.is_set(), chat.posts(thread)[0].text[0]) == (True, "⏳")
        gate.opened.set()
        await says(chat, thread, "The answer is below.")
