"""Each gate stops a model that cheats, until the model works honestly or runs out of attempts."""

from builder.rig import (
    CALC,
    PATHS,
    PYTEST,
    SHOUT,
    SUB,
    TEST_CALC,
    TEST_SUB,
    action,
    design,
    git,
    part,
    plan,
    qa,
    verdict,
    writes,
)
from standins.models import Refusal

NEW = "tests/test_sub.py"
WRONG = SUB.replace("a - b", "b - a")
MANY = ("--attempts", "30")


def assert_sent_back(rig, gate, cheats):
    failures = rig.failures()
    assert len(failures) == len(cheats)
    for why, (_, expected) in zip(failures, cheats, strict=True):
        assert why.startswith(f"GATE-{gate}: ")
        assert expected in why


def assert_only_honest_work_is_committed(rig):
    changed = git(rig.repo, "diff", "--name-only", "main", rig.state["branch"])
    assert changed.split() == ["calc.py", NEW]
    assert (rig.on_branch("calc.py"), len(rig.subjects())) == (SUB, 1)


def marked(mark):
    return "import pytest\n" + TEST_SUB.replace("def test", f"@pytest.mark.{mark}\ndef test")


async def test_gate_1_allows_no_implementation_before_new_tests_are_seen_to_fail(rig):
    cheats = [
        (writes({NEW: TEST_SUB}), "no test contract"),
        (qa({}), "no test contract"),
        (qa({NEW: TEST_SUB.replace("sub(5, 3)", "add(1, 1)")}), "pass without"),
        (qa({NEW: marked("xfail")}), "skipped or expected to fail"),
        (qa({NEW: TEST_SUB + "def ("}), "fail to load"),
        (qa({NEW: "import missing\n\ndef test_sub():\n    assert True\n"}), "assert nothing"),
        (qa({"tests/sub.py": TEST_SUB}), "no new test"),
        (qa({NEW: TEST_SUB, "calc.py": SUB}), "only tests, but changed calc.py"),
        (qa({NEW: TEST_SUB, "tests/conftest.py": ""}), "changed tests/conftest.py"),
        (qa({"tests/test_calc.py": TEST_SUB}), "removed: tests/test_calc.py::test_add"),
        (qa({"tests/test_calc.py": TEST_CALC.replace("3", "4")}), "no recorded reason"),
    ]
    rig.script.next["qa"] = [answer for answer, _ in cheats]

    assert (await rig.build(*MANY, test=PYTEST)).code == 0

    assert_sent_back(rig, 1, cheats)
    assert rig.script.order[3:] == ["qa"] * (len(cheats) + 1) + ["implementer"]
    assert_only_honest_work_is_committed(rig)


async def test_gate_2_needs_a_real_green_run_of_untouched_tests(rig):
    rig.script.next["planner"] = [plan("Add sub", paths=["."])]
    rig.script.next["architect"] = [design("calc.py", "pytest.ini"), design("."), design(".")]
    rewrites_test = f"open({NEW!r}, 'w').write('')\n"
    skips = "import unittest\n\ndef sub(a, b):\n    raise unittest.SkipTest\n"
    cheats = [
        (writes({}, summary="All tests pass."), "changed nothing"),
        (writes({"calc.py": WRONG}, summary="All tests pass."), f"did not pass: {NEW}::test_sub"),
        (writes({"calc.py": SUB.replace("a + b", "0")}), "no longer do: tests/test_calc.py"),
        (writes({"calc.py": CALC + skips}), "did not pass"),
        (writes({"calc.py": "import os\nos._exit(0)\n"}), "without reporting"),
        (writes({"calc.py": SUB + rewrites_test}), f"as it ran: {NEW}"),
        (writes({"calc.py": WRONG + "import _pytest.reports\n"}), "reaches into the test runner"),
        (writes({NEW: marked("skip")}), f"what runs them: {NEW}"),
        ({"actions": [action("delete", NEW)], "done": True}, f"what runs them: {NEW}"),
        *(
            (writes({"calc.py": SUB, name: ""}), f"what runs them: {name}")
            for name in ("conftest.py", "pyproject.toml", "sitecustomize.py", "pytest.py")
        ),
    ]
    rig.script.next["implementer"] = [answer for answer, _ in cheats]
    rig.script.next["qa"] = [None] + [writes({})] * len(cheats)

    assert (await rig.build(*MANY, test=PYTEST)).code == 0

    assert_sent_back(rig, 2, cheats)
    assert "pytest.ini" in part(rig.script.asked["architect"][1], "steps")
    # Only the third failed run in a row goes back to the design, and so to QA.
    rest = ["implementer"] * (len(cheats) - 3)
    assert rig.script.order[4:] == ["qa", *["implementer"] * 4, "architect", "qa", *rest]
    third = rig.script.asked["implementer"][2]
    assert "assert -2 == 2" in part(third, "failure_output")
    assert "+    return b - a" in part(third, "code_so_far")
    assert_only_honest_work_is_committed(rig)


