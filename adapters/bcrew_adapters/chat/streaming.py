"""Streams text into a post by editing it.

Only one edit is in flight at a time, and each carries the newest text. Updates in between are
skipped.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from bcrew_engine.errors import ThreadGone, Unavailable
from bcrew_engine.tasks import set_within

EDIT_INTERVAL_S = 1.2


class StreamingPost:
    def __init__(
        self,
        edit: Callable[[str], Awaitable[None]],
        interval_s: float = EDIT_INTERVAL_S,
        *,
        has_capacity: Callable[[], bool] = lambda: True,
    ) -> None:
        self._edit = edit
        self._interval_s = interval_s
        self._has_room = has_capacity
        self._newest: str | None = None
        self._closed = asyncio.Event()
        self._task = asyncio.create_task(self._edit_until_closed())

    def update(self, text: str) -> None:
        self._newest = text

    async def close(self) -> None:
        """Return once no edit is in flight, so that none can overwrite the final text."""
        self._closed.set()
        await self._task

    async def _edit_until_closed(self) -> None:
        while not await set_within(self._closed, self._interval_s):
            if self._newest and self._has_room():
                text, self._newest = self._newest, None
                # If the failure lasts, the final edit meets it too and handles it.
                with suppress(ThreadGone, Unavailable):
                    await self._edit(text)
