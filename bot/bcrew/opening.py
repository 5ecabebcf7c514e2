"""Turns the topic and options that someone typed into the first event of a debate."""

import re
from dataclasses import dataclass
from typing import Self

from bcrew.presenter import fault_text
from bcrew.settings import MAX_TURNS, Settings
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import Place
from bcrew_adapters.search import search
from bcrew_agents.crew_selection import pick_crew
from bcrew_agents.names import AUTO
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.debate.events import DebateOpened, Rules, TokensSpent
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import FACILITATOR, Fault, Person

MAX_TOPIC_CHARS = 4_000
_LONGEST_NAME_WORDS = 2
# Phones and Macs turn two hyphens into a dash. No shell rules apply: topics have apostrophes.
_OPTION = re.compile(
    r"""(?:^|\s+)(?:--|[—–]-?)(agents|turns)(?:$|[=\s]\s*
        (["“][^"”]*["”]|'[^']*'|[^\s,]*(?:\s*,\s*(?![-—–])[^\s,]*)*))""",
    re.IGNORECASE | re.VERBOSE,
)
# Last in the text, a list can hold names with spaces and still not be mistaken for the topic.
_LAST_LIST = re.compile(
    r"(?<=\S)(\s+(?:--|[—–]-?)agents[=\s]\s*)([^\s\"“'—–-][^\n\"“”—–]{0,400}?)"
    r"(?=\s+(?:--|[—–]-?)turns\b|\s*$)",
    re.IGNORECASE,
)
_NEAR_MISS = re.compile(r"(?:^|\s)(?:--|[—–]-?)(?:agent|turn)(?=[=\s]\s*\S+$)", re.IGNORECASE)


@dataclass(frozen=True)
class DebateRequest:
    topic: str
    agents: str | None = None
    turns: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `topic --agents a,b --turns 5`, as typed in a chat."""
        text = _LAST_LIST.sub(_quoted, text)
        options = {name.lower(): value.strip("\"“”'") for name, value in _OPTION.findall(text)}
        turns = options.get("turns")
        if slip := _NEAR_MISS.search(_OPTION.sub("", text)):
            raise BadInput("input.unknown_option", option=slip[0].strip())
        if turns is not None and not re.fullmatch(r"[0-9]{1,9}", turns):
            raise BadInput("input.bad_turns", value=one_line(turns, 20), limit=MAX_TURNS)
        return cls(_OPTION.sub("", text), options.get("agents"), int(turns) if turns else None)

    def open(self, opener: Person, registry: AgentRegistry, settings: Settings) -> DebateOpened:
        topic = printable(self.topic).strip()
        if not any(character.isprintable() and character != " " for character in topic):
            raise BadInput("input.no_topic")
        if len(topic) > MAX_TOPIC_CHARS:
            raise BadInput("input.long_topic", length=len(topic), limit=MAX_TOPIC_CHARS)
        turns = settings.max_turns if self.turns is None else self.turns
        if not 1 <= turns <= MAX_TURNS:
            raise BadInput("input.bad_turns", value=turns, limit=MAX_TURNS)
        names = [name for name in (self.agents or "").split(",") if name.strip()]
        if self.agents is not None and not names:
            raise BadInput("agents.too_few")
        if self.picks_crew and len(names) > 1:
            raise BadInput("input.auto_alone")
        crew = (registry.get(FACILITATOR),) if self.picks_crew else registry.crew(names)
        rules = rules_of(settings).model_copy(update={"max_turns": turns})
        return DebateOpened(topic=topic, crew=crew, rules=rules, opener=opener)

    @property
    def picks_crew(self) -> bool:
        return AUTO in (name.strip().lower() for name in (self.agents or "").split(","))


def _quoted(found: re.Match[str]) -> str:
    """Only if each name is short enough to be one."""
    names = found[2].split(",")
    short = all(len(name.split()) <= _LONGEST_NAME_WORDS for name in names)
    return f'{found[1]}"{found[2]}"' if short and "?" not in found[2] else found[0]


def rules_of(settings: Settings) -> Rules:
    return Rules(max_turns=settings.max_turns, opening=settings.opening, language=settings.language)


async def first_events(
    opened: DebateOpened, registry: AgentRegistry, services: Services, place: Place | None = None
) -> tuple[DebateOpened, tuple[TokensSpent, ...]]:
    """A facilitator that is alone, after `--agents auto`, first picks the others."""
    if len(opened.crew) > 1:
        return opened, ()
    async with services.caller(place) as (caller, calls):
        agents = list(registry.agents.values())
        picked = await pick_crew(caller, opened.crew[0], opened.topic, agents, search)
    if isinstance(picked, Fault):
        raise Unavailable("input.not_picked", cause=fault_text(picked))
    return opened.model_copy(update={"crew": registry.crew(picked)}), (
        TokensSpent(calls=tuple(calls)),
    )
