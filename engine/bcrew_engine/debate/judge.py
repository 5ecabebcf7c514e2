"""The calls that judge what was said: reading humans' replies, and keeping the ledger.

They run in the background, beside the bids or while a speech is being read, and each result is
stored as an event. If one fails, the debate goes on without it. A small model is not asked: its
judgements would be worse than none.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate import prompts
from bcrew_engine.debate.addressing import likely_addressee
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.schemas import (
    LedgerReply,
    ReadingReply,
    RecapReply,
    ledger_schema,
    reading_schema,
)
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.documents import Search, pieces
from bcrew_engine.llm import Models, Prompt
from bcrew_engine.structured import Schema
from bcrew_engine.tasks import together
from bcrew_engine.text import estimate_tokens, one_line
from bcrew_engine.types import Fault

S = TypeVar("S", bound=Schema)

_READINGS_AT_ONCE = 8
_SPEECHES_PER_UPDATE = 6
_LEDGER_BACKLOG = 120
"""Messages. A ledger that must be redone, or that an old debate lacks, goes back no further."""
_MESSAGES_PER_RECAP = 10
"""Each recap ends the cached prefix of speeches' prompts, so more recaps would cost more."""
_NEVER_RECAPPED = 10
"""The newest so many messages are always shown whole."""


def without_reading(debate: Debate, message_id: str) -> e.ReplyRead:
    """What stands if no model reads a reply: it steers, and its syntax says whom it addresses."""
    addressee = likely_addressee(debate.reply(message_id).text, debate.crew)
    return e.ReplyRead(message_id=message_id, addressee=addressee)


