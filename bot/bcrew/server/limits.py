"""The operator's limits: what one person may do, and how long debates are kept.

The counts are in the store, so they hold across replicas.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from bcrew import logs
from bcrew.i18n import error_text, tr
from bcrew.presenter import escape_markdown
from bcrew.settings import Settings
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import IncomingMessage, Place
from bcrew_engine.debate.event_log import delete, load
from bcrew_engine.debate.events import now
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.ports import SessionInfo, Store
from bcrew_engine.types import Thread

log = logging.getLogger(__name__)

_OPENING_S = 120
_RUNNING_S, _RENEW_AFTER_S = 600, 60
_RETENTION_INTERVAL_S = 3_600


class RunningLimit:
    """One debate's place among those that its opener may have running."""

    def __init__(self, services: Services, platform: str, opener: str, opened_at: datetime) -> None:
        self._settings = services.settings
        self._store = services.store
        self._who = f"{platform}:{opener}"
        # A debate has no id until it is stored, but its opening time never changes.
        self._place = f"running:{self._who}", str(opened_at.timestamp())
        self._released = False
        self._renew_at = 0.0

    @classmethod
    def of(cls, services: Services, info: SessionInfo) -> Self:
        return cls(services, info.platform or "", info.opener, info.created_at)

    @asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """Around opening the debate. Raises `BadInput` if the person is at a limit."""
        if not await self._hold(_OPENING_S):
            raise BadInput("chat.too_many", limit=self._settings.person_debates)
        try:
            hour, limit = datetime.now(UTC).strftime("%FT%H"), self._settings.person_hourly
            if await self._store.tally({}, {f"starts:{hour}:{self._who}": limit}, 1):
                raise BadInput("chat.too_often", limit=limit)
            yield
        except BaseException:
            with suppress(BcrewError):
                await self.release()
            raise

    async def allows(self, debate: Debate) -> bool:
        """Keep a place while the debate is running, however it was started, and only then."""
        # With no turns, the ending is all that a debate does.
        if debate.phase != ("ending" if debate.is_silent else "running"):
            await self.release()
        elif time.monotonic() >= self._renew_at:
            if not await self._hold(_RUNNING_S):
                return False
            self._released, self._renew_at = False, time.monotonic() + _RENEW_AFTER_S
        return True

    async def release(self) -> None:
        if not self._released:
            await self._store.release(*self._place)
            self._released, self._renew_at = True, 0

    async def _hold(self, seconds: float) -> bool:
        return await self._store.hold(*self._place, seconds, self._settings.person_debates)


def allows_channel(settings: Settings, place: Place | Thread) -> bool:
    channel = place.channel.partition("/")[0]  # A private thread's place is "channel/thread".
    return not settings.allowed_channels or channel in settings.allowed_channels


def check_channel(settings: Settings, place: Place) -> None:
    if not allows_channel(settings, place):
        raise BadInput("chat.not_allowed", channel=place.channel)


def too_fast(settings: Settings, message: IncomingMessage) -> str:
    name = escape_markdown(message.author.name)
    return tr("chat.too_fast", name=name, limit=settings.person_commands)


async def count_command(
    settings: Settings, store: Store, message: IncomingMessage
) -> Literal["allowed", "warn", "ignore"]:
    """Past the person's limit, they are warned once a minute."""
    who = f"{message.thread.platform}:{message.author.id}"
    # By the message's id, so that a message which reaches several replicas counts once.
    if await store.hold(f"commands:{who}", message.id, 60, settings.person_commands):
        return "allowed"
    return "warn" if await store.hold(f"warned:{who}", message.id, 60, 1) else "ignore"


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
