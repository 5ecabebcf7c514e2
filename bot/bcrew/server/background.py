"""Work that nobody waits for until the bot stops."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from bcrew_engine.tasks import cancel

T = TypeVar("T")

_GRACE_S = 1


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def run(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def aclose(self, grace_s: float = _GRACE_S) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace_s)
        await cancel(*self._tasks)
