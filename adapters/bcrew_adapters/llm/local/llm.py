"""The `LLM` port for a model on this machine: llama.cpp's server, called by the OpenAI adapter."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager

from pydantic import BaseModel

from bcrew_adapters.llm.local.catalog import candidates
from bcrew_adapters.llm.local.machine import this_machine
from bcrew_adapters.llm.local.process import DIED, RunningServer, start_server
from bcrew_adapters.llm.remote import compatible_llm
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import LLM, M, Meter, Profile, Request
from bcrew_engine.structured import json_schema
from bcrew_engine.types import Fault

_COMPACT_CONTEXT_TOKENS = 2_000
_FULL_CONTEXT_TOKENS = 4_000
_MIN_CONTEXT_TOKENS = 400
_MIN_WINDOW_TOKENS = 4_096
_TIMEOUT_S = 120
_SLOWEST_READING_TOKENS_PER_S = 2

_TEXT_SAMPLING = {
    "temperature": 0.7,
    "min_p": 0.05,
    # The DRY sampler penalises a token that would extend a copy of any earlier passage.
    "dry_multiplier": 0.8,
    "dry_allowed_length": 3,
    "dry_penalty_last_n": _MIN_WINDOW_TOKENS,
    # These are never penalised. A figure must be repeated exactly.
    "dry_sequence_breakers": ["\n", *"0123456789"],
}
# No penalty for repeating: JSON repeats its keys, and its values often quote the prompt.
_JSON_SAMPLING = {"temperature": 0.4, "min_p": 0.05}


class LocalLLM:
    """`name` is `auto`, the path of a GGUF file, or a repo on the Hugging Face hub.

    Calls run one at a time, in the order they were made. A stream holds its place until closed.
    """

    def __init__(
        self,
        name: str,
        *,
        context_tokens: int | None,
        timeout_s: float | None,
        compact: bool | None,
    ) -> None:
        """Where an option is None, it has its default."""
        compact = compact is not False
        context_tokens = context_tokens or (
            _COMPACT_CONTEXT_TOKENS if compact else _FULL_CONTEXT_TOKENS
        )
        self.profile = Profile(max(context_tokens, _MIN_CONTEXT_TOKENS), compact, parallel=False)
        # The window also holds the reply, and a prompt may be longer than our estimate of it.
        self._window_tokens = max(2 * context_tokens, _MIN_WINDOW_TOKENS)
        self._timeout_s = timeout_s or _TIMEOUT_S
        self._machine = this_machine()
        self._model = name
        self._one_call = asyncio.Lock()
        self._starting: asyncio.Task[RunningServer] | None = None
        self._server: RunningServer | None = None

    @property
    def name(self) -> str:
        """For `auto`, this changes in `prepare` if the best model cannot be downloaded."""
        return f"local:{candidates(self._model, self._machine.memory_bytes)[0]}"

    async def prepare(self) -> None:
        await self._running_server()

    async def stream(self, request: Request, meter: Meter) -> AsyncGenerator[str]:
        async with (
            self._call(request, _TEXT_SAMPLING) as (adapter, request),
            aclosing(adapter.stream(request, meter)) as pieces,
        ):
            begun = False
            async for piece in pieces:
                # The server passes on the line break that ends the template's empty thought.
                if text := piece if begun else piece.lstrip():
                    begun = True
                    yield text

    async def parse(self, request: Request, schema: type[M], meter: Meter) -> M:
        options = _JSON_SAMPLING | {"grammar": _grammar(schema), "response_format": None}
        async with self._call(request, options) as (adapter, request):
            return await adapter.parse(request, schema, meter)

    async def aclose(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._server:
            await self._server.stop()

    @asynccontextmanager
    async def _call(
        self, request: Request, options: Mapping[str, object]
    ) -> AsyncIterator[tuple[LLM, Request]]:
        """Wait for the server to be free. Yields an adapter for one call, and what to send it."""
        if request.image_count:
            raise ModelError(Fault(cause="cannot_see", model=self.name))
        # Before the lock, so that calls made together share one failure to load.
        await self.prepare()
        async with self._one_call:
            server = await self._running_server()
            # The server sends nothing while it reads the prompt.
            reading_s = request.input_tokens // _SLOWEST_READING_TOKENS_PER_S
            adapter = compatible_llm(
                self.name,
                f"{server.url}/v1",
                server.key,
                profile=self.profile,
                timeout_s=self._timeout_s + reading_s,
                extra_body=options,
            )
            try:
                yield adapter, server.template.adapt(request)
            except ModelError as error:
                if error.fault.cause != "unreachable":
                    raise
                # The connection breaks before the exit is reported. The next call must see both.
                await server.stop()
                raise ModelError(error.fault.model_copy(update={"detail": DIED})) from error
            finally:
                self.profile = adapter.profile
                await adapter.aclose()

    async def _running_server(self) -> RunningServer:
        if self._server and self._server.alive:
            return self._server
        if not self._starting or self._starting.done():
            self._starting = asyncio.create_task(self._start())
        # Cancelling a call must not cancel a download.
        return await asyncio.shield(self._starting)

    async def _start(self) -> RunningServer:
        importing = asyncio.create_task(self._import_sdk())
        try:
            self._server = await start_server(
                self._model, self._machine, window_tokens=self._window_tokens
            )
        finally:
            await importing
        self._model = self._server.name
        return self._server

    async def _import_sdk(self) -> None:
        """Preparing an adapter imports its SDK, which is slow. It sends nothing."""
        unused = compatible_llm(
            self.name, "http://127.0.0.1/v1", "", profile=self.profile, timeout_s=self._timeout_s
        )
        async with aclosing(unused):
            await unused.prepare()


def _grammar(schema: type[BaseModel]) -> str:
    """A grammar for JSON with no whitespace between its parts.

    Given a `response_format`, the server also allows a code fence and any amount of whitespace.
    Those cost seconds, and the smallest models write whitespace until their tokens run out.
    """
    layout = {"whitespace_flexible": False, "key_separator": ":", "item_separator": ","}
    rules = json.dumps(json_schema(schema) | {"x-guidance": layout})
    return f"%llguidance {{}}\nstart: %json {rules}"
