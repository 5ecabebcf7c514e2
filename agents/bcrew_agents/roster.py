"""The agents that a crew can be picked from: the built-in ones, and the user's own."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from bcrew_agents.parsing import parse_agent
from bcrew_engine.debate.addressing import spellings
from bcrew_engine.errors import BadInput
from bcrew_engine.text import decode, one_line
from bcrew_engine.values import FACILITATOR, Agent

DEFAULT_CREW = (FACILITATOR, "devil", "tech", "pm")
MAX_CREW = 12
MAX_FILE_KB = 256
_BUILT_IN = Path(__file__).parent / "builtin"
_HUMAN_SPEAKER = "user"


@dataclass(frozen=True)
class Roster:
    agents: dict[str, Agent]
    own: frozenset[str]
    """The ids that come from the user's folder."""
    broken: dict[str, BadInput]
    """By id. One broken file stops only the crews that would include it."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        own = _files(folder)
        agents, broken = {}, {}
        for agent_id, path in (_files(_BUILT_IN) | own).items():
            try:
                agents[agent_id] = _read(agent_id, path)
            except BadInput as error:
                broken[agent_id] = error
        return cls(agents, frozenset(own), broken)

    def get(self, name: str) -> Agent:
        if error := self.broken.get(name.lower()):
            raise error
        return named(name, self.agents.values())

    def crew(self, names: Sequence[str] = ()) -> tuple[Agent, ...]:
        """The facilitator and then those named, or the default crew."""
        agents = map(self.get, (FACILITATOR, *(names or DEFAULT_CREW)))
        crew = tuple({agent.id: agent for agent in agents}.values())
        check_size(len(crew))
        return crew


def check_size(size: int) -> None:
    if size > MAX_CREW:
        raise BadInput("agents.too_many", limit=MAX_CREW)
    if size < 2:
        raise BadInput("agents.too_few")


def named(name: str, agents: Iterable[Agent]) -> Agent:
    """The agent that goes by `name`, as an id or as the name that people see."""
    by_id = {agent.id: agent for agent in agents}
    names = {spelling: agent for agent in by_id.values() for spelling in spellings(agent)} | by_id
    wanted = name.strip().lstrip("@").lower()
    if wanted in names:
        return names[wanted]
    facts = {"name": one_line(name, 60), "known": ", ".join(by_id)}
    if close := get_close_matches(wanted, names, n=1):
        raise BadInput("agents.misspelt", close=names[close[0]].id, **facts)
    raise BadInput("agents.unknown", **facts)


def _files(folder: Path) -> dict[str, Path]:
    paths = (path for path in sorted(folder.glob("*.[mM][dD]")) if not path.name.startswith("."))
    return {unicodedata.normalize("NFC", one_line(path.stem, 255)).lower(): path for path in paths}


def _read(agent_id: str, path: Path) -> Agent:
    # Only the file's name: the error may be shown in a chat.
    file = f"agents/{one_line(path.name, 255)}"
    if agent_id == _HUMAN_SPEAKER:
        raise BadInput("agents.reserved", file=file)
    try:
        if path.stat().st_size > MAX_FILE_KB * 1024:
            raise BadInput("agents.too_big", file=file, limit=MAX_FILE_KB)
        text = decode(path.read_bytes())
    except UnicodeDecodeError:
        raise BadInput("input.not_utf8", file=file) from None
    except OSError as error:
        raise BadInput("input.unreadable", file=file, detail=error.strerror) from None
    if "\0" in text:
        raise BadInput("input.not_utf8", file=file)
    if not text.strip():
        raise BadInput("agents.empty", file=file)
    return parse_agent(agent_id, text)
