"""The `LLM` port for a model behind an HTTP API: time limits, metering and checking the reply."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from bcrew_adapters.llm.capabilities import Attempt, Capabilities
from bcrew_adapters.llm.catalog import Access, ModelRef, split_model
from bcrew_adapters.llm.errors import RequestError, names_images
from bcrew_adapters.llm.servers import Connection
from bcrew_engine.errors import InvalidReply, ModelError
from bcrew_engine.llm import M, Meter, Profile, Request
from bcrew_engine.structured import JsonSchema, json_schema, parse_reply
from bcrew_engine.text import estimate_tokens
from bcrew_engine.types import Usage

if TYPE_CHECKING:
    from bcrew_adapters.llm.client import Client

# Below this, the rules of a speech leave no room for the debate.
_LEAST_CONTEXT_TOKENS = 800
# Some servers ignore the output limit. A reply is given up at about four times that length.
_RUNAWAY_CHARS_PER_TOKEN = 16
# A reply that we chose not to stream shows no progress, so it also gets the time to be written.
_SLOWEST_TOKENS_PER_S = 25
_COMPLETE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
_CUT_OFF = ("length", "max_tokens")


class RemoteLLM:
    def __init__(
        self, ref: ModelRef, connection: Connection, *, profile: Profile, timeout_s: float
    ) -> None:
        self.name = str(ref)
        self.profile = profile
        self._connection = connection
        self._timeout_s = timeout_s
        self._capabilities = Capabilities(ref, official=connection.official)

    async def prepare(self) -> None:
        await self._open()

    async def stream(self, request: Request, meter: Meter) -> AsyncGenerator[str]:
        # The call runs in a task of its own, so that a slow reader is not taken for a silent model.
        arrived: asyncio.Queue[str] = asyncio.Queue()
        call = asyncio.create_task(self._call(request, None, meter, arrived.put_nowait))
        call.add_done_callback(lambda _: arrived.put_nowait(""))
        try:
            while not (call.done() and arrived.empty()):
                text = await arrived.get()
                while not arrived.empty():
                    text += arrived.get_nowait()
                if text:
                    yield text
            await call
        finally:
            call.cancel()
            await asyncio.gather(call, return_exceptions=True)

    async def parse(self, request: Request, schema: type[M], meter: Meter) -> M:
        text = await self._call(request, json_schema(schema), meter, None)
        try:
            return parse_reply(text, schema)
        except InvalidReply as error:
            raise self._error(RequestError("invalid", str(error))) from None

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _open(self) -> "Client":
        try:
            return await self._connection.open()
        except RequestError as error:
            raise self._error(error) from None

    async def _call(
        self,
        request: Request,
        schema: JsonSchema | None,
        meter: Meter,
        on_text: Callable[[str], None] | None,
    ) -> str:
        """Send the request, then plainer forms of it while an optional feature is refused."""
        client = await self._open()
        attempt = self._capabilities.first_attempt(request, schema, crowded=client.crowded)
        while True:
            reply, context_tokens = Reply(attempt, on_text), self.profile.context_tokens
            try:
                await self._send(attempt, reply, meter)
                return reply.text
            except RequestError as error:
                if request.image_count and names_images(error):
                    error.cause = "cannot_see"
                elif plainer := self._capabilities.next_attempt(attempt, error):
                    attempt = plainer
                    continue
                elif request.image_count and error.cause == "refused" and error.status != 403:
                    error.cause = "cannot_see"
                if error.cause == "overflow":
                    shrunk = self._shrink(min(context_tokens, request.input_tokens))
                    if shrunk and on_text and reply.text:
                        # Only the engine can take back what was shown. Its next try will fit.
                        error.cause = "invalid"
                raise self._error(error) from None

    async def _send(self, attempt: Attempt, reply: "Reply", meter: Meter) -> None:
        client = await self._connection.open()
        await meter.reserve(attempt.request.input_tokens + attempt.output_tokens)
        charged = True
        try:
            await self._receive(client, attempt, reply)
        except RequestError as error:
            # A request that met silence may well be running. One that was rejected costs nothing.
            charged = reply.begun or error.cause == "timeout"
            # After the finish reason, only the token counts can be lost.
            if not (reply.finished and error.cause in ("timeout", "unreachable")):
                raise
        finally:
            if reply.begun:
                self._capabilities.note_accepted(attempt)
            self._capabilities.always_thinks |= reply.shows_thinking
            if charged:
                meter(reply.usage(self.name))
        reply.check()

    async def _receive(self, client: "Client", attempt: Attempt, reply: "Reply") -> None:
        """Only text or thinking ends a silence. Keep-alives do not."""
        now = asyncio.get_running_loop().time

        def restart_timer() -> None:
            # Not for every token, since setting a timer is costly in a busy process.
            deadline = now() + self._timeout_s
            if deadline - (silence.when() or 0) > self._timeout_s / 100:
                silence.reschedule(deadline)

        writing_s = attempt.output_tokens / _SLOWEST_TOKENS_PER_S if attempt.prefers_whole else 0
        try:
            async with asyncio.timeout(self._timeout_s + writing_s) as silence:
                reply.on_progress = restart_timer
                await client.send(attempt, reply)
        except TimeoutError:
            raise RequestError("timeout") from None

    def _shrink(self, overflowed_tokens: int) -> bool:
        if overflowed_tokens <= _LEAST_CONTEXT_TOKENS:
            return False
        smaller = max(_LEAST_CONTEXT_TOKENS, overflowed_tokens * 2 // 3)
        self.profile = replace(
            self.profile, context_tokens=min(self.profile.context_tokens, smaller)
        )
        return True

    def _error(self, error: RequestError) -> ModelError:
        fault = self._connection.fault(error, self.name)
        if fault.cause == "timeout":
            fault = fault.model_copy(update={"waited_s": self._timeout_s})
        return ModelError(fault, retry_after_s=error.retry_after_s)


def compatible_llm(
    name: str,
    base_url: str,
    api_key: str,
    *,
    profile: Profile,
    timeout_s: float,
    extra_body: Mapping[str, object] | None = None,
) -> RemoteLLM:
    """A model on our own Chat Completions server, reached with no proxy and no vendor's headers.

    `name` is as `local:model`, `base_url` ends in `/v1`, and `extra_body` joins every request.
    """
    ref = ModelRef(*split_model(name))
    connection = Connection(ref.provider, Access(api_key, base_url), extra_body=extra_body)
    return RemoteLLM(ref, connection, profile=profile, timeout_s=timeout_s)


class Delta(NamedTuple):
    """One event of a stream. The counts are running totals, and 0 where the event has none."""

    text: str = ""
    thinking: str = ""
    finish: str | None = None
    """The server's own word for why it stopped."""
    input_tokens: int = 0
    """All of them, the cached ones included."""
    cached_tokens: int = 0
    output_tokens: int = 0


