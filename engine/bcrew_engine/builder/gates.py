"""The four gates. Each checks a diff or a real test run, never what a model says of its own work.

A check returns if it passes, and raises `GateFailed` if not. A `case` is one entry in a test
report: a test, or one set of parameters of a parametrised test.
"""

import json
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from bcrew_engine.builder.contracts import (
    ChangedTest,
    DesignContract,
    InvariantCheck,
    Outcome,
    QaContract,
)
from bcrew_engine.builder.edits import EditedTests, has_same_code
from bcrew_engine.builder.paths import (
    is_configuration,
    is_documentation,
    is_test,
    lists_packages,
    outside,
    shadows_runner,
)
from bcrew_engine.builder.ports import CommandResult, FileChange
from bcrew_engine.builder.state import AcceptedRun
from bcrew_engine.errors import BcrewError
from bcrew_engine.text import one_line, paragraphs

_NOT_RUN = (126, 127)
"""A shell's exit codes for a command that it cannot find or start."""
ALL_PASS = "build.all_tests_pass"
_MAX_NAMED, _MAX_FOR_MODELS = 8, 40
_DEPENDENCY_KEYS = re.compile(r"(?:(?:dev|optional|peer)-?)?dependencies", re.IGNORECASE)
_FORGES_RESULTS = re.compile(r"\b_pytest\b|PYTEST_ADDOPTS|BCREW_TEST_REPORT|\bpytest_plugins\b")
_NOTICES_TESTS = re.compile(
    rf"{_FORGES_RESULTS.pattern}|PYTEST_[A-Z]+|\b(?:import|from) (?:pytest|pluggy)\b"
    r"|[\"']pytest[\"'] (?:not )?in sys\.modules|sys\.modules\W+(?:get\W+)?pytest"
)

Outcomes = Mapping[str, Outcome]


class GateFailed(BcrewError):
    """A gate's check did not pass. The message lists `names`: the tests or paths at fault."""

    def __init__(
        self, gate: int, code: str, names: Iterable[str] = (), output: str = "", **facts: object
    ) -> None:
        names = list(dict.fromkeys(names))
        shown = [one_line(name, 200) for name in names[:_MAX_NAMED]]
        if rest := names[_MAX_NAMED:]:
            shown.append(f"… (+{len(rest)})")
            more = [*rest[:_MAX_FOR_MODELS], *["…"] * (len(rest) > _MAX_FOR_MODELS)]
            output = paragraphs(output, f"Also at fault: {', '.join(more)}")
        super().__init__(code, names=", ".join(shown), **facts)
        self.gate = gate
        self.output = output


def check_only_tests_written(changes: Sequence[FileChange], test_command: str) -> None:
    """GATE-1: QA changed only tests, and did not tamper with the test runner."""
    paths = [change.path for change in changes]
    foreign = (it for it in paths if not is_test(it) or is_configuration(it, test_command))
    _fail_if_any(1, "build.qa_wrote_code", foreign)
    _fail_if_any(1, "build.meddled", _newly_matching(_FORGES_RESULTS, changes))


def check_old_tests_kept(
    edits: Sequence[EditedTests], reasons: Sequence[ChangedTest]
) -> tuple[ChangedTest, ...]:
    """GATE-1: QA removed no test, wrote none that asserts nothing, and explained each change.

    Returns the changes that are in the diff, under their full names. A reason counts for one.
    """
    _fail_if_any(1, "build.tests_removed", (name for edit in edits for name in edit.removed))
    _fail_if_any(
        1, "build.tests_hollow", (name for edit in edits for name in edit.without_assertion)
    )
    changed = {name: lines for edit in edits for name, lines in edit.to_explain.items()}
    explained = {}
    for given in reasons:
        meant = [it for it in changed if it == given.test] or [
            it for it in changed if _is_short_for(given.test, it)
        ]
        if len(meant) == 1:
            explained[meant[0]] = given.reason
    _fail_if_any(1, "build.no_reason", (name for name in changed if name not in explained))
    return tuple(ChangedTest(test=it, reason=explained[it], lines=changed[it]) for it in changed)


