"""From what someone asked for to the first event of a debate."""

import re
from dataclasses import dataclass
from typing import Self

from bcrew.settings import MAX_TURNS, Settings
from bcrew_agents.roster import Roster
from bcrew_engine.debate.events import DebateOpened, Rules
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line, printable
from bcrew_engine.values import Person

MAX_TOPIC_CHARS = 4_000
# Phones and Macs turn two hyphens into a dash. No shell rules apply: topics have apostrophes.
_OPTION = re.compile(
    r"""(?:^|\s+)(?:--|[—–]-?)(agents|turns)(?:$|[=\s]\s*
        (["“'][^"”']*["”']|[^\s,]*(?:\s*,\s*(?![-—–])[^\s,]*)*))""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Request:
    topic: str
    agents: str | None = None
    turns: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `topic --agents a,b --turns 5`, as typed in a chat."""
        options = {name.lower(): value.strip("\"“”'") for name, value in _OPTION.findall(text)}
        turns = options.get("turns")
        if turns is not None and not re.fullmatch(r"[0-9]{1,9}", turns):
            raise BadInput("input.bad_turns", value=one_line(turns, 20), limit=MAX_TURNS)
        return cls(_OPTION.sub("", text), options.get("agents"), int(turns) if turns else None)

    def open(self, opener: Person, roster: Roster, settings: Settings) -> DebateOpened:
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
        rules = Rules(max_turns=turns, opening=settings.opening, language=settings.language)
        return DebateOpened(topic=topic, crew=roster.crew(names), rules=rules, opener=opener)
