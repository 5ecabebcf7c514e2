"""The state of a build. It is saved whole after every step, so field names must not change."""

from typing import Annotated, Literal

from pydantic import Field

from bcrew_engine.builder.contracts import (
    DesignContract,
    FailedAttempt,
    Outcome,
    Package,
    Plan,
    QaContract,
    RequestId,
    StoredFile,
    Subtask,
    Task,
    left_out,
    without,
)
from bcrew_engine.types import Value

Status = Literal["active", "completed", "stopped", "failed"]
BuildPhase = Literal[
    "plan",  # the Explorer and the Planner
    "agree",
    "setup",
    "baseline",
    "design",
    "tests",
    "red",  # GATE-1: the new tests must fail
    "implement",
    "verify",  # GATE-2 and GATE-3
    "review",  # GATE-4
    "commit",
    "done",
]
IdPath = tuple[str, ...]
"""A request's id, optionally followed by a task's and a subtask's: `("R1", "T1", "T1-S1")`."""
CommitId = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
Page = tuple[str, int]
"""A file's path, and the line from which it was read."""
TRAILER = "Bcrew-Subtask"
"""The git trailer that marks the commits of a build."""
PACKAGES = "packages"
"""Stands for the subtask's id in the trailer of a commit that adds packages."""


class BuildOptions(Value):
    setup_command: str = ""
    test_command: str
    attempts: int = 5
    """The limit of failed attempts at one subtask, counting all gates together."""
    tokens: int = 2_000_000
    """The limit for the whole request."""
    timeout_s: int = 600
    sandbox: bool = True
    network: bool = False
    external_implementer: bool = False
    """The command itself is not kept here, since a state file may come from someone else."""


class AcceptedRun(Value):
    """The test run that the next is compared with: the baseline, then each finished subtask's."""

    clean: bool
    """Whether the command as a whole succeeded."""
    outcomes: dict[str, Outcome] | None
    """None if the command reports nothing but its exit code."""


class Build(StoredFile):
    kind = "state"
    id: RequestId
    request: str
    debate: str | None = None
    branch: str = Field(pattern=r"^bcrew[/-][\w-]+$")
    base: CommitId
    head: CommitId
    terms: BuildOptions

    status: Status = "active"
    reason: str = ""
    """Why it stopped or failed."""
    phase: BuildPhase = "plan"
    tokens: int = 0

    explored: bool = False
    planned: bool = False
    plan: Plan | None = None
    scope: tuple[str, ...] = ()
    """The paths that the user has agreed to."""
    packages: tuple[Package, ...] = ()
    """The packages that the user has agreed to."""
    installed: dict[Package, CommitId] = Field(default_factory=dict)
    """The commit that added each package."""
    replaced: Plan | None = None
    """The plan that the user agreed to, kept while a new plan waits for their answer."""
    dropped: tuple[Subtask, ...] = ()
    """The subtasks that new plans left out, with the user's consent."""
    already_done: tuple[str, ...] = ()
    """The ids of those in `dropped` whose work an earlier subtask had done."""
    maybe_done: str = ""
    """The id of a subtask that went back to the Planner because it needed no work."""
    pages_read: tuple[Page, ...] = ()
    """What the roles have read, the newest first."""
    interrupted: DesignContract | None = None
    """The design that a new plan interrupted. The next design is compared with it."""
    standard: AcceptedRun | None = None
    commits: dict[str, CommitId] = Field(default_factory=dict)
    """The commit of each finished subtask, by subtask id."""

    red: QaContract | None = None
    """The current subtask's failing tests, once GATE-1 has passed."""
    draft: str = Field(default="", pattern=r"^[0-9a-f]*$")
    """The git tree that the gates are checking."""
    kept: str = Field(default="", pattern=r"^[0-9a-f]*$")
    """The git tree of code that failed its tests, from which the Implementer goes on."""
    green: AcceptedRun | None = None
    """The test run of the draft, once GATE-2 has passed."""
    attempts: int = 0
    """The number of failed attempts. A commit or the user resets it; a new plan does not."""
    attempts_in_all: int = 0
    """The failed attempts of the whole build, for its closing summary."""
    all_passed: int = 0
    """How many times none of QA's tests failed, since the last commit or plan."""
    setbacks: tuple[FailedAttempt, ...] = ()
    """The failed attempts since the last commit."""
    rejected: str = ""
    """The diff of the last failed attempt."""

    @property
    def current(self) -> tuple[Task, Subtask] | None:
        tasks = self.plan.tasks if self.plan else ()
        pairs = ((task, subtask) for task in tasks for subtask in task.subtasks)
        return next((pair for pair in pairs if pair[1].id not in self.commits), None)

    @property
    def task(self) -> Task:
        assert self.current
        return self.current[0]

    @property
    def subtask(self) -> Subtask:
        assert self.current
        return self.current[1]

    @property
    def id_path(self) -> IdPath:
        return (self.id, *(part.id for part in self.current or ()))

    @property
    def dropping(self) -> tuple[Subtask, ...]:
        """The agreed subtasks that the new plan leaves out."""
        return (
            left_out(self.replaced, self.plan, self.commits) if self.replaced and self.plan else ()
        )

    @property
    def skipping(self) -> bool:
        """Whether the new plan differs only by leaving out a subtask that is done already."""
        old = self.replaced
        return bool(old and self.maybe_done and self.plan == without(old, self.maybe_done))

    @property
    def newly_untested(self) -> tuple[Subtask, ...]:
        """The new plan's subtasks that would get no new test, unless that was agreed before."""
        if not (self.replaced and self.plan):
            return ()
        agreed = {(it.title, it.kind) for it in self.replaced.subtasks}
        untested = (it for it in self.plan.subtasks if it.kind != "change")
        return tuple(it for it in untested if (it.title, it.kind) not in agreed)

    @property
    def uninstalled(self) -> tuple[str, ...]:
        return tuple(it for it in self.packages if it not in self.installed)

    @property
    def commit_count(self) -> int:
        return len({*self.commits.values(), *self.installed.values()} - {self.base})

    @property
    def start(self) -> str:
        """The git tree with the subtask's tests and none of its code."""
        return self.red.tree if self.red else self.head

    @property
    def work(self) -> str:
        """The git tree that the Implementer starts from."""
        return self.kept or self.start

    def afresh(self) -> dict[str, object]:
        """The changes that prepare for the next subtask."""
        names = "red draft kept green attempts all_passed setbacks rejected"
        return {name: Build.model_fields[name].default for name in names.split()}
