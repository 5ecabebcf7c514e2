"""Send one prompt to one model, stream its text and meter it. It knows nothing of debates."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from bcrew_adapters.llm.catalog import ModelRef
from bcrew_adapters.llm.connection import Connection
from bcrew_adapters.llm.dialect import Dialect
from bcrew_adapters.llm.reply import Reply
from bcrew_adapters.llm.wire import Api, Failure, Request
from bcrew_engine.errors import ModelError
from bcrew_engine.model import Meter
from bcrew_engine.prompt import Prompt


class Caller:
    def __init__(self, ref: ModelRef, connection: Connection, *, timeout_s: float) -> None:
        self._ref = ref
        self._connection = connection
        self._timeout_s = timeout_s
        self._dialect = Dialect(ref, official=connection.official)

    async def open(self) -> Api:
        try:
            return await self._connection.open()
        except Failure as failure:
            raise self.error(failure) from None

    async def stream(self, prompt: Prompt, meter: Meter, *, cache_key: str) -> AsyncGenerator[str]:
        """Ending without a `ModelError` means that the reply is whole and not blank."""
        api = await self.open()
        request = self._dialect.request(prompt, cache_key)
        while True:
            try:
                async with aclosing(self._send(api, request, meter)) as texts:
                    async for text in texts:
                        yield text
                return
            except Failure as failure:
                plainer = self._dialect.plainer(request, failure)
                if plainer is None:
                    raise self.error(failure) from None
                request = plainer

    def error(self, failure: Failure) -> ModelError:
        waited_s = self._timeout_s if failure.cause == "timeout" else 0
        return self._connection.error(failure, self._ref, waited_s=waited_s)

    async def _send(self, api: Api, request: Request, meter: Meter) -> AsyncGenerator[str]:
        await meter.reserve(request.prompt.tokens + request.output_tokens)
        reply = Reply(request)
        charged = True
        try:
            async with aclosing(self._read(api, request, reply)) as texts:
                async for text in texts:
                    yield text
        except Failure as failure:
            # A request that met silence may well be running; one turned away costs nothing.
            charged = reply.begun or failure.cause == "timeout"
            # After the finish reason, only the token counts can be lost.
            if not (reply.finished and failure.cause in ("timeout", "unreachable")):
                raise
        finally:
            self._learn(request, reply)
            if charged:
                meter(reply.usage(str(self._ref)))
        reply.check()

    async def _read(self, api: Api, request: Request, reply: Reply) -> AsyncGenerator[str]:
        """Only words end a silence: keep-alives do not, and the reader's time is not counted."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._timeout_s
        async with aclosing(api.stream(request)) as arrivals:
            while True:
                try:
                    async with asyncio.timeout_at(deadline):
                        pieces = await anext(arrivals, None)
                except TimeoutError:
                    raise Failure("timeout") from None
                if pieces is None:
                    return
                if text := "".join(map(reply.add, pieces)):
                    yield text
                if any(piece.text or piece.thought for piece in pieces):
                    deadline = loop.time() + self._timeout_s

    def _learn(self, request: Request, reply: Reply) -> None:
        if reply.begun:
            self._dialect.accepted(request)
        if reply.shows_thinking:
            self._dialect.thinks_anyway()
