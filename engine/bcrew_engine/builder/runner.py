"""Runs the phases of a build until it completes or fails.

When a gate fails, the subtask loses one attempt and goes back to an earlier phase.
"""

from collections.abc import Awaitable, Callable

from bcrew_engine.budget import OverBudget
from bcrew_engine.builder import phases
from bcrew_engine.builder.contracts import FailedAttempt, FailedAttempts
from bcrew_engine.builder.gates import ALL_PASS, GateFailed
from bcrew_engine.builder.phases import BuildContext, BuildFailed, ContractMissing, tail
from bcrew_engine.builder.state import BuildPhase
from bcrew_engine.builder.tool_loop import RoleFailed
from bcrew_engine.errors import BcrewError
from bcrew_engine.text import clip_tokens

_PHASES: dict[BuildPhase, Callable[[BuildContext], Awaitable[None]]] = {
    "plan": phases.plan,
    "agree": phases.agree,
    "setup": phases.set_up,
    "baseline": phases.baseline,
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
_BACK_TO: dict[int, BuildPhase] = {1: "tests", 2: "tests", 3: "plan", 4: "design"}
_REJECTED_TOKENS = 4_000
_ALL_PASSED_BEFORE_PLANNING = 2
"""After this many tries with no failing test, the code probably does what the subtask asks."""


async def run_build(context: BuildContext) -> None:
    """Returns when the build has completed or failed. An exception leaves it as last saved."""
    try:
        while context.build.phase != "done":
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


async def _step(context: BuildContext) -> None:
    build = context.build
    if build.attempts >= build.terms.attempts:
        why = build.setbacks[-1].why
        raise BuildFailed(
            "build.out_of_attempts", id=build.subtask.id, count=build.attempts, why=why
        )
    if build.phase in _PHASES_WITH_COMMANDS and context.runner.readiness != "ready":
        context.tell("build.setting_up_again")
        await phases.prepare_environment(context)
    try:
        await _PHASES[build.phase](context)
    except GateFailed as failure:
        why = f"GATE-{failure.gate}: {context.user.describe(failure)}"
        attempt = FailedAttempt(gate=failure.gate, why=why, output=tail(failure.output))
        _send_back(context, attempt, all_passed=failure.code == ALL_PASS and not build.red)
    except RoleFailed as failure:
        if not build.scope:
            raise BuildFailed(failure.code, **failure.facts) from None
        _send_back(context, FailedAttempt(gate=0, why=context.user.describe(failure)))
    except ContractMissing as missing:
        context.tell("build.contract_lost", kind=missing.kind.kind)
        context.save(phase=missing.phase)


def _send_back(context: BuildContext, attempt: FailedAttempt, *, all_passed: bool = False) -> None:
    build = context.build
    count = build.all_passed + all_passed
    maybe_done = count >= _ALL_PASSED_BEFORE_PLANNING
    phase = "plan" if maybe_done else _BACK_TO.get(attempt.gate, build.phase)
    setbacks = (*build.setbacks, attempt)
    context.records.write(
        build.id_path, FailedAttempts(subtask=build.subtask.title, setbacks=setbacks)
    )
    diff = context.trees.diff(build.start, build.draft) if build.draft else build.rejected
    changes: dict[str, object] = {"draft": "", "green": None} if attempt.gate else {}
    changes["all_passed"] = count
    if phase == "plan":
        changes |= {"planned": False, "red": None, "all_passed": 0}
    attempts, rejected = build.attempts + 1, clip_tokens(diff, _REJECTED_TOKENS)
    context.save(phase=phase, attempts=attempts, setbacks=setbacks, rejected=rejected, **changes)
    limit = build.terms.attempts
    context.tell("build.setback", id=build.subtask.id, why=attempt.why, count=attempts, limit=limit)
    if maybe_done:
        context.tell("build.perhaps_done", id=build.subtask.id)