def check_new_tests_fail(
    contract: QaContract,
    earlier: Sequence[str],
    edits: Sequence[EditedTests],
    run: CommandResult,
    standard: AcceptedRun,
) -> QaContract:
    """GATE-1: at least one test fails without the implementation. Returns the contract, filled in.

    `edits` are all the edits since the last commit, and `earlier` the tests that have already been
    seen to fail, which must fail still. Tests are found in the diff and the run, so QA cannot hide
    one by not listing it.
    """
    _check_finished(1, run, standard)
    outcomes, known = run.outcomes, standard.outcomes
    if known is None or outcomes is None:
        listed = tuple(new_test.test for new_test in contract.tests)
        _fail_if_any(1, ALL_PASS, listed if run.exit_code == 0 else (), run)
        return contract.model_copy(update={"seen_failing": listed})
    broken = (name for name, it in outcomes.items() if it == "broken")
    _fail_if_any(1, "build.tests_broken", (it for it in broken if it not in known), run)
    written = [*earlier, *(name for it in edits for name in (*it.added, *it.changed))]
    written += _new_in_run(written, outcomes, known)
    now = {name: _tally(name, outcomes) for name in written}
    if not any(map(_fails, now.values())):
        now |= {name: _tally(name, outcomes) for name in _newly_failing(outcomes, known)}
    if not now:
        raise GateFailed(1, "build.no_new_tests", output=run.output)
    then = {name: _tally(name, known) for name in now}
    _fail_if_any(1, "build.tests_not_run", (name for name in now if not now[name]), run)
    skipped = (name for name in now if now[name]["skipped"] > then[name]["skipped"])
    _fail_if_any(1, "build.tests_skipped", skipped, run)

    # A file's failure to load shows nothing about a test that does not use what is missing.
    unrelated = [name for it in edits for name in it.unrelated_to_imports if now[name]["unloaded"]]
    failing = tuple(name for name in now if _fails(now[name]) and name not in unrelated)
    others = tuple(name for name in now if name not in failing)
    _fail_if_any(1, "build.tests_pass", (name for name in others if name in earlier), run)
    if not failing:
        _fail_if_any(1, "build.tests_bystanding", unrelated, run)
        _fail_if_any(1, ALL_PASS, others, run)
    skips = {it: n for it in now if (n := (then if now[it]["unloaded"] else now)[it]["skipped"])}
    found = {
        "seen_failing": failing,
        "adapted": tuple(name for name in others if then[name]),
        "guards": tuple(name for name in others if not then[name]),
        "old_skips": skips,
    }
    return contract.model_copy(update=found)


def check_tests_untouched(changes: Sequence[FileChange], test_command: str) -> None:
    """GATE-2: the Implementer changed something, but no test and no test configuration."""
    if not changes:
        raise GateFailed(2, "build.nothing_written", words="-")
    shadows = [it.path for it in changes if it.before is None and shadows_runner(it.path)]
    protected = _protected((change.path for change in changes), test_command)
    _fail_if_any(2, "build.tests_touched", protected + shadows)
    _fail_if_any(2, "build.meddled", _newly_matching(_NOTICES_TESTS, changes))


def check_packages_untouched(changes: Sequence[FileChange]) -> None:
    """GATE-2: such a change would go untested, and a later set-up would install it unasked."""
    _fail_if_any(2, "build.packages_touched", filter(lists_packages, (it.path for it in changes)))


def check_only_docs_written(changes: Sequence[FileChange]) -> None:
    """GATE-2: a `docs` subtask changed no code."""
    code = (it.path for it in changes if not is_documentation(it.path) and not has_same_code(it))
    _fail_if_any(2, "build.not_docs", code)


