"""Adding an agent to the user's folder, beside whatever is there and never in place of it."""

import re
from collections.abc import Collection
from pathlib import Path

from bcrew_agents.fields import split_front_matter
from bcrew_agents.files import agent_in, read_bytes, write_new
from bcrew_agents.names import numbered_ids, slug
from bcrew_agents.roster import Roster
from bcrew_engine.text import one_line
from bcrew_engine.types import Agent

_KIND = re.compile(r"\.(?:agent|chatmode|prompt|instructions|persona)$", re.IGNORECASE)
_GENERIC = {
    "",
    "skill",
    "agent",
    "agents",
    "claude",
    "persona",
    "prompt",
    "readme",
    "index",
    "soul",
}


class Importer:
    def __init__(self, folder: Path) -> None:
        roster = Roster.load(folder)
        self._folder = folder
        self._ids = set(roster.files)
        self._by_text = {agent.text: agent for agent in roster.agents.values()}

    def add(self, source: Path) -> tuple[Agent, bool]:
        """The agent, and whether it is new. The file is copied byte for byte."""
        file = one_line(str(source), 500)
        data = read_bytes(source, file)
        agent = agent_in(data, "", file)
        if known := self._by_text.get(agent.text):
            return known, False
        path = save(self._folder, _id_for(source, agent), data, taken=self._ids)
        self._by_text[agent.text] = added = agent_in(data, path.stem, file)
        return added, True


def save(folder: Path, agent_id: str, data: bytes, *, taken: Collection[str]) -> Path:
    """Under `agent_id`, or the first numbered form of it that is free."""
    free = (f"{it}.md" for it in numbered_ids(agent_id) if it not in taken)
    return write_new(folder, free, data)


def _id_for(source: Path, agent: Agent) -> str:
    declared = split_front_matter(agent.text)[0].get("name", "")
    options = (_KIND.sub("", source.stem), declared, agent.name, source.absolute().parent.name)
    return next((it for it in map(slug, options) if it not in _GENERIC), "guest")
