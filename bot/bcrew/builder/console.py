"""Shows a build in the terminal: its progress board, notices and questions, or JSON."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bcrew.builder.planning import checklist
from bcrew.i18n import error_text, tr
from bcrew.logs import Diagnostics
from bcrew_adapters.stdin import at_terminal, wait_for_line
from bcrew_adapters.terminal.text_screen import plain
from bcrew_engine.builder.contracts import Subtask, Task
from bcrew_engine.builder.paths import outside
from bcrew_engine.builder.planning import bullets
from bcrew_engine.builder.state import Build, BuildPhase
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.text import one_line, paragraphs

_YES = ("y", "yes", "예", "네", "ㅛ")

Mark = Literal["completed", "active", "pending", "failed"]

_EMOJI: dict[Mark, str] = {"completed": "✅", "active": "🔄", "pending": "⏳", "failed": "❌"}
_STAGES = ("test", "impl", "verify")
_STAGE_OF: dict[BuildPhase, int] = {
    "tests": 0,
    "red": 0,
    "implement": 1,
    "verify": 2,
    "review": 2,
    "commit": 2,
}
_BAR_CELLS = 20
_LINES_BESIDE_THE_TREE = 10


@dataclass
class BuildConsole:
    diagnostics: Diagnostics
    yes: bool = False
    """`--yes`: agrees to the first plan, or to one that is waiting, but not to a later change."""
    console: Console = field(default_factory=lambda: Console(stderr=True))
    _live: Live | None = None
    _last_step: str = ""

    def __post_init__(self) -> None:
        self._skips_done_work = self.yes

    def show(self, build: Build) -> None:
        self.yes = self.yes and (build.phase == "agree" or not build.scope)
        console = self.console
        if not console.is_interactive:
            # A pipe cannot redraw the board, so it gets a line for each step.
            if (step := _step(build)) != self._last_step:
                self._last_step = step
                self.tell(step, "")
            return
        if not self._live:
            self._live = Live(console=console, auto_refresh=False, transient=True)
            self._live.start()
        self._live.update(board(build, console.height), refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def tell(self, text: str, style: str = "yellow") -> None:
        self.console.print(plain(self.diagnostics.safe(text), style), soft_wrap=True)

    def quote(self, output: str) -> None:
        """Marks each line of a command's output, so that none can pass for one of ours."""
        self.tell("\n".join(f"│ {line}" for line in output.splitlines() if line), "dim")

    def warn(self, news: BcrewError) -> None:
        self.tell(error_text(news))

    def describe(self, news: BcrewError) -> str:
        return self.diagnostics.safe(error_text(news))

    async def agrees(self, build: Build) -> bool:
        if self._skips_done_work and build.skipping:
            return True
        self.clear()
        self.tell(_proposal(build) + "\n", "")
        if self.yes:
            return True
        answer = await confirm(tr("build.agree"))
        if answer is None:
            raise BadInput("build.unanswered")
        return answer


