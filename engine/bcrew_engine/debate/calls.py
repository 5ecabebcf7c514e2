"""The model calls of a debate, as work that runs ahead of the reader and can be thrown away."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from pydantic import BaseModel

from bcrew_engine import llm
from bcrew_engine.budget import Budget
from bcrew_engine.debate.cleaning import Cleaner
from bcrew_engine.debate.cues import grounded
from bcrew_engine.documents import Search
from bcrew_engine.errors import ModelError
from bcrew_engine.forms import Fields, Form
from bcrew_engine.model import Casting, Cue, Meter
from bcrew_engine.prompt import Prompt
from bcrew_engine.structured import json_schema, parse_reply
from bcrew_engine.text import ends_hidden_reasoning
from bcrew_engine.types import Agent, Bid, Fault

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

BACKOFF_S = (1, 2, 4)
RETRIED = ("busy", "unreachable", "invalid")
_LONGEST_RETRY_AFTER_S = 60


@dataclass(frozen=True)
class _RequestForm(Form[M]):
    write: llm.Prompt
    schema: type[M]

    def prompt(self, context_tokens: int) -> Prompt:
        request = self.write(llm.Profile(context_tokens))
        *shared, tail = (it.text for it in request.messages[-1].parts if isinstance(it, llm.Text))
        schema = json_schema(self.schema)
        return Prompt(
            request.system, "".join(shared), tail.lstrip(), request.max_output_tokens, schema
        )

    def read(self, fields: Fields) -> M:
        return parse_reply(json.dumps(fields), self.schema)


class _CheapRequestForm(_RequestForm[M]):
    routine = True


@dataclass(frozen=True)
class Caller:
    cast: Casting
    purse: Budget = field(default_factory=Budget)
    backoff_s: Sequence[float] = BACKOFF_S
    search: Search = lambda passages, query: ()
    think_aloud: set[str] = field(default_factory=set)
    """The models whose replies begin with untagged reasoning, which must be waited out."""

    async def bid(self, cue: Cue) -> Bid | Fault:
        return await self.retrying(partial(self.cast(cue.agent).bid, cue))

    async def fill(self, agent: Agent, form: Form[T]) -> T | Fault:
        return await self.retrying(partial(self.cast(agent).fill, form))

    async def parse(
        self, agent: Agent, prompt: llm.Prompt, schema: type[M], *, cheap: bool = False
    ) -> M | Fault:
        """The signature of `bcrew_engine.calls.Caller.parse`, on the old port."""
        return await self.fill(
            agent, (_CheapRequestForm if cheap else _RequestForm)(prompt, schema)
        )

    async def retrying(
        self,
        call: Callable[[Meter], Awaitable[T]],
        allowed: Callable[[], bool] = lambda: True,
        *,
        on_credit: bool = False,
    ) -> T | Fault:
        """May raise `OverBudget`."""
        backoff = iter(self.backoff_s)
        waits_s = dict.fromkeys(RETRIED, backoff) | {"invalid": iter([0.0])}
        while True:
            try:
                with self.purse.meter(on_credit=on_credit) as meter:
                    return await call(meter)
            except ModelError as error:
                wait_s = next(waits_s.get(error.fault.cause, iter([])), None)
                if wait_s is None or error.retry_after_s > _LONGEST_RETRY_AFTER_S or not allowed():
                    return error.fault
                await asyncio.sleep(max(wait_s, error.retry_after_s))


class Draft:
    """A speech being written. Until it is `published`, a failed attempt is silently begun again."""

    def __init__(self, caller: Caller, cue: Cue, *, on_credit: bool = False) -> None:
        self.cue = grounded(cue, caller.search)
        self.text = ""
        self.published = False
        self._caller = caller
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(
            caller.retrying(self._write, lambda: not self.published, on_credit=on_credit)
        )
        self.task.add_done_callback(lambda _: self._changed.set())

    @property
    def done(self) -> bool:
        return self.task.done()

    @property
    def fault(self) -> Fault | None:
        return self.task.result() if self.done else None

    async def until(self, enough: Callable[[str], object]) -> None:
        """Return once the text is `enough`, or there will be no more."""
        while not enough(self.text) and not self.done:
            self._changed.clear()
            await self._changed.wait()

    async def _write(self, meter: Meter) -> None:
        model = self._caller.cast(self.cue.agent)
        cleaner = Cleaner(self.cue)
        reply, answering = "", False
        try:
            async with aclosing(model.speak(self.cue, meter)) as chunks:
                async for chunk in chunks:
                    reply += chunk
                    answering = answering or self._is_past_reasoning(reply, model.name)
                    if not answering and model.name in self._caller.think_aloud:
                        continue
                    self.text, over = cleaner.clean(reply, whole=False)
                    self._changed.set()
                    if over:
                        break
        except ModelError:
            self.text = self.text if self.published else ""
            raise
        self.text, _ = cleaner.clean(reply, whole=True)
        if not self.text:
            raise ModelError(Fault(cause="invalid", model=model.name))

    def _is_past_reasoning(self, reply: str, model: str) -> bool:
        if not ends_hidden_reasoning(reply):
            return False
        self._caller.think_aloud.add(model)
        if self.published:
            raise ModelError(Fault(cause="invalid", model=model, detail="it showed its reasoning"))
        return True
