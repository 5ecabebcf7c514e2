"""The agents that a crew can be picked from: the built-in ones, and the user's own."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from bcrew_agents.names import RESERVED_IDS, told_apart
from bcrew_agents.parser import agent_from_bytes, read_bytes
from bcrew_engine.debate.addressing import spellings
from bcrew_engine.errors import BadInput
from bcrew_engine.text import count_words, one_line
from bcrew_engine.types import FACILITATOR, Agent

DEFAULT_CREW = (FACILITATOR, "devil", "tech", "pm")
MAX_CREW = 12
_BUILT_IN = Path(__file__).parent / "builtin"
_ARTICLE = re.compile(r"^(?:an?|the) ")
_TYPO_SIMILARITY = 0.8
_MAX_LISTED = 20


@dataclass(frozen=True)
class AgentRegistry:
    agents: dict[str, Agent]
    own: frozenset[str]
    """The ids that come from the user's folder."""
    broken: dict[str, BadInput]
    """The error of each unreadable file, by id. It stops only the crews that include that agent."""
    files: dict[str, Path]
    """The path of each agent's file, by id, including the broken ones."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        own = markdown_files(folder)
        agents, broken, files = {}, {}, markdown_files(_BUILT_IN) | own
        for agent_id, path in files.items():
            try:
                agents[agent_id] = read_agent(agent_id, path)
            except BadInput as error:
                broken[agent_id] = error
        return cls(agents, frozenset(own), broken, files)

    def get(self, name: str) -> Agent:
        if error := self.broken.get(normalize(name)):
            raise error
        return named(name, self.agents.values())

    def id_of(self, name: str) -> str:
        """Like `get(name).id`, but also works for an agent whose file is broken."""
        return normalize(name) if normalize(name) in self.broken else self.get(name).id

    def crew(self, names: Sequence[str] = ()) -> tuple[Agent, ...]:
        """Returns the facilitator followed by the named agents, or the default crew."""
        agents = map(self.get, (FACILITATOR, *(names or DEFAULT_CREW)))
        chosen = {agent.id: agent for agent in agents}
        check_size(len(chosen))
        crew: list[Agent] = []
        for agent in chosen.values():
            crew.append(told_apart(agent, crew))
        return tuple(crew)

    def is_description(self, text: str) -> bool:
        """Whether `text` describes a new agent. If not, `get` finds it or says what is wrong."""
        wanted, names = normalize(text), {*_by_spelling(self.agents.values()), *self.broken}
        bare = _ARTICLE.sub("", wanted)
        if count_words(wanted) < 2 or wanted in names or bare in names:
            return False
        if bare != wanted:
            return True
        if names.issuperset(re.split(r"[,\s]+(?:and )?", wanted)):
            return False
        return not get_close_matches(wanted, names, n=1, cutoff=_TYPO_SIMILARITY)


def check_size(size: int) -> None:
    if size > MAX_CREW:
        raise BadInput("agents.too_many", limit=MAX_CREW)
    if size < 2:
        raise BadInput("agents.too_few")


def named(name: str, agents: Iterable[Agent]) -> Agent:
    """Finds an agent by its id or display name. Raises `BadInput` if there is none."""
    agents = list(agents)
    names, wanted = _by_spelling(agents), normalize(name)
    if agent := names.get(wanted) or names.get(_ARTICLE.sub("", wanted)):
        return agent
    facts = {"name": one_line(name, 60), "known": some_ids([it.id for it in agents])}
    if close := get_close_matches(wanted, names, n=1):
        raise BadInput("agents.misspelt", close=names[close[0]].id, **facts)
    raise BadInput("agents.unknown", **facts)


def normalize(name: str) -> str:
    return unicodedata.normalize("NFC", one_line(name, 255)).lstrip("@").lower()


def _by_spelling(agents: Collection[Agent]) -> dict[str, Agent]:
    """If two agents share a spelling, an id wins over a name, and a name over a loose spelling."""
    loose = {spelling: agent for agent in agents for spelling in spellings(agent)}
    return loose | {it.name.lower(): it for it in agents} | {it.id: it for it in agents}


def some_ids(ids: Sequence[str]) -> str:
    more = ["…"] if len(ids) > _MAX_LISTED else []
    return ", ".join([*ids[:_MAX_LISTED], *more])


def markdown_files(folder: Path) -> dict[str, Path]:
    """By id, which is the file's name in lower case."""
    paths = (path for path in sorted(folder.glob("*.[mM][dD]")) if not path.name.startswith("."))
    return {unicodedata.normalize("NFC", one_line(path.stem, 255)).lower(): path for path in paths}


def read_agent(agent_id: str, path: Path) -> Agent:
    # Leave out the folder, because the error may be shown in a chat.
    file = f"agents/{one_line(path.name, 255)}"
    if agent_id in RESERVED_IDS:
        raise BadInput("agents.reserved", file=file, id=agent_id)
    return agent_from_bytes(read_bytes(path, file), agent_id, file)
