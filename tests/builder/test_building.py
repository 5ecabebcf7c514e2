"""Whole builds by an honest scripted model, with real git and real test runs."""

import asyncio
import json
import shutil
import subprocess

import pytest

from bcrew_adapters.workspace.repository import Repository
from builder.rig import (
    PYTEST,
    QUICK,
    REQUEST,
    SUB,
    action,
    commit,
    files_in,
    git,
    part,
    plan,
    qa,
    writes,
)
from standins.models import Refusal

CONTRACTS = {
    "R1": "explored task-breakdown baseline",
    "R1/T1": "design-brief design-contract",
    "R1/T2": "design-brief design-contract",
    "R1/T1/T1-S1": "test-contract test-result design-review",
    "R1/T2/T2-S1": "test-contract test-result design-review",
}


async def test_a_two_task_request_ends_as_a_branch_whose_tests_pass(rig, tmp_path):
    script, repo = rig.script, rig.repo
    script.titles = ["Add sub", "Add shout"]
    script.invariants = {"Nothing prints": "! grep -q print calc.py", "It stays pure": ""}
    look = [action("read", "calc.py"), action("search", text="DEF TEST"), action("list", "tests")]

    async def once_the_planner_is_asked_too(_):
        while not script.asked["planner"]:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return {"actions": look, "done": False}

    script.next["explorer"] = [once_the_planner_is_asked_too]
    (repo / "calc.py").write_text("uncommitted = True\n")
    (repo / "staged.txt").write_text("mine")
    git(repo, "add", "staged.txt")
    before = git(repo, "diff", "HEAD"), git(repo, "rev-parse", "HEAD")

    run = await rig.build(test=PYTEST, typed="y\n")

    assert run.code == 0
    assert run.out == "R1 is complete, on the branch bcrew/r1-add-sub-and-shout (commits: 2).\n"
    assert rig.subjects() == ["Add shout", "Add sub"]
    assert (git(repo, "diff", "HEAD"), git(repo, "rev-parse", "HEAD")) == before
    assert not rig.worktree
    assert not git(repo, "for-each-ref", "refs/bcrew")
    git(tmp_path, "clone", "-qb", rig.state["branch"], str(repo), "clone")
    tests = await asyncio.to_thread(
        subprocess.run, PYTEST, shell=True, cwd="clone", capture_output=True, text=True
    )
    assert "3 passed" in tests.stdout

    for shown in ("☐ T2-S1 Add shout", "- words.py", f"Tests: {PYTEST}", "Integers do", "uncommit"):
        assert shown in run.err.partition("Go ahead?")[0]
    for shown in ("T1-S1 Writing the code", "T2 Designing", "✅ T1-S1", "2/2 in all"):
        assert shown in run.err

    seen = part(script.asked["explorer"][1], "steps")
    assert "return a + b" in seen
    assert "tests/test_calc.py:4:def test_add" in seen
    assert "uncommitted" not in rig.sent()
    assert "A calculator." in part(script.asked["architect"][0], "explored")
    assert "f(x)" in part(script.asked["qa"][0], "design_contract")
    assert "test_sub.py::test_sub" in part(script.asked["implementer"][0], "test_contract")
    assert "+def sub" in part(script.asked["reviewer"][0], "diff")

    names = {f"{place}/{kind}" for place, kinds in CONTRACTS.items() for kind in kinds.split()}
    for name in names:
        contract = rig.contract(name)
        assert (contract["_schema"], contract["_version"]) == (f"bcrew-{name.split('/')[-1]}", 1)
    result = rig.contract("R1/T2/T2-S1/test-result")
    assert result["new_tests"] == {"tests/test_words.py::test_shout": "passed"}
    assert result["counts"] == {"passed": 3}
    assert len(list((rig.folder / "snapshots").iterdir())) == 10

    learnt = await rig.bcrew("build", "learn")
    assert learnt.out == "Decision: Helpers like sub stay pure.\nPitfall: Mind signs.\n"
    assert "Plain functions." in part(script.asked["archivist"][0], "design-brief")
    assert (await rig.bcrew("build", "learn")).out == ""
    offered = git(repo, "ls-files", "--others", "--exclude-standard").splitlines()
    assert set(offered) == {".bcrew/knowledge.yaml", *(f".bcrew/contracts/{n}.yaml" for n in names)}

    untouched = files_in(rig.folder)
    status = await rig.status()
    assert (status["status"], status["progress"]) == ("completed", {"done": 2, "total": 2})
    assert status["tokens"]["spent"] > 1_000
    assert "✅ T2" in (await rig.bcrew("build", "status", "--watch")).out
    assert files_in(rig.folder) == untouched


