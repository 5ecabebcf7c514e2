"""The phases that prepare the worktree: the set-up, the baseline and the agreed packages."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from bcrew_engine.builder import gates
from bcrew_engine.builder.context import BuildContext, BuildFailed, check_imports, tail
from bcrew_engine.builder.contracts import Baseline, RunResult
from bcrew_engine.builder.gates import GateFailed
from bcrew_engine.builder.ports import CommandResult, ToolRefused
from bcrew_engine.builder.state import PACKAGES, TRAILER, AcceptedRun

R = TypeVar("R", bound=RunResult)

_PYTEST_FOUND_NONE = 5
_QUOTED_CHARS = 1_500


async def set_up(context: BuildContext) -> None:
    await _set_up(context, context.build.head, tuple(context.build.installed))
    context.save(phase="baseline")


async def baseline(context: BuildContext) -> None:
    """Runs the tests before any change, to learn which ones pass."""
    run = await prepare_environment(context)
    standard = accepted(run)
    result = run_result(Baseline, context, run, context.build.head, passed=standard.clean)
    context.records.write(context.build.id_path[:1], result)
    facts = {"command": result.command, "output": tail(run.output, _QUOTED_CHARS)}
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
        await _set_up(context, context.build.head, tuple(context.build.installed))
    context.restore(context.build.head)
    return check_imports(await context.runner.baseline(context.build.terms.test_command))


async def add_packages(context: BuildContext) -> None:
    """Commits the agreed packages to the manifest and the lock file, if the old tests still pass.

    This comes after the baseline, so that a package which breaks a test is noticed.
    """
    build, names = context.build, ", ".join(context.build.uninstalled)
    context.tell("build.installing", names=names)
    try:
        tree, run = await _try_packages(context)
    except (GateFailed, BuildFailed, ToolRefused) as error:
        context.runner.discard()
        why = str(error) if isinstance(error, ToolRefused) else context.user.describe(error)
        output = error.output if isinstance(error, GateFailed) else ""
        raise GateFailed(3, "build.not_installed", build.uninstalled, output, why=why) from None
    head = build.head
    if context.trees.changes(head, tree):
        message = f"Depend on {names}\n\n{TRAILER}: {build.id}/{PACKAGES}\n"
        head = context.trees.commit(tree, head, message)
    installed = build.installed | dict.fromkeys(build.uninstalled, head)
    context.save(head=head, installed=installed, standard=accepted(run))


async def _try_packages(context: BuildContext) -> tuple[str, CommandResult]:
    build, runner = context.build, context.runner
    assert build.standard
    context.restore(build.head)
    adding = runner.installation(build.uninstalled)
    await _run_set_up(context, adding.record)
    tree = context.trees.snapshot(only=adding.files)
    gates.check_only_dependencies_changed(context.trees.changes(build.head, tree))
    await _set_up(context, tree, build.packages)
    context.restore(tree)
    run = check_imports(await runner.baseline(build.terms.test_command))
    gates.check_tests_pass(None, run, build.standard)
    return tree, run


def accepted(run: CommandResult) -> AcceptedRun:
    empty = run.exit_code == _PYTEST_FOUND_NONE and run.outcomes == {}
    outcomes = None if run.outcomes is None else dict(run.outcomes)
    return AcceptedRun(clean=run.exit_code == 0 or empty, outcomes=outcomes)


def run_result(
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


async def _set_up(context: BuildContext, tree: str, packages: Sequence[str]) -> None:
    """The user's own set-up command may not read the manifest, so the packages follow it."""
    command = context.build.terms.setup_command
    context.restore(tree)
    if packages:
        install = context.runner.installation(packages).install
        command = f"({command}\n) && {install}" if command.strip() else install
    await _run_set_up(context, command)


async def _run_set_up(context: BuildContext, command: str) -> None:
    run, terms = await context.runner.set_up(command), context.build.terms
    output = tail(run.output, _QUOTED_CHARS)
    if run.exit_code is None:
        raise BuildFailed(
            "build.setup_timed_out", command=command, seconds=terms.timeout_s, output=output
        )
    if run.exit_code:
        raise BuildFailed("build.setup_failed", command=command, code=run.exit_code, output=output)
