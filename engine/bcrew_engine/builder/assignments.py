"""What each role is asked to do, and the checks that turn its reply into a contract."""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import cast, get_args

from bcrew_engine.builder import contracts as c
from bcrew_engine.builder import schemas
from bcrew_engine.builder.contracts import Plan, Subtask, Task
from bcrew_engine.builder.paths import is_all_tests, is_private, normalize
from bcrew_engine.builder.ports import ToolRefused
from bcrew_engine.builder.tool_loop import Assignment, Blocked, Material, TestRun
from bcrew_engine.errors import InvalidReply
from bcrew_engine.text import printable, terms

_MAX_TASKS, _MAX_SUBTASKS = 12, 10
_MAX_PATHS = 60
_MAX_INVARIANTS = 8
_MAX_PACKAGES = 10
SAME_BEHAVIOUR = c.Invariant(
    id="SAME_BEHAVIOUR",
    rule="This is a refactoring: no feature is added or removed, and no input gets another result",
)

_EXPLORE = """\
Explore the repository for those who will carry out the request. summary: what it is, and how it \
is laid out and tested. conventions: what new code and tests must follow. key_files: those that \
matter to the request.\
"""
_PLAN = """\
Break the request into as few tasks as will do, in order, and each into subtasks. A subtask is one \
small step, and done_when says how to tell that it works. kind: change if it alters behaviour, \
which a new test will show; refactor if it alters none; docs if it is only documentation. \
only_tests: true if the subtask does nothing but write tests. Plan none of those: every change \
gets its own. assumptions: what you took for granted.\
"""
_PATHS = """\
paths: every file or folder that may be touched, the tests' included but not their configuration. \
packages: each new dependency, as the registry names it, with a lowest version if you know one; it \
is installed for you as a required one. blocked: empty, or why no plan can work.\
"""
_AGAIN = """\
Plan only what is not finished, keeping titles, kinds, paths and packages word for word: a change \
needs the user's consent. Leave out a subtask only if the code does it already.\
"""
_DESIGN = """\
Design the task. approach: a short paragraph. decisions: your choices, each with its reason. \
interfaces: the exact signatures. files: all that the Implementer may change, within the agreed \
paths, and no manifest or lock file. \
invariants: rules that must hold after every subtask, the first included. command: a shell \
command that changes no file and exits 0 only if the rule holds, or empty if you must review it. \
blocked: empty, or why the plan allows no design.\
"""
_TEST = """\
Write tests for the current subtask, and no other file: no code, conftest.py or configuration. \
Without the implementation at least one test must fail; others may guard what works today. Never \
skip or remove one. tests: each new one's name, and what it checks. amendments: one for each old \
test, helper, fixture or constant that you changed, as path::name, with its own reason. The path \
alone covers only lines that belong to none of those.\
"""
_IMPLEMENT = """\
Do the current subtask, so that its tests pass and no other breaks. A refactor changes no \
behaviour, and docs no code; neither has new tests. Change only the design's files, and no test or \
configuration. If you are shown code_so_far, it is still in the files; a rejected_attempt is not.\
"""
_OUTCOME = """\
summary: what you did, or why nothing needs doing. blocked: empty, or what stops you. blocked_by: \
what must change first: the tests, the design, or the plan (a path or a package).\
"""
_REVIEW = """\
Review the diff against each invariant. evidence: the code that keeps or breaks the rule. holds: \
true only if you saw that it does.\
"""
_LEARN = """\
Distil this build for whoever works on the repository next. decisions: choices that later work \
should respect, each with its reason. pitfalls: what went wrong, and how to avoid it. Each is one \
sentence that makes sense alone. Leave out what is known already, and invent nothing.\
"""


def explore(material: Material) -> Assignment[c.Exploration]:
    return Assignment("explorer", _EXPLORE, material, schemas.ExplorationReply, _read_exploration)


def plan_without_repository(request: str) -> Assignment[Plan]:
    return Assignment("planner", _PLAN, {"request": request}, schemas.PlanReply, read_plan)


