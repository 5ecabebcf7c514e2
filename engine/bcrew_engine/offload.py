"""Moves work to a thread, but only if it proves to be heavy.

Most prompts take well under a millisecond to write, less than handing them to a thread would. Only
the code deep inside knows that this one has a large document to search, and it calls `heavy`.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_on_loop = ContextVar("on_loop", default=False)


class _Heavy(Exception):
    pass


def heavy() -> None:
    """Call before heavy work. Under `off_loop_if_heavy`, it starts the work again in a thread."""
    if _on_loop.get():
        raise _Heavy


async def off_loop_if_heavy(work: Callable[[], T], queue: asyncio.Lock) -> T:
    """`work` must be safe to start twice. Those who share a `queue` take a thread in turn."""
    token = _on_loop.set(True)
    try:
        with suppress(_Heavy):
            return work()
    finally:
        _on_loop.reset(token)
    async with queue:
        return await asyncio.to_thread(work)
