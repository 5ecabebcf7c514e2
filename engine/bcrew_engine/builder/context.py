"""What every phase works with: the state, the ports, and the material for a role's prompt."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from bcrew_engine.builder import external
from bcrew_engine.builder.contracts import (
    DesignBrief,
    DesignContract,
    Exploration,
    StoredFile,
)
from bcrew_engine.builder.planning import bullets
from bcrew_engine.builder.ports import (
    BuildUI,
    CommandResult,
    CommandRunner,
    FileTools,
    GitTrees,
    RecordStore,
    ToolRefused,
)
from bcrew_engine.builder.state import Build, BuildPhase, Page
from bcrew_engine.builder.tool_loop import Assignment, RoleRunner, list_files, page_of
from bcrew_engine.errors import BcrewError, Unavailable
from bcrew_engine.text import paragraphs

T = TypeVar("T")

_MAX_OUTPUT_CHARS = 6_000
_PAGES_PASSED_ON = 20


class ContractMissing(Exception):
    """A contract is missing or damaged, so the phase that writes it must be done again."""

    def __init__(self, kind: type[StoredFile], phase: BuildPhase) -> None:
        super().__init__(kind, phase)
        self.kind = kind
        self.phase = phase


class BuildFailed(BcrewError):
    """The build cannot go on, and another attempt by a model would not help."""


class PlanDeclined(Exception):
    """The user did not agree to the plan."""


@dataclass
class BuildContext:
    """The state and the ports that phases use. `about_*` methods gather a prompt's material."""

    build: Build
    roles: RoleRunner
    files: FileTools
    trees: GitTrees
    runner: CommandRunner
    records: RecordStore
    user: BuildUI
    implementer: external.ExternalImplementer | None = None

    _told_cut: set[tuple[str, str]] = field(default_factory=set)

    def save(self, **changes: Any) -> None:
        self.build = self.build.model_copy(update=changes)
        self.records.save(self.build)

    def tell(self, code: str, /, **facts: object) -> None:
        self.user.tell(self.user.describe(BcrewError(code, **facts)))

    def restore(self, tree: str) -> None:
        self.trees.restore(self.build.head, tree)

    async def run(self, command: str, tree: str) -> CommandResult:
        self.restore(tree)
        return check_imports(await self.runner.run(command))

    async def ask(self, assignment: Assignment[T], likely: Iterable[str] = ()) -> T:
        """Runs a role, which is given the `likely` files and the pages that earlier roles read."""
        wanted = dict.fromkeys([*((path, 1) for path in likely), *self.build.pages_read])
        pages = await asyncio.to_thread(self._current_text, wanted)
        on_cut = partial(self._note_cut, self.roles.agents[assignment.role].name)
        return await self.roles.run(
            replace(assignment, pages=pages, on_read=self._note_read, on_cut=on_cut)
        )

    def _current_text(self, pages: Iterable[Page]) -> dict[Page, str]:
        found: dict[Page, str] = {}
        for path, line in pages:
            with suppress(ToolRefused):
                if len(found) < _PAGES_PASSED_ON:
                    found[path, line] = page_of(self.files.read(path), line)
        return found

    def _note_read(self, page: Page) -> None:
        """The next save stores it."""
        newest_first = tuple(dict.fromkeys([page, *self.build.pages_read]))
        self.build = self.build.model_copy(update={"pages_read": newest_first[:_PAGES_PASSED_ON]})

    def _note_cut(self, role: str, parts: Iterable[str]) -> None:
        if new := [part for part in parts if (role, part) not in self._told_cut]:
            self._told_cut.update((role, part) for part in new)
            self.tell("build.prompt_cut", role=role, parts=", ".join(new))

    def design(self) -> DesignContract:
        if contract := self.records.read(self.build.id_path[:2], DesignContract):
            return contract
        raise ContractMissing(DesignContract, "design")

    def about_request(self) -> dict[str, str]:
        build = self.build
        return {
            "request": build.request,
            "files": list_files(self.files),
            "explored": as_material(self.records.read(build.id_path[:1], Exploration)),
            "test_command": build.terms.test_command,
            "agreed_paths": bullets(build.scope),
            "agreed_packages": bullets(build.packages),
            "plan": _progress(build),
        }

    def about_subtask(self) -> dict[str, str]:
        subtask = self.build.subtask
        return self.about_request() | {
            "design_brief": as_material(self.records.read(self.build.id_path[:2], DesignBrief)),
            "design_contract": as_material(self.design(), "withdrawn"),
            "current_subtask": (
                f"{subtask.id} {subtask.title}\nKind: {subtask.kind}\n"
                f"Done when: {subtask.done_when}"
            ),
        }

    def about_failures(self) -> dict[str, str]:
        setbacks = self.build.setbacks
        return {
            "sent_back_because": bullets(it.why for it in reversed(setbacks)),
            "failure_output": setbacks[-1].output if setbacks else "",
            "rejected_attempt": self.build.rejected,
        }

    def past_work(self, topic: str) -> dict[str, str]:
        build = self.build
        query = paragraphs(topic, *(it.why for it in build.setbacks))
        found, errors = self.records.recall(query, excluding=build.id_path)
        if errors:
            self.tell("build.search_failed", cause=self.user.describe(errors[0]))
        return {"from_past_work": bullets(found)}


def as_material(contract: StoredFile | None, *without: str) -> str:
    return contract.model_dump_json(exclude=set(without), exclude_defaults=True) if contract else ""


def tail(output: str, chars: int = _MAX_OUTPUT_CHARS) -> str:
    """Keeps the end of the output, where test runners put their summary."""
    return output if len(output) <= chars else "[…]" + output[-chars:]


def check_imports(run: CommandResult) -> CommandResult:
    if run.strays:
        raise Unavailable("build.strayed", file=run.strays[0])
    return run


def _progress(build: Build) -> str:
    lines = []
    for task in build.plan.tasks if build.plan else ():
        lines.append(f"{task.id} {task.title}")
        for it in task.subtasks:
            mark = "finished" if it.id in build.commits else f"{it.kind}: {it.done_when}"
            lines.append(f"  {it.id} {it.title} ({mark})")
    assumptions = bullets(build.plan.assumptions, "Assumptions:") if build.plan else ""
    return paragraphs("\n".join(lines), assumptions)
