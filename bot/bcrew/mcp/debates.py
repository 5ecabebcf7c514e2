"""Holds a coding agent's debates. They are stored as a terminal's, and wait for nobody."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from uuid import uuid4

from bcrew.cli.evidence import read_context
from bcrew.cli.lookup import newest_first
from bcrew.commands.router import HumanMessage, Router
from bcrew.folders import add_folders
from bcrew.i18n import error_text, in_language, tr
from bcrew.mcp.project import Project
from bcrew.mcp.results import Found, PastDebate, Report, Result
from bcrew.memory import Asker
from bcrew.memory.search import query_of, search_store
from bcrew.opening import DebateRequest, first_events, prepare_models
from bcrew.presenter import Presenter
from bcrew.running import run_to_rest
from bcrew.wiring import Services
from bcrew_engine.answer.notes import Research
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog, load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, Fenced
from bcrew_engine.links import has_link
from bcrew_engine.ports import TERMINAL, team_of
from bcrew_engine.tasks import cancel
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent, Person

# With no id, as in a terminal. The name tells a reader of the record that no person wrote it.
_CALLER = Person(id="", name="Coding agent")
_ALLOWED_COMMANDS = ("continue", "end")


class Debates:
    """Any number of calls may run at once. Those for one session take turns."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._is_unstored = False
        """The latest `brainstorm` has no session, so "last" would be an older one."""

    async def brainstorm(
        self, request: DebateRequest, context: Sequence[str], project: Project, report: Report
    ) -> Result:
        services = self._services
        asked = request.open(_CALLER, services.settings)
        paths = await asyncio.to_thread(project.paths, context)
        self._is_unstored = True
        await self._prepare(asked.crew, asked.topic, report)
        research: tuple[Research, ...] = ()
        if folders := [it for it in paths if it.is_dir()]:
            asked, research = await asyncio.to_thread(add_folders, asked, folders, report.note)
        files = [str(it) for it in paths if it not in folders]
        evidence, spent = await read_context(files, asked.crew, services)
        for notice in evidence.notices:
            report.note(error_text(notice))
        asked = asked.model_copy(update={"documents": (*evidence.documents, *asked.documents)})
        opened, more = await first_events(request, asked, services, Asker(_CALLER))
        report.note(Presenter("terminal").given_past(opened))
        debate_id = await self._store.create([opened, *spent, *more])
        self._is_unstored = False
        async with self._locks[debate_id]:
            return await self._hold(debate_id, research, report)

    async def reply(self, session: str, text: str, project: Project, report: Report) -> Result:
        debate = await self._find(session)
        message = HumanMessage(uuid4().hex, _CALLER, text)
        _check(message, debate)
        with in_language(debate.opened.topic, debate.opened.rules.language):
            await self._prepare(debate.crew, text, report)
            research = await asyncio.to_thread(project.reopen, debate.opened.folders, report.note)
            async with self._locks[debate.id]:
                debate = await self._find(debate.id)
                if debate.phase != "ended" or debate.reason == "user":
                    # After a person's own pause or end, a reply would start nothing.
                    await self._add(debate.id, e.EndRequested(reason="turn_limit"))
                await Router(self._services, Presenter("terminal")).handle(debate, message)
                return await self._hold(debate.id, research, report)

    async def search(self, words: str, most: int) -> Found:
        entries = await search_store(self._store.index, TERMINAL, query_of(words, "pricing"), most)
        return Found(debates=[PastDebate.of(it) for it in entries])

    async def folders(self, session: str) -> list[str]:
        """Empty too if the session cannot be opened, which `reply` then explains."""
        with suppress(BcrewError):
            return list((await self._find(session)).opened.folders)
        return []

    async def _find(self, session: str) -> Debate:
        """A chat's debate, or a copy of one, gets the same error as one that does not exist."""
        unknown = BadInput("mcp.unknown_session", id=(name := one_line(session, 200)))
        if name.lower() == "last":
            if self._is_unstored:
                raise BadInput("mcp.not_started")
            sessions = newest_first(await self._store.sessions())
            name = next((it for it, info in sessions if info.team == TERMINAL), name)
        try:
            debate = await load(self._store, name)
        except BadInput:
            raise unknown from None
        if team_of(debate.opened) != TERMINAL:
            raise unknown
        return debate

    async def _prepare(self, crew: Sequence[Agent], text: str, report: Report) -> None:
        if self._services.settings.model_is_fallback:
            raise BadInput("mcp.no_model")
        await report.progress(tr("mcp.preparing"))
        await prepare_models(self._services, crew, lambda line, style: None)
        if has_link(text):
            report.note(tr("mcp.links_not_read"))

    async def _hold(self, debate_id: str, research: Sequence[Research], report: Report) -> Result:
        running = asyncio.create_task(self._run_to_end(debate_id, research, report))
        try:
            debate = await asyncio.shield(running)
        except asyncio.CancelledError:
            await cancel(running)
            await self._pause(debate_id)
            raise
        except Fenced:
            raise BcrewError("sessions.taken_over", id=debate_id) from None
        return await asyncio.to_thread(report.result, debate)

    async def _run_to_end(
        self, debate_id: str, research: Sequence[Research], report: Report
    ) -> Debate:
        await report.progress(tr("mcp.session", id=debate_id))
        debate = await run_to_rest(self._services, debate_id, report, research, paced=False)
        if debate.phase == "paused" and debate.reason != "provider":
            await self._add(debate_id, e.EndRequested(reason=debate.reason or "user"))
        elif debate.reason == "quiet" and _answer_lacks_a_reply(debate):
            await self._add(debate_id, e.EndRequested())
        else:
            return debate
        return await run_to_rest(self._services, debate_id, report, research, paced=False)

    async def _pause(self, debate_id: str) -> None:
        """With no runner, which might begin another model call on its way to the pause."""
        if (await load(self._store, debate_id)).at_rest:
            return
        await self._add(debate_id, e.PauseRequested())
        log = await EventLog.claim(self._store, debate_id, asyncio.Event())
        if log.debate.live:
            await log.append(e.SpeechRetracted())
        await log.append(e.Shown(count=len(log.debate.outbox)))

    async def _add(self, debate_id: str, event: e.HumanEvent) -> None:
        await self._store.add(debate_id, event, key=uuid4().hex)


def _answer_lacks_a_reply(debate: Debate) -> bool:
    """A reply that moved no agent to speak brings no new answer until one is asked for."""
    since = debate.messages[debate.answer.heard :] if debate.answer else ()
    return any(isinstance(it, e.HumanReplied) and it.manner == "reply" for it in since)


def _check(message: HumanMessage, debate: Debate) -> None:
    message.check_length()
    if not printable(message.text).strip():
        raise BadInput("mcp.no_message")
    if (command := message.command(debate)) and command.verb not in _ALLOWED_COMMANDS:
        raise BadInput("mcp.no_commands", id=debate.id)
