"""The plan, and the contracts that one phase hands to the next.

These are storage formats. Each `StoredFile` is saved in `.bcrew/` under the name in its `kind`.
"""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from bcrew_engine.builder.paths import holds_tests
from bcrew_engine.builder.planning import bullets
from bcrew_engine.text import paragraphs, terms
from bcrew_engine.types import Value

# Ids are used as folder names, so they are validated when a file is read too.
RequestId = Annotated[str, Field(pattern=r"^R\d+$")]

PACKAGE = (
    r"^@?[A-Za-z0-9][A-Za-z0-9_.-]*(?:/[A-Za-z0-9][A-Za-z0-9_.-]*)*(?:\[[A-Za-z0-9_,-]+\])?"
    r"(?:(?:@[\^~]?|[=~!]=|[<>]=?)[A-Za-z0-9][A-Za-z0-9.*+,<>=!-]*)?$"
)
"""A name with an optional version. It cannot be an option, an address or a path that starts with a
dot or a slash."""
Package = Annotated[str, Field(pattern=PACKAGE)]

Outcome = Literal["passed", "skipped", "failed", "unloaded", "broken"]
"""`unloaded` is a file that imports something missing; `broken`, one with any other load error."""


SubtaskKind = Literal["change", "refactor", "docs"]
"""Only a `change` alters behaviour, so only a `change` gets new tests."""


class Subtask(Value):
    id: str = Field(pattern=r"^T\d+-S\d+$")
    title: str
    done_when: str = ""
    kind: SubtaskKind = "change"


class Task(Value):
    id: str = Field(pattern=r"^T\d+$")
    title: str
    subtasks: tuple[Subtask, ...] = Field(min_length=1)


class Plan(Value):
    title: str
    assumptions: tuple[str, ...] = ()
    tasks: tuple[Task, ...] = Field(min_length=1)
    paths: tuple[str, ...] = ()
    """The paths that the build may change. Empty in a plan made without a repository."""
    packages: tuple[Package, ...] = ()
    """The dependencies to add."""

    @property
    def subtasks(self) -> list[Subtask]:
        return [subtask for task in self.tasks for subtask in task.subtasks]


def with_test_folder(plan: Plan, folder: str) -> Plan:
    """Adds `folder` to the plan's paths if none of them could hold a test."""
    if any(map(holds_tests, plan.paths)):
        return plan
    return plan.model_copy(update={"paths": (*plan.paths, folder)})


def revised(old: Plan, finished: Container[str], rest: Plan | None, scope: Sequence[str]) -> Plan:
    """Keeps the finished subtasks, and replaces the others with `rest`. No agreed path is lost."""
    kept = tuple(
        task.model_copy(update={"subtasks": done})
        for task in old.tasks
        if (done := tuple(subtask for subtask in task.subtasks if subtask.id in finished))
    )
    if not rest:
        return old.model_copy(update={"tasks": kept})
    return Plan(
        title=old.title,
        assumptions=tuple(dict.fromkeys(old.assumptions + rest.assumptions)),
        tasks=(*kept, *rest.tasks),
        paths=tuple(dict.fromkeys((*scope, *rest.paths))),
        packages=rest.packages,
    )


def without(plan: Plan, subtask_id: str) -> Plan:
    tasks = (
        task.model_copy(update={"subtasks": rest})
        for task in plan.tasks
        if (rest := tuple(it for it in task.subtasks if it.id != subtask_id))
    )
    return plan.model_copy(update={"tasks": tuple(tasks)})


def left_out(old: Plan, new: Plan, finished: Container[str]) -> tuple[Subtask, ...]:
    """Returns the unfinished subtasks whose titles are not in `new`. Reworded ones count too."""
    titles = Counter(it.title.casefold() for it in new.subtasks if it.id not in finished)
    missing = []
    for subtask in (it for it in old.subtasks if it.id not in finished):
        titles[subtask.title.casefold()] -= 1
        if titles[subtask.title.casefold()] < 0:
            missing.append(subtask)
    return tuple(missing)


