"""The queue of debates that have work to do, and its implementation for a single process.

`docket.py` has the implementation that several replicas share.
"""

import asyncio
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import Protocol

from bcrew_adapters.background import BackgroundTasks
from bcrew_engine.tasks import set_within

MAX_BACKOFF_S = 30


class RunOutcome(Enum):
    """How one run of a debate ended. It tells the queue whether to run the debate again."""

    IDLE = auto()
    """The debate has nothing left to do."""
    HANDED_OVER = auto()
    """The run stopped between turns, so that any replica can continue."""
    FAILED = auto()
    """The run failed, and no other process has claimed the debate."""
    FAILED_AFTER_PROGRESS = auto()
    """Like `FAILED`, but the run got further than the last one, so the backoff starts again."""
    STORE_LOST = auto()
    """The store could not be reached, so another process may have claimed the debate."""
    FENCED = auto()
    """Another process claimed the debate, or it was deleted."""


RunDebate = Callable[[str], Awaitable[RunOutcome]]
"""Runs the debate with the given id once."""


class DebateQueue(Protocol):
    async def add(self, debate_id: str) -> None:
        """Queue a run, unless one is already running or queued. May raise `Unavailable`."""

    async def problem(self) -> str:
        """In a few words, why queued debates are not being run. Empty if they are."""

    def start(self) -> None:
        """Start taking debates from the queue."""

    async def stop(self, grace_s: float) -> None:
        """Start no more runs, and cancel those that have not ended after `grace_s`."""


def backoff_s(failures: int) -> int:
    return int(min(2 ** min(failures, 10), MAX_BACKOFF_S))


class LocalQueue:
    """Runs each debate in an asyncio task, as soon as it is added."""

    def __init__(self, run_debate: RunDebate) -> None:
        self._run_debate = run_debate
        self._stopping = False
        self._tasks = BackgroundTasks()
        self._skip_backoff: dict[str, asyncio.Event] = {}

    async def add(self, debate_id: str) -> None:
        if debate_id in self._skip_backoff:
            self._skip_backoff[debate_id].set()
        elif not self._stopping:
            self._skip_backoff[debate_id] = asyncio.Event()
            self._tasks.run(self._work(debate_id))

    async def problem(self) -> str:
        return ""

    def start(self) -> None:
        pass

    async def stop(self, grace_s: float) -> None:
        self._stopping = True
        for skip_backoff in self._skip_backoff.values():
            skip_backoff.set()
        await self._tasks.aclose(grace_s)

    async def _work(self, debate_id: str) -> None:
        skip_backoff, failures = self._skip_backoff[debate_id], 0
        while not self._stopping:
            skip_backoff.clear()
            outcome = await self._run_debate(debate_id)
            if outcome is RunOutcome.FAILED_AFTER_PROGRESS:
                failures = 0
            elif outcome not in (RunOutcome.FAILED, RunOutcome.STORE_LOST):
                break
            await set_within(skip_backoff, backoff_s(failures))
            failures += 1
        del self._skip_backoff[debate_id]
