"""Who may start a debate, and where."""

import time
from datetime import UTC, datetime

from bcrew.settings import Settings
from bcrew_adapters.chat.surface import Place
from bcrew_engine.errors import BadInput
from bcrew_engine.ports import Store
from bcrew_engine.types import Person

_OPENING_S = 10
"""How long a debate that was let in is counted as running, if it is never stored."""


class Admission:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._opening: list[tuple[str, float]] = []

    def allows(self, channel: str) -> bool:
        return not self._settings.allowed_channels or channel in self._settings.allowed_channels

    async def admit(self, place: Place, person: Person) -> None:
        who, most = _key(place, person), self._settings.person_debates
        # Noted before any wait, so that commands sent together count each other.
        self._opening = [entry for entry in self._opening if entry[1] > time.monotonic()]
        ahead = sum(entry[0] == who for entry in self._opening)
        self._opening.append((who, time.monotonic() + _OPENING_S))
        try:
            cards = (await self._store.cards(busy=True)).values()
            own = (it for it in cards if (it.platform, it.opener) == (place.platform, person.id))
            if ahead + sum(card.phase == "running" for card in own) >= most:
                raise BadInput("chat.too_many", limit=most)
            hour, limit = datetime.now(UTC).strftime("%FT%H"), self._settings.person_hourly
            if await self._store.tally({}, {f"starts:{hour}:{who}": limit}, 1):
                raise BadInput("chat.too_often", limit=limit)
        except BaseException:
            self.settled(place, person)
            raise

    def settled(self, place: Place, person: Person) -> None:
        """The debate is in the store now, or never will be."""
        if entry := next((it for it in self._opening if it[0] == _key(place, person)), None):
            self._opening.remove(entry)


def _key(place: Place, person: Person) -> str:
    return f"{place.platform}:{person.id}"
