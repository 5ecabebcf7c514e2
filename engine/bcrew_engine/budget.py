"""Token budgets. A request reserves the most that it can cost, and then gives back the rest.

What a debate has spent is in its log, and its driver adds the calls in flight. Budgets that several
processes draw on are tallies in the store. A process that dies leaves its reservations counted, as
its requests may well be billed.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol

from bcrew_engine.types import BudgetScope, Usage

_NO_LIMIT = 2**50


class OverBudget(Exception):
    def __init__(self, budget: BudgetScope, limit: int) -> None:
        super().__init__(budget, limit)
        self.budget = budget
        self.limit = limit


class Tallies(Protocol):
    async def tally(
        self, changes: Mapping[str, int], limits: Mapping[str, int], amount: int
    ) -> str:
        """Make `changes`, then add `amount` under every key of `limits`, all in one step.

        If that would pass a limit, `amount` is added to none and that key is returned; else "".
        A tally lasts two days.
        """


@dataclass(frozen=True)
class Share:
    """A budget for each day, which several processes draw on."""

    budget: BudgetScope
    name: str
    limit: int


@dataclass(frozen=True)
class Allowance:
    tokens: int = sys.maxsize
    shares: Sequence[Share] = ()
    tallies: Tallies | None = None


@dataclass
class Budget:
    allowance: Allowance = Allowance()
    spent: int = 0
    report: Callable[[Usage], None] = lambda usage: None
    _held: int = 0
    _released: asyncio.Event = field(default_factory=asyncio.Event)
    _changes: Counter[str] = field(default_factory=Counter)
    """To the tallies. They travel with the next reservation."""

    @contextmanager
    def meter(self, *, on_credit: bool = False) -> Iterator["_Hold"]:
        """For one call. `on_credit` counts it but does not refuse it."""
        hold = _Hold(self, on_credit)
        try:
            yield hold
        finally:
            hold.release()

    async def settle(self) -> None:
        if any(self._changes.values()):
            await self._tally({}, 0)

    async def _hold(self, tokens: int, *, on_credit: bool) -> None:
        limit = self.allowance.tokens
        while not on_credit and self.spent + self._held + tokens > limit:
            if self.spent + tokens > limit:
                raise OverBudget("debate", limit)
            # The calls in flight will give most of theirs back.
            await self._released.wait()
        self._held += tokens

    def _release(self, tokens: int) -> None:
        self._held -= tokens
        released, self._released = self._released, asyncio.Event()
        released.set()

    async def _tally(self, limits: Mapping[str, int], amount: int) -> str:
        tallies = self.allowance.tallies
        changes, self._changes = self._changes, Counter()
        return await tallies.tally(changes, limits, amount) if tallies else ""


@dataclass
class _Hold:
    """One call's `Meter`."""

    _purse: Budget
    _on_credit: bool
    _tokens: int = 0
    _keys: Sequence[str] = ()

    async def reserve(self, tokens: int) -> None:
        self.release()
        await self._purse._hold(tokens, on_credit=self._on_credit)
        self._tokens = tokens
        if self._purse.allowance.shares:
            asking = asyncio.ensure_future(self._draw_on_shares(tokens))
            try:
                await asyncio.shield(asking)
            except asyncio.CancelledError:
                # The store may have counted it, and only its answer says whether to give it back.
                await asyncio.gather(asking, return_exceptions=True)
                raise

    async def _draw_on_shares(self, tokens: int) -> None:
        day = datetime.now(UTC).date()
        shares = {f"tokens:{day}:{share.name}": share for share in self._purse.allowance.shares}
        limits = {key: _NO_LIMIT if self._on_credit else it.limit for key, it in shares.items()}
        if full := await self._purse._tally(limits, tokens):
            raise OverBudget(shares[full].budget, shares[full].limit)
        self._keys = tuple(shares)

    def __call__(self, usage: Usage) -> None:
        self._purse.spent += usage.tokens
        self._purse._changes.update(dict.fromkeys(self._keys, usage.tokens))
        self._purse.report(usage)

    def release(self) -> None:
        self._purse._changes.subtract(dict.fromkeys(self._keys, self._tokens))
        self._purse._release(self._tokens)
        self._tokens, self._keys = 0, ()
