import asyncio
from contextlib import suppress

from bcrew_engine.tasks import cancel


async def test_a_task_that_swallows_its_cancellation_is_cancelled_again():
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await cancel(task)
    assert task.cancelled()
