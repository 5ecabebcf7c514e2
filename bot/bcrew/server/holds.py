"""Holds a place in the store for as long as slow work takes, such as reading a file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

from bcrew_engine.errors import Unavailable
from bcrew_engine.ports import Store
from bcrew_engine.tasks import cancel

_POLL_S = 0.2


@asynccontextmanager
async def holding(store: Store, name: str, seconds: float, most: int = 0) -> AsyncIterator[None]:
    """Wait for one of the `most` places. If this process dies, it is free after `seconds`."""
    holder = uuid4().hex

    async def renew() -> None:
        while True:
            await asyncio.sleep(seconds / 4)
            with suppress(Unavailable):
                await store.hold(name, holder, seconds, most)

    while not await store.hold(name, holder, seconds, most):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_S)
    renewing = asyncio.create_task(renew())
    try:
        yield
    finally:
        await cancel(renewing)
        with suppress(Unavailable):
            await store.release(name, holder)
