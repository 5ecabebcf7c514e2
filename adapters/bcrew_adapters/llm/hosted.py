"""A model behind an HTTP API, as the engine sees it."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import TypeVar

from bcrew_adapters.llm.caller import Caller
from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef
from bcrew_adapters.llm.connection import Connection
from bcrew_adapters.llm.wire import Failure
from bcrew_engine.debate.bids import read_bid
from bcrew_engine.debate.prompts import bid_prompt, speech_prompt, trims_file
from bcrew_engine.errors import InvalidReply, ModelError
from bcrew_engine.forms import Form, json_fields
from bcrew_engine.model import Cue, Meter
from bcrew_engine.prompt import Prompt
from bcrew_engine.types import Bid

T = TypeVar("T")

# Below this, the rules of a speech leave no room for the debate.
_LEAST_CONTEXT_TOKENS = 800


class HostedModel:
    def __init__(
        self,
        ref: ModelRef,
        connection: Connection,
        *,
        context_tokens: int | None,
        timeout_s: float | None,
    ) -> None:
        provider = PROVIDERS[ref.provider]
        self.name = str(ref)
        self.parallel = provider.parallel
        self._connection = connection
        self._caller = Caller(ref, connection, timeout_s=timeout_s or provider.timeout_s)
        self._context_tokens = context_tokens or provider.context_tokens

    async def prepare(self) -> None:
        await self._caller.open()

    async def bid(self, cue: Cue, meter: Meter) -> Bid:
        texts = self._stream(partial(bid_prompt, cue), meter, cue.debate_id)
        return await self._read(texts, lambda reply: read_bid(reply, cue.agent))

    async def fill(self, form: Form[T], meter: Meter) -> T:
        texts = self._stream(form.prompt, meter, type(form).__name__)
        return await self._read(texts, lambda reply: form.read(json_fields(reply)))

    def speak(self, cue: Cue, meter: Meter) -> AsyncGenerator[str]:
        return self._stream(partial(speech_prompt, cue), meter, cue.debate_id)

    def trims(self, cue: Cue) -> bool:
        return trims_file(cue, self._context_tokens)

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _read(self, texts: AsyncGenerator[str], read: Callable[[str], T]) -> T:
        reply = "".join([text async for text in texts])
        try:
            return read(reply)
        except InvalidReply as error:
            raise self._caller.error(Failure("invalid", str(error))) from None

    async def _stream(
        self, fit: Callable[[int], Prompt], meter: Meter, cache_key: str
    ) -> AsyncGenerator[str]:
        """Send the prompt that `fit` makes for our budget, and smaller ones while it overflows."""
        while True:
            budget, begun = self._context_tokens, False
            prompt = fit(budget)
            try:
                async with aclosing(
                    self._caller.stream(prompt, meter, cache_key=cache_key)
                ) as texts:
                    async for text in texts:
                        begun = True
                        yield text
                return
            except ModelError as error:
                if error.fault.cause != "overflow" or not self._shrink(min(budget, prompt.tokens)):
                    raise
                if begun:
                    # Only the engine can take back what was shown; its retry will now fit.
                    raise self._caller.error(Failure("invalid", error.fault.detail)) from None

    def _shrink(self, overflowed_tokens: int) -> bool:
        if overflowed_tokens <= _LEAST_CONTEXT_TOKENS:
            return False
        smaller = max(_LEAST_CONTEXT_TOKENS, overflowed_tokens * 2 // 3)
        self._context_tokens = min(self._context_tokens, smaller)
        return True