def plan(
    material: Material,
    first_task: int,
    *,
    may_be_empty: bool = False,
    check_packages: Callable[[Sequence[str]], object] = bool,
) -> Assignment[Plan | None]:
    """The result is None if the Planner says that nothing is left to do.

    `check_packages` raises `ToolRefused` if the repository cannot take them.
    """

    def read(reply: schemas.RepositoryPlanReply) -> Plan | None:
        if reply.blocked and not reply.tasks:
            raise Blocked("Planner", reply.blocked)
        if may_be_empty and "tasks" in reply.model_fields_set and not reply.tasks:
            return None
        plan, paths = read_plan(reply, first_task), _read_paths(reply.paths)
        packages = _read_packages(reply.packages, check_packages)
        return plan.model_copy(update={"paths": paths, "packages": packages})

    instructions = f"{_PLAN} {_PATHS} {_AGAIN if first_task > 1 else ''}".strip()
    return Assignment("planner", instructions, material, schemas.RepositoryPlanReply, read)


def design(
    material: Material, earlier: c.DesignContract | None, is_protected: Callable[[str], bool]
) -> Assignment[tuple[c.DesignBrief, c.DesignContract]]:
    read = partial(_read_design, earlier, is_protected)
    return Assignment("architect", _DESIGN, material, schemas.DesignReply, read)


def write_tests(material: Material) -> Assignment[schemas.QaReply]:
    return Assignment("qa", f"{_TEST} {_OUTCOME}", material, schemas.QaReply, lambda reply: reply)


def implement(
    material: Material, run_tests: Callable[[], Awaitable[TestRun]] | None = None
) -> Assignment[schemas.ImplementationReply]:
    task, schema = f"{_IMPLEMENT} {_OUTCOME}", schemas.ImplementationReply
    return Assignment("implementer", task, material, schema, lambda reply: reply, run_tests)


def review(
    material: Material, invariants: Sequence[c.Invariant]
) -> Assignment[list[c.InvariantCheck]]:
    rules = "\n".join(f"{it.id.lower()}: {it.rule}" for it in invariants)
    schema = schemas.review_reply(it.id.lower() for it in invariants)
    read = partial(_read_review, invariants)
    return Assignment("architect", _REVIEW, {"invariants": rules, **material}, schema, read)


def learn(request_id: str, material: Material) -> Assignment[c.Knowledge]:
    read = partial(_read_lessons, request_id)
    return Assignment("archivist", _LEARN, material, schemas.LessonsReply, read)


def _read_exploration(reply: schemas.ExplorationReply) -> c.Exploration:
    if not reply.summary:
        raise InvalidReply("the summary is empty")
    files = (c.KeyFile(path=it.path, purpose=it.purpose) for it in reply.key_files if it.path)
    return c.Exploration(
        summary=reply.summary, conventions=reply.conventions, key_files=tuple(files)
    )


def read_plan(reply: schemas.PlanReply, first_task: int = 1) -> Plan:
    """Numbers the tasks and subtasks. Any ids in the reply are ignored."""
    if not 1 <= len(reply.tasks) <= _MAX_TASKS:
        raise InvalidReply(f"a plan has from 1 to {_MAX_TASKS} tasks")
    tasks = tuple(_read_task(f"T{n}", entry) for n, entry in enumerate(reply.tasks, first_task))
    title = reply.title or tasks[0].title
    return Plan(title=title, assumptions=reply.assumptions, tasks=tasks)


def _read_task(task_id: str, entry: schemas.TaskEntry) -> Task:
    if not entry.title or not 1 <= len(entry.subtasks) <= _MAX_SUBTASKS:
        raise InvalidReply(f"each task has a title and from 1 to {_MAX_SUBTASKS} subtasks")
    subtasks = (_read_subtask(f"{task_id}-S{n}", it) for n, it in enumerate(entry.subtasks, 1))
    return Task(id=task_id, title=entry.title, subtasks=tuple(subtasks))


def _read_subtask(subtask_id: str, entry: schemas.SubtaskEntry) -> Subtask:
    # A tiny model may copy the "..." of the example in its prompt.
    if not terms(entry.title):
        raise InvalidReply("each subtask has a title, in words")
    if entry.only_tests or entry.kind == "tests":
        raise InvalidReply(
            f'"{entry.title}" only writes tests, which is never a subtask: each change comes with '
            "its own"
        )
    # An unknown kind gets the strictest gates.
    kind = cast("c.SubtaskKind", entry.kind) if entry.kind in get_args(c.SubtaskKind) else "change"
    return Subtask(id=subtask_id, title=entry.title, done_when=entry.done_when, kind=kind)


