"""`--context FOLDER`, from the command line to the model's requests."""

import json
import shutil

import pytest

from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.types import Thread
from standins.bcrew import lively, run, running
from standins.debates import opened

TOPIC = "How long is the refund window?"


@pytest.fixture
def shop(tmp_path, models):
    root = tmp_path / "shop"
    root.mkdir()
    (root / "README.md").write_text("The refund window is set in the code.\n")
    for n in range(60):
        (root / f"notes{n}.md").write_text(f"Refund number {n}.\n")
    (root / "zz.py").write_text("\n" * 41 + "GRACE_DAYS = 14\n")
    (root / ".env").write_text("GRACE_DAYS=hush\n")

    def script(request):
        if not is_lookup(request):
            return lively(request)
        return json.dumps({"actions": [{"tool": "search", "text": "grace"}], "done": True})

    models.script = script
    return root


def asks_for(request, key):
    return key in (request.schema or {}).get("properties", {})


def is_lookup(request):
    return asks_for(request, "key_lines")


async def start(shop):
    return await run("start", TOPIC, "--turns", "0", "--context", str(shop))


async def reply_to(*session):
    async with running("sessions", "resume", *session) as bcrew:
        bcrew.type("We also sell gift cards.")
        bcrew.child.stdin.close()
        assert await bcrew.finish() == 0
    return bcrew


async def test_prompts_start_with_passages_and_notes_get_what_was_looked_up(shop, models):
    bcrew = await start(shop)
    assert bcrew.code == 0
    assert f"Folder: {shop} · Text files that the crew may read: 62 · " in bcrew.err
    first = next(filter(is_lookup, models.requests)).text
    assert "The refund window is set in the code." in first
    assert "GRACE_DAYS" not in first
    notes = [it.text for it in models.requests if asks_for(it, "notes")]
    assert notes
    assert all("GRACE_DAYS = 14" in text for text in notes)
    assert not any("hush" in it.text or str(shop) in it.text for it in models.requests)


async def test_a_resumed_debate_has_the_tools_while_the_folder_is_there(shop, models):
    await start(shop)
    (shop / "zz.py").write_text("\n" * 41 + "GRACE_DAYS = 30\n")
    await reply_to("last")
    notes = [it.text for it in models.requests if asks_for(it, "notes")][-1]
    assert ("GRACE_DAYS = 30" in notes, "GRACE_DAYS = 14" in notes) == (True, False)

    shutil.rmtree(shop)
    models.requests.clear()
    bcrew = await reply_to("last")
    assert f"The folder {shop} is no longer there." in bcrew.err
    assert any(asks_for(it, "notes") for it in models.requests)
    assert not any(map(is_lookup, models.requests))


async def test_an_imported_session_names_no_folder(shop, models, tmp_path):
    await start(shop)
    exported = (await run("sessions", "export", "last", "--format", "json")).out
    assert str(shop) not in exported
    file = tmp_path / "session.json"
    file.write_text(json.dumps(json.loads(exported) | {"id": "copy", "folders": [str(shop)]}))
    assert (await run("sessions", "import", str(file))).code == 0
    models.requests.clear()
    await reply_to("copy")
    assert any(asks_for(it, "notes") for it in models.requests)
    assert not any(map(is_lookup, models.requests))


async def test_a_chats_debate_gets_no_folder_even_once_copied(shop, models, home):
    thread = Thread(platform="slack", workspace="T1", channel="C1", id="1.1")
    async with open_sqlite(home / "sessions.db") as store:
        await store.create([opened(thread=thread, folders=(str(shop),), max_turns=1)])
    await reply_to("last")
    await reply_to("last")
    assert any(asks_for(it, "notes") for it in models.requests)
    assert not any(map(is_lookup, models.requests))


async def test_an_empty_value_does_not_mean_the_current_folder(shop, models, monkeypatch):
    monkeypatch.chdir(shop)
    assert ((await start("")).code, models.requests) == (2, [])


async def test_an_empty_folder_is_refused_before_any_model_call(tmp_path, models):
    (tmp_path / "empty").mkdir()
    bcrew = await start(tmp_path / "empty")
    assert (bcrew.code, models.requests) == (2, [])
    assert "has no text file that may be sent" in bcrew.err