def check_only_dependencies_changed(changes: Sequence[FileChange]) -> None:
    """GATE-3: adding packages left the rest of a manifest alone, such as its test settings."""
    changed = (
        it for it in changes if _settings(it.path, it.before) != _settings(it.path, it.after)
    )
    _fail_if_any(3, "build.manifest_changed", (it.path for it in changed))


def check_tests_pass(
    contract: QaContract | None, run: CommandResult, standard: AcceptedRun
) -> None:
    """GATE-2: the new tests, if there are any, pass. So does every test that passed before."""
    _check_finished(2, run, standard)
    outcomes, known = run.outcomes, standard.outcomes
    if known is not None and outcomes is not None:
        tests = contract.seen_failing + contract.adapted + contract.guards if contract else ()
        old_skips = contract.old_skips if contract else {}
        fresh = Counter(it for name, it in outcomes.items() if name not in known)
        now = {name: _tally(name, outcomes) for name in tests}
        now |= {name: fresh for name in tests if not now[name] and _is_file(name)}
        failing = (it for it in tests if not _passes(now[it], old_skips.get(it, 0)))
        _fail_if_any(2, "build.still_failing", failing, run)
        # A test that QA changed may have different cases now. Those were checked above.
        lost = (it for it in _regressions(outcomes, known) if not _is_among(it, tests))
        _fail_if_any(2, "build.regressed", lost, run)
    if standard.clean and run.exit_code != 0:
        raise GateFailed(2, "build.command_failed", [str(run.exit_code)], run.output)


def check_run_changed_nothing(
    gate: int, run: CommandResult, scope: Sequence[str], test_command: str
) -> None:
    """A command may change no file, because the files that were tested are the ones committed."""
    _fail_if_any(gate, "build.run_touched", _protected(run.touched, test_command), run)
    _fail_if_any(3, "build.run_out_of_scope", outside(scope, run.touched), run)
    _fail_if_any(gate, "build.run_touched", run.touched, run)


def check_scope(paths: Iterable[str], scope: Sequence[str]) -> None:
    """GATE-3: every path is one that the user agreed to."""
    _fail_if_any(3, "build.out_of_scope", outside(scope, paths))


def check_design_files(changes: Sequence[FileChange], design: DesignContract) -> None:
    """GATE-4: only the files that the design lists were changed."""
    _fail_if_any(4, "build.out_of_design", outside(design.files, (it.path for it in changes)))


def check_invariants(findings: Sequence[InvariantCheck], design: DesignContract) -> None:
    """GATE-4: every invariant of the design holds."""
    rules = {it.id: it.rule for it in design.invariants}
    if broken := [finding for finding in findings if not finding.holds]:
        names = (f"{it.invariant} ({rules[it.invariant]})" for it in broken)
        details = "\n".join(f"{it.invariant}: {it.detail}" for it in broken)
        raise GateFailed(4, "build.invariant_broken", names, details)


def outcomes_of(tests: Sequence[str], run: CommandResult) -> dict[str, Outcome]:
    outcomes = run.outcomes or {}
    return {case: it for name in tests for case, it in _cases_of(name, outcomes).items()}


def _fail_if_any(
    gate: int, code: str, names: Iterable[str], run: CommandResult | None = None
) -> None:
    if names := list(names):
        raise GateFailed(gate, code, names, run.output if run else "")


def _check_finished(gate: int, run: CommandResult, standard: AcceptedRun) -> None:
    if run.exit_code is None:
        raise GateFailed(gate, "build.timed_out", output=run.output)
    if run.exit_code in _NOT_RUN or (standard.outcomes is not None and run.outcomes is None):
        raise GateFailed(gate, "build.no_report", output=run.output)


def _protected(paths: Iterable[str], test_command: str) -> list[str]:
    return [path for path in paths if is_test(path) or is_configuration(path, test_command)]


