"""The rate budget of each parent channel, which its threads share because they share a webhook.

discord.py keeps to the limits that Discord announces, by queueing every call and dropping none. So
frames get only what cannot hold up a finished text, which never waits here for another's frames.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiolimiter import AsyncLimiter

# Calls and seconds. A leaky bucket can pass twice its size in its period, so the first two are
# under half of a webhook's 5 in 2 s and of a bot's 50 in 1 s.
_CHANNEL_RATE = (2, 2)
_BOT_RATE = (20, 1)
# No header announces this one.
_WEBHOOK_POST_RATE = (30, 60)


class Traffic:
    def __init__(self) -> None:
        self._bot = AsyncLimiter(*_BOT_RATE)
        self._channels = defaultdict[str, AsyncLimiter](lambda: AsyncLimiter(*_CHANNEL_RATE))
        self._posts = defaultdict[str, AsyncLimiter](lambda: AsyncLimiter(*_WEBHOOK_POST_RATE))
        self._under_way = Counter[str]()

    def has_room(self, channel: str) -> bool:
        spare = self._channels[channel].has_capacity() and self._bot.has_capacity()
        return spare and not self._under_way[channel]

    @asynccontextmanager
    async def call(self, channel: str) -> AsyncIterator[None]:
        for limiter in (self._channels[channel], self._bot):
            if limiter.has_capacity():
                await limiter.acquire()
        self._under_way[channel] += 1
        try:
            yield
        finally:
            self._under_way[channel] -= 1

    async def wait_for_webhook_post(self, channel: str) -> None:
        await self._posts[channel].acquire()
