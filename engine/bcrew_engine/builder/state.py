"""Where a build stands. It is saved whole after every step, so this is a storage format."""

from typing import Annotated, Literal

from pydantic import Field

from bcrew_engine.builder.contracts import (
    DesignContract,
    FailedAttempt,
    Outcome,
    Plan,
    QaContract,
    RequestId,
    StoredFile,
    Subtask,
    Task,
    left_out,
)
from bcrew_engine.types import Value

Status = Literal["active", "completed", "stopped", "failed"]
Phase = Literal[
    "plan",  # the Explorer and the Planner
    "agree",
    "setup",
    "baseline",
    "design",
    "tests",
    "red",  # GATE-1
    "implement",
    "verify",  # GATE-2 and GATE-3
    "review",  # GATE-4
    "commit",
    "done",
]
IdPath = tuple[str, ...]
"""The ids of a request, and perhaps of a task and a subtask of it."""
CommitId = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
TRAILER = "Bcrew-Subtask"
"""Marks the commits that a build made."""


class BuildOptions(Value):
    setup_command: str = ""
    test_command: str
    attempts: int = 5
    """For one subtask, whichever gates turn them back."""
    tokens: int = 2_000_000
    """For the whole request."""
    timeout_s: int = 600
    sandbox: bool = True
    network: bool = False


class AcceptedRun(Value):
    """The last accepted run: the baseline, and then each finished subtask's."""

    clean: bool
    """The command as a whole succeeded."""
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
    phase: Phase = "plan"
    tokens: int = 0

    explored: bool = False
    planned: bool = False
    plan: Plan | None = None
    scope: tuple[str, ...] = ()
    """The paths that the user has agreed to."""
    replaced: Plan | None = None
    """The plan that the user agreed to, until the one that replaces it is settled."""
    dropped: tuple[Subtask, ...] = ()
    """What new plans left out, with the user's consent."""
    interrupted: DesignContract | None = None
    """The design that a new plan cut short, until the next one has answered for it."""
    standard: AcceptedRun | None = None
    commits: dict[str, CommitId] = Field(default_factory=dict)
    """By subtask."""

    red: QaContract | None = None
    """The current subtask's tests, once GATE-1 has held."""
    draft: str = Field(default="", pattern=r"^[0-9a-f]*$")
    """The tree that is being judged."""
    green: AcceptedRun | None = None
    """The run of the draft, once GATE-2 has held."""
    attempts: int = 0
    """Failed ones. Only a commit or a human starts the count again; a new plan does not."""
    all_passed: int = 0
    """How often none of QA's tests failed, since the last commit or plan."""
    setbacks: tuple[FailedAttempt, ...] = ()
    """Since the last commit."""
    rejected: str = ""
    """The diff that was last turned back."""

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
    def start(self) -> str:
        """The tree from which QA and the Implementer work."""
        return self.red.tree if self.red else self.head
