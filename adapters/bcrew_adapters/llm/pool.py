"""Which model plays which agent. A client is loaded only when its first model is prepared."""

from collections.abc import Mapping
from contextlib import AsyncExitStack

from bcrew_adapters.llm.catalog import PROVIDERS, Access, ModelRef, parse_model, split_model
from bcrew_adapters.llm.connection import Connection
from bcrew_adapters.llm.hosted import HostedModel
from bcrew_adapters.llm.roles import Miscast, Pair
from bcrew_engine.model import Model
from bcrew_engine.types import Agent


class ModelPool:
    def __init__(
        self,
        *,
        model: ModelRef,
        bid_model: ModelRef | None,
        access: Mapping[str, Access],
        context_tokens: int | None,
        timeout_s: float | None,
    ) -> None:
        """A limit that is None leaves each model its own default."""
        self._default = model
        self._bid_model = bid_model
        self._context_tokens = context_tokens
        self._timeout_s = timeout_s
        self._connections = {
            name: Connection(name, access.get(name, Access())) for name in PROVIDERS
        }
        self._models: dict[ModelRef, Model] = {}
        self._casts: dict[ModelRef, Model] = {}

    def cast(self, agent: Agent) -> Model:
        speaker = _speaker(agent, self._default)
        if speaker not in self._casts:
            self._casts[speaker] = self._cast(speaker)
        return self._casts[speaker]

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:
            for model in self._models.values():
                closing.push_async_callback(model.aclose)

    def _cast(self, speaker: ModelRef) -> Model:
        if speaker.provider not in PROVIDERS:
            return Miscast(speaker)
        bidder = self._bid_model or self._cheap_model(speaker)
        if bidder == speaker:
            return self._model(speaker)
        return Pair(speaker=self._model(speaker), bidder=self._model(bidder))

    def _cheap_model(self, speaker: ModelRef) -> ModelRef:
        cheap = PROVIDERS[speaker.provider].bid_model
        # Another server need not have the provider's cheap model.
        if cheap and self._connections[speaker.provider].official:
            return ModelRef(speaker.provider, cheap)
        return speaker

    def _model(self, ref: ModelRef) -> Model:
        if ref not in self._models:
            local = PROVIDERS[ref.provider].api == "local"
            self._models[ref] = self._local(ref) if local else self._hosted(ref)
        return self._models[ref]

    def _hosted(self, ref: ModelRef) -> Model:
        return HostedModel(
            ref,
            self._connections[ref.provider],
            context_tokens=self._context_tokens,
            timeout_s=self._timeout_s,
        )

    def _local(self, ref: ModelRef) -> Model:
        from bcrew_adapters.llm.local.model import LocalModel

        return LocalModel(
            ref.model,
            context_tokens=self._context_tokens,
            timeout_s=self._timeout_s,
        )


def _speaker(agent: Agent, default: ModelRef) -> ModelRef:
    provider, model = (agent.provider or "").strip().lower(), (agent.model or "").strip()
    prefix, _ = split_model(model)
    if prefix in PROVIDERS and provider in ("", prefix):
        return parse_model(model)
    if provider in PROVIDERS:
        return ModelRef(provider, model or PROVIDERS[provider].model)
    return ModelRef(provider or default.provider, model or default.model)