class Reply:
    """One reply as it adds up: whether it is complete, and what it cost."""

    def __init__(self, attempt: Attempt, on_text: Callable[[str], None] | None) -> None:
        self.text = ""
        self.begun = False
        self.on_progress: Callable[[], None] = lambda: None
        self._attempt = attempt
        self._on_text = on_text
        self._longest = attempt.output_tokens * _RUNAWAY_CHARS_PER_TOKEN
        self._thinking = self._finish = ""
        self._input_tokens = self._cached_tokens = self._output_tokens = 0

    def add(self, delta: Delta) -> None:
        self.begun = True
        # The first reason counts: the end of the stream adds "stop" for servers that give none.
        self._finish = self._finish or (delta.finish or "").lower()
        if delta.input_tokens or delta.output_tokens:
            self._input_tokens = max(self._input_tokens, int(delta.input_tokens))
            self._cached_tokens = max(self._cached_tokens, int(delta.cached_tokens))
            self._output_tokens = max(self._output_tokens, int(delta.output_tokens))
        if not (delta.text or delta.thinking):
            return
        text = _encodable(delta.text)
        self.text += text
        self._thinking += delta.thinking and _encodable(delta.thinking)
        if len(self.text) + len(self._thinking) > self._longest:
            raise RequestError("invalid", "the reply ran past its length limit")
        self.on_progress()
        if text and self._on_text:
            self._on_text(text)

    @property
    def finished(self) -> bool:
        return bool(self._finish)

    @property
    def shows_thinking(self) -> bool:
        """Hidden thinking shows too: the output limit is reached with little text."""
        if self._thinking or self.text.lstrip().startswith("<think"):
            return True
        cut_off = self._finish in _CUT_OFF
        return cut_off and estimate_tokens(self.text) < self._attempt.output_tokens // 2

    def check(self) -> None:
        """Raise `RequestError` unless the reply is complete. A stream may be cut silently."""
        if self._finish == "refusal":
            raise RequestError("filtered", "the model declined to answer")
        if self._finish == "content_filter":
            raise RequestError("filtered")
        if self._finish == "model_context_window_exceeded":
            raise RequestError("overflow", "the reply did not fit in the model's context")
        if self._finish in _CUT_OFF:
            raise RequestError("invalid", "the reply was cut off at its length limit")
        if self._finish not in _COMPLETE:
            reason = self._finish or "no reason given"
            raise RequestError("invalid", f"the reply ended early ({reason})")
        if not self.text.strip():
            raise RequestError("invalid", "the reply was empty")

    def usage(self, model: str) -> Usage:
        counted = self.finished and self._input_tokens > 0 and self._output_tokens > 0
        guess = max(self._output_tokens, estimate_tokens(self.text + self._thinking))
        return Usage(
            model=model,
            input_tokens=self._input_tokens or self._attempt.request.input_tokens,
            output_tokens=self._output_tokens if counted else guess,
            cached_tokens=self._cached_tokens,
            estimated=not counted,
        )


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which nothing after us could count or store."""
    return text.encode(errors="ignore").decode()
