"""The two calls that feed the ledger. They run beside the debate, and nobody waits for them."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from bcrew_engine import forms as f
from bcrew_engine.debate import events as e
from bcrew_engine.debate.calls import Caller
from bcrew_engine.debate.cues import cue_for, grounded
from bcrew_engine.debate.novelty import alike
from bcrew_engine.debate.scene import form_prompt
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.errors import InvalidReply
from bcrew_engine.ledger import Ledger
from bcrew_engine.model import Cue
from bcrew_engine.prompt import Prompt
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Fault

_LIKELY_SEEDS = 4
_KEPT_WHOLE = 10
"""Messages. The recap never covers the newest so many, and takes in as many at a time."""

_SEED_RULES = """\
A group is about to debate the topic. List 8 approaches that differ in kind, each in at most 12 \
words, and give each the probability, from 0 to 1, that a typical adviser would suggest it. Draw \
from the whole distribution: at least two should be below 0.05 and still workable.
do_nothing: in as few words, what changing nothing would mean here.\
"""
_SEEDS = f.object_of(
    approaches=f.array_of(f.object_of(approach=f.STRING, probability={"type": "number"})),
    do_nothing=f.STRING,
)
_RECAP_RULES = """\
You keep the minutes of a debate. Merge the earlier talk and this transcript into one recap of at \
most 200 words: who argued what, what was agreed or refuted, and what is still open. Keep names \
and figures exact, and add nothing.\
"""


@dataclass(frozen=True)
class Seeding(f.Form[tuple[str, ...]]):
    """Asked for one idea a model gives the usual one; asked for a distribution, it ranges wider."""

    cue: Cue

    def prompt(self, context_tokens: int) -> Prompt:
        return form_prompt(self.cue, _SEED_RULES, "List them.", _SEEDS, context_tokens, 1_000)

    def read(self, fields: f.Fields) -> tuple[str, ...]:
        """The likeliest few, the least likely, and doing nothing."""
        nothing = f.line(fields.get("do_nothing"), 150) or "Do nothing"
        odds: dict[str, float] = {}
        for entry in map(f.fields_of, f.items(fields.get("approaches"))):
            text = f.line(entry.get("approach"), 150)
            if text and not alike(text, nothing):
                text = next((known for known in odds if alike(text, known)), text)
                odds[text] = odds.get(text, 0) + (f.number(entry.get("probability")) or 0)
        if not odds:
            raise InvalidReply("the reply lists no approach")
        ranked = sorted(odds, key=lambda text: -odds[text])
        return tuple(dict.fromkeys([*ranked[:_LIKELY_SEEDS], ranked[-1], nothing]))


@dataclass(frozen=True)
class Recapping(f.Form[str]):
    routine: ClassVar[bool] = True
    cue: Cue

    def prompt(self, context_tokens: int) -> Prompt:
        schema = f.object_of(recap=f.STRING)
        return form_prompt(
            self.cue, _RECAP_RULES, "Write the recap.", schema, context_tokens, 1_200
        )

    def read(self, fields: f.Fields) -> str:
        if recap := f.line(fields.get("recap"), 2_000):
            return recap
        raise InvalidReply("the recap is empty")


class Upkeep:
    def __init__(self, caller: Caller, note: Callable[[e.RunnerEvent], None]) -> None:
        self._caller = caller
        self._note = note
        self._task: asyncio.Task[None] | None = None
        self._seeding_tried = False
        self._recap_tried = 0

    async def tend(self, debate: Debate) -> None:
        """Start what is due, or stop what would be in the way."""
        if (
            self._task
            and self._task.done()
            and not self._task.cancelled()
            and self._task.exception()
        ):
            return  # A spent budget or a store that is down, which the debate's own calls meet too.
        if debate.phase != "running" or self._in_the_way(debate):
            await self.drop()
        elif (not self._task or self._task.done()) and (work := self._due(debate)):
            self._task = asyncio.create_task(work)

    async def drop(self) -> None:
        if self._task:
            await cancel(self._task)

    def _in_the_way(self, debate: Debate) -> bool:
        """A model that takes one call at a time must not keep a human or an opening waiting."""
        if self._caller.cast(debate.facilitator).parallel:
            return False
        last = debate.messages[-1] if debate.messages else None
        return bool(debate.to_open) or not isinstance(last, Speech)

    def _due(self, debate: Debate) -> Coroutine[Any, Any, None] | None:
        # Not before the first speech, which is what the human is waiting for.
        talk_to_come = debate.turns_taken and debate.turns_left > len(debate.to_open)
        if debate.outbox or not talk_to_come or debate.facilitator not in debate.active:
            return None
        if not debate.ledger.seeded and not self._seeding_tried:
            return self._seed(debate)
        through = len(debate.messages) - _KEPT_WHOLE
        if through >= max(debate.ledger.recapped, self._recap_tried) + _KEPT_WHOLE:
            return self._recap(debate, through)
        return None

    async def _seed(self, debate: Debate) -> None:
        chair = debate.facilitator
        cue = grounded(cue_for(debate, chair, "open"), self._caller.search)
        seeds = await self._caller.fill(chair, Seeding(cue))
        self._seeding_tried = True
        if not isinstance(seeds, Fault):
            self._note(e.OptionsSeeded(options=seeds))
        elif seeds.cause == "invalid":
            self._note(e.OptionsSeeded(options=()))  # So that each new driver does not pay again.

    async def _recap(self, debate: Debate, through: int) -> None:
        cue = cue_for(debate, debate.facilitator, "speak")
        # Humans are left out: they are quoted, never retold.
        old = tuple(line for line in cue.lines if line.number <= through and not line.human)
        earlier = Ledger(recap=cue.ledger.recap, recapped=cue.ledger.recapped)
        form = Recapping(replace(cue, lines=old, ledger=earlier))
        recap = await self._caller.fill(cue.agent, form)
        self._recap_tried = through
        if not isinstance(recap, Fault):
            self._note(e.TalkRecapped(text=recap, through=through))
