"""What every phase works with, and what it hands to a role."""

from dataclasses import dataclass
from typing import Any

from bcrew_engine.builder.contracts import DesignBrief, DesignContract, Document, Explored
from bcrew_engine.builder.planning import bullets
from bcrew_engine.builder.ports import Files, Records, Run, Runner, Trees, User
from bcrew_engine.builder.state import Build, Phase
from bcrew_engine.builder.tool_loop import RoleRunner, list_files
from bcrew_engine.errors import BcrewError, Unavailable
from bcrew_engine.text import paragraphs

_OUTPUT_CHARS = 6_000


class Lost(Exception):
    """A contract is missing or damaged, so the phase that writes it must be done again."""

    def __init__(self, kind: type[Document], phase: Phase) -> None:
        super().__init__(kind, phase)
        self.kind = kind
        self.phase = phase


class Hopeless(BcrewError):
    """No further attempt by a model could help."""


@dataclass
class Bench:
    build: Build
    roles: RoleRunner
    files: Files
    trees: Trees
    runner: Runner
    records: Records
    user: User

    def save(self, **changes: Any) -> None:
        self.build = self.build.model_copy(update=changes)
        self.records.save(self.build)

    def tell(self, code: str, /, **facts: object) -> None:
        self.user.tell(self.user.word(BcrewError(code, **facts)))

    def put_back(self, tree: str) -> None:
        self.trees.restore(self.build.head, tree)

    async def run(self, command: str, tree: str) -> Run:
        self.put_back(tree)
        return unstrayed(await self.runner.run(command))

    def design(self) -> DesignContract:
        if contract := self.records.read(self.build.place[:2], DesignContract):
            return contract
        raise Lost(DesignContract, "design")

    def about_request(self) -> dict[str, str]:
        build = self.build
        return {
            "request": build.request,
            "files": list_files(self.files),
            "explored": as_material(self.records.read(build.place[:1], Explored)),
            "test_command": build.terms.test_command,
            "agreed_paths": bullets(build.scope),
            "plan": _progress(build),
        }

    def about_subtask(self) -> dict[str, str]:
        subtask = self.build.subtask
        return self.about_request() | {
            "design_brief": as_material(self.records.read(self.build.place[:2], DesignBrief)),
            "design_contract": as_material(self.design(), "withdrawn"),
            "current_subtask": f"{subtask.id} {subtask.title}\nDone when: {subtask.done_when}",
        }

    def about_setbacks(self) -> dict[str, str]:
        setbacks = self.build.setbacks
        return {
            "sent_back_because": bullets(it.why for it in reversed(setbacks)),
            "failure_output": setbacks[-1].output if setbacks else "",
            "rejected_attempt": self.build.rejected,
        }

    def recalled(self, topic: str) -> dict[str, str]:
        build = self.build
        query = paragraphs(topic, *(it.why for it in build.setbacks))
        found, errors = self.records.recall(query, but_not=build.place)
        if errors:
            self.tell("build.search_failed", cause=self.user.word(errors[0]))
        return {"from_past_work": bullets(found)}


def as_material(contract: Document | None, *without: str) -> str:
    return contract.model_dump_json(exclude=set(without), exclude_defaults=True) if contract else ""


def tail(output: str) -> str:
    """A runner says what matters last."""
    return output if len(output) <= _OUTPUT_CHARS else "[…]" + output[-_OUTPUT_CHARS:]


def unstrayed(run: Run) -> Run:
    if run.strays:
        raise Unavailable("build.strayed", file=run.strays[0])
    return run


def _progress(build: Build) -> str:
    lines = []
    for task in build.plan.tasks if build.plan else ():
        lines.append(f"{task.id} {task.title}")
        for it in task.subtasks:
            mark = "finished" if it.id in build.commits else it.done_when
            lines.append(f"  {it.id} {it.title} ({mark})")
    assumptions = bullets(build.plan.assumptions, "Assumptions:") if build.plan else ""
    return paragraphs("\n".join(lines), assumptions)
