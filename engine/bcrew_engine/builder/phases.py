"""The phases of a build, in the order in which they run.

`plan`, `agree`, `set_up` and `baseline` run once, `design` for each task, and the others for each
subtask. Each phase restores a recorded git tree first and saves the name of the next phase last,
so it can be run again after a crash.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from bcrew_engine.builder import assignments, external, gates
from bcrew_engine.builder.contracts import (
    Baseline,
    DesignBrief,
    DesignContract,
    DesignReview,
    Exploration,
    Invariant,
    InvariantCheck,
    Plan,
    QaContract,
    RunResult,
    StoredFile,
    TaskBreakdown,
    revised,
    with_test_folder,
)
from bcrew_engine.builder.edits import EditedTests, edit_of
from bcrew_engine.builder.gates import GateFailed
from bcrew_engine.builder.paths import holds_tests, is_configuration, outside, shadows_runner
from bcrew_engine.builder.planning import bullets
from bcrew_engine.builder.ports import (
    BuildUI,
    CommandResult,
    CommandRunner,
    FileTools,
    GitTrees,
    RecordStore,
)
from bcrew_engine.builder.state import TRAILER, AcceptedRun, Build, BuildPhase
from bcrew_engine.builder.tool_loop import RoleRunner, list_files
from bcrew_engine.errors import BcrewError, Unavailable
from bcrew_engine.tasks import together
from bcrew_engine.text import paragraphs

R = TypeVar("R", bound=RunResult)

_MAX_OUTPUT_CHARS = 6_000
_PYTEST_FOUND_NONE = 5
_QUOTED_CHARS = 1_500
_FAILURES_BEFORE_QA_RECALLS = 2
_PER_SUBTASK = ("red", "draft", "green", "attempts", "all_passed", "setbacks", "rejected")
"""The fields of `Build` that are reset after each commit."""


class ContractMissing(Exception):
    """A contract is missing or damaged, so the phase that writes it must be done again."""

    def __init__(self, kind: type[StoredFile], phase: BuildPhase) -> None:
        super().__init__(kind, phase)
        self.kind = kind
        self.phase = phase


class BuildFailed(BcrewError):
    """The build cannot go on, and another attempt by a model would not help."""


class PlanDeclined(Exception):
    """The user did not agree to the plan."""


@dataclass
class BuildContext:
    """The state and the ports that phases use. `about_*` methods gather a prompt's material."""

    build: Build
    roles: RoleRunner
    files: FileTools
    trees: GitTrees
    runner: CommandRunner
    records: RecordStore
    user: BuildUI
    implementer: external.ExternalImplementer | None = None

    def save(self, **changes: Any) -> None:
        self.build = self.build.model_copy(update=changes)
        self.records.save(self.build)

    def tell(self, code: str, /, **facts: object) -> None:
        self.user.tell(self.user.describe(BcrewError(code, **facts)))

    def restore(self, tree: str) -> None:
        self.trees.restore(self.build.head, tree)

    async def run(self, command: str, tree: str) -> CommandResult:
        self.restore(tree)
        return _check_imports(await self.runner.run(command))

    def design(self) -> DesignContract:
        if contract := self.records.read(self.build.id_path[:2], DesignContract):
            return contract
        raise ContractMissing(DesignContract, "design")

    def about_request(self) -> dict[str, str]:
        build = self.build
        return {
            "request": build.request,
            "files": list_files(self.files),
            "explored": as_material(self.records.read(build.id_path[:1], Exploration)),
            "test_command": build.terms.test_command,
            "agreed_paths": bullets(build.scope),
            "plan": _progress(build),
        }

    def about_subtask(self) -> dict[str, str]:
        subtask = self.build.subtask
        return self.about_request() | {
            "design_brief": as_material(self.records.read(self.build.id_path[:2], DesignBrief)),
            "design_contract": as_material(self.design(), "withdrawn"),
            "current_subtask": f"{subtask.id} {subtask.title}\nDone when: {subtask.done_when}",
        }

    def about_failures(self) -> dict[str, str]:
        setbacks = self.build.setbacks
        return {
            "sent_back_because": bullets(it.why for it in reversed(setbacks)),
            "failure_output": setbacks[-1].output if setbacks else "",
            "rejected_attempt": self.build.rejected,
        }

    def past_work(self, topic: str) -> dict[str, str]:
        build = self.build
        query = paragraphs(topic, *(it.why for it in build.setbacks))
        found, errors = self.records.recall(query, excluding=build.id_path)
        if errors:
            self.tell("build.search_failed", cause=self.user.describe(errors[0]))
        return {"from_past_work": bullets(found)}


def as_material(contract: StoredFile | None, *without: str) -> str:
    return contract.model_dump_json(exclude=set(without), exclude_defaults=True) if contract else ""


