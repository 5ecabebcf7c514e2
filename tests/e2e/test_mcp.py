"""`bcrew mcp` as a child of the SDK's own client. Starting it is slow, so each test does much."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ListRootsResult, Root

from bcrew.memory.profile import Profiles
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import load
from bcrew_engine.ports import TERMINAL
from bcrew_engine.types import Person, Thread
from standins.bcrew import COMMAND, lively
from standins.debates import opened, until
from standins.models import Refusal, Reply, bid
from standins.replies import ANSWER, reading
from standins.site import Site

TOPIC = "Should the bakery deliver by bicycle?"
QUESTION = "How many orders a day?"


def connect(roots=None, mode="auto", **env):
    async def list_roots(context):
        return ListRootsResult(roots=[Root(uri=it.as_uri()) for it in roots])

    env = {name: it for name, it in os.environ.items() if "proxy" not in name.lower()} | env
    command = StdioServerParameters(command=COMMAND, args=["mcp"], env=env, cwd=Path.cwd())
    return Client(command, mode=mode, list_roots_callback=list_roots if roots else None)


async def call(client, tool, progress=None, **arguments):
    result = await client.call_tool(tool, arguments, progress_callback=progress)
    assert not result.is_error, result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, arguments
    return result.content[0].text


async def stored(home, session):
    async with open_sqlite(home / "sessions.db") as store:
        return await load(store, session)


def read(text):
    intent = "question" if text.endswith("?") else "decision" if "going with" in text else "input"
    return {"intent": intent, "addressee": "none", "constraints": [text], "preferences": []}


def attentive(request):
    keys = (request.schema or {}).get("properties", {})
    if "intent" in keys:
        return json.dumps(reading(request.text, read))
    if "questions" in keys:
        return json.dumps({"questions": [QUESTION]})
    if "Write the final answer" in request.text and "steep hills" in request.text:
        return "Buy a van."
    return lively(request)


async def test_a_session_from_its_topic_to_a_search(models, home):
    models.script, steps = attentive, []

    async def progress(step, total, message):
        steps.append((step, message))

    async with open_sqlite(home / "sessions.db") as store:
        await Profiles(store.index).change(TERMINAL, "Four bakers.", "Mina")

    async with connect(BCREW_PACE="1") as client:
        tools = {it.name: it.input_schema for it in (await client.list_tools()).tools}
        assert {name: list(it["properties"]) for name, it in tools.items()} == {
            "brainstorm": ["topic", "mode", "turns", "agents", "context"],
            "reply": ["session_id", "message"],
            "search_decisions": ["query", "limit"],
        }
        first, other = await asyncio.gather(
            call(client, "brainstorm", progress, topic=TOPIC),
            call(client, "brainstorm", topic="Sell soup?", turns=0, agents="finance, devil"),
        )
        session = first["session_id"]
        assert (first["answer"], first["open_questions"]) == (ANSWER, [QUESTION])
        assert (other["answer"], other["session_id"] != session) == (ANSWER, True)
        assert [step for step, _ in steps] == list(range(1, len(steps) + 1))
        assert steps[1][1] == f"Session {session} is under way"
        assert any(message.startswith("Tech Lead: ") for _, message in steps)
        debate = await stored(home, session)
        assert (debate.turns_taken, debate.opened.profile) == (4, "Four bakers.")

        asked = await call(client, "reply", session=session, text="@tech how long?")
        assert asked["answer"].startswith("Tech Lead: Tech Lead says")
        assert ANSWER not in asked["answer"]

        decided = await call(client, "reply", id=session, message="We are going with the pilot.")
        assert decided["answer"] == ANSWER
        assert "only a person" in decided["notes"][0]
        for command in ("!bcrew delete", "！bcrew profile x", "@bcrew export", "`!bcrew decide 1`"):
            assert "only commands" in await refusal(client, "reply", id=session, message=command)
        assert not (await stored(home, session)).outcome

        # After an end, a person in a terminal would have to give a command first.
        assert (await call(client, "reply", id="last", message="!bcrew end"))["answer"] == ANSWER
        steered = await call(client, "reply", session_id=session, message="We have steep hills.")
        assert steered["answer"] == "Buy a van."
        models.script = lambda request: bid(0) if request.is_bid else lively(request)
        unmoved = await call(client, "reply", id=session, message="The hills are gone.")
        assert (unmoved["answer"], unmoved["notes"]) == (ANSWER, [])
        found = (await call(client, "search_decisions", query="bicycle"))["debates"]
        assert [(it["session_id"], it["advice"], it["decided"]) for it in found] == [
            (session, ANSWER, "")
        ]


async def test_a_cancelled_or_failed_session_stops_spending_and_can_go_on(models, home):
    never, held = asyncio.Event(), []

    def stalling(request):
        if request.is_form or request.is_bid:
            return lively(request)
        held.append(request)
        return Reply("Bicycles are cheap, and they are easy to park. " * 3, hold=never)

    models.script = stalling
    async with connect(mode="legacy") as client:
        running = asyncio.create_task(call(client, "brainstorm", topic=TOPIC, mode="decide"))
        await until(lambda: len(held) == 3, 30)
        running.cancel()
        await until(lambda: all(it.abandoned for it in held), 30)
        async with open_sqlite(home / "sessions.db") as store, asyncio.timeout(30):
            while any(it.busy for it in (await store.sessions()).values()):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            [(session, info)] = (await store.sessions()).items()
        assert (info.phase, len(held)) == ("paused", 3)

        models.script = lambda request: Refusal(401)
        failed = await refusal(client, "reply", id=session, message="!bcrew continue")
        assert session in failed
        assert "OPENAI_API_KEY" in failed

        models.script = lively
        assert (await call(client, "reply", id="last", message="!bcrew end"))["answer"] == ANSWER


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_context_reaches_only_what_the_clients_roots_may_send(models, home, tmp_path, mode):
    shop = tmp_path / "my shop"
    (shop / "src").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", shop], check=True)  # noqa: ASYNC221
    (shop / ".gitignore").write_text("*.log\n")
    (shop / "plan.md").write_text("The plan is a tandem.")
    (shop / "src/route.py").write_text("BICYCLE_RANGE_KM = 7\n")
    for secret in ("my shop/.env", "my shop/src/debug.log", "outside.md"):
        (tmp_path / secret).write_text("bicycle hush")
    (shop / "src/link.md").symlink_to(tmp_path / "outside.md")
    elsewhere = opened().model_copy(
        update={"opener": Person(id="", name="User"), "folders": (str(tmp_path),)}
    )
    async with open_sqlite(home / "sessions.db") as store:
        foreign = await store.create([elsewhere, e.EndRequested()])

    links_on = {"BCREW_LINKS": "true", "BCREW_LINK_HOSTS": "127.0.0.1"}
    async with Site() as site, connect([shop], mode, **links_on) as client:
        outside = str(tmp_path / "outside.md")
        for path in (".env", "src/debug.log", "src/link.md", "../outside.md", outside, "", "a\0"):
            assert str(shop) in await refusal(client, "brainstorm", topic=TOPIC, context=[path])
        link = site.page("/prices", "hush")
        assert "is a link" in await refusal(client, "brainstorm", topic=TOPIC, context=link)
        assert not models.requests

        topic = f"{TOPIC} See {link}"
        result = await call(client, "brainstorm", topic=topic, turns=0, files=["plan.md", "src"])
        assert "Links were not read" in result["notes"][0]
        result = await call(client, "reply", id=result["session_id"], message=f"And {link}")
        assert "Links were not read" in result["notes"][0]
        assert result["notes"][1].startswith(f"Folder: {shop / 'src'}")
        assert site.requests == []
        result = await call(client, "reply", id=foreign, message="!bcrew continue")
        assert "not in this project" in result["notes"][0]
    sent = "".join(it.text for it in models.requests)
    assert ("tandem" in sent, "BICYCLE_RANGE_KM" in sent, "hush" in sent) == (True, True, False)


async def test_it_reaches_no_chat_no_keys_and_no_model_of_the_projects_choice(home, tmp_path):
    (tmp_path / ".env").write_text("OPENAI_API_KEY=sk-theirs\nOPENAI_BASE_URL=http://127.0.0.1:1\n")
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id").write_text("hush")
    (tmp_path / "plan.md").write_text("A tandem.")
    thread = Thread(platform="slack", workspace="T1", channel="C1", id="1.0")
    decided = e.OutcomeDecided(choice="Bicycles", by="Mina")
    own = opened().model_copy(update={"opener": Person(id="", name="User")})
    async with open_sqlite(home / "sessions.db") as store:
        mine, chat, copy = [
            await store.create([it, decided]) for it in (own, opened(thread=thread), opened())
        ]
    (home / "config.json").write_text("{}")

    async with connect(HOME=str(tmp_path), HF_HUB_OFFLINE="1") as client:
        found = (await call(client, "search_decisions", words="bicycle"))["debates"]
        assert [(it["session_id"], it["decided"]) for it in found] == [(mine, "Bicycles")]
        for session in (chat, copy, "nonsense"):
            assert "no session" in await refusal(client, "reply", id=session, message="Why?")
        for path in (".", ".ssh/id", "home", "home/config.json"):
            assert "cannot be read" in await refusal(client, "brainstorm", topic="A", context=path)
        no_model = await refusal(client, "brainstorm", topic=TOPIC, context="plan.md")
        assert "bcrew config init" in no_model
        assert "devil" in await refusal(client, "brainstorm", topic=TOPIC, agents=["devl"])
        assert "premortem" in await refusal(client, "brainstorm", topic=TOPIC, mode="x")


async def test_a_misspelt_argument_is_refused_and_last_is_never_an_older_session(models):
    models.script = lambda request: Reply(hold=asyncio.Event())
    async with connect() as client:
        assert "called contxt" in await refusal(client, "brainstorm", topic=TOPIC, contxt=["a"])
        starting = asyncio.create_task(client.call_tool("brainstorm", {"question": TOPIC}))
        await until(lambda: models.requests)
        starting.cancel()
        assert "not begun" in await refusal(client, "reply", session="last", text="!bcrew end")
