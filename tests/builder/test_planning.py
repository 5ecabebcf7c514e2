"""From a debate to a checklist, and to a build."""

import json
import subprocess
import sys
from contextlib import aclosing

import pytest

from bcrew.builder.planning import plan_checklist
from bcrew_adapters.llm.catalog import Access, parse_model
from bcrew_adapters.llm.registry import ModelRegistry
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.answer.record import Criterion, Decision, Option, Outlook, Sheet
from bcrew_engine.builder.contracts import left_out, revised
from bcrew_engine.builder.planning import request_from
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.errors import BadInput, InvalidReply, Unavailable
from builder.rig import PYTEST, part, plan, read_plan
from standins.debates import debate_of, opened, reply, speech
from standins.models import ModelServer, Refusal

DECISION = Decision(
    criteria=(Criterion(name="Cost", weight=100),),
    options=(Option(name="Buy a library", pros=("Less code",)), Option(name="Write sub by hand")),
    sheets=(Sheet(agent="pm", name="PM", scores=((2,), (9,))),),
    written_for=1,
    outlook=Outlook(next_steps=("Start with integers",)),
)
TALK = [
    reply("It must run offline."),
    *speech("facilitator", "Keep it small.", kind="summary"),
    e.DecisionRecorded(decision=DECISION),
]


async def checklist_by(answers, debate=None):
    def script(_):
        answer = answers.pop(0)
        return json.dumps(answer) if isinstance(answer, dict) else answer

    async with ModelServer(script) as server:
        access = {"openai": Access("sk-test", server.openai_url)}
        registry = ModelRegistry(
            model=parse_model("openai:test"),
            bid_model=None,
            access=access,
            context_tokens=None,
            timeout_s=None,
        )
        async with aclosing(registry):
            text = await plan_checklist(debate or debate_of(TALK), Caller(registry.models_for))
    return text, server.requests


async def test_a_tests_only_subtask_is_sent_back_and_the_checklist_is_escaped():
    answers = [plan("Add sub", "Add tests for sub"), plan("Add *sub*", "Ping <!channel>")]
    answers[0]["tasks"][1]["subtasks"][0]["only_tests"] = True
    answers[1]["tasks"][0]["id"] = "T99"
    text, (first, second) = await checklist_by(answers)
    assert text.splitlines() == [
        "**R1** Two helpers",
        "",
        r"- ☐ **T1** The task to add \*sub\*",
        r"  - ☐ T1-S1 Add \*sub\* (done when: Ok)",
        r"- ☐ **T2** The task to ping \<!channel\>",
        r"  - ☐ T2-S1 Ping \<!channel\> (done when: Ok)",
        "",
        "**Assumptions**",
        "- Integers do",
    ]
    for told in ("decision: Write sub by hand", "must run offline", "with integers", "it small"):
        assert told in part(first, "request")
    assert "actions" not in first.text
    assert '"Add tests for sub" only writes tests' in second.text


async def test_there_is_no_plan_without_a_decision_or_a_model():
    with pytest.raises(BadInput, match="undecided"):
        await checklist_by([], debate_of("devil"))
    with pytest.raises(Unavailable, match="refused the key"):
        await checklist_by([Refusal(401)])


def test_an_outlook_that_was_written_for_another_option_is_left_out():
    reweighed = DECISION.model_copy(update={"written_for": 0})
    request = request_from(debate_of(TALK[:-1], e.DecisionRecorded(decision=reweighed)))
    assert "Write sub by hand" in request
    assert "integers" not in request


async def test_plan_and_build_from_read_a_stored_debate(rig, home):
    async with open_sqlite(home / "sessions.db") as store:
        debate_id = await store.create([opened(), *TALK])
    planned = await rig.bcrew("plan", "last")
    assert (planned.code, "  - ☐ T1-S1 Add sub" in planned.out) == (0, True)
    assert not rig.folder.exists()

    await rig.bcrew("build", "run", "--from", debate_id, "--test-command", PYTEST, typed="n\n")
    assert "must run offline" in part(rig.script.asked["planner"][-1], "request")
    assert (rig.state["debate"], rig.state["branch"]) == (debate_id, "bcrew/r1-write-sub-by-hand")


def test_planning_from_a_chat_does_not_import_the_workspace_package():
    code = "import sys, bcrew.builder.planning; print([m for m in sys.modules if 'workspace' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_subtask_is_judged_by_the_planners_label_and_never_by_its_title():
    kinds = ("Refactor", "docs", "feature", "")
    entries = [{"title": "Test the water's pH", "kind": kind} for kind in kinds]
    found = read_plan(plan("x") | {"tasks": [{"title": "t", "subtasks": entries}]})
    assert [it.kind for it in found.subtasks] == ["refactor", "docs", "change", "change"]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        plan(),
        plan(*"abcdefghijklm"),
        plan(""),
        plan("..."),
        plan("x", paths=[]),
        *(plan("x", paths=[path]) for path in ("../up", "/etc", ".git/hooks", ".env")),
        plan("x") | {"tasks": [{"title": "t", "subtasks": [{"title": "x", "kind": "tests"}]}]},
    ],
)
def test_an_unusable_plan_is_sent_back(fields):
    with pytest.raises(InvalidReply):
        read_plan(fields)


def test_a_new_plan_keeps_what_is_finished():
    old = read_plan(plan("a", "b"))
    rest = read_plan(plan("c", paths=["new"]), first_task=3)
    new = revised(old, {"T1-S1"}, rest, old.paths)
    assert [(it.id, it.title) for it in new.subtasks] == [("T1-S1", "a"), ("T3-S1", "c")]
    assert new.paths == (*old.paths, "new")


@pytest.mark.parametrize(
    ("titles", "missing"), [("bbc", ""), ("CBdb", ""), ("bc", "b"), ("bbd", "c"), ("a", "bbc")]
)
def test_subtasks_that_a_new_plan_leaves_out_are_found_by_title(titles, missing):
    old = read_plan(plan(*"abbc"))
    rest = read_plan(plan(*titles), first_task=5)
    new = revised(old, {"T1-S1"}, rest, old.paths)
    assert [it.title for it in left_out(old, new, {"T1-S1"})] == list(missing)
