"""Subtasks that get no new test: a refactoring, and a change to docs."""

import pytest

from bcrew.builder.console import board
from bcrew_engine.builder import gates
from bcrew_engine.builder.ports import FileChange
from bcrew_engine.builder.state import Build
from builder.rig import CALC, SUB, design, git, part, plan, writes

TIDY = CALC.replace("a + b", "sum((a, b))")


def review(holds):
    return {
        "same_behaviour": {
            "evidence": "It is the same." if holds else "It adds sub.",
            "holds": holds,
        }
    }


async def test_a_refactoring_keeps_the_old_tests_and_the_old_behaviour(rig):
    script = rig.script
    script.next["planner"] = [plan("Tidy add", kind="refactor")]
    script.next["implementer"] = [
        writes({"calc.py": TIDY, "tests/test_calc.py": ""}),
        writes({"calc.py": CALC.replace("+", "-")}),
        writes({"calc.py": SUB}),
        writes({"calc.py": TIDY}),
    ]
    script.next["reviewer"] = [review(False), review(True)]

    run = await rig.build()

    assert (run.code, rig.on_branch("calc.py"), script.asked["qa"]) == (0, TIDY, [])
    assert "Tidy add (done when: Ok) (refactoring, with no new test)" in run.err
    touched, broke, added = rig.failures()
    assert "changed tests" in touched
    assert "no longer do: tests/test_calc.py::test_add" in broke
    assert "It adds sub." in added
    assert "Kind: refactor" in git(rig.repo, "log", "-1", rig.state["branch"])
    under_way = rig.state | {"status": "active", "phase": "implement", "commits": {}}
    assert "  Impl 🔄 → Verify ⏳" in board(Build.model_validate(under_way)).plain


async def test_the_user_is_told_if_the_review_of_a_refactoring_gives_no_verdict(rig):
    rig.script.next["planner"] = [plan("Tidy add", kind="refactor")]
    rig.script.next["implementer"] = [writes({"calc.py": TIDY})]
    run = await rig.build()
    assert (run.code, "did not say whether T1-S1 keeps" in run.err) == (0, True)


async def test_code_that_is_labelled_as_docs_goes_back_to_the_planner_and_gets_tests(rig):
    script, paths = rig.script, ["calc.py", "README.md", "tests"]
    second = plan("Add sub", paths=paths)
    second["tasks"] += plan("Describe it", kind="docs")["tasks"]
    script.next["planner"] = [plan("Add sub", "Describe it", paths=paths, kind="docs"), second]
    script.next["architect"] = [None, None, design("README.md")]
    script.next["implementer"] = [None, None, None, writes({"README.md": "# Calc\n"})]

    assert (await rig.build()).code == 0

    assert "but changed calc.py" in part(script.asked["planner"][1], "sent_back_because")
    assert (rig.subjects(), len(script.asked["qa"])) == (["Describe it", "Add sub"], 1)


async def test_a_new_plan_cannot_relabel_a_change_without_consent(rig):
    rig.script.next["planner"] = [None, plan("Add sub", kind="refactor")]
    rig.script.next["architect"] = [design("deploy.py")]
    run = await rig.build()
    assert (run.code, rig.script.asked["implementer"]) == (2, [])
    assert "no new test, which you have not agreed to:\n- T2-S1 Add sub" in run.err


def test_docs_may_change_prose_comments_and_docstrings():
    documented = '"""Sums."""\n' + CALC.replace(":\n", ':  # Plain\n    """Adds."""\n')
    prose = [FileChange(it, None, "x") for it in ("README", "a/b.md", "docs/a.txt", "NEWS.txt")]
    gates.check_only_docs_written([FileChange("calc.py", CALC, documented), *prose])
    gates.check_only_docs_written([FileChange("calc.py", f"\ufeff{CALC}", f"\ufeff{documented}")])


@pytest.mark.parametrize(
    "change",
    [
        FileChange("calc.py", CALC, TIDY),
        FileChange("calc.py", CALC, CALC + "def ("),
        # In UTF-7, `+AAo-` is a line break.
        FileChange("calc.py", "X = 1", "# coding: utf-7\nX = 1  # +AAo-X = 2"),
        FileChange("a.py", "X = 'a'", "X = 'b'"),
        *(FileChange(it, None, "") for it in ("docs/conf.py", "readme.py", "a.js")),
        *(FileChange(it, "", "x") for it in ("requirements.txt", "docs/requirements.txt")),
    ],
)
def test_docs_may_change_no_code(change):
    with pytest.raises(gates.GateFailed, match="not_docs"):
        gates.check_only_docs_written([change])
