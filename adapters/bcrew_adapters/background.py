"""Running tasks that nobody awaits, and ending them when the process stops."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from bcrew_engine.tasks import cancel

T = TypeVar("T")


class BackgroundTasks:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def run(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def wait(self, timeout_s: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout_s)

    async def aclose(self, grace_s: float = 1) -> None:
        """Give the tasks `grace_s` to finish, and then cancel the rest."""
        await self.wait(grace_s)
        await cancel(*self._tasks)