async def test_past_work_is_shown_to_the_right_roles_and_a_failed_search_only_warns(rig):
    old = rig.folder / "contracts/R7/T1"
    old.mkdir(parents=True)
    (old / "design-brief.yaml").write_text("approach: [")
    (rig.folder / "knowledge.yaml").write_text("pitfalls: [sub once had its sign wrong, Unrelated]")
    stuck = writes({}, blocked="The test is wrong.", blocked_by="tests")
    rig.script.next["implementer"] = [stuck, stuck]

    run = await rig.build()

    def recalled(role):
        return ["its sign wrong" in part(it, "from_past_work") for it in rig.script.asked[role]]

    assert (run.code, rig.state["id"]) == (0, "R8")
    assert recalled("architect") == [True]
    assert recalled("implementer") == [False, True, True]
    assert recalled("qa") == [False, False, True]
    assert "Unrelated" not in rig.sent()
    assert "The search of past work left something out" in run.err


async def test_a_small_models_replies_are_limited_except_for_the_files_it_writes(rig, monkeypatch):
    monkeypatch.setenv("BCREW_COMPACT", "true")
    assert (await rig.build()).code == 0
    asked = {role: it[0].schema["properties"] for role, it in rig.script.asked.items()}
    assert asked["planner"]["tasks"]["maxItems"] == 4
    assert '"kind"' not in json.dumps(asked["planner"]) + rig.script.asked["planner"][0].text
    assert asked["explorer"]["summary"]["maxLength"] == 300
    assert asked["implementer"]["actions"]["items"]["properties"]["text"] == {"type": "string"}


async def test_nothing_runs_until_the_user_agrees(rig, tmp_path):
    setup = ("--setup-command", f"touch {tmp_path}/ran", "--no-sandbox")
    declined = await rig.build(*setup, typed="n\n")
    assert (declined.code, rig.state["status"]) == (1, "stopped")
    unanswered = await rig.bcrew("build", "resume")
    assert unanswered.code == 2
    assert "bcrew build resume --yes" in unanswered.err
    assert not (tmp_path / "ran").exists()
    assert (git(rig.repo, "branch"), rig.worktree) == ("* main", None)

    other = await rig.build(request="Something else")
    assert (other.code, rig.state["request"]) == (2, REQUEST)
    resumed = await rig.build(typed="y\ny\n")
    assert "Resume R1?" in resumed.err
    assert resumed.code == 0
    assert (tmp_path / "ran").exists()
    assert len(rig.script.asked["planner"]) == 1


async def test_a_build_can_be_resumed_after_a_spent_budget_or_a_refused_key(rig):
    rig.script.next["qa"] = [Refusal(401)]
    poor = await rig.build("--tokens", "5000")
    assert (poor.code, rig.state["status"], rig.server.requests) == (1, "failed", [])
    assert "budget of 5,000 tokens" in poor.err

    refused = await rig.bcrew("build", "resume", "--tokens", "900000", "--yes")
    assert (refused.code, rig.state["status"], rig.state["attempts"]) == (1, "stopped", 0)
    assert "refused the key" in refused.err

    shutil.rmtree(rig.worktree)
    (rig.folder / "state.json").write_text('{"_version": 1, "id": "R')
    (rig.folder / "contracts/R1/T1/design-contract.yaml").unlink()
    resumed = await rig.bcrew("build", "resume")
    assert resumed.code == 0
    for notice in ("the snapshot", "set up again", "design-contract.yaml is missing"):
        assert notice in resumed.err


