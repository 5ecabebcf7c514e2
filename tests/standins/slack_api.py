"""The checks on every Web API call: tokens, rate limits, and the faults that a test asks for."""

import math
import time
from collections import defaultdict

from aiohttp import web

from standins.gates import Gates
from standins.slack_workspace import ApiError, Workspace

BOT_TOKEN, APP_TOKEN = "xoxb-stand-in-bot", "xapp-stand-in-app"
# Calls, and the seconds in which they are allowed.
RATES = {"chat.postMessage": (3, 3), "users.info": (100, 60)}
DEFAULT_RATE = (50, 60)


class WebApi:
    def __init__(self, workspace: Workspace, *, rate_limits: bool) -> None:
        self.workspace = workspace
        self.bot_token, self.app_token = BOT_TOKEN, APP_TOKEN
        self.calls: list[str] = []
        self.places: set[str] = set()
        """Every channel that a call has named."""
        self.faults: dict[str, list[str | int]] = defaultdict(list)
        """How the next calls of a method fail: an error code, an HTTP status, or `"lost"`."""
        self.gates = Gates()
        self.retry_after_s = 0
        """The Retry-After of a 429 from `faults`."""
        self.socket_url = ""
        self.tells_scopes = True
        self.rate_limits = rate_limits
        self.rates = dict(RATES)
        self.downloads = 0
        self._hosted: list[bytes] = []
        self._call_times: dict[tuple, list[float]] = defaultdict(list)

    async def _serve_upload(self, request: web.Request) -> web.Response:
        self.workspace.uploads[request.match_info["file"]].content = await request.read()
        return web.Response(text="OK")

    async def _serve_file(self, request: web.Request) -> web.Response:
        self.downloads += 1
        signed_in = request.headers.get("Authorization") == f"Bearer {self.bot_token}"
        if not signed_in or "files:read" not in self.workspace.scopes:
            return web.Response(text="<h1>Sign in to Bakery</h1>", content_type="text/html")
        return web.Response(body=self._hosted[int(request.match_info["file"])])

    async def _serve_api(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        as_json = request.content_type == "application/json"
        args = {**request.query, **(await request.json() if as_json else await request.post())}
        self.calls.append(method)
        self.places.update(args[it] for it in ("channel", "channel_id") if it in args)
        fault = self.faults[method].pop(0) if self.faults[method] else None
        if (wait_s := self._wait_s(method, args)) or fault == 429:
            body = {"ok": False, "error": "ratelimited"}
            return web.json_response(
                body, status=429, headers={"Retry-After": str(wait_s or self.retry_after_s)}
            )
        if isinstance(fault, int):
            return web.Response(status=fault, text="<h1>Oops</h1>", content_type="text/html")
        if fault not in {None, "lost"}:
            return web.json_response({"ok": False, "error": fault})
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        await self.gates.before(method)
        answer = self._answer(method, args, token)
        await self.gates.after(method)
        if fault == "lost" and request.transport:
            request.transport.abort()
        scopes = self.workspace.scopes if token == self.bot_token else ["connections:write"]
        headers = {"x-oauth-scopes": ",".join(scopes)} if self.tells_scopes else {}
        return web.json_response(answer, headers=headers)

    def _answer(self, method: str, args: dict, token: str) -> dict:
        opens_socket = method == "apps.connections.open"
        if token != (self.app_token if opens_socket else self.bot_token):
            known = token in {self.app_token, self.bot_token}
            return {"ok": False, "error": "not_allowed_token_type" if known else "invalid_auth"}
        if opens_socket:
            return {"ok": True, "url": self.socket_url}
        try:
            return {"ok": True, **self.workspace.call(method, args)}
        except ApiError as refusal:
            return {"ok": False, "error": str(refusal), **refusal.details}

    def _wait_s(self, method: str, args: dict) -> int:
        if not self.rate_limits:
            return 0
        allowed, window_s = self.rates.get(method, DEFAULT_RATE)
        times = self._call_times[method, args["channel"] if method == "chat.postMessage" else None]
        now = time.monotonic()
        if len(times) >= allowed and times[-allowed] + window_s > now:
            return math.ceil(times[-allowed] + window_s - now)
        times.append(now)
        return 0
