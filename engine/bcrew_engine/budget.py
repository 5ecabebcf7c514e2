"""Token budgets. A request reserves the most that it can cost, and then gives back the rest.

What a debate has spent is in its log, and its runner adds the calls in flight. Budgets that several
processes draw on are tallies in the store. A process that dies leaves its reservations counted, as
its requests may well be billed.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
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

    async def raise_to(self, key: str, value: int) -> int:
        """Make a tally at least `value`, and return it."""


@dataclass(frozen=True)
class SharedLimit:
    """A limit that several processes draw on. Each day has its own tally.

    A debate's limit is for its whole life, so its tally starts from what it has spent already.
    """

    budget: BudgetScope
    name: str
    limit: int


@dataclass(frozen=True)
class Allowance:
    """What a debate may spend: its own `tokens`, and within any limits that it shares."""

    tokens: int = sys.maxsize
    shared_limits: Sequence[SharedLimit] = ()
    tallies: Tallies | None = None


async def _at_once() -> None:
    pass


@dataclass
class Budget:
    """One process's account of a debate's tokens."""

    allowance: Allowance = Allowance()
    spent: int = 0
    report: Callable[[Usage], None] = lambda usage: None
    until_storable: Callable[[], Awaitable[None]] = _at_once
    """Awaited before each request, so that nothing is paid for while it could not be kept."""
    _reserved: int = 0
    _released: asyncio.Event = field(default_factory=asyncio.Event)
    _changes: Counter[str] = field(default_factory=Counter)
    """Corrections to the tallies, which are sent with the next reservation."""
    _carried_over: set[str] = field(default_factory=set)
    """The debate's tallies that are known to include its earlier days."""

    @contextmanager
    def meter(self, *, on_credit: bool = False) -> Iterator["_Reservation"]:
        """For one call. `on_credit` counts it but does not refuse it."""
        reservation = _Reservation(self, on_credit)
        try:
            yield reservation
        finally:
            reservation.release()

    async def settle(self) -> None:
        """Send the corrections that are still waiting."""
        if any(self._changes.values()):
            await self._tally({}, 0)

    async def _reserve(self, tokens: int, *, on_credit: bool) -> None:
        limit = self.allowance.tokens
        while not on_credit and self.spent + self._reserved + tokens > limit:
            if self.spent + tokens > limit:
                raise OverBudget("debate", limit)
            # The calls in flight will give most of theirs back.
            await self._released.wait()
        self._reserved += tokens

    def _release(self, tokens: int) -> None:
        self._reserved -= tokens
        released, self._released = self._released, asyncio.Event()
        released.set()

    async def _carry_over(self, key: str) -> None:
        if self.spent and key not in self._carried_over and self.allowance.tallies:
            await self.allowance.tallies.raise_to(key, self.spent)
        self._carried_over.add(key)

    async def _tally(self, limits: Mapping[str, int], amount: int) -> str:
        tallies = self.allowance.tallies
        changes, self._changes = self._changes, Counter()
        return await tallies.tally(changes, limits, amount) if tallies else ""


@dataclass
class _Reservation:
    """One call's `Meter`."""

    _budget: Budget
    _on_credit: bool
    _tokens: int = 0
    _keys: Sequence[str] = ()

    async def reserve(self, tokens: int) -> None:
        self.release()
        await self._budget._reserve(tokens, on_credit=self._on_credit)
        self._tokens = tokens
        await self._budget.until_storable()
        if self._budget.allowance.shared_limits:
            asking = asyncio.ensure_future(self._reserve_shared(tokens))
            try:
                await asyncio.shield(asking)
            except asyncio.CancelledError:
                # The store may have counted it, and only its answer says whether to give it back.
                await asyncio.gather(asking, return_exceptions=True)
                raise

    async def _reserve_shared(self, tokens: int) -> None:
        day = datetime.now(UTC).date()
        shared_limits = {
            f"tokens:{day}:{it.name}": it for it in self._budget.allowance.shared_limits
        }
        for key, limit in shared_limits.items():
            if limit.budget == "debate":
                await self._budget._carry_over(key)
        limits = {
            key: _NO_LIMIT if self._on_credit else it.limit for key, it in shared_limits.items()
        }
        if full := await self._budget._tally(limits, tokens):
            raise OverBudget(shared_limits[full].budget, shared_limits[full].limit)
        self._keys = tuple(shared_limits)

    def __call__(self, usage: Usage) -> None:
        self._budget.spent += usage.tokens
        self._budget._changes.update(dict.fromkeys(self._keys, usage.tokens))
        self._budget.report(usage)

    def release(self) -> None:
        self._budget._changes.subtract(dict.fromkeys(self._keys, self._tokens))
        self._budget._release(self._tokens)
        self._tokens, self._keys = 0, ()
