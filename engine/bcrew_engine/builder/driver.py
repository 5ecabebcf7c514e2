"""Runs a build's phases until it is complete, or cannot go on.

A phase does its work and then saves the name of the next, so a process that is killed loses only
the phase it was in. A gate that does not hold raises `Breach`, which costs an attempt.
"""

from collections.abc import Awaitable, Callable

from bcrew_engine.budget import OverBudget
from bcrew_engine.builder import cycle, preparing
from bcrew_engine.builder.bench import Bench, Hopeless, Lost, tail
from bcrew_engine.builder.contracts import Setback, Setbacks
from bcrew_engine.builder.gates import ALL_PASS, Breach
from bcrew_engine.builder.state import Phase
from bcrew_engine.builder.tool_loop import RoleFailed
from bcrew_engine.errors import BcrewError
from bcrew_engine.text import clip_tokens

_PHASES: dict[Phase, Callable[[Bench], Awaitable[None]]] = {
    "plan": preparing.plan,
    "agree": preparing.agree,
    "setup": preparing.set_up,
    "baseline": preparing.baseline,
    "design": cycle.design,
    "tests": cycle.write_tests,
    "red": cycle.see_red,
    "implement": cycle.implement,
    "verify": cycle.verify,
    "review": cycle.review,
    "commit": cycle.commit,
}
_RUN_COMMANDS: set[Phase] = {"red", "verify", "review"}
_BACK_TO: dict[int, Phase] = {1: "tests", 2: "tests", 3: "plan", 4: "design"}
_REJECTED_TOKENS = 4_000
_ALL_PASSED_BEFORE_PLANNING = 2
"""By then the code probably does what the subtask asks, and no test of it can fail."""


async def drive(bench: Bench) -> None:
    """Return with the build completed or failed. Any error leaves it as it was last saved."""
    try:
        while bench.build.phase != "done":
            bench.user.show(bench.build)
            await _step(bench)
    except Hopeless as error:
        bench.save(status="failed", reason=bench.user.word(error))
    except OverBudget as error:
        spent = BcrewError("build.out_of_tokens", spent=bench.build.tokens, limit=error.limit)
        bench.save(status="failed", reason=bench.user.word(spent))
    else:
        bench.put_back(bench.build.head)
        bench.save(status="completed")


async def _step(bench: Bench) -> None:
    build = bench.build
    if build.attempts >= build.terms.attempts:
        why = build.setbacks[-1].why
        raise Hopeless("build.out_of_attempts", id=build.subtask.id, count=build.attempts, why=why)
    if build.phase in _RUN_COMMANDS and bench.runner.readiness != "ready":
        bench.tell("build.setting_up_again")
        await preparing.equip(bench)
    try:
        await _PHASES[build.phase](bench)
    except Breach as breach:
        why = f"GATE-{breach.gate}: {bench.user.word(breach)}"
        setback = Setback(gate=breach.gate, why=why, output=tail(breach.output))
        _turn_back(bench, setback, all_passed=breach.code == ALL_PASS and not build.red)
    except RoleFailed as failure:
        if not build.scope:
            raise Hopeless(failure.code, **failure.facts) from None
        _turn_back(bench, Setback(gate=0, why=bench.user.word(failure)))
    except Lost as lost:
        bench.tell("build.contract_lost", kind=lost.kind.kind)
        bench.save(phase=lost.phase)


def _turn_back(bench: Bench, setback: Setback, *, all_passed: bool = False) -> None:
    build = bench.build
    count = build.all_passed + all_passed
    needless = count >= _ALL_PASSED_BEFORE_PLANNING
    phase = "plan" if needless else _BACK_TO.get(setback.gate, build.phase)
    setbacks = (*build.setbacks, setback)
    bench.records.write(build.place, Setbacks(subtask=build.subtask.title, setbacks=setbacks))
    diff = bench.trees.diff(build.start, build.draft) if build.draft else build.rejected
    changes: dict[str, object] = {"draft": "", "green": None} if setback.gate else {}
    changes["all_passed"] = count
    if phase == "plan":
        changes |= {"planned": False, "red": None, "all_passed": 0}
    attempts, rejected = build.attempts + 1, clip_tokens(diff, _REJECTED_TOKENS)
    bench.save(phase=phase, attempts=attempts, setbacks=setbacks, rejected=rejected, **changes)
    limit = build.terms.attempts
    bench.tell("build.setback", id=build.subtask.id, why=setback.why, count=attempts, limit=limit)
    if needless:
        bench.tell("build.perhaps_done", id=build.subtask.id)
