"""Rounds of bids. A slow bidder holds up no round: its bid counts in the round that it lands in."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from bcrew_engine.calls import Caller
from bcrew_engine.debate.prompts import bid_prompt
from bcrew_engine.debate.schemas import bid_schema
from bcrew_engine.debate.state import Debate
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Agent, Bid, Fault


async def ask_for_bid(
    caller: Caller, debate: Debate, agent: Agent, spoken: str = ""
) -> Bid | Fault:
    schema = bid_schema(agent, compact=caller.models(agent).cheap.profile.compact)
    reply = await caller.parse(agent, bid_prompt(debate, agent, spoken), schema, cheap=True)
    return reply if isinstance(reply, Fault) else reply.to_bid(agent, debate)


@dataclass(frozen=True)
class Round:
    bids: tuple[Bid, ...]
    faults: dict[str, Fault]
    """By agent, for those who gave no bid."""
    complete: bool
    """Everyone has answered, after hearing all that was said. Only then may a debate stop."""


class Bidding:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._calls: dict[str, asyncio.Task[Bid | Fault]] = {}
        self._early: set[str] = set()
        """The agents that were asked before the last speech had ended."""

    def start(self, debate: Debate, agents: Sequence[Agent], spoken: str = "") -> None:
        """Ask those who are not being asked. `spoken` is the live speech's text so far, if any."""
        for agent in agents:
            if agent.id not in self._calls:
                asking = ask_for_bid(self._caller, debate, agent, spoken)
                self._calls[agent.id] = asyncio.create_task(asking)
        if debate.live:
            self._early.update(self._calls)

    async def most(self, debate: Debate, agents: Sequence[Agent], grace_s: float | None) -> Round:
        """Once most have bid, the rest get `grace_s`. None waits for all."""
        wanted = {agent.id for agent in agents}
        await self._forget(*(agent for agent in self._calls if agent not in wanted))
        self.start(debate, agents)
        enough = len(agents) // 2 + (len(agents) != 2)
        while (waiting := self._waiting()) and len(self._round().bids) < enough:
            await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        if waiting:
            await asyncio.wait(waiting, timeout=grace_s)
        return self._round()

    async def all(self, debate: Debate, agents: Sequence[Agent]) -> Round:
        """Wait for the slow, and ask again whoever bid early."""
        while not (round_ := await self.most(debate, agents, None)).complete:
            await self._forget(*(bid.agent for bid in round_.bids if bid.agent in self._early))
        return round_

    async def close(self, round_: Round) -> None:
        await self._forget(*(bid.agent for bid in round_.bids), *round_.faults)
        self._early.update(self._calls)

    async def drop(self) -> None:
        await self._forget(*self._calls)

    async def _forget(self, *agents: str) -> None:
        self._early.difference_update(agents)
        await cancel(*[self._calls.pop(agent) for agent in agents])

    def _waiting(self) -> list[asyncio.Task[Bid | Fault]]:
        return [call for call in self._calls.values() if not call.done()]

    def _round(self) -> Round:
        answers = {agent: call.result() for agent, call in self._calls.items() if call.done()}
        bids = tuple(answer for answer in answers.values() if isinstance(answer, Bid))
        return Round(
            bids=bids,
            faults={agent: fault for agent, fault in answers.items() if isinstance(fault, Fault)},
            complete=not self._waiting() and not any(bid.agent in self._early for bid in bids),
        )
