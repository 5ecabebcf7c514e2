"""A debate in a terminal, from its documents to its decision and what is done with that."""

import json
from pathlib import Path

import pytest

from standins.bcrew import is_summary, lively, run, running, speaker_of
from standins.debates import fresh
from standins.models import Reply
from standins.replies import ANSWER


async def exported(name="last", **env):
    return json.loads((await run("sessions", "export", name, "--format", "json", **env)).out)


@pytest.mark.parametrize("store", ["sqlite", pytest.param("redis", marks=pytest.mark.real_redis)])
async def test_a_decision_is_shown_weighed_exported_deleted_and_imported(models, store, request):
    env = {"REDIS_URL": request.getfixturevalue("redis_url")} if store == "redis" else {}
    shown = (await run("start", "Bikes?", "--turns", "3", **env)).out
    assert shown.endswith(f"answer\n{ANSWER}\n\n")
    assert (
        "| Total | 100% | 7.75 | 6.75 | 5.30 |"
        in (await run("sessions", "export", "last", **env)).out
    )
    calls = len(models.requests)

    assert (
        "Recommendation: Buy a van"
        in (await run("sessions", "weigh", "last", "reach=60", **env)).out
    )
    refused = await run("sessions", "weigh", "last", "raech=10", **env)
    assert (refused.code, 'Did you mean "Reach"' in refused.err) == (2, True)
    session = await exported(**env)
    assert (session["decision"]["recommended"], len(models.requests)) == ("Buy a van", calls)

    Path("kept.json").write_text(json.dumps(session))
    assert (await run("sessions", "delete", "last", **env)).code == 2
    assert (await run("sessions", "import", "kept.json", **env)).out.strip() != session["id"]
    assert (await run("sessions", "delete", session["id"], "--yes", **env)).code == 0
    assert (await run("sessions", "import", "kept.json", **env)).out.strip() == session["id"]
    assert await exported(session["id"], **env) == session


async def test_a_huge_agent_and_forty_turns_fit_a_small_context(models, home):
    (home / "agents").mkdir(parents=True)
    (home / "agents" / "big.md").write_text("# Big\n\n" + "Doubt everything twice. " * 1_400)
    models.context_tokens = 4_000
    models.script = lambda request: (
        lively(request)
        + ("" if request.is_bid or request.is_form else "".join(f" {fresh()}" for _ in range(25)))
    )
    async with running("start", "Bikes?", "--agents", "big,pm", "--turns", "40", "--json") as bcrew:
        bcrew.type("Budget is 730 euros")
        await bcrew.sees("paused")
        bcrew.type("q")
        assert await bcrew.finish() == 0
    assert len(bcrew.of("turn")) >= 40
    assert ["Big is too long" in notice["text"] for notice in bcrew.of("notice")] == [True]
    assert [request.status for request in models.requests].count(400) <= 2
    assert all(
        it in next(filter(is_summary, models.requests)).text for it in ("Bikes?", "730 euros")
    )
    assert bcrew.of("decision")[0]["constraints"] == [
        {"name": "User", "text": "Budget is 730 euros"}
    ]


@pytest.mark.parametrize(
    ("topic", "asked", "worded"),
    [
        ("¿Abro una panadería sin gluten en Lugo?", 'language of the topic ("¿Abro', "· answer"),
        ("자전거로 배달할까요?", "Write in Korean.", "· 답변"),
    ],
)
async def test_every_call_carries_the_language(models, topic, asked, worded):
    assert worded in (await run("start", topic, "--turns", "5", "--mode", "decide")).out
    assert len(models.requests) > 15
    assert all(asked in request.text for request in models.requests)


async def test_a_model_that_writes_no_options_still_gives_the_answer(models):
    models.script = lambda request: "Sorry!" if request.is_form else lively(request)
    bcrew = await run("start", "Bikes?", "--turns", "1", "--json")
    assert (bcrew.code, bcrew.of("decision")) == (0, [])
    assert bcrew.events[-1]["answer"] == ANSWER
    assert "The model gave no valid options." in bcrew.of("notice")[-1]["text"]
    assert "decision" not in await exported()


async def test_agents_that_time_out_while_scoring_are_named_after_the_answer(models):
    def script(request):
        silent = "Score every option." in request.text and speaker_of(request) != "Tech Lead"
        return Reply(cut="stall") if silent else lively(request)

    models.script = script
    shown = (await run("start", "Bikes?", "--turns", "1", BCREW_TIMEOUT_S="2")).out
    record = shown.partition(ANSWER)[2].strip()
    assert record.startswith("No scores from Facilitator, Devil's Advocate, Product Manager")
    assert (await exported())["decision"]["options"][0]["total"] == 7.75


async def test_documents_ground_the_debate_and_one_that_cannot_be_read_stops_it(models):
    Path("lease.md").write_text("The rent is 900.", "utf-16")
    refused = await run("start", "Bikes?", "--context", "lease.md", "--context", "nope.md")
    assert (refused.code, "nope.md" in refused.err, models.requests) == (2, True, [])
    await run("start", "Bikes?", "--context", "lease.md", "--turns", "1", "--mode", "decide")
    # The risks and next steps are written from the answer, without the documents.
    grounded = [it for it in models.requests if "Write what follows from it." not in it.text]
    assert len(grounded) == len(models.requests) - 1
    assert all("File: lease.md\nThe rent is 900." in request.text for request in grounded)


async def test_the_facilitator_can_pick_the_crew(models):
    picks = json.dumps({"first": "finance", "second": "devil", "third": "-", "fourth": "-"})
    models.script = lambda request: picks if "Choose two" in request.text else lively(request)
    bcrew = await run("start", "Bikes?", "--agents", "auto", "--turns", "2", "--json")
    assert bcrew.of("opened")[0]["agents"] == ["facilitator", "finance", "devil"]
    assert [turn["speaker"] for turn in bcrew.of("turn")] == ["finance", "devil"]


async def test_export_and_delete_work_at_the_keyboard(models):
    async with running("start", "Bikes?", "--turns", "1", "--json") as bcrew:
        await bcrew.sees("paused")
        for line in ("!bcrew export", "!bcrew export", "!bcrew delete"):
            bcrew.type(line)
        assert await bcrew.finish() == 0
    assert [file.read_text("utf-8")[:8] for file in Path().glob("debate-*.md")] == ["# Bikes?"] * 2
    assert (await run("sessions", "list", "--json")).out.strip() == "[]"


async def test_a_debate_in_a_repository_gets_its_knowledge_or_a_warning(models):
    for folder in (".git", ".bcrew"):
        Path(folder).mkdir()
    Path(".bcrew/knowledge.yaml").write_text("decisions:\n  - Money is kept in cents.\n")
    await run("start", "Bikes?", "--turns", "1", "--mode", "decide")
    assert "Money is kept in cents." in models.requests[0].text
    Path(".bcrew/knowledge.yaml").write_text("decisions: [")
    bcrew = await run("start", "Bikes?", "--turns", "1")
    assert (bcrew.code, "knowledge.yaml" in bcrew.err) == (0, True)
