"""A request broken into tasks and subtasks. Code assigns every id."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import Annotated

from pydantic import Field

from bcrew_engine import forms as f
from bcrew_engine.builder.scope import holds_tests, is_private, tidy
from bcrew_engine.errors import InvalidReply
from bcrew_engine.types import Value

MOST_TASKS, MOST_SUBTASKS = 12, 10
_MOST_PATHS = 60

# Ids become the names of folders, so those read from a file are checked too.
RequestId = Annotated[str, Field(pattern=r"^R\d+$")]

_TESTS = r"(?:tests|test (?:cases?|suites?|coverage|files?)|test(?= for | that | of |$))"
_KINDS = r"(?:(?:unit|integration|regression|end-to-end|e2e|smoke)(?:,| and| &)?[ -])*"
_WRITE = r"(?:writ|add|creat|implement|updat|extend|develop|provid|run|improv|increas)\w* "
# Tests that a product offers, and things that are named after tests.
_OF_A_PRODUCT = "a/b|ab|split|multivariate|blood|lab|medical|speed|placement|practice|statistical"
_THINGS = "(?:mode|runner|result|report|page|button|account|environment|flag|option|command)s?"
_ADJECTIVE = rf"(?!(?:and|with|to|for|that|of|in|on|from|by|{_OF_A_PRODUCT}) )[\w/-]+ "
_ONLY_TESTS = re.compile(
    rf"^(?:{_WRITE}(?:{_ADJECTIVE}){{0,4}})?{_KINDS}{_TESTS}"
    r"(?:$| (?:for|of|to|that|cover\w*|in|on|around|verifying|checking)\b|:)"
    rf"|^{_KINDS}test(?:ing)?(?:$| (?!{_THINGS}\b))"
    rf"|^(?:{_WRITE})?(?:{_KINDS}|rspec |jest |jasmine )specs(?:$| (?:for|that|cover\w*)\b)"
    r"|^(?:cover|verify) .* with (?:\w+ )?tests$"
    r"|^(?!.*(?:및|하고|구현|[와과] ))"
    r".*테스트(?: ?코드| ?케이스)?(?:를|을)? ?(?:작성|추가|보강)\w*$",
    re.IGNORECASE,
)
_ALSO_CODE = re.compile(r"\b(?:and|then) (?:implement|make|fix|build)\b", re.IGNORECASE)


class Subtask(Value):
    id: str = Field(pattern=r"^T\d+-S\d+$")
    title: str
    done_when: str = ""


class Task(Value):
    id: str = Field(pattern=r"^T\d+$")
    title: str
    subtasks: tuple[Subtask, ...] = Field(min_length=1)


class Plan(Value):
    title: str
    assumptions: tuple[str, ...] = ()
    tasks: tuple[Task, ...] = Field(min_length=1)
    paths: tuple[str, ...] = ()
    """What the work may touch. Empty in a plan made without a repository."""

    @property
    def subtasks(self) -> list[Subtask]:
        return [subtask for task in self.tasks for subtask in task.subtasks]


def plan_schema(*, in_repository: bool) -> dict[str, f.Schema]:
    subtask = f.object_of(title=f.STRING, done_when=f.STRING, kind=f.one_of(["change", "tests"]))
    task = f.object_of(title=f.STRING, subtasks=f.array_of(subtask))
    texts = f.array_of(f.STRING)
    paths = {"paths": texts} if in_repository else {}
    return {"title": f.STRING, "assumptions": texts, "tasks": f.array_of(task), **paths}


def read_plan(fields: f.Fields, *, in_repository: bool, first_task: int = 1) -> Plan:
    entries = [f.fields_of(entry) for entry in f.items(fields.get("tasks"))]
    if not 1 <= len(entries) <= MOST_TASKS:
        raise InvalidReply(f"a plan has from 1 to {MOST_TASKS} tasks")
    tasks = tuple(_task(f"T{n}", entry) for n, entry in enumerate(entries, first_task))
    return Plan(
        title=f.line(fields.get("title"), 120) or tasks[0].title,
        assumptions=f.lines(fields.get("assumptions"), 12),
        tasks=tasks,
        paths=read_paths(fields.get("paths")) if in_repository else (),
    )


def read_paths(value: object) -> tuple[str, ...]:
    given = f.lines(value, _MOST_PATHS + 1)
    if not 1 <= len(given) <= _MOST_PATHS:
        raise InvalidReply(f"name from 1 to {_MOST_PATHS} paths")
    paths = {path: plain for path in given if (plain := tidy(path)) and not is_private(plain)}
    if refused := [path for path in given if path not in paths]:
        raise InvalidReply(f"these paths are off limits or not relative: {', '.join(refused)}")
    return tuple(dict.fromkeys(paths.values()))


def is_only_tests(title: str) -> bool:
    title = title.strip(" .。")
    return bool(_ONLY_TESTS.search(title)) and not _ALSO_CODE.search(title)


def with_room_for_tests(plan: Plan, usual: str) -> Plan:
    if any(map(holds_tests, plan.paths)):
        return plan
    return plan.model_copy(update={"paths": (*plan.paths, usual)})


def revised(old: Plan, finished: Container[str], rest: Plan | None, scope: Sequence[str]) -> Plan:
    """What is finished stays, and `rest` replaces all else. The scope never shrinks."""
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
    )


def left_out(old: Plan, new: Plan, finished: Container[str]) -> tuple[Subtask, ...]:
    """Code cannot tell a subtask that was reworded from one that was swapped for another."""
    titles = Counter(it.title.casefold() for it in new.subtasks if it.id not in finished)
    missing = []
    for subtask in (it for it in old.subtasks if it.id not in finished):
        titles[subtask.title.casefold()] -= 1
        if titles[subtask.title.casefold()] < 0:
            missing.append(subtask)
    return tuple(missing)


def _task(task_id: str, fields: f.Fields) -> Task:
    title, entries = f.line(fields.get("title"), 160), f.items(fields.get("subtasks"))
    if not title or not 1 <= len(entries) <= MOST_SUBTASKS:
        raise InvalidReply(f"each task has a title and from 1 to {MOST_SUBTASKS} subtasks")
    subtasks = (_subtask(f"{task_id}-S{n}", entry) for n, entry in enumerate(entries, 1))
    return Task(id=task_id, title=title, subtasks=tuple(subtasks))


def _subtask(subtask_id: str, entry: object) -> Subtask:
    fields = f.fields_of(entry)
    title = f.line(fields.get("title", entry), 160)
    if not title:
        raise InvalidReply("each subtask has a title")
    if fields.get("kind") == "tests" or is_only_tests(title):
        raise InvalidReply(
            f'"{title}" only writes tests, which is never a subtask: each change comes with its own'
            ". If it changes the product, give it a title that says so"
        )
    return Subtask(id=subtask_id, title=title, done_when=f.line(fields.get("done_when")))
