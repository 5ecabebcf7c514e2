"""Turns the topic and options that someone typed into the first event of a debate."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from bcrew.i18n import error_text, tr
from bcrew.memory import Asker, Memory
from bcrew.presenter import fault_text
from bcrew.settings import MAX_TURNS, Settings
from bcrew.wiring import Services, load_agents, load_modes, store_name
from bcrew_adapters.search import search
from bcrew_agents.crew_selection import pick_crew
from bcrew_agents.mode_files import ModeFile
from bcrew_agents.mode_selection import pick_mode
from bcrew_agents.names import AUTO
from bcrew_agents.registry import DEFAULT_CREW, AgentRegistry
from bcrew_engine.calls import Caller
from bcrew_engine.debate.events import MAX_TOPIC_CHARS, DebateOpened, Rules, TokensSpent
from bcrew_engine.errors import BadInput, ModelError, Unavailable
from bcrew_engine.tasks import cancel
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import DEFAULT_MODE, FACILITATOR, Agent, Fault, Person

_MAX_OPTIONS_CHARS = 1_000
_LONGEST_NAME_WORDS = 2
# Phones and Macs turn two hyphens into a dash. No shell rules apply: topics have apostrophes.
_OPTION = re.compile(
    r"""(?:^|\s{1,20})(?:--|[—–]-?)(agents|turns|mode)(?:$|[=\s]\s*
        (["“][^"”]*["”]|'[^']*'|[^\s,]*(?:\s*,\s*(?![-—–])[^\s,]*)*))""",
    re.IGNORECASE | re.VERBOSE,
)
# Last in the text, a list can hold names with spaces and still not be mistaken for the topic.
_LAST_LIST = re.compile(
    r"(?<=\S)(\s+(?:--|[—–]-?)agents[=\s]\s*)([^\s\"“'—–-][^\n\"“”—–]{0,400}?)"
    r"(?=\s++(?:--|[—–]-?)(?:turns|mode)\b|\s*+$)",
    re.IGNORECASE,
)
_NEAR_MISS = re.compile(r"(?:^|\s)(?:--|[—–]-?)(?:agent|turn|modes)(?=[=\s]\s*\S+$)", re.IGNORECASE)


@dataclass(frozen=True)
class DebateRequest:
    topic: str
    agents: str | None = None
    turns: int | None = None
    mode: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `topic --agents a,b --turns 5 --mode ideas`, as typed in a chat."""
        if (length := len(text.strip())) > MAX_TOPIC_CHARS + _MAX_OPTIONS_CHARS:
            raise BadInput("input.long_topic", length=length, limit=MAX_TOPIC_CHARS)
        text = _LAST_LIST.sub(_quoted, text.strip())
        options = {name.lower(): value.strip("\"“”'") for name, value in _OPTION.findall(text)}
        turns = options.get("turns")
        if slip := _NEAR_MISS.search(_OPTION.sub("", text)):
            raise BadInput("input.unknown_option", option=slip[0].strip())
        if turns is not None and not re.fullmatch(r"[0-9]{1,9}", turns):
            raise BadInput("input.bad_turns", value=one_line(turns, 20), limit=MAX_TURNS)
        topic = _OPTION.sub("", text)
        return cls(topic, options.get("agents"), int(turns) if turns else None, options.get("mode"))

    def open(
        self, opener: Person, settings: Settings, registry: AgentRegistry | None = None
    ) -> DebateOpened:
        """Check the request, with no model call. `first_events` then fills in what is `auto`."""
        topic = printable(self.topic).strip()
        if not any(character.isprintable() and character != " " for character in topic):
            raise BadInput("input.no_topic")
        if len(topic) > MAX_TOPIC_CHARS:
            raise BadInput("input.long_topic", length=len(topic), limit=MAX_TOPIC_CHARS)
        turns = settings.max_turns if self.turns is None else self.turns
        if not 0 <= turns <= MAX_TURNS:
            raise BadInput("input.bad_turns", value=turns, limit=MAX_TURNS)
        names = [name for name in (self.agents or "").split(",") if name.strip()]
        if self.agents is not None and not names:
            raise BadInput("agents.too_few")
        if self.picks_crew and len(names) > 1:
            raise BadInput("input.auto_alone")
        registry, modes = registry or load_agents(settings), load_modes(settings)
        file = modes.modes[DEFAULT_MODE] if self.picks_mode else modes.get(self.mode or "")
        crew = (registry.get(FACILITATOR),) if self.picks_crew else registry.crew(names)
        if self.agents is None and not self.picks_mode:
            crew = _default_crew(registry, file)
        rules = rules_of(settings).model_copy(update={"max_turns": turns})
        return DebateOpened(topic=topic, crew=crew, rules=rules, mode=file.mode, opener=opener)

    @property
    def picks_crew(self) -> bool:
        return AUTO in (name.strip().lower() for name in (self.agents or "").split(","))

    @property
    def picks_mode(self) -> bool:
        return self.mode is None or self.mode.strip().lower() == AUTO


def _quoted(found: re.Match[str]) -> str:
    """Only if each name is short enough to be one."""
    names = found[2].split(",")
    short = all(len(name.split()) <= _LONGEST_NAME_WORDS for name in names)
    return f'{found[1]}"{found[2]}"' if short and "?" not in found[2] else found[0]


def rules_of(settings: Settings) -> Rules:
    return Rules(max_turns=settings.max_turns, opening=settings.opening, language=settings.language)


async def prepare_models(
    services: Services, crew: Sequence[Agent], say: Callable[[str, str], None]
) -> None:
    """Say which models and store are used, and stop here if not one of the models can be."""
    models = {it.main.name: it for it in map(services.models, crew)}
    faults = []
    for model in models.values():
        try:
            await model.main.prepare()
            await model.cheap.prepare()
        except ModelError as error:
            faults.append(error.fault)
    # A local model's name is certain only now, since loading may fall back to a smaller one.
    names = dict.fromkeys(it.main.name for it in models.values())
    using = tr("cli.using", models=", ".join(names), store=store_name(services.settings))
    say(using, "dim")
    if services.settings.model_is_fallback and any(name.startswith("local:") for name in names):
        say(tr("cli.small_model"), "dim")
    if len(faults) == len(models):
        kind = Unavailable if faults[0].cause == "cannot_load" else BadInput
        raise kind("cli.model_unusable", cause=fault_text(faults[0]))


async def first_events(
    request: DebateRequest, opened: DebateOpened, services: Services, asker: Asker
) -> tuple[DebateOpened, tuple[TokensSpent, ...]]:
    """Add what the team remembers, and have models pick the crew and the mode if they are open."""
    memory = Memory(services)
    async with services.caller(asker.place) as (caller, calls):
        briefing = asyncio.create_task(memory.briefed(asker, opened, caller))
        try:
            picks = await _picks(request, opened, memory, asker, caller)
            opened = (await briefing).model_copy(update=picks)
        finally:
            await cancel(briefing)
    return opened, TokensSpent.if_any(calls)


async def _picks(
    request: DebateRequest, opened: DebateOpened, memory: Memory, asker: Asker, caller: Caller
) -> dict[str, object]:
    if not request.picks_crew and not request.picks_mode:
        return {}
    registry = await memory.agents(asker)
    facilitator, crew, mode = opened.crew[0], opened.crew, opened.mode
    if request.picks_crew:
        agents = list(registry.agents.values())
        picked = await pick_crew(caller, facilitator, opened.topic, agents, search)
        if isinstance(picked, Fault):
            raise Unavailable("input.not_picked", cause=fault_text(picked))
        crew = registry.crew(picked)
    if request.picks_mode:
        modes = load_modes(memory.services.settings).modes
        file = await pick_mode(caller, facilitator, opened.topic, opened.documents, modes)
        mode = file.mode
        if request.agents is None:
            # Nobody asked for this mode, so a fault in its `joins` must not stop the debate.
            with suppress(BadInput):
                crew = _default_crew(registry, file)
    return {"crew": crew, "mode": mode}


def _default_crew(registry: AgentRegistry, file: ModeFile) -> tuple[Agent, ...]:
    """The default crew, and whoever joins it in this mode."""
    try:
        return registry.crew((*DEFAULT_CREW, *file.joins))
    except BadInput as error:
        raise BadInput("modes.cannot_join", file=file.name, cause=error_text(error)) from None
