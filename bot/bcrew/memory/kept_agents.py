"""The agents that a workspace has kept from its debates."""

from dataclasses import dataclass, replace

from bcrew_agents.names import distinct
from bcrew_agents.registry import AgentRegistry, named
from bcrew_engine.errors import BadInput
from bcrew_engine.ports import Index
from bcrew_engine.types import Agent

MAX_KEPT = 50


@dataclass(frozen=True)
class KeptAgents:
    index: Index
    team: str

    async def read(self) -> dict[str, Agent]:
        facts = await self.index.facts(self._name)
        return {agent_id: Agent.model_validate_json(facts[agent_id]) for agent_id in sorted(facts)}

    async def add(self, agent: Agent, known: AgentRegistry) -> Agent:
        """It is numbered if one of the `known` agents has its id or name."""
        agent = distinct(agent, known.agents.values())
        if not await self.index.set_facts(
            self._name, {agent.id: agent.model_dump_json()}, MAX_KEPT
        ):
            raise BadInput("memory.too_many_kept", limit=MAX_KEPT)
        return agent

    async def forget(self, name: str) -> Agent:
        if not (kept := await self.read()):
            raise BadInput("memory.none_kept")
        agent = named(name, kept.values())
        await self.index.set_facts(self._name, {agent.id: ""})
        return agent

    @property
    def _name(self) -> str:
        return f"agents:{self.team}"


def with_kept(registry: AgentRegistry, kept: dict[str, Agent]) -> AgentRegistry:
    """If the operator has since made a file with the same id, the file wins."""
    added = {agent_id: it for agent_id, it in kept.items() if agent_id not in registry.files}
    return replace(registry, agents=registry.agents | added)


def same_as(agent: Agent, registry: AgentRegistry) -> Agent | None:
    """Ids and names are numbered where they clash, so they do not tell."""
    wanted = agent.role, agent.interests
    return next((it for it in registry.agents.values() if (it.role, it.interests) == wanted), None)
