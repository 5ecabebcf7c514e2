"""The keyless model: llama.cpp on this machine, behind the model port."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import TypeVar

from bcrew_adapters.llm.local import catalog, forms, prompts, speeches
from bcrew_adapters.llm.local.bids import Bidder
from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.machine import this_machine
from bcrew_adapters.llm.local.server import Server
from bcrew_engine.errors import InvalidReply, ModelError
from bcrew_engine.forms import Form
from bcrew_engine.model import Cue, Meter
from bcrew_engine.types import Bid, Fault

T = TypeVar("T")

_CONTEXT_TOKENS = 1_200
_LEAST_CONTEXT_TOKENS = 400
_TIMEOUT_S = 120
# Beyond this, generation waits on memory and not on cores.
_MOST_THREADS = 8


class LocalModel:
    """`name` is "auto", the path of a GGUF file, or a repo on the Hugging Face hub."""

    def __init__(self, name: str, *, context_tokens: int | None, timeout_s: float | None) -> None:
        self._machine = this_machine()
        self._name = catalog.candidates(name, self._machine.memory_bytes)[0]
        self._context_tokens = max(context_tokens or _CONTEXT_TOKENS, _LEAST_CONTEXT_TOKENS)
        self._timeout_s = timeout_s or _TIMEOUT_S
        self._bidder = Bidder(self._context_tokens)
        self._turn = asyncio.Lock()
        self._starting: asyncio.Task[Server] | None = None
        self._server: Server | None = None

    @property
    def name(self) -> str:
        return f"local:{self._name}"

    @property
    def parallel(self) -> bool:
        return False

    async def prepare(self) -> None:
        await self._running_server()

    async def bid(self, cue: Cue, meter: Meter) -> Bid:
        async with self._call(meter) as call:
            return await self._bidder.bid(call, cue)

    async def speak(self, cue: Cue, meter: Meter) -> AsyncGenerator[str]:
        write = speeches.sum_up if cue.job == "sum_up" else speeches.speak
        spoke = False
        async with (
            self._call(meter) as call,
            aclosing(write(call, cue, self._context_tokens)) as pieces,
        ):
            async for piece in pieces:
                spoke = True
                yield piece
        if not spoke:
            detail = "It wrote no whole sentence."
            raise ModelError(Fault(cause="invalid", model=self.name, detail=detail))

    def trims(self, cue: Cue) -> bool:
        return prompts.trims_file(cue.agent, self._context_tokens)

    async def fill(self, form: Form[T], meter: Meter) -> T:
        try:
            async with self._call(meter) as call:
                return form.read(await forms.answer(call, form, self._context_tokens))
        except InvalidReply as error:
            raise ModelError(Fault(cause="invalid", model=self.name, detail=str(error))) from None

    async def aclose(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._server:
            await self._server.aclose()
            self._server = None

    @asynccontextmanager
    async def _call(self, meter: Meter) -> AsyncIterator[Call]:
        # Before the queue, so that calls made together share one failure to load.
        server = await self._running_server()
        async with self._turn:
            await meter.reserve(self._context_tokens)
            call = Call(server)
            try:
                yield call
            finally:
                if (usage := call.usage(self.name)).tokens:
                    meter(usage)

    async def _running_server(self) -> Server:
        if self._server and self._server.running:
            return self._server
        if not self._starting or self._starting.done():
            self._starting = asyncio.create_task(self._start())
        # A call that a human cuts short must not throw away a download.
        return await asyncio.shield(self._starting)

    async def _start(self) -> Server:
        if self._server:
            await self._server.aclose()
        self._server = await Server.start(
            self._name,
            # Prompts are fitted by an estimate, and digits or Hangul take up to a token a byte.
            window_tokens=self._context_tokens * 3,
            threads=min(self._machine.cores, _MOST_THREADS),
            timeout_s=self._timeout_s,
        )
        return self._server
