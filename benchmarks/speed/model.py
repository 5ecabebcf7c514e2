"""The loopback model that both sides talk to. It keeps a record of every call."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import web

from benchmarks.speed.cache import Lookup, PrefixCache, schema_text
from benchmarks.speed.replies import BYTES_PER_TOKEN, Kind, Replies, kind_of
from standins.models import Reply, Request
from standins.models_events import FORMATS


@dataclass(frozen=True)
class Speed:
    first_token_s: float
    token_s: float


HOSTED = Speed(0.4, 1 / 80)
FAST = Speed(0.08, 1 / 400)
"""Five times as fast. Unlike an instant model, it keeps the order in which calls overlap."""
INSTANT = Speed(0, 0)


@dataclass(frozen=True)
class Call:
    kind: Kind
    model: str
    prompt: str
    reply: str
    input: Lookup
    schema_tokens: int = 0
    """The part of the input that is the JSON schema."""

    @property
    def output_tokens(self) -> int:
        return _tokens(self.reply)


class _CountedRequest(Request):
    tokens = 0


@dataclass
class Model:
    speed: Speed
    url: str = ""
    calls: list[Call] = field(default_factory=list)
    _replies: Replies = field(default_factory=Replies)
    _cache: PrefixCache = field(default_factory=PrefixCache)

    def replies(self, kind: Kind) -> list[str]:
        return [call.reply for call in self.calls if call.kind == kind]

    async def answer(self, http: web.Request) -> web.StreamResponse:
        first_at = time.monotonic() + self.speed.first_token_s
        api = "anthropic" if http.path.endswith("messages") else "openai"
        request = _CountedRequest(api, await http.json(), http.headers)
        kind, lookup = kind_of(request), self._cache.look_up(request)
        reply, schema_tokens = self._replies.answer(kind, request), _tokens(schema_text(request))
        call = Call(kind, request.model, request.text, reply, lookup, schema_tokens)
        self.calls.append(call)
        request.tokens = lookup.tokens
        await asyncio.sleep(first_at - time.monotonic())
        self._cache.store(lookup)
        if request.body.get("stream"):
            return await self._stream(http, request, call, first_at)
        await asyncio.sleep((call.output_tokens - 1) * self.speed.token_s)
        return web.json_response(_completion(call))

    async def _stream(
        self, http: web.Request, request: Request, call: Call, first_at: float
    ) -> web.StreamResponse:
        """Send one event per token. After a delay, catch up, as a remote server would."""
        starts = range(0, len(call.reply), BYTES_PER_TOKEN)
        tokens = [call.reply[at : at + BYTES_PER_TOKEN] for at in starts]
        encoder = FORMATS[request.api](request, Reply(tokens, cached_tokens=call.input.read))
        events = [encoder.text(token) for token in tokens]
        events[0] = encoder.start() + events[0]
        events[-1] += encoder.finish()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        sent, token_s = 0, self.speed.token_s
        with suppress(ConnectionError):
            await response.prepare(http)
            while sent < len(events):
                await asyncio.sleep(first_at + sent * token_s - time.monotonic())
                due = int((time.monotonic() - first_at) / token_s) + 1 if token_s else len(events)
                await response.write("".join(events[sent:due]).encode())
                sent = max(sent, due)
        return response


@asynccontextmanager
async def serving(speed: Speed) -> AsyncIterator[Model]:
    model, app = Model(speed), web.Application(client_max_size=2**24)
    app.router.add_post("/v1/{path:chat/completions|messages}", model.answer)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2_048).start()
        model.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield model
    finally:
        await runner.cleanup()


def _tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / BYTES_PER_TOKEN)


def _completion(call: Call) -> dict[str, object]:
    message = {"role": "assistant", "content": call.reply}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": call.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": call.input.tokens,
            "completion_tokens": call.output_tokens,
            "total_tokens": call.input.tokens + call.output_tokens,
        },
    }
