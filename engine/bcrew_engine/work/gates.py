"""The four gates. Each judges a diff or a real run, never what a model says of its own work."""

import re
from collections.abc import Iterable, Mapping, Sequence

from bcrew_engine.errors import BcrewError
from bcrew_engine.text import one_line
from bcrew_engine.work.contracts import DesignContract, Finding, Outcome, QaContract
from bcrew_engine.work.edits import Edit
from bcrew_engine.work.ports import Change, Run
from bcrew_engine.work.scope import is_configuration, is_test, outside, shadows_runner
from bcrew_engine.work.state import Standard

NOT_RUN = (126, 127)
"""A shell's exit codes for a command that it cannot find or start."""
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
) -> tuple[str, ...]:
    """GATE-1, on the run without the implementation. Returns the tests that must come to pass."""
    _finished(1, run, standard)
    if standard.outcomes is None or run.outcomes is None:
        promised = tuple(promise.test for promise in contract.tests)
        _refuse(1, "build.tests_pass", promised if run.exit_code == 0 else (), run)
        return promised
    outcomes = run.outcomes
    broken = (name for name, it in outcomes.items() if it == "broken")
    _refuse(1, "build.tests_broken", (it for it in broken if it not in standard.outcomes), run)
    new = _new_tests(earlier, edits, outcomes, standard.outcomes)
    if not new:
        raise Breach(1, "build.no_new_tests", output=run.output)
    results = {name: set(_cases(name, outcomes).values()) for name in new}
    _refuse(1, "build.tests_not_run", (name for name in new if not results[name]), run)
    _refuse(1, "build.tests_skipped", (name for name in new if "skipped" in results[name]), run)
    _refuse(1, "build.tests_pass", (name for name in new if results[name] == {"passed"}), run)
    return new


def hands_off(changes: Sequence[Change], test_command: str) -> None:
    """GATE-2, on all that the Implementer wrote."""
    if not changes:
        raise Breach(2, "build.nothing_written")
    shadows = [it.path for it in changes if it.before is None and shadows_runner(it.path)]
    guarded = _guarded((change.path for change in changes), test_command)
    _refuse(2, "build.tests_touched", guarded + shadows)
    _refuse(2, "build.meddled", _newly_matching(_NOTICES_TESTS, changes))


def green(new: Sequence[str], run: Run, standard: Standard) -> None:
    """GATE-2, on the run with the implementation."""
    _finished(2, run, standard)
    if standard.outcomes is not None and run.outcomes is not None:
        fresh = {it for name, it in run.outcomes.items() if name not in standard.outcomes}
        results = {name: set(_cases(name, run.outcomes).values()) for name in new}
        results |= {name: fresh for name in new if not results[name] and _is_file(name)}
        _refuse(2, "build.still_failing", (it for it in new if results[it] != {"passed"}), run)
        # A test that QA changed may have other cases now, and they have just been judged.
        lost = (
            name
            for name, was in standard.outcomes.items()
            if was == "passed" and run.outcomes.get(name) != "passed"
        )
        _refuse(2, "build.regressed", (it for it in lost if not _is_among(it, new)), run)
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
    return {case: it for name in tests for case, it in _cases(name, run.outcomes or {}).items()}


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


def _new_tests(
    earlier: Sequence[str],
    edits: Sequence[Edit],
    outcomes: Mapping[str, Outcome],
    known: Mapping[str, Outcome],
) -> tuple[str, ...]:
    """Found in the diff and in the run, so that QA cannot leave one out of its contract."""
    written = [*earlier, *(n for it in edits for n in (*it.added, *it.changed))]
    old = set(map(_function, known))
    ran = {name: it for name, it in outcomes.items() if it not in ("unloaded", "broken")}
    fresh = [it for it in map(_function, ran) if it not in old and not _is_among(it, written)]
    # Outside Python, the tests in a file that cannot be loaded have no names yet.
    fresh += [
        name
        for name, it in outcomes.items()
        if it == "unloaded" and not name.endswith(".py") and known.get(name) != it
    ]
    turned = [name for name, it in ran.items() if it == "failed" and known.get(name) != it]
    return tuple(dict.fromkeys(written + fresh or map(_function, turned)))


def _cases(test: str, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """A test's parametrised cases, or else its file, if that could not be loaded."""
    cases = {name: it for name, it in outcomes.items() if _is_among(name, [test])}
    file = test.split("::")[0]
    return cases or {name: it for name, it in outcomes.items() if _is_among(name, [file])}


def _is_among(case: str, tests: Iterable[str]) -> bool:
    # A runner's paths may start below the repository's root.
    name = _function(case)
    return any(test == name or test.endswith(f"/{name}") for test in tests)


def _function(case: str) -> str:
    return re.sub(r"(\.py::[\w:]+)\[.*\]$", r"\1", case, flags=re.DOTALL)


def _last_part(name: str) -> str:
    return re.split(r"::|\.", name)[-1]


def _is_file(name: str) -> bool:
    return "::" not in name and is_test(name)
