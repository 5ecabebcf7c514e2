"""The operator's limits: which channels are served, how many debates one person may start, and
how long debates are kept.
"""

import asyncio
import logging
import time
from datetime import UTC, datetime, timedelta

from bcrew import logs
from bcrew.i18n import error_text
from bcrew.settings import Settings
from bcrew_adapters.chat.platform import Place
from bcrew_engine.debate.event_log import delete, load
from bcrew_engine.debate.events import now
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.ports import Store
from bcrew_engine.types import Person

log = logging.getLogger(__name__)

_RESERVATION_S = 10
"""How long an admitted debate counts as running, if it is never stored."""
_RETENTION_INTERVAL_S = 3_600


class StartLimits:
    """Decides who may start a debate, and in which channels."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._reservations: list[tuple[str, float]] = []

    def allows(self, channel: str) -> bool:
        return not self._settings.allowed_channels or channel in self._settings.allowed_channels

    async def reserve(self, place: Place, person: Person) -> None:
        """Count a debate that is about to open. Raise `BadInput` if the person is at a limit."""
        who, most = _key(place, person), self._settings.person_debates
        # Reserve before the first await, so that commands sent together count each other.
        self._reservations = [it for it in self._reservations if it[1] > time.monotonic()]
        opening = sum(it[0] == who for it in self._reservations)
        self._reservations.append((who, time.monotonic() + _RESERVATION_S))
        try:
            busy = (await self._store.sessions(busy=True)).values()
            own = (it for it in busy if (it.platform, it.opener) == (place.platform, person.id))
            if opening + sum(info.phase == "running" for info in own) >= most:
                raise BadInput("chat.too_many", limit=most)
            hour, limit = datetime.now(UTC).strftime("%FT%H"), self._settings.person_hourly
            if await self._store.tally({}, {f"starts:{hour}:{who}": limit}, 1):
                raise BadInput("chat.too_often", limit=limit)
        except BaseException:
            self.release(place, person)
            raise

    def release(self, place: Place, person: Person) -> None:
        """Drop a reservation, because its debate is now in the store or never will be."""
        if entry := next((it for it in self._reservations if it[0] == _key(place, person)), None):
            self._reservations.remove(entry)


def _key(place: Place, person: Person) -> str:
    return f"{place.platform}:{person.id}"


async def enforce_retention(store: Store, days: int) -> None:
    """Erase old debates once an hour, until cancelled."""
    while True:
        try:
            await erase_old(store, days)
        except BcrewError as error:
            log.warning("Old debates could not be erased: %s", error_text(error))
        await asyncio.sleep(_RETENTION_INTERVAL_S)


async def erase_old(store: Store, days: int) -> None:
    """Erase chat debates that have been idle for `days`. Terminal sessions are always kept."""
    oldest = now() - timedelta(days=days)
    for debate_id, info in (await store.sessions()).items():
        if not info.platform or info.updated_at >= oldest:
            continue
        if await _changed_since(store, debate_id, oldest):
            continue
        await delete(store, debate_id)
        with logs.about(debate_id):
            log.info("Debate %s was erased after %d days.", debate_id, days)


async def _changed_since(store: Store, debate_id: str, since: datetime) -> bool:
    """Check the log itself, since `SessionInfo` leaves out replies that no runner has seen."""
    try:
        return (await load(store, debate_id)).updated_at >= since
    except BcrewError as error:
        if error.code not in ("store.damaged", "sessions.unknown"):
            raise
        return False
