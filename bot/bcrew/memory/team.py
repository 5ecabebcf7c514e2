"""The commands and questions that are about a team's debates, not about one of them."""

from dataclasses import dataclass
from typing import Literal

from bcrew.wiring import Services, load_agents
from bcrew_adapters.chat.platform import Place, Platform
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.calls import Caller
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.types import Agent, Person

TeamVerb = Literal["list", "search", "profile", "usage", "agents"]


@dataclass(frozen=True)
class Asker:
    """Who wants to know, and where the answer will be shown. A terminal has no place."""

    person: Person
    place: Place | None = None
    platform: Platform | None = None


@dataclass(frozen=True)
class Memory:
    """Its texts are Markdown for a chat, and plain for a terminal. It may raise `BcrewError`."""

    services: Services

    async def answer(self, asker: Asker, verb: TeamVerb, rest: str) -> str:
        raise NotImplementedError

    async def recall(self, asker: Asker, question: str, caller: Caller, but: str = "") -> str:
        """Answer from past debates, with links. `but` is the id of the debate that asks."""
        raise NotImplementedError

    async def briefed(self, asker: Asker, opened: DebateOpened, caller: Caller) -> DebateOpened:
        """Add the team's profile, and the few past decisions that bear on the topic."""
        return opened

    async def agents(self, asker: Asker) -> AgentRegistry:
        """The built-in agents, the operator's, and those kept in this workspace."""
        return load_agents(self.services.settings)

    async def keep(self, asker: Asker, agent: Agent) -> str:
        raise NotImplementedError

    async def keep_indexing(self) -> None:
        """Index whatever has changed or was stored by an older version, until cancelled."""
