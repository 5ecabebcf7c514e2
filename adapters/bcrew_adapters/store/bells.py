"""Telling the drivers in this process that a human has written."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Bells:
    def __init__(self) -> None:
        self._hung: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def hang(self, debate_id: str) -> Iterator[asyncio.Event]:
        bell = asyncio.Event()
        bells = self._hung.setdefault(debate_id, set())
        bells.add(bell)
        try:
            yield bell
        finally:
            bells.remove(bell)
            if not bells:
                del self._hung[debate_id]

    def ring(self, debate_id: str) -> None:
        for bell in self._hung.get(debate_id, ()):
            bell.set()

    def ring_all(self) -> None:
        for debate_id in self._hung:
            self.ring(debate_id)
