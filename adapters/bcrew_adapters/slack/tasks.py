"""Runs the handling of Slack's events in the background, each thread's in order."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel

logger = logging.getLogger(__name__)

Job = Callable[[], Awaitable[None]]


class OrderedTasks:
    """Runs jobs in the background. Jobs with the same key run one at a time, in the order added."""

    def __init__(self) -> None:
        self._keys: dict[asyncio.Task[bool], str] = {}

    def add(self, key: str, job: Job) -> asyncio.Task[bool]:
        """Return a task whose result says whether the job succeeded."""
        earlier = [task for task, its_key in self._keys.items() if its_key == key]
        task = asyncio.create_task(_run(job, after=earlier[-1:]))
        self._keys[task] = key
        task.add_done_callback(self._keys.pop)
        return task

    async def close(self, grace_s: float) -> None:
        """Let the jobs finish, and cancel those that have not in `grace_s`."""
        if self._keys:
            _, late = await asyncio.wait(self._keys, timeout=grace_s)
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
