"""The four gates. Each judges a diff or a real run, never what a model says of its own work."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from bcrew_engine.builder import cases
from bcrew_engine.builder.contracts import DesignContract, Finding, Outcome, QaContract
from bcrew_engine.builder.edits import Edit
from bcrew_engine.builder.ports import Change, Run
from bcrew_engine.builder.scope import is_configuration, is_test, outside, shadows_runner
from bcrew_engine.builder.state import Standard
from bcrew_engine.errors import BcrewError
from bcrew_engine.text import one_line

NOT_RUN = (126, 127)
"""A shell's exit codes for a command that it cannot find or start."""
ALL_PASS = "build.all_tests_pass"
_MOST_NAMED = 8
_FORGES_RESULTS = re.compile(r"\b_pytest\b|PYTEST_ADDOPTS|BCREW_TEST_REPORT|\bpytest_plugins\b")
_NOTICES_TESTS = re.compile(
    rf"{_FORGES_RESULTS.pattern}|PYTEST_[A-Z]+|\b(?:import|from) (?:pytest|pluggy)\b"
    r"|[\"']pytest[\"'] (?:not )?in sys\.modules|sys\.modules\W+(?:get\W+)?pytest"
)


class Breach(BcrewError):
    """A gate does not hold."""

    def __init__(self, gate: int, code: str, names: Iterable[str] = (), output: str = "") -> None:
        names = [one_line(name, 200) for name in dict.fromkeys(names)]
        more = ["…"] if len(names) > _MOST_NAMED else []
        super().__init__(code, names=", ".join(names[:_MOST_NAMED] + more))
        self.gate = gate
        self.output = output


def tests_only(changes: Sequence[Change], test_command: str) -> None:
    """GATE-1, on all that QA wrote."""
    paths = [change.path for change in changes]
    foreign = (it for it in paths if not is_test(it) or is_configuration(it, test_command))
    _refuse(1, "build.qa_wrote_code", foreign)
    _refuse(1, "build.meddled", _newly_matching(_FORGES_RESULTS, changes))


def tests_kept(edits: Sequence[Edit], reasons_for: Sequence[str]) -> None:
    """GATE-1, on what QA did to the tests that were there."""
    _refuse(1, "build.tests_removed", (name for edit in edits for name in edit.removed))
    _refuse(1, "build.tests_hollow", (name for edit in edits for name in edit.hollow))
    for edit in edits:
        given = {_last_part(name) for name in reasons_for}
        if edit.path not in reasons_for:
            unexplained = [name for name in edit.changed if _last_part(name) not in given]
            _refuse(1, "build.no_reason", unexplained + [edit.path] * edit.disturbed)


def seen_failing(
    contract: QaContract,
    earlier: Sequence[str],
    edits: Sequence[Edit],
    run: Run,
    standard: Standard,
) -> QaContract:
    """GATE-1, on the run without the implementation. `edits` are all since the last commit.

    Tests are found in the diff and in the run, so that QA cannot leave one out of its contract.
    """
    _finished(1, run, standard)
    outcomes, known = run.outcomes, standard.outcomes
    if known is None or outcomes is None:
        promised = tuple(promise.test for promise in contract.tests)
        _refuse(1, ALL_PASS, promised if run.exit_code == 0 else (), run)
        return contract.model_copy(update={"seen_failing": promised})
    broken = (name for name, it in outcomes.items() if it == "broken")
    _refuse(1, "build.tests_broken", (it for it in broken if it not in known), run)
    written = [*earlier, *(name for it in edits for name in (*it.added, *it.changed))]
    written += cases.unknown(written, outcomes, known)
    now = {name: cases.tally(name, outcomes) for name in written}
    if not any(map(_fails, now.values())):
        now |= {name: cases.tally(name, outcomes) for name in cases.turned(outcomes, known)}
    if not now:
        raise Breach(1, "build.no_new_tests", output=run.output)
    then = {name: cases.tally(name, known) for name in now}
    _refuse(1, "build.tests_not_run", (name for name in now if not now[name]), run)
    skipped = (name for name in now if now[name]["skipped"] > then[name]["skipped"])
    _refuse(1, "build.tests_skipped", skipped, run)

    changed = {name for it in edits for name in it.changed if then[name] and name not in earlier}
    bystanders = [name for it in edits for name in it.bystanders if now[name]["unloaded"]]
    _refuse(1, "build.tests_bystanding", (it for it in bystanders if it not in changed), run)
    failing = tuple(name for name in now if _fails(now[name]) and name not in bystanders)
    others = tuple(name for name in now if name not in failing)
    _refuse(1, ALL_PASS, () if failing else others, run)
    _refuse(1, "build.tests_pass", (name for name in others if name not in changed), run)
    skips = {it: n for it in now if (n := (then if now[it]["unloaded"] else now)[it]["skipped"])}
    found = {"seen_failing": failing, "adapted": others, "old_skips": skips}
    return contract.model_copy(update=found)


