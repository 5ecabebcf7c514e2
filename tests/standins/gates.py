"""Stopping a call to a stand-in at an exact point, so that a test can kill or freeze its sender."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Gate:
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    opened: asyncio.Event = field(default_factory=asyncio.Event)


class Gates:
    def __init__(self):
        self._set = defaultdict(list)

    def set(self, call, *, carried_out, skip=0):
        """Hold the next such call but `skip`: before it takes effect, or before it is answered."""
        self._set[call, carried_out] = [*[None] * skip, gate := Gate()]
        return gate

    async def before(self, call):
        await self._pass(call, False)

    async def after(self, call):
        await self._pass(call, True)

    async def _pass(self, *point):
        if self._set.get(point) and (gate := self._set[point].pop(0)):
            gate.reached.set()
            await gate.opened.wait()
