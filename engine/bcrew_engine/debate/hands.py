"""Rounds of bids. One slow bidder holds up no round: its bid counts in the one that it lands in."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bcrew_engine.debate.calls import Caller
from bcrew_engine.model import Cue
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Agent, Bid, Fault

Cues = Callable[[Agent], Cue]


@dataclass(frozen=True)
class Round:
    bids: tuple[Bid, ...]
    faults: dict[str, Fault]
    """By agent, for those who gave no bid."""
    whole: bool
    """Everyone has answered, and on hearing all that was said. No other round may stop a debate."""


class Hands:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._calls: dict[str, asyncio.Task[Bid | Fault]] = {}
        self._early: set[str] = set()
        """Those who were asked before the last speech was whole."""

    def ask_early(self, agents: Sequence[Agent], cue: Cues) -> None:
        self._ask(agents, cue)
        self._early.update(self._calls)

    async def most(self, agents: Sequence[Agent], cue: Cues, grace_s: float | None) -> Round:
        """Once most have bid, the rest get `grace_s`. None waits for all."""
        wanted = {agent.id for agent in agents}
        await self._lower(*(agent for agent in self._calls if agent not in wanted))
        self._ask(agents, cue)
        enough = len(agents) // 2 + (len(agents) != 2)
        while (waiting := self._waiting()) and len(self._round().bids) < enough:
            await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        if waiting:
            await asyncio.wait(waiting, timeout=grace_s)
        return self._round()

    async def all(self, agents: Sequence[Agent], cue: Cues) -> Round:
        """Wait for the slow, and ask again whoever bid early."""
        while not (hands := await self.most(agents, cue, None)).whole:
            await self._lower(*(bid.agent for bid in hands.bids if bid.agent in self._early))
        return hands

    async def close(self, hands: Round) -> None:
        await self._lower(*(bid.agent for bid in hands.bids), *hands.faults)
        self._early.update(self._calls)

    async def drop(self) -> None:
        await self._lower(*self._calls)

    async def _lower(self, *agents: str) -> None:
        self._early.difference_update(agents)
        await cancel(*[self._calls.pop(agent) for agent in agents])

    def _ask(self, agents: Sequence[Agent], cue: Cues) -> None:
        for agent in agents:
            if agent.id not in self._calls:
                self._calls[agent.id] = asyncio.create_task(self._caller.bid(cue(agent)))

    def _waiting(self) -> list[asyncio.Task[Bid | Fault]]:
        return [call for call in self._calls.values() if not call.done()]

    def _round(self) -> Round:
        answers = {agent: call.result() for agent, call in self._calls.items() if call.done()}
        bids = tuple(answer for answer in answers.values() if isinstance(answer, Bid))
        return Round(
            bids=bids,
            faults={agent: fault for agent, fault in answers.items() if isinstance(fault, Fault)},
            whole=not self._waiting() and not any(bid.agent in self._early for bid in bids),
        )