def hands_off(changes: Sequence[Change], test_command: str) -> None:
    """GATE-2, on all that the Implementer wrote."""
    if not changes:
        raise Breach(2, "build.nothing_written")
    shadows = [it.path for it in changes if it.before is None and shadows_runner(it.path)]
    guarded = _guarded((change.path for change in changes), test_command)
    _refuse(2, "build.tests_touched", guarded + shadows)
    _refuse(2, "build.meddled", _newly_matching(_NOTICES_TESTS, changes))


def green(contract: QaContract, run: Run, standard: Standard) -> None:
    """GATE-2, on the run with the implementation."""
    _finished(2, run, standard)
    outcomes, known = run.outcomes, standard.outcomes
    if known is not None and outcomes is not None:
        tests = contract.seen_failing + contract.adapted
        fresh = Counter(it for name, it in outcomes.items() if name not in known)
        now = {name: cases.tally(name, outcomes) for name in tests}
        now |= {name: fresh for name in tests if not now[name] and _is_file(name)}
        failing = (it for it in tests if not _passes(now[it], contract.old_skips.get(it, 0)))
        _refuse(2, "build.still_failing", failing, run)
        # A test that QA changed may have other cases now, and they have just been judged.
        lost = (it for it in cases.lost(outcomes, known) if not cases.is_among(it, tests))
        _refuse(2, "build.regressed", lost, run)
    if standard.clean and run.exit_code != 0:
        raise Breach(2, "build.command_failed", [str(run.exit_code)], run.output)


def left_no_trace(gate: int, run: Run, scope: Sequence[str], test_command: str) -> None:
    """What was run must be what is committed, so a command may change no file at all."""
    _refuse(gate, "build.run_touched", _guarded(run.touched, test_command), run)
    _refuse(3, "build.run_out_of_scope", outside(scope, run.touched), run)
    _refuse(gate, "build.run_touched", run.touched, run)


def within_scope(paths: Iterable[str], scope: Sequence[str]) -> None:
    """GATE-3."""
    _refuse(3, "build.out_of_scope", outside(scope, paths))


def within_design(changes: Sequence[Change], design: DesignContract) -> None:
    """GATE-4: that only its files change is an invariant of every design."""
    _refuse(4, "build.out_of_design", outside(design.files, (it.path for it in changes)))


def invariants_hold(findings: Sequence[Finding], design: DesignContract) -> None:
    """GATE-4."""
    rules = {it.id: it.rule for it in design.invariants}
    if broken := [finding for finding in findings if not finding.holds]:
        names = (f"{it.invariant} ({rules[it.invariant]})" for it in broken)
        details = "\n".join(f"{it.invariant}: {it.detail}" for it in broken)
        raise Breach(4, "build.invariant_broken", names, details)


def outcomes_of(tests: Sequence[str], run: Run) -> dict[str, Outcome]:
    outcomes = run.outcomes or {}
    return {case: it for name in tests for case, it in cases.cases_of(name, outcomes).items()}


def _refuse(gate: int, code: str, names: Iterable[str], run: Run | None = None) -> None:
    if names := list(names):
        raise Breach(gate, code, names, run.output if run else "")


def _finished(gate: int, run: Run, standard: Standard) -> None:
    if run.exit_code is None:
        raise Breach(gate, "build.timed_out", output=run.output)
    if run.exit_code in NOT_RUN or (standard.outcomes is not None and run.outcomes is None):
        raise Breach(gate, "build.no_report", output=run.output)


def _guarded(paths: Iterable[str], test_command: str) -> list[str]:
    return [path for path in paths if is_test(path) or is_configuration(path, test_command)]


def _newly_matching(pattern: re.Pattern[str], changes: Sequence[Change]) -> list[str]:
    return [
        change.path
        for change in changes
        if not change.path.endswith((".md", ".rst", ".txt"))
        and set(pattern.findall(change.after or "")) - set(pattern.findall(change.before or ""))
    ]


def _fails(tally: Counter[Outcome]) -> bool:
    return bool(set(tally) - {"passed", "skipped"})


def _passes(tally: Counter[Outcome], old_skips: int) -> bool:
    return bool(tally) and not _fails(tally) and tally["skipped"] <= old_skips


def _last_part(name: str) -> str:
    return re.split(r"::|\.", name)[-1]


def _is_file(name: str) -> bool:
    return "::" not in name and is_test(name)
