"""This process's Prometheus metrics, counted by wrappers around the store and the models.

Labels come only from fixed sets and from the settings. They never hold an id or anything that
people wrote.
"""

from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any, cast, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
)

from bcrew.wiring import Services
from bcrew_engine.debate import events as e
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import LLM, Meter, Models, Request
from bcrew_engine.ports import Store
from bcrew_engine.types import Agent, Cause, Usage


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.running = Gauge(
            "bcrew_debates_running", "Debates being driven now.", registry=self.registry
        )
        self._opened = self._counter("debates_opened", "Debates opened.")
        self._turns = self._counter("turns", "Speeches that used up a turn.")
        self._replies = self._counter("replies", "Replies and asides from people.")
        self._pauses = self._counter("pauses", "Pauses.", "reason")
        self._faults = self._counter("model_faults", "Model calls that failed.", "cause")
        self._tokens = self._counter("tokens", "Tokens; no token is of two kinds.", "model", "kind")
        self._taking_a_turn: set[str] = set()
        # `increase()` misses the first step of a series that did not start at zero.
        for counter, values in ((self._pauses, e.Reason), (self._faults, Cause)):
            for value in get_args(values):
                counter.labels(value)

    def counting(self, services: Services) -> Services:
        def counted(llm: LLM) -> LLM:
            return cast(LLM, _CountedModel(llm, self))

        def models(agent: Agent) -> Models:
            found = services.models(agent)
            web = found.web and _CountedSearcher(found.web, self)
            return Models(counted(found.main), counted(found.cheap), web)

        return replace(
            services,
            store=cast(Store, _CountedStore(services.store, self)),
            models=models,
        )

    def stored(self, debate_id: str, events: Iterable[e.Event]) -> None:
        for event in events:
            match event:
                case e.DebateOpened():
                    self._opened.inc()
                case e.HumanReplied():
                    self._replies.inc()
                case e.DebatePaused():
                    self._pauses.labels(event.reason).inc()
                case e.SpeechStarted() if event.kind in ("opening", "turn"):
                    self._taking_a_turn.add(debate_id)
                case e.SpeechFinished() | e.SpeechRetracted() if debate_id in self._taking_a_turn:
                    self._taking_a_turn.remove(debate_id)
                    if isinstance(event, e.SpeechFinished) and not event.interrupted:
                        self._turns.inc()

    def spent(self, usage: Usage) -> None:
        uncached = max(0, usage.input_tokens - usage.cached_tokens)
        self._tokens.labels(usage.model, "input").inc(uncached)
        self._tokens.labels(usage.model, "cached").inc(usage.cached_tokens)
        self._tokens.labels(usage.model, "output").inc(usage.output_tokens)

    @contextmanager
    def call(self, meter: Meter) -> Iterator[Meter]:
        """Around one call to a model, which is to be given the meter that this yields."""
        try:
            yield _CountedMeter(meter, self)
        except ModelError as error:
            self._faults.labels(error.fault.cause).inc()
            raise

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"bcrew_{name}", meaning, labels, registry=self.registry)


class _Counted:
    """A wrapper that passes on every attribute that its subclass does not define."""

    def __init__(self, inner: Any, metrics: Metrics) -> None:
        self._inner = inner
        self._metrics = metrics

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class _CountedStore(_Counted):
    async def create(self, log: Sequence[e.Event], *more: Any, **named: Any) -> Any:
        debate_id = await self._inner.create(log, *more, **named)
        self._metrics.stored(debate_id, log)
        return debate_id

    async def add(self, debate_id: str, event: e.Event, *more: Any, **named: Any) -> Any:
        if added := await self._inner.add(debate_id, event, *more, **named):
            self._metrics.stored(debate_id, [event])
        return added

    async def append(
        self, debate_id: str, events: Sequence[e.Event], *more: Any, **named: Any
    ) -> Any:
        outcome = await self._inner.append(debate_id, events, *more, **named)
        self._metrics.stored(debate_id, events)
        return outcome

    @contextmanager
    def subscribe(self, debate_id: str) -> Iterator[Any]:
        # A runner is subscribed for exactly as long as it runs.
        with (
            self._inner.subscribe(debate_id) as notification,
            self._metrics.running.track_inprogress(),
        ):
            yield notification


class _CountedMeter(_Counted):
    def __call__(self, usage: Usage) -> None:
        self._metrics.spent(usage)
        self._inner(usage)


class _CountedSearcher(_Counted):
    async def search(self, request: Request, most: int, meter: Meter) -> Any:
        with self._metrics.call(meter) as counted:
            return await self._inner.search(request, most, counted)


class _CountedModel(_Counted):
    async def parse(self, request: Request, schema: type, meter: Meter) -> Any:
        with self._metrics.call(meter) as counted:
            return await self._inner.parse(request, schema, counted)

    async def stream(self, request: Request, meter: Meter) -> AsyncGenerator[str]:
        with self._metrics.call(meter) as counted:
            async with aclosing(self._inner.stream(request, counted)) as pieces:
                async for piece in pieces:
                    yield piece
