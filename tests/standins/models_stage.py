"""One agent on a real `ModelPool`, pointed at a `ModelServer`."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import pytest

from bcrew_adapters.llm.catalog import PROVIDERS, Access, parse_model
from bcrew_adapters.llm.pool import ModelPool
from bcrew_engine.errors import ModelError
from bcrew_engine.model import Cue, Line, Model
from bcrew_engine.types import Agent
from standins.debates import Tally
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
CUE = Cue(
    job="speak",
    agent=DEVIL,
    debate_id="2026-01-05-001",
    topic="Should a bakery deliver by bicycle?",
    crew=(DEVIL,),
    lines=(Line("设计师", "Bicycles are free advertising."),),
)


@dataclass
class Stage:
    server: ModelServer
    model: Model
    usage: Tally = field(default_factory=Tally)

    @property
    def statuses(self):
        return [request.status for request in self.server.requests]

    @property
    def body(self):
        return self.server.requests[-1].body

    def speech(self, cue=CUE):
        return self.model.speak(cue, self.usage)

    async def speak(self, cue=CUE):
        return "".join([text async for text in self.speech(cue)])

    async def bid(self, cue=CUE):
        return await self.model.bid(replace(cue, job="bid"), self.usage)


def pool(model, *, bid_model=None, access=None, context_tokens=None, timeout_s=None):
    return ModelPool(
        model=parse_model(model),
        bid_model=bid_model and parse_model(bid_model),
        access=access or {},
        context_tokens=context_tokens,
        timeout_s=timeout_s,
    )


@asynccontextmanager
async def stage(model, script, *, official=True, api_key=KEY, timeout_s=None, **rules):
    """`script` may be one fixed answer. An `official` server passes for the provider's own."""
    name = parse_model(model).provider
    answer = script if callable(script) else lambda _: script
    async with ModelServer(answer, **rules) as server, AsyncExitStack() as stack:
        url = server.anthropic_url if name == "anthropic" else server.openai_url
        if official:
            stack.enter_context(
                patch.dict(PROVIDERS, {name: replace(PROVIDERS[name], base_url=url)})
            )
        access = {name: Access(api_key, None if official else url)}
        models = pool(model, access=access, timeout_s=timeout_s)
        stack.push_async_callback(models.aclose)
        yield Stage(server, models.cast(DEVIL))


async def failure(call):
    with pytest.raises(ModelError) as caught:
        await call
    return caught.value
