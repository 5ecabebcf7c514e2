"""Telling the drivers in this process that a human has written."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Notifications:
    def __init__(self) -> None:
        self._hung: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def subscribe(self, debate_id: str) -> Iterator[asyncio.Event]:
        bell = asyncio.Event()
        bells = self._hung.setdefault(debate_id, set())
        bells.add(bell)
        try:
            yield bell
        finally:
            bells.remove(bell)
            if not bells:
                del self._hung[debate_id]

    def notify(self, debate_id: str) -> None:
        for bell in self._hung.get(debate_id, ()):
            bell.set()

    def notify_all(self) -> None:
        for debate_id in self._hung:
            self.notify(debate_id)
