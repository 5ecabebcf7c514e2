"""The commands and questions that are about a team's debates, not about one of them."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, assert_never

from bcrew.agent_files import save
from bcrew.i18n import tr
from bcrew.memory.indexing import index_latest, keep_indexing
from bcrew.memory.kept_agents import KeptAgents, same_as, with_kept
from bcrew.memory.profile import Profiles
from bcrew.memory.search import query_of
from bcrew.memory.visibility import Asker, View
from bcrew.memory.wording import Wording
from bcrew.wiring import Services, load_agents
from bcrew_agents.names import distinct
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import Caller
from bcrew_engine.debate.events import DebateOpened, now
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.memory import Recollection, recollect, relevant, search_words
from bcrew_engine.ports import Entry, Index
from bcrew_engine.text import one_line, paragraphs
from bcrew_engine.types import FACILITATOR, Agent, Fault, PastDecision

log = logging.getLogger(__name__)

TeamVerb = Literal["list", "search", "profile", "usage", "agents"]

_LISTED, _FOUND, _CANDIDATES = 10, 5, 8
_ADVICE_CHARS = 500
_BRIEFING_S = 15
"""People see nothing until a debate is briefed, so this is shorter than a model's time limit."""


@dataclass(frozen=True)
class Memory:
    """Its texts are Markdown for a chat, and plain for a terminal. It may raise `BcrewError`."""

    services: Services

    async def answer(self, asker: Asker, verb: TeamVerb, rest: str) -> str:
        match verb:
            case "list":
                return await self._list(asker, None)
            case "search":
                return await self._list(asker, query_of(rest, "!bcrew search pricing"))
            case "profile":
                await _require_members(asker)
                return await profile_command(self._index, asker, rest, _wording(asker))
            case "usage":
                await _require_members(asker)
                spent = await self._index.spending(asker.team, at := now())
                return await asyncio.to_thread(_wording(asker).usage, spent, at)
            case "agents":
                return await self._agents_command(asker, rest)
            case _:
                assert_never(verb)

    async def recall(self, asker: Asker, question: str, caller: Caller, but: str = "") -> str:
        """Answer from past debates, with links. `but` is the id of the debate that asks.

        If no model can answer, the debates that match are listed instead.
        """
        (view, note), wording = await self._view(asker), _wording(asker)
        facilitator = load_agents(self.services.settings).get(FACILITATOR)
        found = await view.find(await _query(caller, facilitator, question), _CANDIDATES + 1)
        found = [it for it in found if it.id != but][:_CANDIDATES]
        said = await self._recollect(caller, facilitator, question, found)
        visible = await view.still_visible(found)
        # The answer may draw on any debate that the model was shown, not only on its sources.
        text, sources = said if said and visible == found else ("", visible[:_FOUND])
        if not sources:
            return paragraphs(tr("memory.nothing_recalled"), note)
        lines = await asyncio.to_thread(wording.debates, sources, view.link)
        return paragraphs(wording.quote(text) or tr("memory.closest"), lines, note)

    async def briefed(self, asker: Asker, opened: DebateOpened, caller: Caller) -> DebateOpened:
        """Add the team's profile, and the few past decisions that bear on the topic.

        If either cannot be had in time, the debate goes without it.
        """
        try:
            async with asyncio.timeout(_BRIEFING_S):
                profile = await Profiles(self._index).read(asker.team)
                if profile.text and await asker.is_among_members():
                    opened = opened.model_copy(update={"profile": profile.text})
                past = await self._past(asker, opened, replace(caller, backoff_s=()))
                return opened.model_copy(update={"past": past})
        except (BcrewError, OverBudget, TimeoutError) as error:
            log.info("A debate starts without past decisions: %s", type(error).__name__)
            return opened

    async def agents(self, asker: Asker) -> AgentRegistry:
        """The built-in agents, the operator's, and those kept in this workspace."""
        registry = load_agents(self.services.settings)
        kept = await KeptAgents(self._index, asker.team).read()
        return with_kept(registry, kept) if kept and await asker.is_among_members() else registry

    async def keep(self, asker: Asker, agent: Agent) -> str:
        """In a terminal it becomes a file, like the user's other agents."""
        await _require_members(asker)
        registry, quote = await self.agents(asker), _wording(asker).quote
        if known := same_as(agent, registry):
            return tr("memory.already_kept", agent=quote(known.label), id=known.id)
        if asker.place:
            agent = await KeptAgents(self._index, asker.team).add(agent, registry)
            return tr(
                "memory.kept", name=quote(asker.person.name), agent=quote(agent.label), id=agent.id
            )
        agent, folder = (
            distinct(agent, registry.agents.values()),
            self.services.settings.home / "agents",
        )
        path = save(folder, agent.id, agent.text.encode(), taken=registry.files)
        return tr("memory.kept_as_file", agent=agent.label, file=path, id=path.stem)

    async def keep_indexing(self) -> None:
        """Index whatever has changed or was stored by an older version, until cancelled."""
        await keep_indexing(self.services.store)

    @property
    def _index(self) -> Index:
        return self.services.store.index

    async def _view(self, asker: Asker) -> tuple[View, str]:
        """With a note on what it lacks. The note is the same whether or not anything is hidden."""
        complete = await index_latest(self._index, in_terminal=not asker.place)
        view = await View.of(self._index, asker)
        notes = (
            "" if view.among_members else tr("memory.only_here"),
            "" if complete else tr("memory.still_indexing"),
        )
        return view, " ".join(filter(None, notes))

    async def _list(self, asker: Asker, words: str | None) -> str:
        view, note = await self._view(asker)
        if not (found := await view.find(words, _FOUND if words else _LISTED)):
            return paragraphs(tr("memory.no_match" if words else "memory.no_debates"), note)
        lines = await asyncio.to_thread(_wording(asker).debates, found, view.link)
        return paragraphs(tr("memory.best" if words else "memory.newest"), lines, note)

    async def _recollect(
        self, caller: Caller, facilitator: Agent, question: str, found: list[Entry]
    ) -> Recollection | None:
        if found and not caller.is_compact(facilitator):
            language = self.services.settings.language
            with suppress(OverBudget):
                said = await recollect(caller, facilitator, question, found, now().date(), language)
                return None if isinstance(said, Fault) else said
        return None

    async def _past(
        self, asker: Asker, opened: DebateOpened, caller: Caller
    ) -> tuple[PastDecision, ...]:
        (view, _), facilitator = await self._view(asker), opened.crew[0]
        if caller.models(facilitator).cheap.profile.compact:
            # A small model cannot judge, so it gets only the closest of what people decided.
            found = await view.find(opened.topic, 1, settled=True, headings=True)
            found = [it for it in found if it.choice]
        elif found := await view.find(opened.topic, _CANDIDATES, settled=True):
            judged = await relevant(caller, facilitator, opened.topic, found)
            found = [] if isinstance(judged, Fault) else await view.still_visible(judged)
        return tuple(_as_told(it, view.link(it)) for it in found)

    async def _agents_command(self, asker: Asker, rest: str) -> str:
        wording = _wording(asker)
        if not rest:
            registry = await self.agents(asker)
            return wording.agents(registry.agents.values(), registry.agents.keys() - registry.files)
        word, *name = rest.split(maxsplit=1)
        if word.lower() != "forget" or not name:
            raise BadInput("memory.agents_usage")
        await _require_members(asker)
        agent = await KeptAgents(self._index, asker.team).forget(name[0])
        who, label = wording.quote(asker.person.name), wording.quote(agent.label)
        return tr("memory.forgotten", name=who, agent=label)


async def profile_command(index: Index, asker: Asker, typed: str, wording: Wording) -> str:
    profiles = Profiles(index)
    if typed.strip() and (changed := await profiles.change(asker.team, typed, asker.person.name)):
        return wording.profile_changed(changed)
    return wording.profile(await profiles.read(asker.team))


def _wording(asker: Asker) -> Wording:
    return Wording(in_chat=bool(asker.place))


async def _require_members(asker: Asker) -> None:
    if not await asker.is_among_members():
        raise BadInput("memory.members_only")


async def _query(caller: Caller, facilitator: Agent, question: str) -> str | None:
    """The words that a model chooses, then the question's own. None asks for the newest debates."""
    if not caller.models(facilitator).cheap.profile.compact:
        with suppress(OverBudget):
            if not isinstance(words := await search_words(caller, facilitator, question), Fault):
                return " ".join([*words, question]) if words else None
    return question


def _as_told(entry: Entry, link: str) -> PastDecision:
    return PastDecision(
        id=entry.id,
        topic=entry.opened.topic,
        day=entry.opened.at.date().isoformat(),
        result=entry.choice or one_line(entry.answer, _ADVICE_CHARS),
        decided=bool(entry.choice),
        turned_out=entry.turned_out,
        link=link,
    )
