"""A loopback stand-in for Chat Completions, Responses and Messages, as strict as the real ones.

async with ModelServer(lambda request: bid(60) if request.is_bid else "Try it.") as server:
    ...  # point OPENAI_BASE_URL at server.openai_url
"""

import asyncio
import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from aiohttp import web

from standins.models_events import FORMATS
from standins.models_rules import broken_rule
from standins.models_search import Searched


@dataclass
class Request:
    api: Literal["openai", "responses", "anthropic"]
    body: dict
    headers: Mapping[str, str]
    status: int | None = None
    """What it was answered with."""
    abandoned: bool = False
    """Whether the client hung up before the reply was over."""
    over: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def model(self):
        return self.body["model"]

    @property
    def key(self):
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        return self.headers.get("X-Api-Key", bearer)

    @property
    def system(self):
        own = self.body.get("system") or self.body.get("instructions", "")
        return _text(own) + self._said_by("system")

    @property
    def text(self):
        return f"{self.system}\n\n{self._said_by('user')}"

    @property
    def is_bid(self):
        # By its words, since a bid may come without a schema.
        return "Give your bid as JSON" in self.text

    @property
    def schema(self):
        asked = self.body.get("response_format", {}).get("json_schema")
        return (asked or self.body.get("output_config", {}).get("format", {})).get("schema")

    @property
    def is_form(self):
        return "Reply with one JSON object and nothing else" in self.text

    @property
    def searches_allowed(self):
        """0 unless it offers the web search tool."""
        tools = self.body.get("tools")
        if not tools or self.body.get("tool_choice") == {"type": "none"}:
            return 0
        return self.body.get("max_tool_calls") or tools[0]["max_uses"]

    @property
    def tokens(self):
        return len(self.text.encode()) // 4

    def _said_by(self, role):
        messages = self.body["input" if self.api == "responses" else "messages"]
        return "".join(_text(m["content"]) for m in messages if m["role"] == role)


@dataclass(frozen=True)
class Refusal:
    """An error, in the shape of whichever API was called."""

    status: int
    message: str = "Refused."
    type: str | None = None
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    text: str | list[str] = ""
    """A string is streamed a word at a time; a list gives the chunks."""
    first_token_delay_s: float = 0
    chunk_delay_s: float = 0
    reasoning: str = ""
    finish: str = "stop"
    """`stop` and `length` are put in each API's words; anything else is sent as it is."""
    cut: Literal["close", "drop", "stall", "garble"] | Refusal | None = None
    """In place of the finish: end cleanly, lose the connection, only ping, or send an error."""
    hold: asyncio.Event | None = None
    """After the text, wait for this before finishing."""
    usage: bool = True
    cached_tokens: int = 0

    @property
    def chunks(self):
        return re.findall(r"\s*\S+|\s+", self.text) if isinstance(self.text, str) else self.text


@dataclass(frozen=True)
class Raw:
    """A body sent as it is."""

    body: str
    status: int = 200
    content_type: str = "text/html"

    @classmethod
    def json(cls, body, status=200):
        return cls(json.dumps(body), status, "application/json")


def bid(score, point="", move="build"):
    return json.dumps({"point": point, "move": move, "score": score}, ensure_ascii=False)


class ModelServer:
    def __init__(self, script, *, key=None, context_tokens=None, unknown_fields=()):
        """`script(request)`, sync or async, gives text, a `Reply`, `Searched`, `Refusal` or `Raw`.

        It is not asked about a request with a key other than `key`, a prompt of more than
        `context_tokens`, one of `unknown_fields`, or anything that the real API would refuse.
        """
        self.script = script
        self.key = key
        self.context_tokens = context_tokens
        self.unknown_fields = unknown_fields
        self.requests: list[Request] = []
        self._crashes = []

    async def __aenter__(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/v1/{path:chat/completions|responses|messages}", self._handle)
        self._runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.anthropic_url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.openai_url = f"{self.anthropic_url}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        # A script that crashed would otherwise pass for a server that answered 500.
        if self._crashes:
            raise self._crashes[0]

    async def _handle(self, http):
        api = {"messages": "anthropic", "responses": "responses"}.get(
            http.match_info["path"], "openai"
        )
        request = Request(api, await http.json(), http.headers)
        self.requests.append(request)
        try:
            return await _respond(http, request, self._refusal(request) or await self._ask(request))
        except (asyncio.CancelledError, ConnectionError):
            request.abandoned = True
            raise asyncio.CancelledError from None
        except Exception as crash:
            self._crashes.append(crash)
            raise
        finally:
            request.over.set()

    async def _ask(self, request):
        answer = self.script(request)
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, Searched):
            return Raw.json(answer.body(request))
        return Reply(answer) if isinstance(answer, str) else answer

    def _refusal(self, request):
        if not request.key or self.key not in (None, request.key):
            return Refusal(401, f"Incorrect API key provided: {request.key}")
        if complaint := broken_rule(request.api, request.body, self.unknown_fields):
            return Refusal(400, complaint)
        if self.context_tokens and request.tokens > self.context_tokens:
            if request.api == "anthropic":
                return Refusal(400, f"prompt is too long: {request.tokens} tokens")
            return Refusal(400, "Too many tokens.", code="context_length_exceeded")
        return None


async def _respond(http, request, answer):
    request.status = 200 if isinstance(answer, Reply) else answer.status
    if isinstance(answer, Raw):
        return web.Response(
            text=answer.body, status=answer.status, content_type=answer.content_type
        )
    if isinstance(answer, Refusal):
        body = FORMATS[request.api].error(answer)
        return web.json_response(body, status=answer.status, headers=answer.headers)
    assert request.body.get("stream"), "Script a `Raw` answer for a request that is not streamed."
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http)
    async for event in _events(FORMATS[request.api](request, answer), answer):
        await response.write(event.encode())
    if answer.cut == "drop":
        http.transport.close()
    return response


async def _events(events, reply):
    await asyncio.sleep(reply.first_token_delay_s)
    yield events.start()
    for index, chunk in enumerate(reply.chunks):
        await asyncio.sleep(reply.chunk_delay_s if index else 0)
        yield events.text(chunk)
    if reply.hold:
        await reply.hold.wait()
    while reply.cut == "stall":
        yield events.ping()
        await asyncio.sleep(0.02)
    if reply.cut == "garble":
        yield "event: content_block_delta\ndata: {not json\n\n"
    elif isinstance(reply.cut, Refusal):
        yield events.failure(reply.cut)
    elif reply.cut is None:
        yield events.finish()


def _text(content):
    return content if isinstance(content, str) else "".join(it.get("text", "") for it in content)
