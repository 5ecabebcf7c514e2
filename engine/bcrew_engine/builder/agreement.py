"""The first phases of a build: it is planned, and the user agrees. A setback can repeat both."""

from bcrew_engine.builder import assignments
from bcrew_engine.builder.context import BuildContext, PlanDeclined
from bcrew_engine.builder.contracts import (
    DesignContract,
    Plan,
    TaskBreakdown,
    left_out,
    revised,
    with_test_folder,
    without,
)
from bcrew_engine.builder.paths import holds_tests, outside
from bcrew_engine.builder.state import Build
from bcrew_engine.tasks import together


async def plan(context: BuildContext) -> None:
    """Runs the Explorer and the Planner in parallel."""
    context.restore(context.build.head)
    parts = ((context.build.explored, _explore), (context.build.planned, _make_plan))
    await together(part(context) for done, part in parts if not done)
    build = context.build
    assert build.plan
    new_packages = set(build.plan.packages) - set(build.packages)
    widened = outside(build.scope, build.plan.paths) or new_packages
    if widened or build.dropping or build.newly_untested:
        context.save(phase="agree")
    else:
        _go_on(context)


async def agree(context: BuildContext) -> None:
    """Asks the user to accept the plan, its paths and its packages."""
    build = context.build
    assert build.plan
    if not await context.user.agrees(build):
        if build.replaced and (build.dropping or build.newly_untested):
            # The user wants to keep those subtasks, so `resume` must go on with the old plan.
            phase = "design" if build.standard else "setup"
            _adopt(context, build.replaced, replaced=None, maybe_done="", phase=phase)
        raise PlanDeclined
    dropped = build.dropped + build.dropping
    _go_on(context, scope=build.plan.paths, dropped=dropped, **_after_dropping(build))
    if build.skipping:
        context.tell("build.already_done", id=build.dropping[0].id, title=build.dropping[0].title)


def _after_dropping(build: Build) -> dict[str, object]:
    if build.skipping:
        return build.afresh() | {"already_done": (*build.already_done, build.maybe_done)}
    return {"attempts": 0} if build.dropping else {}


def _go_on(context: BuildContext, **changes: object) -> None:
    build = context.build
    assert build.plan
    phase = "done" if not build.current else "design" if build.standard else "setup"
    packages = tuple(dict.fromkeys([*build.installed, *build.plan.packages]))
    context.save(packages=packages, replaced=None, maybe_done="", phase=phase, **changes)


async def _explore(context: BuildContext) -> None:
    explored = await context.ask(assignments.explore(context.about_request()))
    context.records.write(context.build.id_path[:1], explored)
    context.save(explored=True)


async def _make_plan(context: BuildContext) -> None:
    build, old = context.build, context.build.plan
    first_task = int(old.tasks[-1].id[1:]) + 1 if old else 1
    material = context.about_request() | context.about_failures()
    if build.maybe_done:
        material["perhaps_done_already"] = build.maybe_done
    assignment = assignments.plan(
        material,
        first_task,
        may_be_empty=bool(build.commits),
        check_packages=context.runner.installation,
    )
    new = await context.ask(assignment)
    new = revised(old, build.commits, new, build.scope) if old else new
    assert new
    folders = (path.split("/")[0] for path in context.files.paths("") if "/" in path)
    new = with_test_folder(new, next(filter(holds_tests, folders), "tests"))
    if old and _only_finds_it_done(build, old, new):
        new = without(old, build.maybe_done)
    design = context.records.read(build.id_path[:2], DesignContract) or build.interrupted
    _adopt(context, new, planned=True, replaced=old, interrupted=design)


def _only_finds_it_done(build: Build, old: Plan, new: Plan) -> bool:
    """Whether the Planner left out the subtask that needed no work, with none in its place.

    Any other that it left out is kept, until that too has been seen to need no work.
    """
    missing = (it.id for it in left_out(old, new, build.commits))
    added = left_out(new, old, build.commits) or set(new.packages) - set(build.packages)
    return bool(build.commits) and build.maybe_done in missing and not added


def _adopt(context: BuildContext, plan: Plan, **changes: object) -> None:
    context.records.write(
        (context.build.id,), TaskBreakdown(request=context.build.request, plan=plan)
    )
    context.save(plan=plan, **changes)
