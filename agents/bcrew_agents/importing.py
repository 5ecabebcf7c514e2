"""Chooses the id of an imported agent."""

import re
from pathlib import Path

from bcrew_agents.fields import split_front_matter
from bcrew_agents.names import slug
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


def id_for(source: Path, agent: Agent) -> str:
    declared = split_front_matter(agent.text)[0].get("name", "")
    options = (_KIND.sub("", source.stem), declared, agent.name, source.absolute().parent.name)
    return next((it for it in map(slug, options) if it not in _GENERIC), "guest")
