"""What happens when a build is planned again, or the user changes its branch."""

import pytest

from bcrew_adapters.workspace.repository import Repository
from bcrew_engine.builder.state import TRAILER, Build, BuildOptions
from bcrew_engine.errors import BadInput
from builder.rig import (
    PYTEST,
    SUB,
    TEST_CALC,
    TEST_SUB,
    commit,
    design,
    git,
    part,
    plan,
    qa,
    read_plan,
    writes,
)


async def test_the_user_is_told_when_a_new_plan_drops_a_subtask_or_an_invariant(rig):
    script = rig.script
    script.next["planner"] = [plan("Add sub", "Add shout"), plan("Add sub"), plan("Add sub")]
    script.next["architect"] = [design("calc.py", **{"Nothing prints": "true"})]
    script.next["implementer"] = [writes({"calc.py": SUB, "README.md": "x"})]

    unasked = await rig.build()
    assert (unasked.code, unasked.out) == (2, "")
    assert "you had agreed to:\n- T2-S1 Add shout" in unasked.err

    assert (await rig.bcrew("build", "resume", typed="n\n")).code == 1
    assert [it["id"] for it in rig.contract("R1/task-breakdown")["plan"]["tasks"]] == ["T1", "T2"]

    script.next["architect"] = [design("deploy.py")]
    run = await rig.bcrew("build", "resume", typed="y\n")
    assert (run.code, rig.subjects()) == (0, ["Add sub"])
    assert "with your consent: T2-S1 Add shout" in run.out
    assert "Nothing prints" in part(script.asked["architect"][-1], "earlier_design")
    assert "withdrew or changed an invariant: Nothing prints" in run.err


async def test_yes_goes_on_when_an_earlier_subtask_has_done_the_work(rig):
    script = rig.script
    # The second plan also forgets a subtask that nothing shows to be done.
    script.next["planner"] = [plan("Add sub", "Allow negatives", "Add shout"), plan()]
    passes = qa({"tests/test_negative.py": TEST_SUB})
    script.next["qa"] = [None, passes, writes({}, summary="sub handles them.")]

    run = await rig.build()

    assert (run.code, rig.subjects()) == (0, ["Add shout", "Add sub"])
    assert "sub handles them." in run.err
    assert "T2-S1 Allow negatives: an earlier subtask has already done this" in run.err
    assert "Already done by an earlier subtask: T2-S1" in run.out + run.err
    assert rig.state["dropped"][0]["title"] == "Allow negatives"
    assert not part(script.asked["qa"][-1], "sent_back_because")


@pytest.mark.parametrize(
    ("second", "options"), [(plan("Allow zero"), {}), (plan(), {"typed": "y\n"})]
)
async def test_a_done_subtask_needs_consent_without_yes_or_if_it_is_replaced(rig, second, options):
    rig.script.next["planner"] = [plan("Add sub", "Allow negatives"), second]
    rig.script.next["qa"] = [None, writes({}), writes({})]
    run = await rig.build(**options)
    assert (run.code, rig.state["phase"], rig.state["dropped"]) == (2, "agree", [])


async def test_a_baseline_in_which_nothing_loads_stops_the_build(rig):
    commit(rig.repo, {"tests/test_calc.py": "import devdep\n" + TEST_CALC})
    run = await rig.build(test=PYTEST)
    assert (run.code, rig.script.asked["architect"]) == (1, [])
    assert "No module named 'devdep'" in run.err


def test_a_branch_may_be_behind_or_ahead_of_the_state_but_not_rewritten(repo, home):
    repository = Repository.around(repo, home)
    base, both = repository.head(), read_plan(plan("a", "b"))
    terms = BuildOptions(test_command="true")
    fresh = Build(
        id="R1", request="x", branch="bcrew/r1", base=base, head=base, terms=terms, plan=both
    )
    worktree = repository.open_worktree(fresh)
    worktree.restore(base, base)
    head = worktree.commit(worktree.snapshot(), base, f"A\n\n{TRAILER}: R1/T1-S1")
    later = fresh.model_copy(update={"head": head, "commits": {"T1-S1": head}})
    repository.open_worktree(later)
    worktree.restore(head, head)
    repository.open_worktree(fresh)

    for how in (["--amend", "--no-edit"], ["--reuse-message=HEAD"]):
        worktree.restore(head, head)
        (worktree.root / "calc.py").write_text("mine")
        git(worktree.root, "commit", "-qa", *how)
        with pytest.raises(BadInput, match="branch_moved"):
            repository.open_worktree(later)
