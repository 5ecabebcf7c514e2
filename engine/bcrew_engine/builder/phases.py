"""The phases that make a commit: `design` runs for each task, and the others for each subtask.

Like every phase, each restores a recorded git tree first and saves the name of the next phase last,
so it can be run again after a crash.
"""

import textwrap
from collections.abc import Sequence
from functools import partial

from bcrew_engine.builder import assignments, external, gates
from bcrew_engine.builder.context import BuildContext, ContractMissing, as_material, tail
from bcrew_engine.builder.contracts import (
    DesignContract,
    DesignReview,
    Exploration,
    Invariant,
    InvariantCheck,
    QaContract,
    RunResult,
)
from bcrew_engine.builder.edits import EditedTests, edit_of
from bcrew_engine.builder.environment import accepted, prepare_environment, run_result
from bcrew_engine.builder.gates import GateFailed
from bcrew_engine.builder.paths import is_configuration, shadows_runner
from bcrew_engine.builder.ports import CommandResult, FileChange
from bcrew_engine.builder.schemas import WriterReply
from bcrew_engine.builder.state import TRAILER, Build, BuildPhase
from bcrew_engine.builder.tool_loop import Blocked, Role, TestRun
from bcrew_engine.text import paragraphs

_FAILURES_BEFORE_QA_RECALLS = 2
_PASSING_OUTPUT_CHARS = 600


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
    explored = context.records.read(id_path[:1], Exploration)
    key_files = [it.path for it in explored.key_files] if explored else []
    brief, contract = await context.ask(assignment, key_files)
    gates.check_scope(contract.files, build.scope)
    context.records.write(id_path, brief)
    context.records.write(id_path, contract)
    for invariant in contract.withdrawn:
        if earlier and invariant not in earlier.withdrawn:
            context.tell("build.withdrawn", rule=invariant.rule)
    context.save(interrupted=None, kept="", phase=_first_phase(build))


async def write_tests(context: BuildContext) -> None:
    """QA writes the subtask's tests, and GATE-1 checks the diff."""
    build, red = context.build, context.build.red
    context.restore(build.start)
    material = context.about_subtask() | _tests_so_far(context) | context.about_failures()
    if len(build.setbacks) >= _FAILURES_BEFORE_QA_RECALLS:
        material |= context.past_work(build.subtask.title)
    reply = await context.ask(assignments.write_tests(material), _files_at_work(context))
    new_tests, amendments = assignments.read_tests(reply)
    tree = context.trees.snapshot()
    changes = context.trees.changes(build.start, tree)
    _hear(context, "qa", reply, idle=not changes, may_be_idle=bool(red))
    if red and tree == red.tree:
        # QA changed nothing, and these tests have already passed GATE-1.
        context.records.write(build.id_path, red)
        context.save(draft="", phase="implement")
        return
    context.save(draft=tree)
    gates.check_only_tests_written(changes, build.terms.test_command)
    gates.check_scope((change.path for change in changes), build.scope)
    new_tests = (red.tests if red else ()) + new_tests
    if not new_tests:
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
    context.save(red=contract, draft="", kept="", phase="implement")


async def implement(context: BuildContext) -> None:
    build = context.build
    stored = context.records.read(build.id_path, QaContract)
    if build.subtask.kind == "change" and (not build.red or stored != build.red):
        raise GateFailed(1, "build.no_contract")
    context.restore(build.work)
    material = context.about_subtask() | _tests_so_far(context) | context.about_failures()
    if build.setbacks:
        material |= context.past_work(build.subtask.title)
    if build.kept:
        material["code_so_far"] = context.trees.diff(build.start, build.kept)
    elif build.red:
        material["tests_output"] = build.red.output
    if context.implementer:
        await _implement_externally(context, context.implementer, material)
        return
    assignment = assignments.implement(material, partial(_try_tests, context))
    reply = await context.ask(assignment, _files_at_work(context))
    tree = context.trees.snapshot()
    context.save(draft=tree)
    has_code = bool(context.trees.changes(build.start, tree))
    idle = not has_code or tree == build.kept
    _hear(context, "implementer", reply, idle=idle, may_be_idle=has_code)
    context.save(phase="verify")


def _hear(
    context: BuildContext, role: Role, reply: WriterReply, *, idle: bool, may_be_idle: bool
) -> None:
    """Shows the words of a role that is blocked or changed nothing, or raises with them."""
    name, words = context.roles.agents[role].name, reply.blocked or reply.summary
    if reply.blocked and reply.blocked_by in ("tests", "design", "plan"):
        raise Blocked(name, reply.blocked, reply.blocked_by)
    if idle and reply.blocked and not reply.blocked_by:
        raise Blocked(name, reply.blocked)
    if idle and not may_be_idle:
        gate, code = (1, "build.no_tests_written") if role == "qa" else (2, "build.nothing_written")
        raise GateFailed(gate, code, words=words or "-")
    if reply.blocked or (idle and words):
        context.tell("build.role_said", role=name, words=words)


