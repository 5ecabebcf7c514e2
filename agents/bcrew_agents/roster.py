"""The agents that a crew can be picked from: the built-in ones, and the user's own."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from bcrew_agents.names import RESERVED_IDS, told_apart
from bcrew_agents.parsing import parse_agent
from bcrew_engine.debate.addressing import spellings
from bcrew_engine.errors import BadInput
from bcrew_engine.text import count_words, decode, one_line
from bcrew_engine.values import FACILITATOR, Agent

DEFAULT_CREW = (FACILITATOR, "devil", "tech", "pm")
MAX_CREW = 12
MAX_FILE_KB = 256
_BUILT_IN = Path(__file__).parent / "builtin"
_ARTICLE = re.compile(r"^(?:an?|the) ")
_TYPO_LIKENESS = 0.8
_MOST_LISTED = 20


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
        if error := self.broken.get(_typed(name)):
            raise error
        return named(name, self.agents.values())

    def crew(self, names: Sequence[str] = ()) -> tuple[Agent, ...]:
        """The facilitator and then those named, or the default crew."""
        agents = map(self.get, (FACILITATOR, *(names or DEFAULT_CREW)))
        chosen = {agent.id: agent for agent in agents}
        check_size(len(chosen))
        crew: list[Agent] = []
        for agent in chosen.values():
            crew.append(told_apart(agent, crew))
        return tuple(crew)

    def is_description(self, text: str) -> bool:
        """Whether `text` describes a new agent. If not, `get` finds it or says what is wrong."""
        wanted, names = _typed(text), {*_by_spelling(self.agents.values()), *self.broken}
        bare = _ARTICLE.sub("", wanted)
        if count_words(wanted) < 2 or wanted in names or bare in names:
            return False
        if bare != wanted:
            return True
        if names.issuperset(re.split(r"[,\s]+(?:and )?", wanted)):
            return False
        return not get_close_matches(wanted, names, n=1, cutoff=_TYPO_LIKENESS)


def check_size(size: int) -> None:
    if size > MAX_CREW:
        raise BadInput("agents.too_many", limit=MAX_CREW)
    if size < 2:
        raise BadInput("agents.too_few")


def named(name: str, agents: Iterable[Agent]) -> Agent:
    """The agent that goes by `name`, as an id or as the name that people see."""
    agents = list(agents)
    names, wanted = _by_spelling(agents), _typed(name)
    if agent := names.get(wanted) or names.get(_ARTICLE.sub("", wanted)):
        return agent
    facts = {"name": one_line(name, 60), "known": _some_ids(agents)}
    if close := get_close_matches(wanted, names, n=1):
        raise BadInput("agents.misspelt", close=names[close[0]].id, **facts)
    raise BadInput("agents.unknown", **facts)


def _typed(name: str) -> str:
    return unicodedata.normalize("NFC", one_line(name, 255)).lstrip("@").lower()


def _by_spelling(agents: Collection[Agent]) -> dict[str, Agent]:
    """An id outranks a name, and a name outranks a loose spelling of either."""
    loose = {spelling: agent for agent in agents for spelling in spellings(agent)}
    return loose | {it.name.lower(): it for it in agents} | {it.id: it for it in agents}


def _some_ids(agents: Sequence[Agent]) -> str:
    more = ["…"] if len(agents) > _MOST_LISTED else []
    return ", ".join([agent.id for agent in agents[:_MOST_LISTED]] + more)


def _files(folder: Path) -> dict[str, Path]:
    paths = (path for path in sorted(folder.glob("*.[mM][dD]")) if not path.name.startswith("."))
    return {unicodedata.normalize("NFC", one_line(path.stem, 255)).lower(): path for path in paths}


def _read(agent_id: str, path: Path) -> Agent:
    # Only the file's name: the error may be shown in a chat.
    file = f"agents/{one_line(path.name, 255)}"
    if agent_id in RESERVED_IDS:
        raise BadInput("agents.reserved", file=file, id=agent_id)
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
