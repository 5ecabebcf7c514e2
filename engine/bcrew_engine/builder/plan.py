"""A request broken into tasks and subtasks. Code assigns every id."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Annotated

from pydantic import Field

from bcrew_engine.builder.scope import holds_tests
from bcrew_engine.types import Value

# Ids become the names of folders, so those read from a file are checked too.
RequestId = Annotated[str, Field(pattern=r"^R\d+$")]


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
