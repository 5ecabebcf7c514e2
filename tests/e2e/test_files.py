"""Files and images, given with `--context` or attached on each path into a chat."""

import json
from pathlib import Path

import pytest

from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.text import estimate_tokens
from standins.bcrew import lively, run
from standins.debates import until
from standins.documents import SCAN, pdf, picture, word_file, words
from standins.models import Refusal, Reply
from standins.serving import open_thread, says, serving

ASKS = "Go on, or sum up?"
DEPOSIT, SEEN = "The deposit is 2760 pounds.", "A sign that says: closed on Mondays."
START = ("start", "Renew?", "--turns", "1", "--mode", "decide", "--json")
READERS = {"PIL", "bs4", "lxml", "mammoth", "markdownify", "openpyxl", "pdfplumber", "pptx"}
READERS |= {"pypdfium2", "trafilatura"}


def has_image(request):
    return "base64" in json.dumps(request.body["messages"])


def looks(models):
    return [it for it in models.requests if has_image(it)]


def prompts(models):
    return "\n".join(it.text for it in models.requests)


def seeing(reply=SEEN):
    return lambda request: reply if has_image(request) else lively(request)


def given(**files):
    for name, data in files.items():
        Path(name.replace("_", ".")).write_bytes(data)
    return [it for name in files for it in ("--context", name.replace("_", "."))]


async def stored(home):
    async with open_sqlite(home / "sessions.db") as store:
        [debate_id] = await store.sessions()
        return await store.read(debate_id, 0)


@pytest.mark.parametrize("arguments", [["--help"], START])
async def test_no_reader_is_loaded_without_a_document(models, arguments):
    done = await run(*arguments, cold=True, PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.split("|")[-1].strip() for line in done.err.splitlines()}
    assert (done.code, "typer" in loaded, loaded & READERS) == (0, True, set())


async def test_a_pdf_a_word_file_and_an_image_ground_the_debate(models, home):
    models.script = seeing()
    files = given(lease_pdf=pdf(words(DEPOSIT), SCAN), brief_docx=word_file("Two vans."))
    assert (await run(*START, *files, *given(sign_png=picture()))).code == 0
    speech = next(it.text for it in models.requests if not has_image(it))
    assert (DEPOSIT in speech, "Two vans." in speech, speech.count(SEEN)) == (True, True, 2)
    assert len(looks(models)) == 2
    opened, spent, *_ = await stored(home)
    assert len(spent.calls) == 2
    assert [(it.name, it.kind, [at.label for at in it.sections]) for it in opened.documents] == [
        ("lease.pdf", "file", ["p. 1"]),
        ("lease.pdf", "image", ["p. 2"]),
        ("brief.docx", "file", []),
        ("sign.png", "image", []),
    ]


async def test_files_with_one_name_are_told_apart_and_one_given_twice_is_read_once(models):
    paths = ["a/notes.md", "b/notes.md", "c/plan.md", str(Path("c/plan.md").absolute())]
    for path in map(Path, paths):
        path.parent.mkdir(exist_ok=True)
        path.write_text("Some text.")
    await run(*START, *(f"--context={it}" for it in paths))
    prompt = models.requests[0].text
    assert [prompt.count(f"File: {it}") for it in (*paths[:2], "plan.md")] == [1, 1, 1]


async def test_a_bad_file_stops_the_command_before_any_image_is_paid_for(models):
    done = await run(*START, *given(sign_png=picture(), lease_pdf=pdf(SCAN, locked=True)))
    assert (done.code, models.requests) == (2, [])
    assert "lease.pdf is locked by a password: save a copy without one." in done.err


@pytest.mark.parametrize(
    "reply",
    [
        Refusal(400, "messages[1].content must be a string"),
        Refusal(404, "No endpoints found that support image input"),
        Refusal(500, "image input is not supported - hint: you may need to provide the mmproj"),
        "NO_IMAGE",
    ],
)
async def test_a_server_that_takes_no_images_is_said_not_to_see(models, reply):
    models.script = seeing(reply)
    done = await run(*START, *given(sign_png=picture()))
    assert done.code == 2
    assert "sign.png could not be looked at. openai:test cannot see images: set BCREW" in done.err


async def test_the_local_model_says_that_it_cannot_see_without_being_loaded():
    Path("tiny.gguf").touch()
    done = await run(*START, *given(sign_png=picture()), BCREW_MODEL="local:tiny.gguf")
    assert (done.code, "cannot see images" in done.err) == (2, True)


async def test_the_text_pages_are_read_although_the_scans_cannot_be(models):
    models.script = seeing("NO_IMAGE")
    done = await run(*START, *given(lease_pdf=pdf(words(DEPOSIT), *[SCAN] * 11)))
    assert (done.code, len(looks(models)), DEPOSIT in prompts(models)) == (0, 1, True)
    assert "Part of lease.pdf could not be looked at (p. 2, p. 3," in done.err
    assert "Only the first 10 scanned pages of lease.pdf" in done.err


async def test_a_description_that_meets_the_output_limit_is_kept_and_marked(models):
    models.script = seeing(Reply(["A long clause. " * 400], finish="length"))
    await run(*START, *given(scan_png=picture()))
    assert (len(looks(models)), "[the rest was not read]" in prompts(models)) == (1, True)


async def test_an_image_is_not_sent_past_the_budget(models):
    done = await run(*START, *given(sign_png=picture()), BCREW_DEBATE_TOKENS="3000")
    assert (done.code, "BCREW_DEBATE_TOKENS" in done.err, models.requests) == (2, True, [])


@pytest.mark.parametrize("path", ["reply", "call", "direct"])
async def test_attachments_are_read_and_counted_on_every_path(chat, models, home, path):
    models.script = seeing(Reply(SEEN, usage=False))
    files = {"lease.pdf": pdf(words(DEPOSIT)), "sign.png": picture(), "old.pdf": b"%PDF-1.4"}
    async with serving(chat):
        if path == "reply":
            thread = await open_thread(chat, turns=1)
            await says(chat, thread, ASKS)
            await chat.reply(thread, "See these.", files=files, times=2)
        elif path == "call":
            thread = await chat.say(f"{chat.mention_bot()} Renew? --turns 1", files=files)
        else:
            thread = await chat.direct("Renew? --turns 1", files=files)
        await says(chat, thread, "old.pdf is damaged")
        await until(lambda: DEPOSIT in prompts(models) and SEEN in prompts(models))
    calls = [call for it in await stored(home) for call in getattr(it, "calls", ())]
    # Only the image's tokens were left to be estimated.
    assert sum(it.estimated and it.output_tokens == estimate_tokens(SEEN) for it in calls) == 1
    assert len(looks(models)) == 1
