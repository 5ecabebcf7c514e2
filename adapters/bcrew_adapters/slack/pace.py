"""Slack's rate limits, which every debate in the process shares.

Posts are counted by channel, and everything else by method.
"""

import asyncio
import time

from aiolimiter import AsyncLimiter

POST = "chat.postMessage"
POST_INTERVAL_S = 1.0
# Slack tolerates short bursts without saying how short. If this is too long, it answers 429.
POST_BURST = 15
# The least that Slack promises for any other method that we call.
CALLS_A_MINUTE = 50


class Limit:
    def __init__(self, calls: int, period_s: float) -> None:
        self._bucket = AsyncLimiter(calls, period_s)
        self._held_until = 0.0

    @property
    def has_room(self) -> bool:
        return self._held_until <= time.monotonic() and self._bucket.has_capacity()

    async def wait(self, *, urgent: bool) -> None:
        """An `urgent` call passes our own queue, but not a hold that Slack asked for."""
        if self._bucket.has_capacity() or not urgent:
            await self._bucket.acquire()
        while (left_s := self._held_until - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left_s)

    def hold(self, seconds: float) -> None:
        self._held_until = max(self._held_until, time.monotonic() + seconds)


class Pace:
    def __init__(self) -> None:
        self._limits: dict[str, Limit] = {}

    def limit(self, method: str, channel: str = "") -> Limit:
        if method == POST:
            key, rate = channel, (POST_BURST, POST_BURST * POST_INTERVAL_S)
        else:
            key, rate = method, (CALLS_A_MINUTE, 60)
        if key not in self._limits:
            self._limits[key] = Limit(*rate)
        return self._limits[key]