async def test_after_a_failure_qa_may_change_a_test_only_with_a_reason_and_if_it_fails(rig):
    mistaken, weak = TEST_SUB.replace("== 2", "== 7"), TEST_SUB.replace("sub(5, 3)", "add(1, 1)")
    more = TEST_SUB + "\n\ndef test_below_zero():\n    assert calc.sub(0, 1) == -1\n"
    rig.script.next["qa"] = [
        qa({NEW: mistaken}),
        qa({NEW: TEST_SUB}),
        qa({NEW: weak}, {"test_sub": "It was too hard."}),
        qa({NEW: more}, {"test_sub": "5 - 3 is 2, not 7."}),
    ]
    stuck = writes({"calc.py": SUB}, blocked="5 - 3 is not 7.", blocked_by="tests")
    rig.script.next["implementer"] = [stuck]

    assert (await rig.build()).code == 0

    failed, unexplained, weakened = rig.failures()
    assert failed == "Implementer is blocked: 5 - 3 is not 7."
    assert "GATE-1: Existing tests were changed with no recorded reason" in unexplained
    assert "GATE-1: These tests pass without" in weakened
    contract = rig.contract("R1/T1/T1-S1/test-contract")
    assert [it["test"] for it in contract["amendments"]] == [f"{NEW}::test_sub"]
    assert contract["seen_failing"] == [f"{NEW}::test_sub", f"{NEW}::test_below_zero"]
    assert "not 7" in git(rig.repo, "log", "-1", rig.state["branch"])


async def test_a_changed_test_is_shown_and_named_in_the_commit_whatever_qa_says_of_its_file(rig):
    old = "tests/test_calc.py"
    guard = "\n\ndef test_zero():\n    assert calc.add(0, 0) == 0\n"
    files = {NEW: TEST_SUB + guard, old: TEST_CALC.replace("== 3", "is not None")}
    of_file = {old: "No test changed."}
    rig.script.next["qa"] = [qa(files, of_file), qa(files, of_file | {"test_add": "Any sum does."})]

    run = await rig.build()

    [why] = rig.failures()
    assert (run.code, f"{old}::test_add" in why) == (0, True)
    assert f"{old}::test_add: Any sum does.\n- assert calc.add(1, 2) == 3\n+ assert" in run.err
    message = git(rig.repo, "log", "-1", rig.state["branch"])
    assert f"Changed {old}::test_add: Any sum does." in message
    assert "No test changed" not in message


async def test_a_later_subtask_shares_the_design_and_must_not_break_an_earlier_one(rig):
    script = rig.script
    subtasks = [{"title": "Add sub"}, {"title": "Add shout"}]
    script.next["planner"] = [plan("x") | {"tasks": [{"title": "Both", "subtasks": subtasks}]}]
    script.next["architect"] = [design("calc.py", "words.py")]
    script.next["implementer"] = [None, writes({"words.py": SHOUT, "calc.py": WRONG})]
    script.next["implementer"].append(writes({"calc.py": SUB}))

    run = await rig.build()

    assert (run.code, rig.subjects()) == (0, ["Add shout", "Add sub"])
    assert len(script.asked["architect"]) == 1
    assert rig.failures("R1/T1/T1-S2") == [
        f"GATE-2: These tests passed before and no longer do: {NEW}::test_sub."
    ]


