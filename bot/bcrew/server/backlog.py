"""Keeps a debate's messages in order behind one that is slow to read, and lets a pause go first.

A platform hands over a thread's events one at a time. If its call waited for a slow page, a
`!bcrew pause` behind it would not even be seen. So the call returns, and the order is kept here.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

from bcrew_adapters.background import BackgroundTasks

Kind = Literal["slow", "pause", "restart", "other"]
"""A "restart" is a command that sets the crew going, and would undo a pause that had passed it."""

_PATIENCE_S = 1.5
"""Less than Slack waits for an acknowledgement."""


class Backlog:
    def __init__(self, tasks: BackgroundTasks) -> None:
        self._tasks = tasks
        self._waiting: dict[str, dict[asyncio.Task[None], Kind]] = {}

    async def run(
        self, debate_id: str, work: Callable[[], Awaitable[None]], kind: Kind = "other"
    ) -> None:
        earlier = dict(self._waiting.get(debate_id, {}))
        goes_first = kind == "pause" and "restart" not in earlier.values()
        if goes_first or (not earlier and kind != "slow"):
            await work()
            return

        async def in_turn() -> None:
            try:
                if earlier:
                    await asyncio.wait(earlier)
                await work()
            finally:
                del self._waiting[debate_id][task]
                if not self._waiting[debate_id]:
                    del self._waiting[debate_id]

        task: asyncio.Task[None] = self._tasks.run(in_turn())
        self._waiting.setdefault(debate_id, {})[task] = kind
        if not earlier and (await asyncio.wait([task], timeout=_PATIENCE_S))[0]:
            task.result()
