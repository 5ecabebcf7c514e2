"""The phases of a task and its subtasks. Each starts from a recorded tree, and can be redone."""

from functools import partial

from bcrew_engine.builder import assignments, gates
from bcrew_engine.builder.bench import Bench, Lost, as_material, tail
from bcrew_engine.builder.contracts import (
    DesignContract,
    Finding,
    Invariant,
    QaContract,
    Review,
    RunResult,
)
from bcrew_engine.builder.edits import Edit, edit_of
from bcrew_engine.builder.gates import Breach
from bcrew_engine.builder.preparing import result_of, standard_of
from bcrew_engine.builder.scope import is_configuration, shadows_runner
from bcrew_engine.builder.state import TRAILER

_FAILURES_BEFORE_QA_RECALLS = 2


async def design(bench: Bench) -> None:
    build, place = bench.build, bench.build.place[:2]
    bench.put_back(build.start)
    own = bench.records.read(place, DesignContract)
    earlier = own or build.interrupted
    task = " ".join([build.task.title, *(subtask.title for subtask in build.task.subtasks)])
    material = bench.about_request() | {"current_task": f"{build.task.id} {build.task.title}"}
    material |= {"earlier_design": as_material(earlier)} | ({} if own else bench.recalled(task))
    assignment = assignments.design(
        material | bench.about_setbacks(), earlier, partial(_is_guarded, bench)
    )
    brief, contract = await bench.roles.run(assignment)
    gates.within_scope(contract.files, build.scope)
    bench.records.write(place, brief)
    bench.records.write(place, contract)
    for invariant in contract.withdrawn:
        if earlier and invariant not in earlier.withdrawn:
            bench.tell("build.withdrawn", rule=invariant.rule)
    bench.save(interrupted=None, phase="tests")


async def write_tests(bench: Bench) -> None:
    build, red = bench.build, bench.build.red
    bench.put_back(build.start)
    material = bench.about_subtask() | _tests_so_far(bench) | bench.about_setbacks()
    if len(build.setbacks) >= _FAILURES_BEFORE_QA_RECALLS:
        material |= bench.recalled(build.subtask.title)
    promises, amendments = await bench.roles.run(assignments.write_tests(material))
    tree = bench.trees.snapshot()
    if red and tree == red.tree:
        # These very files have been seen to fail.
        bench.records.write(build.place, red)
        bench.save(draft="", phase="implement")
        return
    bench.save(draft=tree)
    changes = bench.trees.changes(build.start, tree)
    gates.tests_only(changes, build.terms.test_command)
    gates.within_scope((change.path for change in changes), build.scope)
    promises = (red.tests if red else ()) + promises
    if not promises or not changes:
        raise Breach(1, "build.no_contract")
    gates.tests_kept(_edits(bench, build.start), [amendment.test for amendment in amendments])
    contract = QaContract(
        tests=tuple({promise.test: promise for promise in promises}.values()),
        amendments=(red.amendments if red else ()) + amendments,
        tree=tree,
    )
    bench.records.write(build.place, contract)
    bench.save(phase="red")


async def see_red(bench: Bench) -> None:
    build, command = bench.build, bench.build.terms.test_command
    assert build.standard
    contract = bench.records.read(build.place, QaContract)
    if not contract or contract.tree != build.draft:
        raise Breach(1, "build.no_contract")
    run = await bench.run(command, build.draft)
    gates.left_no_trace(1, run, build.scope, command)
    earlier = build.red.seen_failing if build.red else ()
    contract = gates.seen_failing(contract, earlier, _edits(bench, build.head), run, build.standard)
    contract = contract.model_copy(update={"output": tail(run.output)})
    bench.records.write(build.place, contract)
    bench.save(red=contract, draft="", phase="implement")


