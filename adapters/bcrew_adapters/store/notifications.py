"""Tells the runners in this process that an event was added to their debate."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Notifications:
    def __init__(self) -> None:
        self._subscribers: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def subscribe(self, debate_id: str) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        events = self._subscribers.setdefault(debate_id, set())
        events.add(event)
        try:
            yield event
        finally:
            events.remove(event)
            if not events:
                del self._subscribers[debate_id]

    def notify(self, debate_id: str) -> None:
        for event in self._subscribers.get(debate_id, ()):
            event.set()

    def notify_all(self) -> None:
        for debate_id in self._subscribers:
            self.notify(debate_id)
