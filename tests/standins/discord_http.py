"""What every request to the Discord stand-in passes: the token, rate limits and planned faults."""

import json
import time
from dataclasses import dataclass

from aiohttp import web

from standins.discord_world import Refusal


@dataclass(frozen=True)
class RateLimit:
    calls: int
    per_s: float


def answer(body, status=200, headers=None):
    if body is None:
        return web.Response(status=204, headers=headers)
    # discord.py reads JSON only if its type has no charset, and takes a 429 without Via for a ban.
    headers = {"Content-Type": "application/json", "Via": "1.1 stand-in"} | (headers or {})
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class Front:
    def __init__(self, world, rate_limits):
        self.calls = []
        """The name of each handler that was asked for, in order."""
        self.faults = {}
        """By handler name, what its next calls meet: a `Refusal`, or None for a dropped line."""
        self._world = world
        self._rate_limits = rate_limits
        self._windows = {}

    def guard(self, handler):
        async def handle(request):
            self.calls.append(handler.__name__)
            try:
                return await self._handle(handler, request)
            except Refusal as refusal:
                if refusal.violation:
                    self._world.violations.append(f"{handler.__name__}: {refusal.body}")
                return answer(refusal.body, refusal.status)

        return handle

    async def _handle(self, handler, request):
        authorized = request.headers.get("Authorization") == f"Bot {self._world.token}"
        if not authorized and "token" not in request.match_info:
            raise Refusal(401, 0, "401: Unauthorized")
        if faults := self.faults.get(handler.__name__):
            if refusal := faults.pop(0):
                raise refusal
            request.transport.abort()
            return web.Response()
        left, wait_s = self._spend(request)
        if left is not None and left < 0:
            return answer({"message": "You are being rate limited.", "retry_after": wait_s}, 429)
        body = await request.json() if request.can_read_body else None
        result = await handler(body, **request.match_info, **request.query)
        headers = {"X-RateLimit-Remaining": str(left), "X-RateLimit-Reset-After": str(wait_s)}
        return answer(result, headers=None if left is None else headers)

    def _spend(self, request):
        """The calls left in this request's bucket and the time until it refills, if it has one."""
        kind = "webhook" if "webhook" in request.match_info else "channel"
        if kind not in self._rate_limits or kind not in request.match_info:
            return None, 0
        limit, bucket, now = self._rate_limits[kind], request.match_info[kind], time.monotonic()
        used, ends = self._windows.get(bucket, (0, now))
        if ends <= now:
            used, ends = 0, now + limit.per_s
        self._windows[bucket] = used + 1, ends
        return limit.calls - used - 1, ends - now