async def _try_tests(context: BuildContext) -> TestRun:
    """The Implementer's `test` tool. It judges as `verify` will, but passes no gate."""
    tree = context.trees.snapshot()
    try:
        if changes := context.trees.changes(context.build.start, tree):
            _check_diff(context, changes)
        if context.runner.readiness != "ready":
            await prepare_environment(context)
        run = await context.run(context.build.terms.test_command, tree)
        _check_run(context, run)
    except GateFailed as failure:
        verdict = f"GATE-{failure.gate}: {context.user.describe(failure)}"
        return TestRun(False, paragraphs(verdict, tail(failure.output)))
    finally:
        # Whatever the run wrote must not become part of the Implementer's work.
        context.restore(tree)
    return TestRun(True, paragraphs("The tests pass.", tail(run.output, _PASSING_OUTPUT_CHARS)))


async def _implement_externally(
    context: BuildContext, implementer: external.ExternalImplementer, material: dict[str, str]
) -> None:
    build, allowed = context.build, context.design().files
    brief = external.brief(material, allowed, context.roles.language)
    result = await implementer.run(brief, build, allowed)
    try:
        external.check(result, build)
        if not context.trees.changes(build.start, result.tree):
            raise GateFailed(2, "build.implementer_idle", words=result.last_words or "-")
        if result.tree == build.kept:
            context.tell("build.implementer_idle", words=result.last_words or "-")
        context.save(draft=result.tree, phase="verify")
    finally:
        external.check_checkout(result)


async def verify(context: BuildContext) -> None:
    """Checks the Implementer's diff against GATE-2 to GATE-4, then runs the tests."""
    build = context.build
    _check_diff(context, context.trees.changes(build.start, build.draft))
    run = await context.run(build.terms.test_command, build.draft)
    new, passed = build.red.seen_failing if build.red else (), False
    try:
        _check_run(context, run)
        passed = True
    finally:
        result = run_result(RunResult, context, run, build.draft, passed=passed, new=new)
        context.records.write(build.id_path, result)
    context.save(green=accepted(run), phase="review")


def _check_diff(context: BuildContext, changes: Sequence[FileChange]) -> None:
    build = context.build
    gates.check_tests_untouched(changes, build.terms.test_command)
    gates.check_scope((change.path for change in changes), build.scope)
    gates.check_packages_untouched(changes)
    if build.subtask.kind == "docs":
        gates.check_only_docs_written(changes)
    gates.check_design_files(changes, context.design())


def _check_run(context: BuildContext, run: CommandResult) -> None:
    build = context.build
    assert build.standard
    gates.check_run_changed_nothing(2, run, build.scope, build.terms.test_command)
    gates.check_tests_pass(build.red, run, build.standard)


async def review(context: BuildContext) -> None:
    """GATE-4 checks each invariant, by its command or else by the Architect's review."""
    build, contract = context.build, context.design()
    findings = [await _run_invariant(context, it) for it in contract.invariants if it.command]
    unchecked = [invariant for invariant in contract.invariants if not invariant.command]
    if build.subtask.kind == "refactor":
        unchecked.append(assignments.SAME_BEHAVIOUR)
    if unchecked and all(finding.holds for finding in findings):
        context.restore(build.draft)
        material = context.about_subtask() | {"diff": context.trees.diff(build.start, build.draft)}
        findings += await context.ask(assignments.review(material, unchecked), contract.files)
    context.records.write(build.id_path, DesignReview(findings=tuple(findings)))
    same = next((it for it in findings if it.invariant == assignments.SAME_BEHAVIOUR.id), None)
    if same and not same.holds:
        raise GateFailed(4, "build.not_refactoring", words=same.detail)
    gates.check_invariants(findings, contract)
    if build.subtask.kind == "refactor" and not same:
        context.tell("build.unreviewed", id=build.subtask.id)
    context.save(phase="commit")


async def commit(context: BuildContext) -> None:
    build, subtask = context.build, context.build.subtask
    result = context.records.read(build.id_path, RunResult)
    tested = build.red or subtask.kind != "change"
    if not (tested and result and result.passed and result.tree == build.draft):
        raise ContractMissing(RunResult, "verify")
    notes = [f"Changed {it.test}: {it.reason}" for it in build.red.amendments] if build.red else []
    notes += [] if build.red else [f"Kind: {subtask.kind}, so no test was added or changed."]
    body = "\n".join([_wrapped(subtask.done_when), *notes]).strip()
    message = f"{subtask.title}\n\n{body}\n\n{TRAILER}: {build.id}/{subtask.id}\n"
    head = context.trees.commit(build.draft, build.head, message)
    after = build.model_copy(update={"commits": build.commits | {subtask.id: head}})
    phase: BuildPhase = "done"
    if after.current:
        phase = _first_phase(after) if after.task == build.task else "design"
    fresh = build.afresh()
    context.save(commits=after.commits, head=head, standard=build.green, phase=phase, **fresh)
    context.restore(head)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 72, break_long_words=False, break_on_hyphens=False)


def _first_phase(build: Build) -> BuildPhase:
    return "tests" if build.subtask.kind == "change" else "implement"


def _files_at_work(context: BuildContext) -> list[str]:
    """The design's files and the subtask's tests."""
    tests = context.trees.changes(context.build.head, context.build.start)
    return [*context.design().files, *(it.path for it in tests)]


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
