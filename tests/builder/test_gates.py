"""GATE-1 and GATE-2 on runs: adapted tests, parametrised cases and files that cannot be loaded."""

import pytest

from bcrew_engine.builder import gates
from bcrew_engine.builder.contracts import NewTest, QaContract
from bcrew_engine.builder.edits import EditedTests, edit_of
from bcrew_engine.builder.ports import CommandResult, FileChange
from bcrew_engine.builder.state import AcceptedRun

FILE = "test_x.py"
OLD, NEW = f"{FILE}::test_old", f"{FILE}::test_new"
CONTRACT = QaContract(tests=(NewTest(test="it", checks=""),), tree="ab")
BOTH = EditedTests(FILE, added=[NEW], changed=[OLD])
AMENDED = EditedTests(FILE, changed=[OLD])
PASSED = {OLD: "passed"}


def red(edit, outcomes, known=PASSED, earlier=()):
    standard = AcceptedRun(clean=False, outcomes=known)
    return gates.check_new_tests_fail(
        CONTRACT, earlier, [edit], CommandResult(1, outcomes=outcomes), standard
    )


def green(contract, outcomes, known=PASSED):
    gates.check_tests_pass(
        contract, CommandResult(1, outcomes=outcomes), AcceptedRun(clean=False, outcomes=known)
    )


def old_cases(**outcomes):
    return {f"{OLD}[{case}]": outcome for case, outcome in outcomes.items()}


def test_an_old_test_that_qa_changed_must_pass_but_need_not_fail_first():
    contract = red(BOTH, {OLD: "passed", NEW: "failed"})
    assert (contract.seen_failing, contract.adapted) == ((NEW,), (OLD,))
    green(contract, {OLD: "passed", NEW: "passed"})
    for outcome in ("failed", "skipped"):
        with pytest.raises(gates.GateFailed, match="still_failing"):
            green(contract, {OLD: outcome, NEW: "passed"})


@pytest.mark.parametrize(
    ("edit", "outcomes", "earlier", "code"),
    [
        (AMENDED, {OLD: "passed"}, (), "all_tests_pass"),
        (BOTH, {OLD: "passed", NEW: "passed"}, (), "all_tests_pass"),
        (BOTH, {OLD: "passed", NEW: "failed"}, (OLD,), "tests_pass"),
        (BOTH, {OLD: "skipped", NEW: "failed"}, (), "tests_skipped"),
        (BOTH, {NEW: "failed"}, (), "tests_not_run"),
    ],
)
def test_changing_an_old_test_does_not_relax_the_other_checks_of_gate_1(
    edit, outcomes, earlier, code
):
    with pytest.raises(gates.GateFailed) as refused:
        red(edit, outcomes, earlier=earlier)
    assert refused.value.code == f"build.{code}"


def test_a_new_test_may_pass_beside_a_failing_one_and_must_go_on_passing():
    guard = f"{FILE}::test_guard"
    contract = red(EditedTests(FILE, added=[NEW, guard]), PASSED | {NEW: "failed", guard: "passed"})
    assert (contract.seen_failing, contract.guards) == ((NEW,), (guard,))
    green(contract, PASSED | {NEW: "passed", guard: "passed"})
    for outcome in ("failed", "skipped"):
        with pytest.raises(gates.GateFailed, match="still_failing"):
            green(contract, PASSED | {NEW: "passed", guard: outcome})


def test_a_guard_may_share_a_file_that_cannot_be_loaded_yet():
    contract = unloaded("def test_new(): assert sub(1, 1) == 0\ndef test_guard(): assert calc.add")
    assert (contract.seen_failing, contract.guards) == ((NEW,), (f"{FILE}::test_guard",))


def test_only_cases_that_were_already_skipped_may_be_skipped():
    known = old_cases(a="passed", b="skipped")
    contract = red(AMENDED, known | old_cases(c="failed"), known)
    green(contract, known | old_cases(c="passed"), known)
    with pytest.raises(gates.GateFailed, match="still_failing"):
        green(contract, known | old_cases(c="skipped"), known)
    with pytest.raises(gates.GateFailed, match="tests_skipped"):
        red(AMENDED, old_cases(a="skipped", b="skipped", c="failed"), known)
    unskipped = red(AMENDED, old_cases(a="passed", b="failed"), known)
    with pytest.raises(gates.GateFailed, match="still_failing"):
        green(unskipped, known, known)


def test_cases_whose_ids_differ_between_runs_are_compared_by_number():
    known = old_cases(a="passed", b="passed")
    green(CONTRACT, old_cases(c="passed", d="passed"), known)
    for outcomes in (
        old_cases(c="passed"),
        old_cases(c="passed", d="passed", e="failed"),
        old_cases(a="skipped", b="passed", c="passed"),
    ):
        with pytest.raises(gates.GateFailed, match="regressed"):
            green(CONTRACT, outcomes, known)


def unloaded(more):
    before = "import calc\ndef test_old(): assert calc.add(1)\n"
    after = "import pytest\nfrom calc import sub\n" + before.replace("(1)", "(1, 2)") + more
    return red(edit_of(FileChange(FILE, before, after)), {FILE: "unloaded"})


@pytest.mark.parametrize(
    "more",
    [
        "def test_new(): assert sub(1, 1) == 0",
        "@pytest.fixture\ndef zero(): return sub(1, 1)\ndef test_new(zero): assert zero == 0",
        "class TestA:\n  def setup_method(s): s.f = sub\n  def test_new(s): assert s.f(2, 1)",
    ],
)
def test_a_failed_import_counts_for_the_tests_that_use_it(more):
    contract = unloaded(more)
    assert [name.split("::")[-1] for name in contract.seen_failing] == ["test_new"]
    assert contract.adapted == (OLD,)


def test_a_failed_import_does_not_count_for_a_test_of_old_behaviour():
    with pytest.raises(gates.GateFailed, match="tests_bystanding"):
        unloaded("def test_new(): assert calc.add(0, 0) == pytest.approx(0)")