class Judge:
    def __init__(self, log: EventLog, caller: Caller, search: Search) -> None:
        self._log = log
        self._caller = caller
        self._search = search
        self._readings: dict[str, asyncio.Task[None]] = {}
        self._reading_slots = asyncio.Semaphore(_READINGS_AT_ONCE)
        self._ledger: asyncio.Task[None] | None = None
        self._erasures = log.debate.erasures
        self._failed_at: dict[type[Schema], int] = {}
        """How many turns had been taken when each kind of call last failed."""

    def update(self, *, may_start_ledger: bool) -> None:
        """Start what is due and stop what is outdated. Call this whenever the debate changes."""
        debate = self._log.debate
        for message_id in self._due_for_reading():
            earlier = takewhile(message_id.__ne__, debate.awaited)
            previous = (
                [self._readings[it] for it in earlier] if message_id in debate.awaited else []
            )
            self._readings[message_id] = self._log.in_background(self._read(message_id, previous))
        erased, self._erasures = debate.erasures != self._erasures, debate.erasures
        if self._ledger and (erased or debate.phase in ("paused", "ended")):
            self._ledger.cancel()
            self._ledger = None
        # Never before the first speech, which is what the human is waiting for.
        talk_to_come = debate.turns_taken and debate.turns_left > len(debate.to_open)
        in_the_way = debate.to_open and not self._models.cheap.profile.parallel
        if may_start_ledger and debate.phase == "running" and talk_to_come and not in_the_way:
            self.start_ledger()

    def start_ledger(self) -> None:
        if (not self._ledger or self._ledger.done()) and self._next_call():
            self._ledger = self._log.in_background(self._keep_ledger())

    async def ledger_caught_up(self, within_s: float) -> None:
        self.start_ledger()
        if self._ledger:
            await asyncio.wait([self._ledger], timeout=within_s)

    @property
    def _models(self) -> Models:
        return self._caller.models(self._log.debate.facilitator)

    def _due_for_reading(self) -> list[str]:
        """A paused debate costs nothing, and an aside is read only for the record."""
        debate = self._log.debate
        unread = set(debate.unread).difference(self._readings)
        return [
            reply.message_id
            for reply in (debate.human_replies if unread else ())
            if reply.message_id in unread
            and (
                reply.message_id in debate.awaited
                or debate.phase == "ending"
                or (debate.phase == "running" and reply.manner != "aside")
            )
        ]

    async def _read(self, message_id: str, previous: list[asyncio.Task[None]]) -> None:
        event = without_reading(self._log.debate, message_id)
        if not self._models.cheap.profile.compact:
            async with self._reading_slots:
                with suppress(OverBudget):
                    event = await self._ask_for_reading(message_id) or event
        if previous:
            await asyncio.wait(previous[-1:])  # Replies take effect in the order they were written.
        await self._log.queue_and_wait(event)

    async def _ask_for_reading(self, message_id: str) -> e.ReplyRead | None:
        debate = self._log.debate
        reply, ids = debate.reply(message_id), tuple(agent.id for agent in debate.crew)
        schema = reading_schema(ids)
        # People are waiting, so a busy server is not waited for.
        caller = replace(self._caller, backoff_s=())

        async def read(text: str) -> ReadingReply | Fault:
            prompt = prompts.reading_prompt(debate, reply, text, schema)
            return await caller.parse(debate.facilitator, prompt, schema, cheap=True)

        calls = -(-estimate_tokens(reply.text) // (self._models.cheap.profile.context_tokens // 3))
        texts = list(pieces(reply.text, -(-len(reply.text) // max(1, calls))))
        answers = [it for it in await together(map(read, texts)) if not isinstance(it, Fault)]
        if not answers or len(answers) < len(texts):
            return None
        parts = [
            answer.to_reading(text, offset=sum(map(len, texts[:index])))
            for index, (answer, text) in enumerate(zip(answers, texts, strict=True))
        ]
        reading = e.Reading(
            intent=parts[0].intent if len(parts) == 1 else "input",
            constraints=tuple(span for part in parts for span in part.constraints),
            preferences=tuple(span for part in parts for span in part.preferences),
        )
        addressee = next((it.addressee for it in answers if it.addressee in ids), None)
        return e.ReplyRead(message_id=message_id, addressee=addressee, reading=reading)

    async def _keep_ledger(self) -> None:
        """One call at a time, so that each sees the names that the last one gave to options."""
        while schema := self._next_call():
            debate = self._log.debate
            try:
                event = await self._ask(schema, debate)
            except OverBudget:
                event = None  # The debate's own calls will meet it too, and pause.
            if event:
                await self._log.queue_and_wait(event)
            else:
                self._failed_at[schema] = debate.turns_taken

    def _next_call(self) -> type[Schema] | None:
        debate = self._log.debate
        if self._models.cheap.profile.compact or debate.facilitator not in debate.active:
            return None
        running = debate.phase == "running" and debate.turns_left > 0
        through = len(debate.messages) - _NEVER_RECAPPED
        due: dict[type[Schema], bool] = {
            LedgerReply: (running or debate.phase == "ending") and bool(_next_for_ledger(debate)),
            RecapReply: running and through >= debate.recapped + _MESSAGES_PER_RECAP,
        }
        # In a fast debate the ledger is always due, so a recap that has waited a turn goes first.
        overdue = through > debate.recapped + _MESSAGES_PER_RECAP
        order = reversed(due) if overdue else iter(due)
        # A call that failed is tried again after the next turn.
        return next(
            (it for it in order if due[it] and self._failed_at.get(it) != debate.turns_taken), None
        )

    async def _ask(self, schema: type[Schema], debate: Debate) -> e.RunnerEvent | None:
        """A reply that cannot be read is stored as an empty one, so nobody pays for it again."""
        if schema is LedgerReply:
            numbers = _next_for_ledger(debate)
            prompt = prompts.ledger_prompt(debate, numbers, self._search)
            update = await self._parse(prompt, ledger_schema(debate))
            if not isinstance(update, Fault):
                return update.to_event(debate, numbers)
            return e.LedgerUpdated(through=numbers[-1]) if update.cause == "invalid" else None
        through = len(debate.messages) - _NEVER_RECAPPED
        recap = await self._parse(prompts.recap_prompt(debate, through), RecapReply)
        if isinstance(recap, Fault):
            return None
        return e.TalkRecapped(text=one_line(recap.recap, 2_000), through=through)

    async def _parse(self, prompt: Prompt, schema: type[S]) -> S | Fault:
        facilitator = self._log.debate.facilitator
        return await self._caller.parse(facilitator, prompt, schema, cheap=True)


def _next_for_ledger(debate: Debate) -> range:
    """The numbers of the next messages for the ledger. Replies wait for the speech after them."""
    # Later messages have no fixed number while a speech that comes before them is unfinished.
    last = debate.live_index if debate.live else len(debate.messages)
    first = max(debate.ledger.through, last - _LEDGER_BACKLOG) + 1
    speeches = [
        number
        for number, message in enumerate(debate.messages[first - 1 : last], first)
        if isinstance(message, Speech) and message.kind != "summary"
    ]
    return range(first, speeches[:_SPEECHES_PER_UPDATE][-1] + 1) if speeches else range(0)