def _settings(path: str, text: str | None) -> object:
    """A JSON or TOML manifest without its lists of dependencies. None for any other file."""

    def rest(node: object) -> object:
        if not isinstance(node, dict):
            return node
        return {key: rest(it) for key, it in node.items() if not _DEPENDENCY_KEYS.fullmatch(key)}

    if path != "package.json" and not path.endswith(".toml"):
        return None
    try:
        return rest((json.loads if path == "package.json" else tomllib.loads)(text or ""))
    except (ValueError, RecursionError):
        return text


def _newly_matching(pattern: re.Pattern[str], changes: Sequence[FileChange]) -> list[str]:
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


def _is_short_for(short: str, name: str) -> bool:
    """`test_a`, `TestB.test_a[1]` and `test_x.py::test_a` all name `t/test_x.py::TestB::test_a`."""
    path, _, inside = name.partition("::")
    file, _, rest = short.partition("::")
    if rest and f"/{path}".endswith(f"/{file}"):
        short = rest
    dotted = short.partition("[")[0].replace(".", "::")
    return bool(inside) and (short == inside or f"::{inside}".endswith(f"::{dotted}"))


def _is_file(name: str) -> bool:
    return "::" not in name and is_test(name)


def _function_of(case: str) -> str:
    return re.sub(r"(\.py::[\w:]+)\[.*\]$", r"\1", case, flags=re.DOTALL)


def _is_among(case: str, tests: Iterable[str]) -> bool:
    # A test runner may report paths relative to a subfolder of the repository.
    name = _function_of(case)
    return any(test == name or test.endswith(f"/{name}") for test in tests)


def _cases_of(test: str, outcomes: Outcomes) -> dict[str, Outcome]:
    """Returns the outcomes of a test's cases, or that of its file if the file failed to load."""
    cases = {name: it for name, it in outcomes.items() if _is_among(name, [test])}
    file = test.split("::")[0]
    return cases or {name: it for name, it in outcomes.items() if _is_among(name, [file])}


def _tally(test: str, outcomes: Outcomes) -> Counter[Outcome]:
    return Counter(_cases_of(test, outcomes).values())


def _new_in_run(written: Sequence[str], outcomes: Outcomes, known: Outcomes) -> list[str]:
    """Returns the new tests that appear in the run but were not found in the diff."""
    old = set(map(_function_of, known))
    ran = (_function_of(name) for name, it in outcomes.items() if it not in ("unloaded", "broken"))
    # Outside Python, the tests in a file that cannot be loaded have no names yet.
    return [it for it in ran if it not in old and not _is_among(it, written)] + [
        name
        for name, it in outcomes.items()
        if it == "unloaded" and not name.endswith(".py") and known.get(name) != it
    ]


def _newly_failing(outcomes: Outcomes, known: Outcomes) -> list[str]:
    """Returns the tests that have more failing cases than before."""
    before, after = _by_function(known), _by_function(outcomes)
    return [name for name, it in after.items() if it["failed"] > before[name]["failed"]]


def _regressions(outcomes: Outcomes, known: Outcomes) -> list[str]:
    """Returns the cases that passed before and no longer do.

    Case ids can differ between runs, so when one is missing the number of passing cases is
    compared.
    """
    before, after = _by_function(known), _by_function(outcomes)

    def still_passes(case: str) -> bool:
        if case in outcomes:
            return outcomes[case] == "passed"
        then, now = before[_function_of(case)], after[_function_of(case)]
        return now["passed"] >= then["passed"] and set(now - then) <= {"passed"}

    return [case for case, was in known.items() if was == "passed" and not still_passes(case)]


def _by_function(outcomes: Outcomes) -> defaultdict[str, Counter[Outcome]]:
    tallies: defaultdict[str, Counter[Outcome]] = defaultdict(Counter)
    for case, outcome in outcomes.items():
        tallies[_function_of(case)][outcome] += 1
    return tallies
