"""Runs the phases of a build until it completes or fails.

When a gate fails, the subtask loses one attempt and goes back to an earlier phase. An
implementation error goes back to the Implementer, with its code if only the test run failed. A
design violation goes back to the Architect, without the code.
"""

from collections.abc import Awaitable, Callable, Container
from itertools import takewhile

from bcrew_engine.budget import OverBudget
from bcrew_engine.builder import agreement, environment, phases
from bcrew_engine.builder.context import BuildContext, BuildFailed, ContractMissing, tail
from bcrew_engine.builder.contracts import FailedAttempt, FailedAttempts
from bcrew_engine.builder.gates import ALL_PASS, GateFailed
from bcrew_engine.builder.state import Build, BuildPhase
from bcrew_engine.builder.tool_loop import Blocked, RoleFailed
from bcrew_engine.errors import BcrewError

_PHASES: dict[BuildPhase, Callable[[BuildContext], Awaitable[None]]] = {
    "plan": agreement.plan,
    "agree": agreement.agree,
    "setup": environment.set_up,
    "baseline": environment.baseline,
    "design": phases.design,
    "tests": phases.write_tests,
    "red": phases.run_new_tests,
    "implement": phases.implement,
    "verify": phases.verify,
    "review": phases.review,
    "commit": phases.commit,
}
_PHASES_WITH_COMMANDS: set[BuildPhase] = {"red", "implement", "verify", "review"}
# The phase that a subtask goes back to, by the number of the gate that failed.
_BACK_TO: dict[int, BuildPhase] = {1: "tests", 2: "implement", 3: "plan", 4: "design"}
_FAILED_RUN = {
    f"build.{it}"
    for it in ("still_failing", "regressed", "command_failed", "timed_out", "no_report")
}
_FAILED_RUNS_BEFORE_DESIGN = 3
"""After this many in a row, the design or the tests are the likelier fault."""
_NO_CODE = {"build.nothing_written", "build.implementer_idle"}
_IDLE = {*_NO_CODE, "build.no_tests_written"}
_WRONG_KIND = {"build.not_docs", "build.not_refactoring"}
_ALL_PASSED_BEFORE_PLANNING = 2
"""After this many tries with no failing test, the code probably does what the subtask asks."""


async def run_build(context: BuildContext) -> None:
    """Returns when the build has completed or failed. An exception leaves it as last saved."""
    try:
        while context.build.phase != "done":
            _check_attempts(context.build)
            context.user.show(context.build)
            await _step(context)
    except BuildFailed as error:
        context.save(status="failed", reason=context.user.describe(error))
    except OverBudget as error:
        spent = BcrewError("build.out_of_tokens", spent=context.build.tokens, limit=error.limit)
        context.save(status="failed", reason=context.user.describe(spent))
    else:
        context.restore(context.build.head)
        context.save(status="completed")


def _check_attempts(build: Build) -> None:
    if build.attempts >= build.terms.attempts:
        why = build.setbacks[-1].why
        raise BuildFailed(
            "build.out_of_attempts", id=build.subtask.id, count=build.attempts, why=why
        )


async def _step(context: BuildContext) -> None:
    build = context.build
    if build.phase in _PHASES_WITH_COMMANDS and context.runner.readiness != "ready":
        context.tell("build.setting_up_again")
        await environment.prepare_environment(context)
    try:
        if build.phase == "design" and build.uninstalled:
            await environment.add_packages(context)
        await _PHASES[build.phase](context)
    except GateFailed as failure:
        why = f"GATE-{failure.gate}: {context.user.describe(failure)}"
        attempt = FailedAttempt(
            gate=failure.gate, why=why, output=tail(failure.output), code=failure.code
        )
        _send_back(context, attempt, _after_gate(build, attempt))
    except RoleFailed as failure:
        if not build.scope or (isinstance(failure, Blocked) and build.phase == "plan"):
            raise BuildFailed(failure.code, **failure.facts) from None
        attempt = FailedAttempt(gate=0, why=context.user.describe(failure), code=failure.code)
        phase = _after_block(build, failure) if isinstance(failure, Blocked) else build.phase
        _send_back(context, attempt, phase)
    except ContractMissing as missing:
        context.tell("build.contract_lost", kind=missing.kind.kind)
        context.save(phase=missing.phase)


def _after_gate(build: Build, attempt: FailedAttempt) -> BuildPhase:
    def is_every(count: int, codes: Container[str]) -> bool:
        """Whether this attempt ends another `count` in a row that failed with those codes."""
        row = list(takewhile(lambda it: it.code in codes, [attempt, *reversed(build.setbacks)]))
        return bool(row) and len(row) % count == 0

    if is_every(2, _WRONG_KIND) or is_every(2, _NO_CODE):
        return "plan"
    if is_every(_FAILED_RUNS_BEFORE_DESIGN, _FAILED_RUN) and attempt.gate == 2:
        return "design"
    return "implement" if attempt.code in _WRONG_KIND else _BACK_TO[attempt.gate]


def _after_block(build: Build, blocked: Blocked) -> BuildPhase:
    if blocked.by == "design":
        return "design"
    # Only the Planner can give a refactoring the right to change a test.
    return "tests" if blocked.by == "tests" and build.subtask.kind == "change" else "plan"


def _send_back(context: BuildContext, attempt: FailedAttempt, phase: BuildPhase) -> None:
    build = context.build
    needs_no_work = attempt.code == ALL_PASS or (attempt.code in _IDLE and bool(build.commits))
    all_passed = build.all_passed + (needs_no_work and not build.red)
    maybe_done = all_passed >= _ALL_PASSED_BEFORE_PLANNING
    phase = "plan" if maybe_done else phase
    setbacks, attempts = (*build.setbacks, attempt), build.attempts + 1
    context.records.write(
        build.id_path, FailedAttempts(subtask=build.subtask.title, setbacks=setbacks)
    )
    changes: dict[str, object] = {"all_passed": all_passed}
    moves = attempt.gate or phase != build.phase
    if moves:
        changes |= _code_after(context, attempt, phase)
    if phase == "plan":
        changes |= {"planned": False, "red": None, "all_passed": 0}
    if maybe_done:
        changes["maybe_done"] = build.subtask.id
    changes["attempts_in_all"] = build.attempts_in_all + 1
    context.save(phase=phase, attempts=attempts, setbacks=setbacks, **changes)
    limit = build.terms.attempts
    context.tell("build.setback", id=build.subtask.id, why=attempt.why, count=attempts, limit=limit)
    if maybe_done:
        context.tell("build.perhaps_done", id=build.subtask.id)
    elif moves and attempts < limit and (notice := _notice(context.build, build.phase)):
        context.tell(notice)


def _code_after(
    context: BuildContext, attempt: FailedAttempt, phase: BuildPhase
) -> dict[str, object]:
    """Keeps the draft for the Implementer to mend, or else records it as rejected."""
    build, over = context.build, {"draft": "", "green": None}
    if phase == "implement" and attempt.code in _FAILED_RUN:
        return {**over, "kept": build.draft, "rejected": ""}
    lost = build.draft or ("" if phase == "implement" else build.kept)
    rejected = context.trees.diff(build.start, lost) if lost else build.rejected
    return {**over, "kept": build.kept if phase == "implement" else "", "rejected": rejected}


def _notice(build: Build, came_from: BuildPhase) -> str:
    if build.phase == "implement":
        return "build.code_kept" if build.kept else ""
    if build.phase == "tests":
        return "build.back_to_qa" if came_from == "implement" else ""
    return "build.back_to_design" if build.phase == "design" else "build.back_to_plan"
