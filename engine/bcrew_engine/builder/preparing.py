"""The phases that come once: the plan, the user's consent, the set-up and the baseline."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from bcrew_engine.builder import assignments, gates
from bcrew_engine.builder.bench import Bench, Hopeless, tail, unstrayed
from bcrew_engine.builder.contracts import Baseline, Breakdown, DesignContract, RunResult
from bcrew_engine.builder.plan import Plan, revised, with_room_for_tests
from bcrew_engine.builder.ports import Run
from bcrew_engine.builder.scope import holds_tests, outside
from bcrew_engine.builder.state import Build, Phase, Standard
from bcrew_engine.tasks import together

R = TypeVar("R", bound=RunResult)

_PYTEST_FOUND_NONE = 5
_QUOTED_CHARS = 1_500


class Declined(Exception):
    """The user did not agree to the plan."""


async def plan(bench: Bench) -> None:
    bench.put_back(bench.build.head)
    jobs = ((bench.build.explored, _explore), (bench.build.planned, _break_down))
    await together(job(bench) for done, job in jobs if not done)
    build = bench.build
    assert build.plan
    if outside(build.scope, build.plan.paths) or build.dropping:
        bench.save(phase="agree")
    else:
        bench.save(replaced=None, phase=_once_agreed(build))


async def agree(bench: Bench) -> None:
    build = bench.build
    assert build.plan
    if not await bench.user.agrees(build):
        if build.replaced and build.dropping:
            # Otherwise the only way on would be to give up what the user has just asked to keep.
            _adopt(
                bench, build.replaced, replaced=None, phase="design" if build.standard else "setup"
            )
        raise Declined
    bench.save(
        scope=build.plan.paths,
        replaced=None,
        dropped=build.dropped + build.dropping,
        attempts=0 if build.dropping else build.attempts,
        phase=_once_agreed(build),
    )


async def set_up(bench: Bench) -> None:
    await _set_up(bench)
    bench.save(phase="baseline")


async def baseline(bench: Bench) -> None:
    run = await equip(bench)
    standard = standard_of(run)
    result = result_of(Baseline, bench, run, bench.build.head, passed=standard.clean)
    bench.records.write(bench.build.place[:1], result)
    facts = {"command": result.command, "output": run.output[-_QUOTED_CHARS:]}
    if run.exit_code is None:
        raise Hopeless("build.baseline_timed_out", seconds=bench.build.terms.timeout_s, **facts)
    if run.outcomes is None and not standard.clean:
        raise Hopeless("build.baseline_unusable", code=run.exit_code, **facts)
    if run.outcomes is None:
        bench.tell("build.by_exit_code")
    else:
        passed = result.counts.get("passed", 0)
        if not passed and result.counts.keys() & {"unloaded", "broken"}:
            raise Hopeless("build.baseline_unloaded", **facts)
        others = len(run.outcomes) - passed
        bench.tell("build.baseline", passed=passed, others=others)
    bench.save(standard=standard, phase="design")


async def equip(bench: Bench) -> Run:
    """Bring the environment to where tests can be judged in it. Also after it has been lost."""
    if bench.runner.readiness == "bare":
        await _set_up(bench)
    bench.put_back(bench.build.head)
    return unstrayed(await bench.runner.baseline(bench.build.terms.test_command))


def standard_of(run: Run) -> Standard:
    empty = run.exit_code == _PYTEST_FOUND_NONE and run.outcomes == {}
    outcomes = None if run.outcomes is None else dict(run.outcomes)
    return Standard(clean=run.exit_code == 0 or empty, outcomes=outcomes)


def result_of(
    kind: type[R], bench: Bench, run: Run, tree: str, *, passed: bool, new: Sequence[str] = ()
) -> R:
    return kind(
        passed=passed,
        command=bench.build.terms.test_command,
        tree=tree,
        exit_code=run.exit_code,
        judged_by="exit code" if run.outcomes is None else "each test",
        counts=Counter((run.outcomes or {}).values()),
        new_tests=gates.outcomes_of(new, run),
        output=tail(run.output),
    )


def _once_agreed(build: Build) -> Phase:
    return "done" if not build.current else "design" if build.standard else "setup"


async def _set_up(bench: Bench) -> None:
    terms = bench.build.terms
    bench.put_back(bench.build.head)
    run = await bench.runner.set_up(terms.setup_command)
    command, output = terms.setup_command, run.output[-_QUOTED_CHARS:]
    if run.exit_code is None:
        raise Hopeless(
            "build.setup_timed_out", command=command, seconds=terms.timeout_s, output=output
        )
    if run.exit_code:
        raise Hopeless("build.setup_failed", command=command, code=run.exit_code, output=output)


async def _explore(bench: Bench) -> None:
    explored = await bench.roles.run(assignments.explore(bench.about_request()))
    bench.records.write(bench.build.place[:1], explored)
    bench.save(explored=True)


async def _break_down(bench: Bench) -> None:
    build, old = bench.build, bench.build.plan
    first_task = int(old.tasks[-1].id[1:]) + 1 if old else 1
    material = bench.about_request() | bench.about_setbacks()
    assignment = assignments.plan(material, first_task, may_be_empty=bool(build.commits))
    new = await bench.roles.run(assignment)
    new = revised(old, build.commits, new, build.scope) if old else new
    assert new
    folders = (path.split("/")[0] for path in bench.files.paths("") if "/" in path)
    new = with_room_for_tests(new, next(filter(holds_tests, folders), "tests"))
    design = bench.records.read(build.place[:2], DesignContract) or build.interrupted
    _adopt(bench, new, planned=True, replaced=old, interrupted=design)


def _adopt(bench: Bench, plan: Plan, **changes: object) -> None:
    bench.records.write((bench.build.id,), Breakdown(request=bench.build.request, plan=plan))
    bench.save(plan=plan, **changes)
