"""An input line that stays usable under the speech that is being written.

The unfinished speech is part of the prompt, so it is wrapped afresh as it grows and can be taken
back. Finished text is printed above the prompt once, and belongs to the scrollback from then on.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.console import Console
from rich.text import Text

from bcrew_adapters.terminal.keyboard import Keyboard
from bcrew_adapters.terminal.layout import styled, text_width, wrapped
from bcrew_engine.tasks import cancel

_INDENT = "   "


@dataclass(frozen=True)
class Hints:
    placeholder: str
    thinking: str
    waiting: str


class PromptOutput:
    def __init__(self, keyboard: Keyboard, hints: Hints, interrupt: Callable[[], None]) -> None:
        self._keyboard = keyboard
        self._hints = hints
        self._console = Console()
        self._unprinted: list[str] = []
        self._printable = asyncio.Event()
        self._speech: tuple[Text, Text] | None = None
        self._is_markdown = False
        self._busy = False
        self._progress = Text()
        output = create_output()
        if isinstance(output, Vt100_Output):
            # Asking where the cursor is costs a round trip for each print, and we never need it.
            output.enable_cpr = False
        self._session: PromptSession[str] = PromptSession(
            self._prompt,
            placeholder=ANSI(self._render(Text(hints.placeholder, "dim"))),
            key_bindings=self._keys(interrupt),
            color_depth=ColorDepth.TRUE_COLOR,  # rich has already fitted the colours.
            erase_when_done=True,
            reserve_space_for_menu=0,
            output=output,
        )
        self._session.app.min_redraw_interval = 0.03
        self._session.default_buffer.on_text_changed += lambda line: keyboard.typing(
            bool(line.text)
        )
        keyboard.on_change = self._session.app.invalidate

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        printers: list[asyncio.Task[None]] = []
        started = asyncio.Event()

        def start() -> None:
            # Started from inside the prompt, so that `in_terminal` finds it.
            printers.append(asyncio.create_task(self._keep_printing()))
            started.set()

        prompt = asyncio.create_task(self._run_prompt(start))
        prompt.add_done_callback(lambda _: started.set())
        await started.wait()
        try:
            yield
        finally:
            await cancel(*printers)
            await cancel(prompt)
            self._print()

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self.progress(Text())

    def block(self, heading: Text, body: Text | None = None) -> None:
        self._unprinted += [*self._lay_out(heading, body), ""]
        self._printable.set()

    def status(self, text: Text) -> None:
        self.block(text)

    def progress(self, text: Text) -> None:
        self._progress = text
        self._session.app.invalidate()

    def begin(self, heading: Text, *, markdown: bool) -> None:
        self._speech, self._is_markdown = (heading, Text()), markdown
        self._progress = Text()

    def write(self, text: Text) -> None:
        if self._speech:
            self._speech[1].append_text(text)
            self._session.app.invalidate()

    def end(self, note: Text, *, keep: bool) -> None:
        speech, self._speech = self._speech, None
        if speech and keep:
            self.block(speech[0], self._styled(speech[1]) + note)
        self._session.app.invalidate()

    async def _run_prompt(self, start: Callable[[], None]) -> None:
        try:
            await self._session.prompt_async(
                pre_run=start, handle_sigint=False, set_exception_handler=False
            )
        except EOFError:  # The terminal has gone.
            self._keyboard.typing(False)
            self._keyboard.submit(None)

    def _keys(self, interrupt: Callable[[], None]) -> KeyBindings:
        keys = KeyBindings()
        empty = Condition(lambda: not self._session.default_buffer.text)

        @keys.add("enter")
        def submit(event: KeyPressEvent) -> None:
            self._keyboard.submit(event.current_buffer.text)
            event.current_buffer.reset(append_to_history=True)
            self._keyboard.typing(False)

        keys.add("c-c")(lambda _: interrupt())
        keys.add("c-d", filter=empty)(lambda _: self._keyboard.submit(None))
        return keys

    def _prompt(self) -> ANSI:
        room = max(1, self._console.height - 4)
        lines = self._unprinted[-room:]
        if self._speech:
            heading, body = self._speech
            body = self._styled(body, growing=True)
            # This runs at every redraw, so lines that have left the screen are not laid out.
            hidden = len(body) - len("\n".join(body.plain.split("\n")[-room:]))
            lines += [*self._lay_out(heading, body[hidden:]), ""]
        elif self._busy:
            hint = self._hints.waiting if self._keyboard.waiting else self._hints.thinking
            lines += self._lay_out(self._progress or Text(hint, "dim"))
        return ANSI("\n".join([*lines[-room:], self._render(Text("› ", "bold"))]))

    def _styled(self, body: Text, *, growing: bool = False) -> Text:
        return Text("\n").join(styled(body.plain, growing=growing)) if self._is_markdown else body

    def _lay_out(self, heading: Text, body: Text | None = None) -> list[str]:
        width = text_width(self._console)
        indented = wrapped(body, self._console, width - len(_INDENT)) if body else ()
        lines = [*wrapped(heading, self._console, width), *(Text(_INDENT) + it for it in indented)]
        return self._render(Text("\n").join(lines)).split("\n")

    def _render(self, text: Text) -> str:
        with self._console.capture() as capture:
            self._console.print(text, end="", soft_wrap=True)
        return capture.get()

    async def _keep_printing(self) -> None:
        while await self._printable.wait():
            async with in_terminal():
                self._print()

    def _print(self) -> None:
        lines, self._unprinted = self._unprinted, []
        self._printable.clear()
        sys.stdout.write("".join(f"{line}\n" for line in lines))
        sys.stdout.flush()
