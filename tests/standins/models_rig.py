"""The real model adapters, pointed at loopback servers."""

from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import pytest
from aiohttp import web
from pydantic import Field

from bcrew.settings import Sources, read_settings
from bcrew_adapters.llm.catalog import PROVIDERS, Access, parse_model
from bcrew_adapters.llm.registry import ModelRegistry
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import LLM, Request, Text, WebSearcher, user_message
from bcrew_engine.structured import Schema
from bcrew_engine.types import Agent, Usage
from standins.models import ModelServer

KEY = "sk-test-Zq81hTTw0pLm4Xv9"
DEVIL = Agent(
    id="devil",
    name="Devil's Advocate",
    emoji="😈",
    color="#FF5733",
    text="# Devil's Advocate\n\nFind the flaw.",
    role="Finds the flaw.",
    interests="Untested assumptions.",
)
TRANSCRIPT = (
    Text("Should a bakery deliver by bicycle?\n\n", cache=True),
    Text("设计师: Bicycles are free advertising.\n\n", cache=True),
)
SPEECH = Request(DEVIL.text, user_message(*TRANSCRIPT, "Your turn."), 1_000, cache_key="debate-1")
QUESTION = Request("Judge the idea.", user_message("Bicycles: a score from 0 to 100?"), 100)


class Score(Schema):
    score: int


class BoundedScore(Schema):
    score: int = Field(ge=0, le=100)
    pattern: list[str] = Field(default=[], max_length=3)
    """Named like a schema's keyword, on purpose."""


@dataclass
class Meter:
    reserved: list[int] = field(default_factory=list)
    used: list[Usage] = field(default_factory=list)

    async def reserve(self, tokens):
        self.reserved.append(tokens)

    def __call__(self, usage):
        self.used.append(usage)


@dataclass
class Rig:
    llm: LLM
    server: ModelServer | None = None
    meter: Meter = field(default_factory=Meter)
    web: WebSearcher | None = None

    @property
    def statuses(self):
        return [request.status for request in self.server.requests]

    @property
    def body(self):
        return self.server.requests[-1].body

    def stream(self, request=SPEECH):
        return self.llm.stream(request, self.meter)

    async def speak(self, request=SPEECH):
        return "".join([text async for text in self.stream(request)])

    async def search(self, most=2):
        return await self.web.search(QUESTION, most, self.meter)

    async def score(self, schema=Score):
        return (await self.llm.parse(QUESTION, schema, self.meter)).score


def registry(model, *, bid_model=None, access=None, **options):
    return ModelRegistry(
        model=parse_model(model),
        bid_model=bid_model and parse_model(bid_model),
        access=access or {},
        **{"context_tokens": None, "timeout_s": None} | options,
    )


@asynccontextmanager
async def rig(model, script, *, official=True, api_key=KEY, timeout_s=None, **rules):
    """`script` may be one fixed answer. An `official` server passes for the provider's own."""
    name = parse_model(model).provider
    answer = script if callable(script) else lambda _: script
    async with ModelServer(answer, **rules) as server, AsyncExitStack() as stack:
        url = server.anthropic_url if name == "anthropic" else server.openai_url
        if official:
            moved = replace(PROVIDERS[name], base_url=url)
            stack.enter_context(patch.dict(PROVIDERS, {name: moved}))
        models = registry(model, access={name: Access(api_key, url)}, timeout_s=timeout_s)
        stack.push_async_callback(models.aclose)
        yield Rig(models.models_for(DEVIL).main, server, web=models.models_for(DEVIL).web)


@asynccontextmanager
async def rig_at(url, model="openai"):
    access = {parse_model(model).provider: Access(KEY, url)}
    async with aclosing(registry(model, access=access)) as models:
        yield Rig(models.models_for(DEVIL).main)


@asynccontextmanager
async def rig_from_settings(model, environ):
    """With the keys and addresses that `environ` and `./.env` give."""
    access = read_settings(Sources({}, environ)).access
    async with aclosing(registry(model, access=access)) as models:
        yield Rig(models.models_for(DEVIL).main, web=models.models_for(DEVIL).web)


@asynccontextmanager
async def site(handler, tls=None):
    """A loopback server that gives every request to `handler`. Yields its address."""
    runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def failure(call):
    with pytest.raises(ModelError) as caught:
        await call
    return caught.value
