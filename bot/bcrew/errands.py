"""The commands that need a model. They spend from the debate's budgets, beside its driver."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import uuid4

from bcrew.presenter import fault_text
from bcrew.wiring import Services
from bcrew_agents.generator import generate_agent
from bcrew_agents.names import distinct
from bcrew_agents.registry import check_size
from bcrew_engine.debate.calls import Caller
from bcrew_engine.debate.events import AgentJoined, HumanInquired
from bcrew_engine.debate.loading import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import Unavailable
from bcrew_engine.language import language_of
from bcrew_engine.types import Fault


async def recruit(services: Services, debate: Debate, description: str) -> str:
    """The agent is for this debate only. Its joining is announced, so there is nothing to say."""
    language = language_of(debate.opened.topic, debate.opened.rules.language)
    async with _caller(services, debate) as caller:
        agent = await generate_agent(caller, debate.facilitator, description, language)
    if isinstance(agent, Fault):
        raise Unavailable("input.not_drafted", cause=fault_text(agent))
    crew = (await load(services.store, debate.id)).crew
    check_size(len(crew) + 1)
    await services.store.add(debate.id, AgentJoined(agent=distinct(agent, crew)), key=uuid4().hex)
    return ""


async def plan(services: Services, debate: Debate) -> str:
    from bcrew.builder.planning import plan_checklist

    async with _caller(services, debate) as caller:
        return await plan_checklist(debate, caller, services.settings.home)


@asynccontextmanager
async def _caller(services: Services, debate: Debate) -> AsyncIterator[Caller]:
    async with services.errand(debate.opened.thread, debate.tokens) as (caller, calls):
        try:
            yield caller
        finally:
            await services.store.add(debate.id, HumanInquired(calls=tuple(calls)), key=uuid4().hex)