def tail(output: str) -> str:
    """Keeps the end of the output, where test runners put their summary."""
    return output if len(output) <= _MAX_OUTPUT_CHARS else "[…]" + output[-_MAX_OUTPUT_CHARS:]


def _check_imports(run: CommandResult) -> CommandResult:
    if run.strays:
        raise Unavailable("build.strayed", file=run.strays[0])
    return run


def _progress(build: Build) -> str:
    lines = []
    for task in build.plan.tasks if build.plan else ():
        lines.append(f"{task.id} {task.title}")
        for it in task.subtasks:
            mark = "finished" if it.id in build.commits else it.done_when
            lines.append(f"  {it.id} {it.title} ({mark})")
    assumptions = bullets(build.plan.assumptions, "Assumptions:") if build.plan else ""
    return paragraphs("\n".join(lines), assumptions)


async def plan(context: BuildContext) -> None:
    """Runs the Explorer and the Planner in parallel."""
    context.restore(context.build.head)
    parts = ((context.build.explored, _explore), (context.build.planned, _make_plan))
    await together(part(context) for done, part in parts if not done)
    build = context.build
    assert build.plan
    if outside(build.scope, build.plan.paths) or build.dropping:
        context.save(phase="agree")
    else:
        context.save(replaced=None, phase=_phase_after_agreement(build))


async def agree(context: BuildContext) -> None:
    """Asks the user to accept the plan and its paths."""
    build = context.build
    assert build.plan
    if not await context.user.agrees(build):
        if build.replaced and build.dropping:
            # The user wants to keep those subtasks, so `resume` must go on with the old plan.
            phase = "design" if build.standard else "setup"
            _adopt(context, build.replaced, replaced=None, phase=phase)
        raise PlanDeclined
    context.save(
        scope=build.plan.paths,
        replaced=None,
        dropped=build.dropped + build.dropping,
        attempts=0 if build.dropping else build.attempts,
        phase=_phase_after_agreement(build),
    )


async def set_up(context: BuildContext) -> None:
    await _set_up(context)
    context.save(phase="baseline")


async def baseline(context: BuildContext) -> None:
    """Runs the tests before any change, to learn which ones pass."""
    run = await prepare_environment(context)
    standard = _accepted(run)
    result = _result(Baseline, context, run, context.build.head, passed=standard.clean)
    context.records.write(context.build.id_path[:1], result)
    facts = {"command": result.command, "output": run.output[-_QUOTED_CHARS:]}
    if run.exit_code is None:
        raise BuildFailed(
            "build.baseline_timed_out", seconds=context.build.terms.timeout_s, **facts
        )
    if run.outcomes is None and not standard.clean:
        raise BuildFailed("build.baseline_unusable", code=run.exit_code, **facts)
    if run.outcomes is None:
        context.tell("build.by_exit_code")
    else:
        passed = result.counts.get("passed", 0)
        if not passed and result.counts.keys() & {"unloaded", "broken"}:
            raise BuildFailed("build.baseline_unloaded", **facts)
        skipped = result.counts.get("skipped", 0)
        failed = len(run.outcomes) - passed - skipped
        context.tell("build.baseline", passed=passed, skipped=skipped, failed=failed)
    context.save(standard=standard, phase="design")


async def prepare_environment(context: BuildContext) -> CommandResult:
    """Runs the set-up if needed, then the baseline. Also used to rebuild a lost environment."""
    if context.runner.readiness == "bare":
        await _set_up(context)
    context.restore(context.build.head)
    return _check_imports(await context.runner.baseline(context.build.terms.test_command))


def _accepted(run: CommandResult) -> AcceptedRun:
    empty = run.exit_code == _PYTEST_FOUND_NONE and run.outcomes == {}
    outcomes = None if run.outcomes is None else dict(run.outcomes)
    return AcceptedRun(clean=run.exit_code == 0 or empty, outcomes=outcomes)


def _result(
    kind: type[R],
    context: BuildContext,
    run: CommandResult,
    tree: str,
    *,
    passed: bool,
    new: Sequence[str] = (),
) -> R:
    return kind(
        passed=passed,
        command=context.build.terms.test_command,
        tree=tree,
        exit_code=run.exit_code,
        judged_by="exit code" if run.outcomes is None else "each test",
        counts=Counter((run.outcomes or {}).values()),
        new_tests=gates.outcomes_of(new, run),
        output=tail(run.output),
    )


def _phase_after_agreement(build: Build) -> BuildPhase:
    return "done" if not build.current else "design" if build.standard else "setup"


