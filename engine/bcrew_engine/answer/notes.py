"""What the crew does away from the thread: each agent's notes, and the first questions.

Speeches are too short to think in, and they converge early. So each agent, and a generalist with
no persona, works the request through alone, from the humans' words and never from a speech.
That starts once the first speech is showing, so nobody waits for it. A small model does neither.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bcrew_engine.answer import prompts
from bcrew_engine.answer.schemas import LookUpsReply, QuestionsReply, notes_schema
from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import Caller
from bcrew_engine.citations import Checker, Doubts
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.state import Debate
from bcrew_engine.documents import Search
from bcrew_engine.types import Agent, Document, Fault

_CHARS_PER_TOKEN = 3

Research = Callable[[Debate, Agent, Caller], Awaitable[Sequence[Document]]]
"""Looks things up for an agent's notes. Of all failures, it raises only `OverBudget`."""


@dataclass(frozen=True)
class _Call:
    task: asyncio.Task[None]
    replies: int
    """How many replies it was given."""


class NoteTakers:
    def __init__(
        self,
        log: EventLog,
        caller: Caller,
        search: Search,
        research: Sequence[Research],
        doubts: Doubts,
    ) -> None:
        self.faults: dict[str, Fault | None] = {}
        """By author, why its notes are missing or old. None means that the budget is spent."""
        self._log = log
        self._caller = caller
        self._search = search
        self._research = research
        self._doubts = doubts
        self._calls: dict[str, _Call] = {}
        self._questions: asyncio.Task[None] | None = None
        self._for_answer = False
        self._erasures = log.debate.erasures

    @property
    def busy(self) -> bool:
        return any(not call.task.done() for call in self._calls.values())

    def prepare_for_answer(self) -> None:
        """Bring up to date all notes that predate something a human said."""
        if self._caller.is_compact(self._log.debate.facilitator):
            return  # A small writer reads no notes.
        if not self._for_answer:
            self._for_answer, self.faults = True, {}
        self.update()

    def update(self) -> None:
        """Start what is due and stop what is outdated. Call this whenever the debate changes."""
        debate = self._log.debate
        erased, self._erasures = debate.erasures != self._erasures, debate.erasures
        self._for_answer &= debate.phase == "ending" and not debate.ending.stage_after_notes
        if erased or debate.is_stopped:
            self._cancel_all()
        under_way = debate.phase == "running" and bool(debate.live or debate.turns_taken)
        early = under_way and debate.turns_taken < len(debate.crew)
        if early and debate.asked is None and not self._questions:
            self._questions = self._log.in_background(self._ask_humans())
        if debate.phase != "running" and self._questions:
            self._questions.cancel()
        # Until a reply is read, we cannot tell whether it outdates anything.
        if (self._for_answer and not debate.unread) or (under_way and not debate.awaited):
            for author in self._authors():
                self._start_if_due(author)

    def _authors(self) -> list[Agent]:
        """The facilitator's model writes the generalist's notes."""
        active = self._log.debate.active
        return [it for it in active if not self._caller.is_compact(it)]

    def _start_if_due(self, author: Agent) -> None:
        debate, call = self._log.debate, self._calls.get(author.id)
        if call and not call.task.done():
            if not self._for_answer or not debate.has_news_after(call.replies):
                return
            call.task.cancel()
        notes = debate.notes.get(author.id)
        # In a mode with techniques, new input starts a new round at once.
        renewed = self._for_answer or bool(debate.opened.mode.techniques)
        due = not notes or (renewed and debate.has_news_after(notes.replies))
        if due and author.id not in self.faults:
            task = self._log.in_background(self._write(author))
            self._calls[author.id] = _Call(task, len(debate.replies))

    def _cancel_all(self) -> None:
        for task in (*(call.task for call in self._calls.values()), self._questions):
            if task:
                task.cancel()
        self._calls, self._questions = {}, None

    async def _write(self, author: Agent) -> None:
        debate = self._log.debate
        schema = notes_schema(ideas=debate.opened.mode.collects_ideas)
        found: tuple[Document, ...] = ()
        try:
            for look_up in self._research:
                found += tuple(await look_up(debate, author, self._caller))
            informed = replace(debate, documents=(*debate.documents, *found))
            look_ups = await self._look_ups(debate, author)
            prompt = prompts.notes_prompt(informed, author, schema, self._search, found, look_ups)
            reply = await self._caller.parse(author, prompt, schema)
        except OverBudget:
            self.faults[author.id] = None
            return
        if isinstance(reply, Fault):
            self.faults[author.id] = reply
        else:
            notes = reply.to_event(author, replies=len(debate.replies))
            checker = await Checker.of(informed.documents, self._doubts)
            text, citations = checker.check(notes.text, keep_quotes=True)
            more = {"found": found, "text": text, "citations": citations}
            await self._log.queue_and_wait(notes.model_copy(update=more))

    async def _look_ups(self, debate: Debate, author: Agent) -> list[str]:
        """What to search long documents for. The topic's own words often miss what decides it."""
        given = (it for it in debate.documents if it.kind not in ("code", "search"))
        room = self._caller.models(author).main.profile.context_tokens * _CHARS_PER_TOKEN
        if sum(len(it.text) for it in given) <= room:
            return []
        prompt = prompts.look_ups_prompt(debate, author, self._search)
        reply = await self._caller.parse(author, prompt, LookUpsReply, cheap=True)
        return [] if isinstance(reply, Fault) else reply.queries

    async def _ask_humans(self) -> None:
        debate = self._log.debate
        if self._caller.is_compact(debate.facilitator):
            return
        prompt = prompts.questions_prompt(debate, self._search)
        reply: QuestionsReply | Fault | None = None
        with suppress(OverBudget):
            reply = await self._caller.parse(debate.facilitator, prompt, QuestionsReply)
        # After a failure none is stored, so that they are not asked late.
        asked = reply.to_event() if isinstance(reply, QuestionsReply) else e.QuestionsAsked()
        await self._log.queue_and_wait(asked)
