"""What the human types, and whether they are ready for the next speech."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from threading import Thread
from typing import NoReturn

from bcrew_adapters.stdin import read_line
from bcrew_engine.tasks import set_within


class Keyboard:
    def __init__(self) -> None:
        self.closed = False
        self.interactive = os.isatty(0)
        self.waiting = False
        """A speech is ready, and only the pace or a half-typed line holds it back."""
        self.on_change: Callable[[], None] = lambda: None
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._skip = asyncio.Event()
        self._empty = asyncio.Event()
        self._empty.set()

    def submit(self, line: str | None) -> None:
        """A blank line skips the wait; None closes the input."""
        if line is None or line.strip():
            self._lines.put_nowait(line)
        else:
            self._skip.set()

    def typing(self, holds_text: bool) -> None:
        (self._empty.clear if holds_text else self._empty.set)()

    async def listen(self, hear: Callable[[str | None], Awaitable[None]]) -> NoReturn:
        """Hand over each line in turn. In a terminal, more may be typed after Ctrl-D."""
        while True:
            line = await self._lines.get()
            self.closed |= line is None
            await hear(line)
            self._lines.task_done()

    async def wait(self, seconds: float) -> None:
        self._set_waiting(True)
        try:
            await set_within(self._skip, seconds)
            await self._empty.wait()
            # A line that was just sent must be in the log before the draft it outdates is shown.
            await self._lines.join()
        finally:
            self._skip.clear()
            self._set_waiting(False)

    def _set_waiting(self, waiting: bool) -> None:
        self.waiting = waiting
        self.on_change()


def read_standard_input(keyboard: Keyboard) -> None:
    """Feed `keyboard` from a pipe, a file or a terminal that shows no input line."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            while (line := read_line()) is not None:
                loop.call_soon_threadsafe(keyboard.submit, line)
            loop.call_soon_threadsafe(keyboard.submit, None)

    Thread(target=read, name="stdin", daemon=True).start()