async def _set_up(context: BuildContext) -> None:
    terms = context.build.terms
    context.restore(context.build.head)
    run = await context.runner.set_up(terms.setup_command)
    command, output = terms.setup_command, run.output[-_QUOTED_CHARS:]
    if run.exit_code is None:
        raise BuildFailed(
            "build.setup_timed_out", command=command, seconds=terms.timeout_s, output=output
        )
    if run.exit_code:
        raise BuildFailed("build.setup_failed", command=command, code=run.exit_code, output=output)


async def _explore(context: BuildContext) -> None:
    explored = await context.roles.run(assignments.explore(context.about_request()))
    context.records.write(context.build.id_path[:1], explored)
    context.save(explored=True)


async def _make_plan(context: BuildContext) -> None:
    build, old = context.build, context.build.plan
    first_task = int(old.tasks[-1].id[1:]) + 1 if old else 1
    material = context.about_request() | context.about_failures()
    assignment = assignments.plan(material, first_task, may_be_empty=bool(build.commits))
    new = await context.roles.run(assignment)
    new = revised(old, build.commits, new, build.scope) if old else new
    assert new
    folders = (path.split("/")[0] for path in context.files.paths("") if "/" in path)
    new = with_test_folder(new, next(filter(holds_tests, folders), "tests"))
    design = context.records.read(build.id_path[:2], DesignContract) or build.interrupted
    _adopt(context, new, planned=True, replaced=old, interrupted=design)


def _adopt(context: BuildContext, plan: Plan, **changes: object) -> None:
    context.records.write(
        (context.build.id,), TaskBreakdown(request=context.build.request, plan=plan)
    )
    context.save(plan=plan, **changes)


async def design(context: BuildContext) -> None:
    build, id_path = context.build, context.build.id_path[:2]
    context.restore(build.start)
    own = context.records.read(id_path, DesignContract)
    earlier = own or build.interrupted
    task = " ".join([build.task.title, *(subtask.title for subtask in build.task.subtasks)])
    material = context.about_request() | {"current_task": f"{build.task.id} {build.task.title}"}
    material |= {"earlier_design": as_material(earlier)} | ({} if own else context.past_work(task))
    assignment = assignments.design(
        material | context.about_failures(), earlier, partial(_is_protected, context)
    )
    brief, contract = await context.roles.run(assignment)
    gates.check_scope(contract.files, build.scope)
    context.records.write(id_path, brief)
    context.records.write(id_path, contract)
    for invariant in contract.withdrawn:
        if earlier and invariant not in earlier.withdrawn:
            context.tell("build.withdrawn", rule=invariant.rule)
    context.save(interrupted=None, phase="tests")


async def write_tests(context: BuildContext) -> None:
    """QA writes the subtask's tests, and GATE-1 checks the diff."""
    build, red = context.build, context.build.red
    context.restore(build.start)
    material = context.about_subtask() | _tests_so_far(context) | context.about_failures()
    if len(build.setbacks) >= _FAILURES_BEFORE_QA_RECALLS:
        material |= context.past_work(build.subtask.title)
    new_tests, amendments = await context.roles.run(assignments.write_tests(material))
    tree = context.trees.snapshot()
    if red and tree == red.tree:
        # QA changed nothing, and these tests have already passed GATE-1.
        context.records.write(build.id_path, red)
        context.save(draft="", phase="implement")
        return
    context.save(draft=tree)
    changes = context.trees.changes(build.start, tree)
    gates.check_only_tests_written(changes, build.terms.test_command)
    gates.check_scope((change.path for change in changes), build.scope)
    new_tests = (red.tests if red else ()) + new_tests
    if not new_tests or not changes:
        raise GateFailed(1, "build.no_contract")
    amendments = gates.check_old_tests_kept(_edits(context, build.start), amendments)
    contract = QaContract(
        tests=tuple({new_test.test: new_test for new_test in new_tests}.values()),
        amendments=(red.amendments if red else ()) + amendments,
        tree=tree,
    )
    context.records.write(build.id_path, contract)
    context.save(phase="red")


async def run_new_tests(context: BuildContext) -> None:
    """GATE-1 checks that the new tests fail without an implementation."""
    build, command = context.build, context.build.terms.test_command
    assert build.standard
    contract = context.records.read(build.id_path, QaContract)
    if not contract or contract.tree != build.draft:
        raise GateFailed(1, "build.no_contract")
    run = await context.run(command, build.draft)
    gates.check_run_changed_nothing(1, run, build.scope, command)
    earlier = build.red.seen_failing if build.red else ()
    contract = gates.check_new_tests_fail(
        contract, earlier, _edits(context, build.head), run, build.standard
    )
    contract = contract.model_copy(update={"output": tail(run.output)})
    context.records.write(build.id_path, contract)
    for it in contract.amendments[len(build.red.amendments) if build.red else 0 :]:
        context.tell("build.test_changed", test=it.test, reason=it.reason, lines=it.lines)
    context.save(red=contract, draft="", phase="implement")


