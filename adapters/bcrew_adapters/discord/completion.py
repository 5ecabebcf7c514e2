"""Suggestions for the command's list of agents."""

from collections.abc import Sequence

from bcrew_adapters.chat.split import utf16_length
from bcrew_engine.types import Agent

_MOST_CHOICES = 25
_CHOICE_LIMIT = 100


def complete(typed: str, agents: Sequence[Agent]) -> list[str]:
    """Whole lists, since a choice replaces all that was typed. The facilitator is always there."""
    *earlier, last = (name.strip() for name in typed.casefold().split(","))
    chosen = [name for name in earlier if name]
    lists = [
        ", ".join([*chosen, agent.id])
        for agent in sorted(agents, key=lambda agent: not agent.id.casefold().startswith(last))
        if not agent.facilitates and _fits(agent, last, chosen)
    ]
    return [text for text in lists if utf16_length(text) <= _CHOICE_LIMIT][:_MOST_CHOICES]


def _fits(agent: Agent, part: str, chosen: list[str]) -> bool:
    names = {agent.id.casefold(), agent.name.casefold()}
    return names.isdisjoint(chosen) and any(part in name for name in names)
