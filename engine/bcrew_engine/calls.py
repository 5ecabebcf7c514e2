"""Model calls within a budget, tried again when the failure may pass."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from bcrew_engine.budget import Budget
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import LLM, Meter, ModelsFor, Prompt, Request
from bcrew_engine.offload import off_loop_if_heavy
from bcrew_engine.types import Agent, Fault

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

BACKOFF_S = (1, 2, 4)
TRANSIENT = ("busy", "unreachable")
_LONGEST_RETRY_AFTER_S = 60


@dataclass(frozen=True)
class Caller:
    """Every model call may raise `OverBudget`. Any other failure is returned as a `Fault`."""

    models: ModelsFor
    budget: Budget = field(default_factory=Budget)
    backoff_s: Sequence[float] = BACKOFF_S
    on_rate_limit: Callable[[Fault, float], None] = lambda fault, seconds: None
    """Told when a provider makes us wait for longer than our own backoff would."""
    heavy_prompts: asyncio.Lock = field(default_factory=asyncio.Lock)
    """They are written one at a time, so that calls keep their order and take only one thread."""

    def is_compact(self, agent: Agent) -> bool:
        """Whether the agent's main model is a small one, which gets shorter prompts and steps."""
        return self.models(agent).main.profile.compact

    async def parse(
        self, agent: Agent, prompt: Prompt, schema: type[M], *, cheap: bool = False
    ) -> M | Fault:
        models = self.models(agent)
        llm = models.cheap if cheap else models.main
        return await self.call(llm, prompt, lambda it, meter: llm.parse(it, schema, meter))

    async def call(
        self,
        llm: LLM,
        prompt: Prompt,
        send: Callable[[Request, Meter], Awaitable[T]],
        *,
        may_retry: Callable[[], bool] = lambda: True,
        on_credit: bool = False,
    ) -> T | Fault:
        """`on_credit` counts the call against the budget, but does not refuse it."""
        waits = _Waits(llm, self.backoff_s)

        async def attempt() -> T:
            request = await off_loop_if_heavy(lambda: prompt(llm.profile), self.heavy_prompts)
            with self.budget.meter(on_credit=on_credit) as meter:
                return await send(request, meter)

        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: may_retry() and waits.allow(error)),
            wait=waits,
            before_sleep=self._report_long_wait,
            sleep=asyncio.sleep,
        )
        try:
            return await retrying(attempt)
        except ModelError as error:
            return error.fault

    def _report_long_wait(self, state: RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        if isinstance(error, ModelError) and error.retry_after_s > max(BACKOFF_S):
            self.on_rate_limit(error.fault, error.retry_after_s)


class _Waits:
    """Whether one call is tried again, and after how long. Each kind of fault has its own count."""

    def __init__(self, llm: LLM, backoff_s: Sequence[float]) -> None:
        self._llm = llm
        self._context_tokens = llm.profile.context_tokens
        self._left = dict.fromkeys(TRANSIENT, iter(backoff_s)) | {"invalid": iter([0.0])}
        self._next_s = 0.0

    def allow(self, error: BaseException) -> bool:
        if not isinstance(error, ModelError) or error.retry_after_s > _LONGEST_RETRY_AFTER_S:
            return False
        if error.fault.cause == "overflow":
            before, self._context_tokens = self._context_tokens, self._llm.profile.context_tokens
            self._next_s = 0
            return self._context_tokens < before
        wait_s = next(self._left.get(error.fault.cause, iter([])), None)
        self._next_s = max(wait_s or 0, error.retry_after_s)
        return wait_s is not None

    def __call__(self, state: RetryCallState) -> float:
        return self._next_s