async def implement(bench: Bench) -> None:
    build = bench.build
    if not build.red or bench.records.read(build.place, QaContract) != build.red:
        raise Breach(1, "build.no_contract")
    bench.put_back(build.start)
    material = bench.about_subtask() | _tests_so_far(bench) | bench.about_setbacks()
    if build.setbacks:
        material |= bench.recalled(build.subtask.title)
    await bench.roles.run(assignments.implement(material | {"tests_output": build.red.output}))
    bench.save(draft=bench.trees.snapshot(), phase="verify")


async def verify(bench: Bench) -> None:
    build, command = bench.build, bench.build.terms.test_command
    assert build.standard
    assert build.red
    changes = bench.trees.changes(build.start, build.draft)
    gates.hands_off(changes, command)
    gates.within_scope((change.path for change in changes), build.scope)
    gates.within_design(changes, bench.design())
    run, new, passed = await bench.run(command, build.draft), build.red.seen_failing, False
    try:
        gates.left_no_trace(2, run, build.scope, command)
        gates.green(build.red, run, build.standard)
        passed = True
    finally:
        result = result_of(RunResult, bench, run, build.draft, passed=passed, new=new)
        bench.records.write(build.place, result)
    bench.save(green=standard_of(run), phase="review")


async def review(bench: Bench) -> None:
    build, contract = bench.build, bench.design()
    findings = [await _check(bench, it) for it in contract.invariants if it.command]
    unchecked = [invariant for invariant in contract.invariants if not invariant.command]
    if unchecked and all(finding.holds for finding in findings):
        bench.put_back(build.draft)
        material = bench.about_subtask() | {"diff": bench.trees.diff(build.start, build.draft)}
        findings += await bench.roles.run(assignments.review(material, unchecked))
    bench.records.write(build.place, Review(findings=tuple(findings)))
    gates.invariants_hold(findings, contract)
    bench.save(phase="commit")


async def commit(bench: Bench) -> None:
    build, subtask = bench.build, bench.build.subtask
    result = bench.records.read(build.place, RunResult)
    if not (build.red and result and result.passed and result.tree == build.draft):
        raise Lost(RunResult, "verify")
    amended = (f"Changed {it.test}: {it.reason}" for it in build.red.amendments)
    body = "\n".join([subtask.done_when, *amended]).strip()
    message = f"{subtask.title}\n\n{body}\n\n{TRAILER}: {build.id}/{subtask.id}\n"
    head = bench.trees.commit(build.draft, build.head, message)
    after = build.model_copy(update={"commits": build.commits | {subtask.id: head}})
    phase = "done" if not after.current else "tests" if after.task == build.task else "design"
    fresh = {"red": None, "draft": "", "green": None, "attempts": 0, "setbacks": (), "rejected": ""}
    fresh["all_passed"] = 0
    bench.save(commits=after.commits, head=head, standard=build.green, phase=phase, **fresh)
    bench.put_back(head)


def _is_guarded(bench: Bench, path: str) -> bool:
    """GATE-2 would turn back every implementation of a design that needs this file."""
    shadows = shadows_runner(path) and not bench.files.paths(path)
    return shadows or is_configuration(path, bench.build.terms.test_command)


def _edits(bench: Bench, since: str) -> list[Edit]:
    return list(map(edit_of, bench.trees.changes(since, bench.build.draft)))


def _tests_so_far(bench: Bench) -> dict[str, str]:
    build = bench.build
    return {
        "test_contract": as_material(build.red, "tree", "output"),
        "tests_written": bench.trees.diff(build.head, build.start),
    }


async def _check(bench: Bench, invariant: Invariant) -> Finding:
    build = bench.build
    run = await bench.run(invariant.command, build.draft)
    gates.left_no_trace(4, run, build.scope, build.terms.test_command)
    ending = "ran out of time" if run.exit_code is None else f"exited {run.exit_code}"
    detail = f"`{invariant.command}` {ending}\n{tail(run.output)}".strip()
    return Finding(invariant=invariant.id, holds=run.exit_code == 0, by="command", detail=detail)
