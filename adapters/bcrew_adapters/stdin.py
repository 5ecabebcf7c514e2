"""Reads lines from standard input, whether that is a terminal, a pipe or a file."""

import asyncio
import os
import sys
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread

from bcrew_engine.text import decode


def at_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def read_line() -> str | None:
    """The next line without its line ending, or None at the end of the input."""
    line = bytearray()
    # Not `sys.stdin`: a daemon thread must not hold its lock when Python exits. And a byte at a
    # time, so that the rest of a pipe is left for whoever reads next.
    with suppress(OSError):
        while not line.endswith(b"\n") and (byte := os.read(0, 1)):
            line += byte
    return decode(bytes(line), errors="replace").removesuffix("\n") if line else None


async def wait_for_line() -> str | None:
    """`read_line` without blocking the event loop. If it is cancelled, the next line is lost."""
    line: Future[str | None] = Future()
    line.set_running_or_notify_cancel()
    # Not `asyncio.to_thread`, whose thread Python would wait for when it exits.
    Thread(target=lambda: line.set_result(read_line()), name="stdin", daemon=True).start()
    return await asyncio.wrap_future(line)