class StoredFile(Value):
    kind: ClassVar[str]


class KeyFile(Value):
    path: str
    purpose: str


class Exploration(StoredFile):
    kind = "explored"
    summary: str = Field(min_length=1)
    conventions: tuple[str, ...] = ()
    key_files: tuple[KeyFile, ...] = ()


class TaskBreakdown(StoredFile):
    kind = "task-breakdown"
    request: str
    plan: Plan


class DesignBrief(StoredFile):
    kind = "design-brief"
    approach: str = Field(min_length=1)
    decisions: tuple[str, ...] = ()


class Invariant(Value):
    id: str
    rule: str
    command: str = ""
    """Exits 0 if the rule holds. Without one, the Architect reviews the diff."""


class DesignContract(StoredFile):
    kind = "design-contract"
    interfaces: tuple[str, ...] = ()
    files: tuple[str, ...] = Field(min_length=1)
    invariants: tuple[Invariant, ...] = ()
    withdrawn: tuple[Invariant, ...] = ()
    """The invariants of an earlier design of this task that this design dropped or changed."""


class NewTest(Value):
    test: str
    checks: str


class ChangedTest(Value):
    test: str
    reason: str
    lines: str = ""
    """The lines that were removed and added."""


class QaContract(StoredFile):
    kind = "test-contract"
    tests: tuple[NewTest, ...] = Field(min_length=1)
    amendments: tuple[ChangedTest, ...] = ()
    tree: str = Field(pattern=r"^[0-9a-f]+$")
    """The id of the git tree that has these tests and no implementation."""
    seen_failing: tuple[str, ...] = ()
    """The tests that failed in a real run. Empty until GATE-1 has passed."""
    adapted: tuple[str, ...] = ()
    """Older tests that QA changed. They need not fail first, but must pass afterwards."""
    guards: tuple[str, ...] = ()
    """New tests of behaviour that is already there. They must pass afterwards too."""
    old_skips: dict[str, int] = Field(default_factory=dict)
    """For each older test, how many of its cases were skipped before and may still be."""
    output: str = ""


class RunResult(StoredFile):
    kind = "test-result"
    passed: bool
    command: str
    tree: str
    exit_code: int | None
    """None after a timeout."""
    judged_by: Literal["each test", "exit code"]
    counts: dict[Outcome, int] = Field(default_factory=dict)
    new_tests: dict[str, Outcome] = Field(default_factory=dict)
    output: str = ""


class Baseline(RunResult):
    kind = "baseline"


class InvariantCheck(Value):
    invariant: str
    holds: bool
    by: Literal["command", "review"]
    detail: str = ""


class DesignReview(StoredFile):
    kind = "design-review"
    findings: tuple[InvariantCheck, ...] = ()


class FailedAttempt(Value):
    gate: int
    """The gate that failed, or 0 if a role was blocked or gave no usable answer."""
    why: str
    output: str = ""
    code: str = ""
    """The key of the message in `why`."""


class FailedAttempts(StoredFile):
    kind = "setbacks"
    subtask: str
    setbacks: tuple[FailedAttempt, ...]


class Lesson(Value):
    text: str
    request: str = ""


class Knowledge(StoredFile):
    kind = "knowledge"
    decisions: tuple[Lesson, ...] = ()
    pitfalls: tuple[Lesson, ...] = ()


def merged(old: Knowledge, new: Knowledge) -> Knowledge:
    return Knowledge(
        decisions=_extended(old.decisions, new.decisions),
        pitfalls=_extended(old.pitfalls, new.pitfalls),
    )


def as_text(knowledge: Knowledge) -> str:
    return paragraphs(
        bullets((it.text for it in knowledge.decisions), "Decisions made in this repository:"),
        bullets((it.text for it in knowledge.pitfalls), "Pitfalls met in this repository:"),
    )


def _extended(old: Sequence[Lesson], new: Sequence[Lesson]) -> tuple[Lesson, ...]:
    known = [terms(lesson.text) for lesson in old]
    return (*old, *(lesson for lesson in new if terms(lesson.text) not in known))
