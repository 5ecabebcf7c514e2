"""The checks on every request to the Discord stand-in: the token, rate limits and faults."""

import json
import time
from dataclasses import dataclass

from aiohttp import web

from standins.discord_state import Refusal
from standins.gates import Gates


@dataclass(frozen=True)
class RateLimit:
    calls: int
    per_s: float


@dataclass(frozen=True)
class Lost:
    status: int | None = None
    """The response that is sent instead of the real one. None drops the connection."""


def answer(body, status=200, headers=None):
    if body is None:
        return web.Response(status=204, headers=headers)
    # discord.py reads JSON only if its type has no charset, and takes a 429 without Via for a ban.
    headers = {"Content-Type": "application/json", "Via": "1.1 stand-in"} | (headers or {})
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class HttpLayer:
    def __init__(self, state, rate_limits):
        self.calls = []
        """The name of each handler that was asked for, in order."""
        self.places = set()
        """Every channel and thread that a call has named."""
        self.throttled = 0
        """How many calls were answered with 429."""
        self.faults = {}
        """The faults for each handler's next calls: a `Refusal`, None for a dropped connection, or
        `Lost`, which carries the call out and then loses the response.
        """
        self.gates = Gates()
        self._state = state
        self._rate_limits = rate_limits
        self._windows = {}

    def guard(self, handler):
        async def handle(request):
            self.calls.append(handler.__name__)
            named = request.match_info.get("channel"), request.query.get("thread_id")
            self.places.update(filter(None, named))
            try:
                return await self._handle(handler, request)
            except Refusal as refusal:
                if refusal.violation:
                    self._state.violations.append(f"{handler.__name__}: {refusal.body}")
                return answer(refusal.body, refusal.status)

        return handle

    async def _handle(self, handler, request):
        authorized = request.headers.get("Authorization") == f"Bot {self._state.token}"
        if not authorized and "token" not in request.match_info:
            raise Refusal(401, 0, "401: Unauthorized")
        if faults := self.faults.get(handler.__name__):
            if isinstance(fault := faults.pop(0), Lost):
                await self._carry_out(handler, request)
                fault = fault.status and Refusal(fault.status, 0, "Bad Gateway")
            if fault:
                raise fault
            if request.transport:
                request.transport.abort()
            return web.Response()
        return await self._carry_out(handler, request)

    async def _carry_out(self, handler, request):
        headers, wait_s = self._spend(handler, request)
        if wait_s:
            self.throttled += 1
            return answer({"message": "You are being rate limited.", "retry_after": wait_s}, 429)
        body = await _body(request)
        await self.gates.before(handler.__name__)
        result = await handler(body, **request.match_info, **request.query)
        await self.gates.after(handler.__name__)
        return answer(result, headers=headers)

    def _spend(self, handler, request):
        """The headers of this request's bucket, if it has one, and the wait if that is empty."""
        owner = "webhook" if "webhook" in request.match_info else "channel"
        kind = "reaction" if handler.__name__ == "add_reaction" else owner
        if kind not in self._rate_limits or owner not in request.match_info:
            return None, 0
        limit, now = self._rate_limits[kind], time.monotonic()
        bucket = kind, request.match_info[owner]
        used, ends = self._windows.get(bucket, (0, now))
        if ends <= now:
            used, ends = 0, now + limit.per_s
        self._windows[bucket] = used + 1, ends
        counts = {"Limit": limit.calls, "Remaining": limit.calls - used - 1}
        headers = {f"X-RateLimit-{name}": str(count) for name, count in counts.items()}
        headers["X-RateLimit-Reset-After"] = str(ends - now)
        return headers, ends - now if used >= limit.calls else 0


async def _body(request):
    if request.content_type != "multipart/form-data":
        return await request.json() if request.can_read_body else None
    body, files = {}, []
    async for part in await request.multipart():
        if part.filename:
            files.append((part.filename, bytes(await part.read())))
        else:
            body = await part.json()
    return body | {"files": files}