async def test_a_broken_setup_or_test_command_fails_the_build_and_can_be_replaced(rig):
    failed = await rig.build("--setup-command", "echo no network; exit 3", test="no-such-runner")
    assert failed.code == 1
    assert "exited with 3" in failed.err
    assert "no network" in failed.err
    failed = await rig.bcrew("build", "resume", "--setup-command", "")
    assert (failed.code, rig.state["status"]) == (1, "failed")
    assert "exits with 127 before any change" in failed.err
    assert not rig.script.asked["architect"]
    assert (await rig.bcrew("build", "resume", "--test-command", QUICK)).code == 0


async def test_a_command_with_no_report_is_judged_by_its_exit_code(rig):
    check = 'for test in tests/*.sh; do sh "$test" || exit 1; done'
    commit(rig.repo, {"check.sh": check, "tests/add.sh": "grep -q add calc.py"})
    rig.script.next["qa"] = [qa({"tests/sub.sh": it}) for it in ("true", "grep -q sub calc.py")]
    rig.script.next["qa"].append(qa({}))
    rig.script.next["implementer"] = [writes({"check.sh": "true"})]

    run = await rig.build(test="sh check.sh")

    assert (run.code, rig.on_branch("calc.py")) == (0, SUB)
    assert "only its exit code is judged" in run.err
    assert [why[:6] for why in rig.failures()] == ["GATE-1", "GATE-2"]
    assert rig.contract("R1/T1/T1-S1/test-result")["judged_by"] == "exit code"


async def test_a_users_role_file_is_used_and_three_bad_plans_fail_the_build(rig, home):
    (home / "roles").mkdir(parents=True)
    (home / "roles/planner.md").write_text("# Planner\n\nmodel: other\n\nPlan like a pirate.")
    rig.script.next["planner"] = [plan("Write unit tests for sub", only_tests=True)] * 3

    run = await rig.build()

    first, second, _ = rig.script.asked["planner"]
    assert (first.model, "pirate" in first.system) == ("other", True)
    assert "only writes tests" in part(second, "steps")
    assert (run.code, (await rig.status())["status"]) == (1, "failed")
    assert "Planner gave no usable answer" in run.err
    listed = json.loads((await rig.bcrew("agents", "list", "--json")).out)
    assert "planner" not in [agent["id"] for agent in listed]


@pytest.mark.parametrize(
    ("path", "replies", "why"),
    [("calc.py", 16, "did not finish within 16"), ("nowhere.py", 8, "refused 8 actions")],
)
async def test_a_role_that_never_finishes_fails_the_build(rig, path, replies, why):
    rig.script.next["explorer"] = [{"actions": [action("read", path)], "done": False}] * 20
    run = await rig.build()
    assert (run.code, len(rig.script.asked["explorer"]), why in run.err) == (1, replies, True)


async def test_bad_input_is_refused_before_any_build_file_is_created(rig, tmp_path):
    empty = tmp_path / "empty"
    empty.mkdir()

    async def refusal(*arguments, cwd=None):
        child = await rig.bcrew("build", *arguments, cwd=cwd)
        assert child.code == 2
        return child.err

    assert "not in a git repository" in await refusal("run", "x", cwd=empty)
    git(empty, "init", "-q")
    assert "no commit" in await refusal("run", "x", cwd=empty)
    commit(empty, {"notes.txt": "x"})
    assert "--test-command" in await refusal("run", "x", cwd=empty)
    assert "request is empty" in await refusal("run", " ")
    assert "40,000" in await refusal("run", "x" * 40_001)
    assert "no session" in await refusal("run", "--from", "2020")
    assert "no build here" in await refusal("resume")
    assert (await rig.status())["request"] is None
    assert not list(tmp_path.rglob(".bcrew"))
    commit(rig.repo, {".bcrew/state.json": "{}"})
    assert "someone else's" in await refusal("resume")
    assert not rig.server.requests


def test_a_build_gets_a_branch_even_if_one_is_called_bcrew(repo, home):
    git(repo, "branch", "bcrew")
    branch = Repository.around(repo, home).free_branch("R1", REQUEST)
    git(repo, "branch", branch)
    assert branch == "bcrew-r1-add-sub-and-shout"