async def implement(context: BuildContext) -> None:
    build = context.build
    if not build.red or context.records.read(build.id_path, QaContract) != build.red:
        raise GateFailed(1, "build.no_contract")
    context.restore(build.start)
    material = context.about_subtask() | _tests_so_far(context) | context.about_failures()
    if build.setbacks:
        material |= context.past_work(build.subtask.title)
    material |= {"tests_output": build.red.output}
    if context.implementer:
        await _implement_externally(context, context.implementer, material)
        return
    await context.roles.run(assignments.implement(material))
    context.save(draft=context.trees.snapshot(), phase="verify")


async def _implement_externally(
    context: BuildContext, implementer: external.ExternalImplementer, material: dict[str, str]
) -> None:
    build, allowed = context.build, context.design().files
    brief = external.brief(material, allowed, context.roles.language)
    result = await implementer.run(brief, build, allowed)
    try:
        external.check(result, build)
        if not context.trees.changes(build.start, result.tree):
            context.tell("build.implementer_idle", words=result.last_words or "-")
        context.save(draft=result.tree, phase="verify")
    finally:
        external.check_checkout(result)


async def verify(context: BuildContext) -> None:
    """Checks the Implementer's diff against GATE-2 to GATE-4, then runs the tests."""
    build, command = context.build, context.build.terms.test_command
    assert build.standard
    assert build.red
    changes = context.trees.changes(build.start, build.draft)
    gates.check_tests_untouched(changes, command)
    gates.check_scope((change.path for change in changes), build.scope)
    gates.check_design_files(changes, context.design())
    run, new, passed = await context.run(command, build.draft), build.red.seen_failing, False
    try:
        gates.check_run_changed_nothing(2, run, build.scope, command)
        gates.check_tests_pass(build.red, run, build.standard)
        passed = True
    finally:
        result = _result(RunResult, context, run, build.draft, passed=passed, new=new)
        context.records.write(build.id_path, result)
    context.save(green=_accepted(run), phase="review")


async def review(context: BuildContext) -> None:
    """GATE-4 checks each invariant, by its command or else by the Architect's review."""
    build, contract = context.build, context.design()
    findings = [await _run_invariant(context, it) for it in contract.invariants if it.command]
    unchecked = [invariant for invariant in contract.invariants if not invariant.command]
    if unchecked and all(finding.holds for finding in findings):
        context.restore(build.draft)
        material = context.about_subtask() | {"diff": context.trees.diff(build.start, build.draft)}
        findings += await context.roles.run(assignments.review(material, unchecked))
    context.records.write(build.id_path, DesignReview(findings=tuple(findings)))
    gates.check_invariants(findings, contract)
    context.save(phase="commit")


async def commit(context: BuildContext) -> None:
    build, subtask = context.build, context.build.subtask
    result = context.records.read(build.id_path, RunResult)
    if not (build.red and result and result.passed and result.tree == build.draft):
        raise ContractMissing(RunResult, "verify")
    amended = (f"Changed {it.test}: {it.reason}" for it in build.red.amendments)
    body = "\n".join([subtask.done_when, *amended]).strip()
    message = f"{subtask.title}\n\n{body}\n\n{TRAILER}: {build.id}/{subtask.id}\n"
    head = context.trees.commit(build.draft, build.head, message)
    after = build.model_copy(update={"commits": build.commits | {subtask.id: head}})
    phase = "done" if not after.current else "tests" if after.task == build.task else "design"
    fresh = {name: Build.model_fields[name].default for name in _PER_SUBTASK}
    context.save(commits=after.commits, head=head, standard=build.green, phase=phase, **fresh)
    context.restore(head)


def _is_protected(context: BuildContext, path: str) -> bool:
    """Whether GATE-2 forbids the Implementer to write this file."""
    shadows = shadows_runner(path) and not context.files.paths(path)
    return shadows or is_configuration(path, context.build.terms.test_command)


def _edits(context: BuildContext, since: str) -> list[EditedTests]:
    return list(map(edit_of, context.trees.changes(since, context.build.draft)))


def _tests_so_far(context: BuildContext) -> dict[str, str]:
    build = context.build
    return {
        "test_contract": as_material(build.red, "tree", "output"),
        "tests_written": context.trees.diff(build.head, build.start),
    }


async def _run_invariant(context: BuildContext, invariant: Invariant) -> InvariantCheck:
    build = context.build
    run = await context.run(invariant.command, build.draft)
    gates.check_run_changed_nothing(4, run, build.scope, build.terms.test_command)
    ending = "ran out of time" if run.exit_code is None else f"exited {run.exit_code}"
    detail = f"`{invariant.command}` {ending}\n{tail(run.output)}".strip()
    return InvariantCheck(
        invariant=invariant.id, holds=run.exit_code == 0, by="command", detail=detail
    )