def _read_packages(
    given: tuple[str, ...], check: Callable[[Sequence[str]], object]
) -> tuple[str, ...]:
    if len(given) > _MAX_PACKAGES:
        raise InvalidReply(f"a plan adds at most {_MAX_PACKAGES} packages")
    if refused := ", ".join(it for it in given if not re.fullmatch(c.PACKAGE, it)):
        raise InvalidReply(f"a package is a name and perhaps a version, with no space: {refused}")
    try:
        if given:
            check(given)
    except ToolRefused as refusal:
        raise InvalidReply(str(refusal)) from None
    return given


def _read_paths(given: Sequence[str]) -> tuple[str, ...]:
    if not 1 <= len(given) <= _MAX_PATHS:
        raise InvalidReply(f"name from 1 to {_MAX_PATHS} paths")
    paths = {path: plain for path in given if (plain := normalize(path)) and not is_private(plain)}
    if refused := [path for path in given if path not in paths]:
        raise InvalidReply(f"these paths are off limits or not relative: {', '.join(refused)}")
    return tuple(dict.fromkeys(paths.values()))


def _read_design(
    earlier: c.DesignContract | None,
    is_protected: Callable[[str], bool],
    reply: schemas.DesignReply,
) -> tuple[c.DesignBrief, c.DesignContract]:
    if reply.blocked and not reply.files:
        raise Blocked("Architect", reply.blocked)
    if not reply.approach:
        raise InvalidReply("the approach is empty")
    files = _read_paths(reply.files)
    if refused := ", ".join(filter(is_protected, files)):
        raise InvalidReply(
            f"no file that configures or shadows the test runner can be used: {refused}"
        )
    if all(map(is_all_tests, files)):
        raise InvalidReply(
            "those files are all named like tests, which the Implementer cannot change"
        )
    invariants = tuple(
        c.Invariant(id=f"I{n}", rule=entry.rule, command=printable(entry.command).strip())
        for n, entry in enumerate((it for it in reply.invariants if it.rule), 1)
    )
    if len(invariants) > _MAX_INVARIANTS:
        raise InvalidReply(f"a design has at most {_MAX_INVARIANTS} invariants")
    kept = {(it.rule, it.command) for it in invariants}
    old = earlier.withdrawn + earlier.invariants if earlier else ()
    brief = c.DesignBrief(approach=reply.approach, decisions=reply.decisions)
    return brief, c.DesignContract(
        interfaces=reply.interfaces,
        files=files,
        invariants=invariants,
        withdrawn=tuple(it for it in old if (it.rule, it.command) not in kept),
    )


def read_tests(reply: schemas.QaReply) -> tuple[tuple[c.NewTest, ...], tuple[c.ChangedTest, ...]]:
    explained = (it for it in reply.amendments if it.test and it.reason)
    return (
        tuple(c.NewTest(test=it.test, checks=it.checks) for it in reply.tests if it.test),
        tuple(c.ChangedTest(test=it.test, reason=it.reason) for it in explained),
    )


def _read_review(
    invariants: Sequence[c.Invariant], reply: schemas.ReadOnlyReply
) -> list[c.InvariantCheck]:
    checks = []
    for invariant in invariants:
        if invariant == SAME_BEHAVIOUR and invariant.id.lower() not in reply.model_fields_set:
            continue  # Like every key that was added to a released reply, it may be left out.
        entry: schemas.ReviewEntry = getattr(reply, invariant.id.lower())
        if not isinstance(entry.holds, bool) or not entry.evidence:
            raise InvalidReply(f"{invariant.id.lower()} needs evidence, and holds as true or false")
        checks.append(
            c.InvariantCheck(
                invariant=invariant.id, holds=entry.holds, by="review", detail=entry.evidence
            )
        )
    return checks


def _read_lessons(request_id: str, reply: schemas.LessonsReply) -> c.Knowledge:
    if not reply.model_fields_set:
        raise InvalidReply("the reply has neither decisions nor pitfalls")
    decisions, pitfalls = (
        tuple(c.Lesson(text=text, request=request_id) for text in texts)
        for texts in (reply.decisions, reply.pitfalls)
    )
    return c.Knowledge(decisions=decisions, pitfalls=pitfalls)
