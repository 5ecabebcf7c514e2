"""What one step hands to the next. These are storage formats, each kept in a file of its name."""

from typing import ClassVar, Literal

from pydantic import Field

from bcrew_engine.builder.plan import Plan
from bcrew_engine.types import Value

Outcome = Literal["passed", "skipped", "failed", "unloaded", "broken"]
"""The last two are of a whole file: it imports what is not there yet, or has some other fault."""


class Document(Value):
    kind: ClassVar[str]


class KeyFile(Value):
    path: str
    purpose: str


class Explored(Document):
    kind = "explored"
    summary: str = Field(min_length=1)
    conventions: tuple[str, ...] = ()
    key_files: tuple[KeyFile, ...] = ()


class Breakdown(Document):
    kind = "task-breakdown"
    request: str
    plan: Plan


class DesignBrief(Document):
    kind = "design-brief"
    approach: str = Field(min_length=1)
    decisions: tuple[str, ...] = ()


class Invariant(Value):
    id: str
    rule: str
    command: str = ""
    """Exits 0 if the rule holds. Without one, the Architect reviews the diff."""


class DesignContract(Document):
    kind = "design-contract"
    interfaces: tuple[str, ...] = ()
    files: tuple[str, ...] = Field(min_length=1)
    invariants: tuple[Invariant, ...] = ()
    withdrawn: tuple[Invariant, ...] = ()
    """Those of an earlier design of this task that this one dropped or changed."""


class Promise(Value):
    test: str
    checks: str


class Amendment(Value):
    test: str
    reason: str


class QaContract(Document):
    kind = "test-contract"
    tests: tuple[Promise, ...] = Field(min_length=1)
    amendments: tuple[Amendment, ...] = ()
    tree: str = Field(pattern=r"^[0-9a-f]+$")
    """Git's id for the files with these tests and no implementation."""
    seen_failing: tuple[str, ...] = ()
    """Filled in by code, from a run. Empty until GATE-1 holds."""
    adapted: tuple[str, ...] = ()
    """Older tests that were changed and need not fail first. They too must pass."""
    old_skips: dict[str, int] = Field(default_factory=dict)
    """How many cases of an older test were skipped before, and still may be."""
    output: str = ""


class RunResult(Document):
    kind = "test-result"
    passed: bool
    command: str
    tree: str
    exit_code: int | None
    """None if it ran out of time."""
    judged_by: Literal["each test", "exit code"]
    counts: dict[Outcome, int] = Field(default_factory=dict)
    new_tests: dict[str, Outcome] = Field(default_factory=dict)
    output: str = ""


class Baseline(RunResult):
    kind = "baseline"


class Finding(Value):
    invariant: str
    holds: bool
    by: Literal["command", "review"]
    detail: str = ""


class Review(Document):
    kind = "design-review"
    findings: tuple[Finding, ...] = ()


class Setback(Value):
    gate: int
    """0 if a role gave nothing that a gate could judge."""
    why: str
    output: str = ""


class Setbacks(Document):
    kind = "setbacks"
    subtask: str
    setbacks: tuple[Setback, ...]


class Lesson(Value):
    text: str
    request: str = ""


class Knowledge(Document):
    kind = "knowledge"
    decisions: tuple[Lesson, ...] = ()
    pitfalls: tuple[Lesson, ...] = ()
