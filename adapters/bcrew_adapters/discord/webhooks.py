"""One webhook for each channel, shared by all agents: only a webhook can post under any name.

Tokens stay in this process's memory. Any other process finds the same webhook by asking Discord.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable
from typing import TypeVar

import aiohttp
import discord

from bcrew_adapters.discord.failures import Code
from bcrew_adapters.discord.refusals import Refusals

_NAME = "Brainstorm Crew"
_REFUSALS = {Code.MISSING_ACCESS, Code.MISSING_PERMISSIONS, Code.TOO_MANY_WEBHOOKS}

T = TypeVar("T")


async def to_the_end(call: Awaitable[T]) -> T:
    """Let a webhook's call finish even if its caller is cancelled.

    Cancelled while it waits out a rate limit, discord.py never releases the webhook's lock, and
    every debate in the channel hangs behind it.
    """
    task = asyncio.ensure_future(call)
    # asyncio would log an error that nobody collects, and with it the webhook's address.
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    await asyncio.wait([task])
    return task.result()


class UnclearPost(aiohttp.ClientError):
    """A webhook's post failed in a way that may have left it in the thread."""


def no_second_post() -> aiohttp.TraceConfig:
    """discord.py resends after a 5xx or a reset, and a webhook has no nonce to make that safe.

    It has no switch for this, but lets an error of another type through.
    """

    async def answered(_: object, __: object, call: aiohttp.TraceRequestEndParams) -> None:
        if call.response.status >= 500 and call.method == "POST" and "thread_id" in call.url.query:
            call.response.close()
            raise UnclearPost

    async def failed(_: object, __: object, call: aiohttp.TraceRequestExceptionParams) -> None:
        broke = isinstance(call.exception, OSError)
        if broke and call.method == "POST" and "thread_id" in call.url.query:
            raise UnclearPost from None

    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(answered)
    trace.on_request_exception.append(failed)
    return trace


class Webhooks:
    def __init__(self, client: discord.Client) -> None:
        self._client = client
        self._known: dict[int, dict[int, discord.Webhook]] = {}
        self._refusals = Refusals()
        self._locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def for_channel(self, channel: int) -> discord.Webhook | None:
        """Ours, made if need be; None if the channel allows us none."""
        async with self._locks[channel]:
            if not self._known.get(channel):
                await self._load(channel, create=True)
            # Replicas may each have made one; all come to prefer the oldest.
            hooks = self._known.get(channel)
            return hooks[min(hooks)] if hooks else None

    async def find(self, channel: int, webhook: int) -> discord.Webhook | None:
        async with self._locks[channel]:
            if webhook not in self._known.get(channel, {}):
                await self._load(channel, create=False)
            return self._known.get(channel, {}).get(webhook)

    def forget(self, channel: int, webhook: int) -> None:
        self._known.get(channel, {}).pop(webhook, None)

    async def _load(self, channel: int, *, create: bool) -> None:
        if channel in self._refusals:
            return
        try:
            self._known[channel] = await self._fetch(channel, create=create)
        except discord.HTTPException as error:
            if error.code not in _REFUSALS:
                raise
            self._refusals.add(channel)

    async def _fetch(self, channel: int, *, create: bool) -> dict[int, discord.Webhook]:
        http, us = self._client.http, str(self._client.application_id)
        ours = [h for h in await http.channel_webhooks(channel) if h.get("application_id") == us]
        if create and not ours:
            ours = [await http.create_webhook(channel, name=_NAME)]
        # Without `client`, a webhook would ignore the client's rule that nothing pings.
        hooks = [
            discord.Webhook.partial(int(h["id"]), h["token"], client=self._client) for h in ours
        ]
        return {hook.id: hook for hook in hooks}