async def confirm(question: str) -> bool | None:
    """Asks for yes or no. Returns None if input has closed. Unlike `input`, it can be cancelled."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    line = None
    try:
        line = await wait_for_line()
    finally:
        if line is None or not at_terminal():
            print(file=sys.stderr)
    return None if line is None else line.strip().lower() in _YES


def _proposal(build: Build) -> str:
    plan, terms = build.plan, build.terms
    assert plan
    new = outside(build.scope, plan.paths) if build.scope else []
    paths = (f"{it} {tr('build.new_path')}" if it in new else it for it in plan.paths)
    return paragraphs(
        tr("build.widened") if new else "",
        checklist(build.id, plan, finished=build.commits),
        bullets((f"{it.id} {it.title}" for it in build.dropping), tr("build.dropping")),
        bullets((f"{it.id} {it.title}" for it in build.newly_untested), tr("build.newly_untested")),
        bullets(paths, tr("build.may_touch")),
        bullets(plan.packages, tr("build.may_install")),
        tr(
            "build.terms",
            setup=terms.setup_command or tr("build.no_setup"),
            test=terms.test_command,
            branch=build.branch,
            attempts=terms.attempts,
            tokens=terms.tokens,
            seconds=terms.timeout_s,
        ),
    )


def board(build: Build, height: int | None = None) -> Text:
    """Draws the progress board. If it exceeds `height`, only the current task is expanded."""
    plan = build.plan
    title = one_line(plan.title if plan else build.request, 70)
    lines = [plain(f"{build.id} {title} · {tr(f'build.{build.status}')}", "bold")]
    tasks = plan.tasks if plan else ()
    rows = sum(1 + len(task.subtasks) for task in tasks) + _LINES_BESIDE_THE_TREE
    for task in tasks:
        lines.append(plain(f"{_emoji(build, _of_task(build, task))} {task.id} {task.title}"))
        if not height or rows <= height or (build.current and build.task == task):
            lines += _subtasks(build, task)
    if build.current:
        lines.append(_bar(build.task.id, *_progress(build, build.task.subtasks)))
    if plan:
        lines.append(_bar(tr("build.whole"), *_progress(build, plan.subtasks)))
    spent = tr("build.spent", tokens=build.tokens, limit=build.terms.tokens)
    lines.append(plain(f"{_doing(build)} · {spent}", "dim"))
    return Text("\n").join(lines)


def _step(build: Build) -> str:
    if not build.current or build.phase in ("plan", "agree", "setup", "baseline"):
        return f"{build.id} {_doing(build)}"
    part = build.task if build.phase == "design" else build.subtask
    retry = tr("build.attempt", count=build.attempts + 1, limit=build.terms.attempts)
    return f"{part.id} {_doing(build)} {retry if build.attempts else ''}".rstrip()


def _doing(build: Build) -> str:
    """A build that is not running does nothing: its phase is only where `resume` would begin."""
    if build.status in ("active", "completed"):
        is_docs = build.phase == "implement" and build.subtask.kind == "docs"
        return tr("build.writing_docs" if is_docs else f"build.phase_{build.phase}")
    if build.status == "failed" and build.attempts >= build.terms.attempts:
        return tr("build.attempts_used", count=build.attempts)
    return tr("build.not_at_work")


def as_json(build: Build | None) -> dict[str, Any]:
    if not build:
        return {"status": "stopped", "request": None, "tasks": []}
    plan = build.plan
    done, total = _progress(build, plan.subtasks if plan else ())
    return {
        "status": build.status,
        "reason": build.reason or None,
        "request": {"id": build.id, "text": build.request, "from": build.debate},
        "phase": build.phase,
        "branch": build.branch,
        "current": build.subtask.id if build.current else None,
        "attempts": {"failed": build.attempts, "limit": build.terms.attempts},
        "tokens": {"spent": build.tokens, "limit": build.terms.tokens},
        "progress": {"done": done, "total": total},
        "scope": build.scope,
        "dropped": [{"id": it.id, "title": it.title} for it in build.dropped],
        "tasks": [_task_json(build, task) for task in (plan.tasks if plan else ())],
    }


def _task_json(build: Build, task: Task) -> dict[str, Any]:
    subtasks = [
        {
            "id": it.id,
            "title": it.title,
            "status": _of_subtask(build, it),
            "commit": build.commits.get(it.id),
        }
        for it in task.subtasks
    ]
    return {
        "id": task.id,
        "title": task.title,
        "status": _of_task(build, task),
        "subtasks": subtasks,
    }


def _subtasks(build: Build, task: Task) -> list[Text]:
    lines = []
    for subtask in task.subtasks:
        mark, last = _of_subtask(build, subtask), subtask == task.subtasks[-1]
        lines.append(
            plain(f"   {'└' if last else '├'} {_emoji(build, mark)} {subtask.id} {subtask.title}")
        )
        if mark in ("active", "failed"):
            lines.append(plain(f"   {' ' if last else '│'}    {_stages(build, mark)}"))
    return lines


def _stages(build: Build, mark: Mark) -> str:
    now = _STAGE_OF.get(build.phase, -1)
    if mark == "failed" and build.attempts >= build.terms.attempts:
        # `build.phase` is the phase it was sent back to, so find the one that failed.
        now = {0: now, 1: 0}.get(build.setbacks[-1].gate, 2)
    marks: list[Mark] = [
        "completed" if n < now else mark if n == now else "pending" for n in range(3)
    ]
    stages = [
        f"{tr(f'build.stage_{it}')} {_emoji(build, marks[n])}" for n, it in enumerate(_STAGES)
    ]
    if build.subtask.kind != "change":
        del stages[0]  # No test is written for it.
    retry = tr("build.attempt", count=build.attempts + 1, limit=build.terms.attempts)
    return " → ".join(stages) + (f"  {retry}" if build.attempts and mark == "active" else "")


def _emoji(build: Build, mark: Mark) -> str:
    return "🛑" if mark == "active" and build.status == "stopped" else _EMOJI[mark]


def _of_subtask(build: Build, subtask: Subtask) -> Mark:
    if subtask.id in build.commits:
        return "completed"
    if subtask != build.subtask or not build.standard:
        return "pending"
    return "failed" if build.status == "failed" else "active"


def _of_task(build: Build, task: Task) -> Mark:
    marks = (_of_subtask(build, subtask) for subtask in task.subtasks)
    return next((mark for mark in marks if mark != "completed"), "completed")


def _progress(build: Build, subtasks: Sequence[Subtask]) -> tuple[int, int]:
    return sum(subtask.id in build.commits for subtask in subtasks), len(subtasks)


def _bar(label: str, done: int, total: int) -> Text:
    filled = _BAR_CELLS * done // total
    cells = Text.assemble(("█" * filled, "green"), ("░" * (_BAR_CELLS - filled), "dim"))
    return Text.assemble(cells, f" {done}/{total} {label}")
