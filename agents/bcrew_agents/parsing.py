"""Reading an agent out of Markdown. Only the text is required; everything else has a fallback."""

import re
from functools import lru_cache

from bcrew_agents.callings import interests_of, role_of
from bcrew_agents.fields import bmad_fields, settings, split_front_matter
from bcrew_agents.looks import color_for, find_emoji, pick_emoji, without_emoji
from bcrew_agents.names import LONGEST_NAME
from bcrew_agents.outline import Outline
from bcrew_agents.titles import foreign_name, titled
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent

_LONGEST_PART = 2_000
_CASTING = ("provider", "model")
_WITH_PROVIDER = re.compile(r"[A-Za-z][\w.-]*:\S.*")


@lru_cache(maxsize=1024)  # Every `/brainstorm` reads the whole roster.
def parse_agent(agent_id: str, text: str) -> Agent:
    """May raise `TooTangled`."""
    text = printable(text).strip()
    front, body = split_front_matter(text)
    outline = Outline.of(body)
    bmad = bmad_fields(body, outline.fences)
    fields = (front | bmad) if bmad or front.keys() & {"name", "description"} else {}
    # Written for another tool, whose headings and lines do not mean what ours do.
    foreign = bool(fields) and not outline.under("metadata|interest criteria")
    own = _own_settings(front, outline, foreign=foreign)
    name = _name(fields, outline, body, foreign=foreign or bool(bmad))
    name = name or titled(agent_id, body) or agent_id
    role = (not foreign and outline.under("role")) or role_of(fields, outline) or name
    icons = (own.get("emoji", ""), (front | bmad).get("icon", ""), outline.title)
    emoji = next(filter(None, (find_emoji(one_line(icon, 200)) for icon in icons)), "")
    interests = outline.under("interest criteria") or interests_of(fields, outline)
    return Agent(
        id=agent_id,
        name=one_line(name, LONGEST_NAME),
        emoji=emoji or pick_emoji(agent_id, name, agent_id, role[:100]),
        color=color_for(agent_id, own.get("color", "")),
        text=text,
        role=role[:_LONGEST_PART],
        interests=interests[:_LONGEST_PART],
        provider=own.get("provider", "").lower() or None,
        model=own.get("model") or None,
    )


def _name(fields: dict[str, str], outline: Outline, body: str, *, foreign: bool) -> str:
    title = without_emoji(one_line(outline.title, 200)).strip("*_: ")
    if title and not foreign:
        return title
    declared = fields.get("name") or fields.get("title", "")
    return foreign_name(one_line(declared, 200), title, body)


def _own_settings(front: dict[str, str], outline: Outline, *, foreign: bool) -> dict[str, str]:
    front = dict(front)
    # Other tools have aliases there, such as `model: inherit`, or a list of display names.
    if not front.get("provider") and not _WITH_PROVIDER.fullmatch(front.get("model", "")):
        front.pop("model", None)
    loose = settings(outline.preamble)
    if foreign:
        loose = {key: value for key, value in loose.items() if key not in _CASTING}
    return front | loose | settings(outline.under("metadata"))
