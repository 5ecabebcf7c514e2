"""The calls that judge what was said: reading humans' replies, and keeping the ledger.

They run in the background, beside the bids or while a speech is being read, and each result is
stored as an event. If one fails, the debate goes on without it. A small model is not asked: its
judgements would be worse than none.
"""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate import prompts
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.reading import Reader, in_groups
from bcrew_engine.debate.schemas import LedgerReply, RecapReply, ledger_schema
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.documents import Search
from bcrew_engine.llm import Models, Prompt
from bcrew_engine.structured import Schema
from bcrew_engine.tasks import together
from bcrew_engine.text import one_line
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


class Judge:
    def __init__(self, log: EventLog, caller: Caller, search: Search) -> None:
        self._log = log
        self._caller = caller
        self._search = search
        self._being_read: set[tuple[str, int]] = set()
        """Each reply's id, and how often it had been edited."""
        self._awaited_reading: asyncio.Task[None] | None = None
        """The newest one that has a reply which the debate awaits."""
        self._reading_slots = asyncio.Semaphore(_READINGS_AT_ONCE)
        self._ledger: asyncio.Task[None] | None = None
        self._erasures = log.debate.erasures
        self._failed_at: dict[type[Schema], int] = {}
        """How many turns had been taken when each kind of call last failed."""

    def update(self, *, may_start_ledger: bool, gathered: Collection[str]) -> None:
        """Start what is due and stop what is outdated. Call this whenever the debate changes.

        `gathered` are the ids of the replies that wait for a lull, and are not to be read yet.
        """
        debate = self._log.debate
        if due := self._due_for_reading(gathered):
            ids = {reply.message_id for reply in due}
            self._being_read |= {(reply.message_id, reply.edits) for reply in due}
            if ids.isdisjoint(debate.awaited):
                self._log.in_background(self._read(due, None))
            else:
                reading = self._read(due, self._awaited_reading)
                self._awaited_reading = self._log.in_background(reading)
        erased, self._erasures = debate.erasures != self._erasures, debate.erasures
        if self._ledger and (erased or debate.is_stopped):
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

    def _due_for_reading(self, gathered: Collection[str]) -> list[e.HumanReplied]:
        """A paused debate costs nothing, and a `//` aside is read only for the record."""
        debate = self._log.debate
        unread = set(debate.unread).difference(gathered)
        awaited = unread.intersection(debate.awaited)
        return [
            reply
            for reply in (debate.human_replies if unread else ())
            if reply.message_id in unread
            and (reply.message_id, reply.edits) not in self._being_read
            and (
                reply.message_id in awaited
                or debate.phase == "ending"
                or (
                    debate.phase == "running" and (reply.manner != "aside" or reply.read == "first")
                )
            )
        ]

    async def _read(
        self, replies: Sequence[e.HumanReplied], previous: asyncio.Task[None] | None
    ) -> None:
        # People are waiting, so a busy server is not waited for.
        reader = Reader(replace(self._caller, backoff_s=()), self._log.debate)

        async def read(group: list[e.HumanReplied]) -> list[e.ReplyRead]:
            async with self._reading_slots:
                return await reader.read(group)

        groups = await together(map(read, in_groups(replies, self._models.cheap.profile)))
        if previous:
            await asyncio.wait([previous])  # Replies take effect in the order they were written.
        await self._log.queue_and_wait(*(event for group in groups for event in group))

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
        through = debate.before_last(_NEVER_RECAPPED)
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
        through = debate.before_last(_NEVER_RECAPPED)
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
    first = max(debate.ledger.through, debate.before_last(_LEDGER_BACKLOG)) + 1
    speeches = [
        number
        for number, message in enumerate(debate.messages[first - 1 : last], first)
        if isinstance(message, Speech) and message.kind != "summary"
    ]
    return range(first, speeches[:_SPEECHES_PER_UPDATE][-1] + 1) if speeches else range(0)
