"""Work that a driver starts before its step comes, and drops when a human steers.

With a pace, the driver is ahead by nature: it bids and drafts while the last speech is being read.
With none that would leave a silence, so bids start while the speech is still being written.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bcrew_engine.debate.calls import Caller, Draft
from bcrew_engine.debate.cues import cue_for
from bcrew_engine.debate.events import SpeechFinished
from bcrew_engine.debate.hands import Hands
from bcrew_engine.debate.policy import CollectBids, next_step
from bcrew_engine.debate.reducer import fold
from bcrew_engine.debate.state import Debate
from bcrew_engine.model import Cue
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Agent

WORDS_BEFORE_BIDDING = 12


class Ahead:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._drafts: dict[tuple[str, str], Draft] = {}
        self.hands = Hands(caller)

    def draft(self, cue: Cue, *, on_credit: bool = False) -> Draft:
        """The draft for this agent and job, started now unless it is under way."""
        key = cue.agent.id, cue.job
        if key not in self._drafts:
            self._drafts[key] = Draft(self._caller, cue, on_credit=on_credit)
        return self._drafts[key]

    def used(self, draft: Draft) -> None:
        del self._drafts[draft.cue.agent.id, draft.cue.job]

    def start_round(self, debate: Debate, heard: str) -> None:
        """Start the bids that will follow `debate.live`, of which `heard` is the text so far."""
        after = replace(fold(debate, [SpeechFinished(text=heard)]), outbox=())
        step = next_step(after)
        if isinstance(step, CollectBids) and self.overlaps(debate.crew):
            self.hands.ask_early(step.agents, partial(cue_for, debate, job="bid", heard=heard))

    async def drop(self) -> None:
        drafts, self._drafts = self._drafts, {}
        # Waiting lets each call report the tokens that it has used.
        await cancel(*(draft.task for draft in drafts.values()))
        await self.hands.drop()

    def overlaps(self, crew: Sequence[Agent]) -> bool:
        return all(self._caller.cast(agent).parallel for agent in crew)
