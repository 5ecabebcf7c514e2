"""Files, links, folders and citations in one debate."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from standins.audit import ENDED
from standins.bcrew import lively, run, running
from standins.debates import until
from standins.documents import pdf, words
from standins.replies import ANSWER
from standins.serving import open_thread, says, serving

ASKS = "Go on, or sum up?"


def answering(text):
    return lambda request: text if (reply := lively(request)) == ANSWER else reply


def lease(deposit):
    return pdf(words("Rent is due monthly."), words(f"The deposit is {deposit} pounds."))


def stored(home):
    with closing(sqlite3.connect(home / "sessions.db")) as database:
        return "\n".join(database.iterdump())


async def exported(name, kind="json"):
    return (await run("sessions", "export", name, "--format", kind)).out


async def test_a_link_a_file_and_a_folder_are_cited_and_survive_an_import(site, models):
    Path("shop").mkdir()
    for n in range(30):
        Path(f"shop/notes{n}.md").write_text(f"Refund number {n}.\n")
    Path("shop/__init__.py").write_text("\nREFUND_DAYS = 14\n")
    Path("lease.pdf").write_bytes(lease(1500))
    link = site.serve("/lease.pdf", body=lease(2760), content_type="application/pdf")
    marks = f'[{link}: "is 2760"] [lease.pdf: "is 1500"] [__init__.py: `REFUND_DAYS = 14`]'
    models.script = answering(f"Renew. {marks}")
    context = "--context", "shop", "--context", "lease.pdf"
    async with running("start", "Refund days?", *context, "--turns", "1", "--json") as bcrew:
        await bcrew.sees("paused")
        bcrew.type(f"The new lease is {link}")
        bcrew.child.stdin.close()
        assert await bcrew.finish() == 0
    session = json.loads(await exported("last"))
    cited = f"[{site.host}/lease.pdf, p. 2] [lease.pdf, p. 2] [`__init__.py:2`]"
    assert session["answer"] == f"Renew. {cited}"
    Path("copy.json").write_text(json.dumps(copy := session | {"id": "copy"}))
    assert (await run("sessions", "import", "copy.json")).code == 0
    again = json.loads(await exported("copy"))
    for key in ("answer", "sources", "documents", "found"):
        assert again.get(key) == copy.get(key)
    assert f"{link})\n  - p. 2: “is 2760”" in (await exported("copy", "md")).replace("\\", "")


async def test_two_attachments_with_one_name_are_told_apart_and_deleted_apart(chat, models, home):
    models.script = answering('Renew. [lease.pdf: "is 1500"] [lease (2).pdf: "is 2760"]')
    async with serving(chat):
        thread = await open_thread(chat, turns=1)
        for times, deposit in enumerate((1500, 2760), 1):
            await says(chat, thread, ASKS, times=times)
            await chat.reply(thread, f"Offer {times}", files={"lease.pdf": lease(deposit)})
        await until(lambda: any("2760" in it.text for it in models.requests))
        await chat.reply(thread, "!bcrew end")
        await says(chat, thread, ENDED)
        await chat.delete_reply(thread, "Offer 2")
        await until(lambda: "is 2760" not in stored(home))
    assert "is 1500" in stored(home)
    assert any("[lease.pdf, p. 2] [lease (2).pdf, p. 2]" in it.text for it in chat.posts(thread))
