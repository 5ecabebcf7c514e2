"""Who drives a debate next: what a queue must offer, and the plain tasks of a single process."""

import asyncio
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import Protocol

from bcrew_engine.tasks import cancel, set_within

_LONGEST_RETRY_S = 30


class Outcome(Enum):
    """How a driver's shift ended."""

    RESTED = auto()
    HANDED_OVER = auto()
    FAILED = auto()
    """The debate was still ours."""
    FAILED_ANEW = auto()
    """Likewise, but it had got past whatever failed before."""
    CUT_OFF = auto()
    """From the store, so the debate may be another's by now."""
    FENCED = auto()


Shift = Callable[[str], Awaitable[Outcome]]
"""Given a debate's id."""


class Rota(Protocol):
    async def add(self, debate_id: str) -> None:
        """Have a shift run, unless one is running or waiting. May raise `Unavailable`."""

    def start(self) -> None:
        """Take work from the queue, if there is one."""

    async def stop(self, grace_s: float) -> None:
        """Begin no more shifts, and cancel those that have not ended in `grace_s`."""


def retry_s(failures: int) -> int:
    return int(min(2 ** min(failures, 10), _LONGEST_RETRY_S))


class LocalRota:
    def __init__(self, shift: Shift) -> None:
        self._shift = shift
        self._stopping = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._hurry: dict[str, asyncio.Event] = {}

    async def add(self, debate_id: str) -> None:
        if debate_id in self._hurry:
            self._hurry[debate_id].set()
        elif not self._stopping:
            self._hurry[debate_id] = asyncio.Event()
            task = asyncio.create_task(self._work(debate_id))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def start(self) -> None:
        pass

    async def stop(self, grace_s: float) -> None:
        self._stopping = True
        for hurry in self._hurry.values():
            hurry.set()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace_s)
        await cancel(*self._tasks)

    async def _work(self, debate_id: str) -> None:
        hurry, failures = self._hurry[debate_id], 0
        while not self._stopping:
            hurry.clear()
            outcome = await self._shift(debate_id)
            if outcome is Outcome.FAILED_ANEW:
                failures = 0
            elif outcome not in (Outcome.FAILED, Outcome.CUT_OFF):
                break
            await set_within(hurry, retry_s(failures))
            failures += 1
        del self._hurry[debate_id]
