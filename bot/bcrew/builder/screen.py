"""The user's side of a build: the board, notices and questions, all on standard error."""

import asyncio
import os
import select
import sys
from contextlib import suppress
from dataclasses import dataclass, field

from rich.console import Console
from rich.live import Live

from bcrew.builder.board import board
from bcrew.builder.planning import checklist
from bcrew.cli.asking import at_terminal
from bcrew.i18n import error_text, tr
from bcrew.logs import Diagnostics
from bcrew_adapters.terminal.text_screen import plain
from bcrew_engine.builder.planning import bullets
from bcrew_engine.builder.scope import outside
from bcrew_engine.builder.state import Build
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.text import paragraphs

_YES = ("y", "yes", "예", "네", "ㅛ")
_POLL_S = 0.05


@dataclass
class Screen:
    diagnostics: Diagnostics
    yes: bool = False
    """Agrees to the first plan, or to one that is waiting, but not to a changed one later on."""
    console: Console = field(default_factory=lambda: Console(stderr=True))
    _live: Live | None = None

    def show(self, build: Build) -> None:
        self.yes = self.yes and (build.phase == "agree" or not build.scope)
        console = self.console
        if not console.is_interactive:
            console.print(board(build), end="\n\n", soft_wrap=True)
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

    def warn(self, news: BcrewError) -> None:
        self.tell(error_text(news))

    def word(self, news: BcrewError) -> str:
        return self.diagnostics.safe(error_text(news))

    async def agrees(self, build: Build) -> bool:
        self.clear()
        self.tell(_proposal(build) + "\n", "")
        if self.yes:
            return True
        answer = await confirm(tr("build.agree"))
        if answer is None:
            raise BadInput("build.unanswered")
        return answer


async def confirm(question: str) -> bool | None:
    """None if standard input has closed. It can be cancelled, which `input` cannot."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    line = b""
    try:
        with suppress(OSError):
            while not line.endswith(b"\n"):
                if not select.select([0], [], [], 0)[0]:
                    await asyncio.sleep(_POLL_S)
                # A byte at a time leaves a pipe's next line for the next question.
                elif byte := os.read(0, 1):
                    line += byte
                else:
                    break
    finally:
        if not (line and at_terminal()):
            print(file=sys.stderr)
    return line.decode("utf-8-sig", errors="replace").strip().lower() in _YES if line else None


def _proposal(build: Build) -> str:
    plan, terms = build.plan, build.terms
    assert plan
    new = outside(build.scope, plan.paths) if build.scope else []
    paths = (f"{it} {tr('build.new_path')}" if it in new else it for it in plan.paths)
    return paragraphs(
        tr("build.widened") if new else "",
        checklist(build.id, plan, finished=build.commits),
        bullets((f"{it.id} {it.title}" for it in build.dropping), tr("build.dropping")),
        bullets(paths, tr("build.may_touch")),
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
