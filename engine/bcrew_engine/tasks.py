"""Waiting for a limited time, and stopping background work for certain."""

import asyncio
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_INSIST_AFTER_S = 0.5


async def cancel(*tasks: asyncio.Future[Any]) -> None:
    """Return once all have ended, whatever they ended with.

    Before Python 3.12, `asyncio.wait_for` swallows a cancellation that arrives just as its work
    completes, and client libraries use it. So the request is repeated.
    """
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=_INSIST_AFTER_S)
    for task in tasks:
        if not task.cancelled():
            task.exception()  # Marks it as seen.


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. The first error stops the rest and is raised as it is, not in a group."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await cancel(*tasks)


async def set_within(event: asyncio.Event, seconds: float) -> bool:
    """Wait for `event`, but no longer than `seconds`."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