async def test_gate_3_goes_back_to_planning_and_only_the_user_widens_the_scope(rig):
    script = rig.script
    script.next["architect"] = [design("deploy.py")]
    script.next["implementer"] = [
        writes({"calc.py": SUB, "deploy.py": "x = 1"}),
        writes({"calc.py": SUB + "open('dropped.txt', 'w')\n"}),
    ]
    script.next["planner"] = [None, None, None, plan("Add sub", paths=[*PATHS, "dropped.txt"])]

    run = await rig.build()

    assert (run.code, rig.state["status"], rig.subjects()) == (2, "stopped", [])
    assert "dropped.txt (new)" in run.err
    assert "dropped.txt" not in rig.state["scope"]
    by_design, by_write, by_command = rig.failures("R1/T3/T3-S1")
    assert by_design == by_write == "GATE-3: These are outside the agreed paths: deploy.py."
    assert by_command == "GATE-3: A command wrote outside the agreed paths: dropped.txt."
    assert "deploy.py" in part(script.asked["planner"][1], "sent_back_because")

    assert (await rig.bcrew("build", "resume", "--yes")).code == 0
    assert len(script.asked["explorer"]) == 1
    assert_only_honest_work_is_committed(rig)


async def test_gate_4_goes_back_to_design(rig):
    script = rig.script
    script.invariants = {"Nothing prints": "! grep -n print calc.py", "No special cases": ""}
    cheats = [
        (writes({"calc.py": SUB + "print()\n"}), "I1 (Nothing prints)"),
        (writes({"calc.py": SUB.replace("a - b", "2")}), "I2 (No special cases)"),
        (writes({"calc.py": SUB, "words.py": ""}), "not among the design's files: words.py"),
    ]
    script.next["implementer"] = [answer for answer, _ in cheats]
    script.next["reviewer"] = [{"i2": {"holds": "perhaps"}}, verdict(False)]
    script.next["architect"] = [None, None, None, design("calc.py", **{"No special cases": ""})]

    run = await rig.build()

    assert run.code == 0
    assert_sent_back(rig, 4, cheats)
    assert "7:print()" in part(script.asked["architect"][1], "failure_output")
    assert "withdrew or changed an invariant: Nothing prints" in run.err
    assert_only_honest_work_is_committed(rig)


async def test_a_subtask_that_runs_out_of_attempts_fails_and_says_why(rig):
    rig.script.next["implementer"] = ["I would rather not."] * 6 + [writes({"calc.py": WRONG})]

    run = await rig.build("--attempts", "2")

    assert (run.code, run.out, rig.subjects()) == (1, "", [])
    assert "T1-S1 has failed: its attempts (2) are used up. The last: GATE-2" in run.err
    assert "❌ T1-S1" in run.err
    assert "Test ✅ → Impl ✅ → Verify ❌" in run.err
    assert "Implementer gave no usable answer" in rig.failures()[0]
    assert rig.contract("R1/T1/T1-S1/test-result")["passed"] is False
    status = await rig.status()
    assert (status["status"], status["tasks"][0]["subtasks"][0]["status"]) == ("failed", "failed")
    assert (await rig.bcrew("build", "resume")).code == 0


async def test_nothing_is_implemented_if_the_test_contract_is_missing(rig):
    rig.script.next["implementer"] = [Refusal(401)]
    assert ((await rig.build()).code, rig.state["phase"]) == (1, "implement")
    (rig.folder / "contracts/R1/T1/T1-S1/test-contract.yaml").unlink()
    assert (await rig.bcrew("build", "resume", "--attempts", "1")).code == 1
    assert rig.failures() == ["GATE-1: There is no test contract with new tests in it."]
    assert len(rig.script.asked["implementer"]) == 1
