"""Work that outlives the acknowledgement of the envelope that started it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel

logger = logging.getLogger(__name__)

Job = Callable[[], Awaitable[None]]


class Backlog:
    """Runs the jobs of one lane in the order they came, and lanes side by side."""

    def __init__(self) -> None:
        self._lanes: dict[asyncio.Task[bool], str] = {}

    def add(self, lane: str, job: Job) -> asyncio.Task[bool]:
        """The task's result says whether the job succeeded."""
        task = asyncio.create_task(_run(job, after=self.pending(lane)[-1:]))
        self._lanes[task] = lane
        task.add_done_callback(self._lanes.pop)
        return task

    def pending(self, lane: str) -> list[asyncio.Task[bool]]:
        return [task for task, its_lane in self._lanes.items() if its_lane == lane]

    async def close(self, grace_s: float) -> None:
        """Let the jobs finish, and cancel those that have not in `grace_s`."""
        if self._lanes:
            _, late = await asyncio.wait(self._lanes, timeout=grace_s)
            await cancel(*late)


async def _run(job: Job, after: list[asyncio.Task[bool]]) -> bool:
    if after:
        await asyncio.wait(after)
    try:
        await job()
    except BcrewError as error:
        logger.warning("Could not handle input from Slack: %s", error.code)
    except Exception:
        logger.exception("Could not handle input from Slack")
    else:
        return True
    return False
