"""Which models play which agent."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack
from typing import NoReturn

from bcrew_adapters.llm.catalog import (
    PROVIDERS,
    Access,
    ModelRef,
    cheap_model,
    parse_model,
    split_model,
)
from bcrew_adapters.llm.remote import RemoteLLM
from bcrew_adapters.llm.servers import Connection
from bcrew_adapters.llm.web_search import RemoteSearcher
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import LLM, M, Meter, Models, Profile, Request
from bcrew_engine.types import Agent, Fault


class ModelRegistry:
    """Makes each model once. Nothing is imported or loaded until a model is prepared."""

    def __init__(
        self,
        *,
        model: ModelRef,
        bid_model: ModelRef | None,
        access: Mapping[str, Access],
        context_tokens: int | None,
        timeout_s: float | None,
        compact: bool | None = None,
    ) -> None:
        """Where one of the last three is None, each provider has its own default."""
        self._default = model
        self._bid_model = bid_model
        self._context_tokens = context_tokens
        self._timeout_s = timeout_s
        self._compact = compact
        self._access = {name: access.get(name, Access()) for name in PROVIDERS}
        self._connections = {name: Connection(name, it) for name, it in self._access.items()}
        self._llms: dict[ModelRef, LLM] = {}
        self._searchers: dict[ModelRef, RemoteSearcher] = {}

    def models_for(self, agent: Agent) -> Models:
        main = _main_model(agent, self._default)
        if main.provider not in PROVIDERS:
            return Models(unknown := _UnknownProvider(main), unknown)
        cheap = self._bid_model or cheap_model(main, self._access[main.provider])
        return Models(self._llm(main), self._llm(cheap), self._searcher(main))

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:
            for llm in self._llms.values():
                closing.push_async_callback(llm.aclose)

    def _llm(self, ref: ModelRef) -> LLM:
        if ref not in self._llms:
            self._llms[ref] = self._make(ref)
        return self._llms[ref]

    def _searcher(self, ref: ModelRef) -> RemoteSearcher | None:
        provider = PROVIDERS[ref.provider]
        if provider.searches and ref not in self._searchers:
            connection, timeout_s = self._connections[ref.provider], self._timeout_s
            self._searchers[ref] = RemoteSearcher(ref, connection, timeout_s or provider.timeout_s)
        return self._searchers.get(ref)

    def _make(self, ref: ModelRef) -> LLM:
        provider = PROVIDERS[ref.provider]
        compact = provider.compact if self._compact is None else self._compact
        if provider.api == "local":
            from bcrew_adapters.llm.local.llm import LocalLLM

            return LocalLLM(
                ref.model,
                context_tokens=self._context_tokens,
                timeout_s=self._timeout_s,
                compact=compact,
            )
        context_tokens = self._context_tokens or provider.context_tokens
        return RemoteLLM(
            ref,
            self._connections[ref.provider],
            profile=Profile(context_tokens, compact, provider.parallel),
            timeout_s=self._timeout_s or provider.timeout_s,
        )


class _UnknownProvider:
    """For an agent whose file names an unknown provider, so that only that agent sits out."""

    profile = Profile(context_tokens=8_000)

    def __init__(self, ref: ModelRef) -> None:
        self.name = str(ref)

    async def prepare(self) -> NoReturn:
        detail = f"its provider is none of {', '.join(PROVIDERS)}"
        raise ModelError(Fault(cause="unknown_model", model=self.name, detail=detail))

    async def stream(self, request: Request, meter: Meter) -> AsyncGenerator[str]:
        yield await self.prepare()

    async def parse(self, request: Request, schema: type[M], meter: Meter) -> M:
        await self.prepare()

    async def aclose(self) -> None:
        """It holds nothing."""


def _main_model(agent: Agent, default: ModelRef) -> ModelRef:
    provider, model = (agent.provider or "").strip().lower(), (agent.model or "").strip()
    prefix, _ = split_model(model)
    if prefix in PROVIDERS and provider in ("", prefix):
        return parse_model(model)
    if provider in PROVIDERS:
        return ModelRef(provider, model or PROVIDERS[provider].model)
    return ModelRef(provider or default.provider, model or default.model)
