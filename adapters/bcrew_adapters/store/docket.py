"""The rota that replicas share. No other module knows Docket.

A debate is one perpetual task under its own id, and each run of it is a shift. Docket may deliver
a task twice; it is the store's epoch that leaves one driver.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from docket import CurrentExecution, Docket, Execution, Perpetual, Worker
from docket.dependencies import AdmissionBlocked
from redis.asyncio import BlockingConnectionPool
from redis.exceptions import RedisError

from bcrew_adapters.chat.rota import Outcome, Rota, Shift, retry_s
from bcrew_adapters.store.redis import public_address
from bcrew_engine.errors import Unavailable
from bcrew_engine.tasks import cancel

log = logging.getLogger(__name__)

_SCHEME = "bcrew:"
# Survivors need free slots for the debates of a replica that dies.
_SLOTS = 10_000
_RECONNECT_S = 1


def patient_pool(url: str, **options: Any) -> BlockingConnectionPool:
    """Docket's own raises when it is full, as after a takeover. pyproject.toml names this one."""
    return BlockingConnectionPool.from_url(
        url.removeprefix(_SCHEME), max_connections=30, timeout=None, **options
    )


@asynccontextmanager
async def open_docket(url: str, platform: str, shift: Shift, lease_s: float) -> AsyncIterator[Rota]:
    """Each platform has its own queue, so a replica is given no debate that it cannot post in."""
    for name in ("docket.worker", "docket.strikelist", "docket._redelivery"):
        logging.getLogger(name).addFilter(_is_not_an_outage)
    async with (
        Docket(f"bcrew:docket:{platform}", _SCHEME + url, execution_ttl=timedelta(0)) as docket,
        Worker(
            docket,
            concurrency=_SLOTS,
            redelivery_timeout=timedelta(seconds=lease_s),
            reconnection_delay=timedelta(seconds=_RECONNECT_S),
            schedule_automatic_tasks=False,
        ) as worker,
    ):
        yield _DocketRota(worker, shift, public_address(url))


class _DocketRota:
    def __init__(self, worker: Worker, shift: Shift, address: str) -> None:
        self._worker = worker
        self._shift = shift
        self._address = address
        self._working: asyncio.Task[None] | None = None
        self._stopping = False
        worker.docket.register(self.drive)

    async def add(self, debate_id: str) -> None:
        # Never `replace`, which would start a driver beside one that is running.
        try:
            await self._worker.docket.add(self.drive, key=debate_id)(debate_id)
        except (RedisError, OSError) as error:
            raise Unavailable("store.redis_down", address=self._address) from error

    def start(self) -> None:
        self._working = asyncio.create_task(self._work())

    async def stop(self, grace_s: float) -> None:
        self._stopping = True
        if self._working:
            # The first cancellation waits for the shifts; a second puts them back in the queue.
            self._working.cancel()
            await asyncio.wait([self._working], timeout=grace_s)
            await cancel(self._working)

    async def drive(
        self,
        debate_id: str,
        failures: int = 0,
        perpetual: Perpetual = Perpetual(),  # noqa: B008
        execution: Execution = CurrentExecution(),  # noqa: B008
    ) -> None:
        """Queued tasks hold this name, so it must not change."""
        match await self._shift(debate_id):
            case Outcome.RESTED:
                perpetual.cancel()
            case Outcome.HANDED_OVER:
                perpetual.perpetuate(debate_id)
            case Outcome.FAILED:
                perpetual.perpetuate(debate_id, failures + 1)
                perpetual.after(timedelta(seconds=retry_s(failures)))
            case Outcome.FENCED | Outcome.CUT_OFF:
                # A successor holds this very message. Acknowledging it would strand the debate if
                # the successor died, and a fresh run would fence it in mid-speech. This lets go
                # of the message untouched: if nobody holds it, its lease runs out.
                raise AdmissionBlocked(execution, handled=True)

    async def _work(self) -> None:
        while not self._stopping:
            try:
                await self._worker.run_forever()
            except Exception:
                log.exception("The queue's worker stopped, and starts again.")
                await asyncio.sleep(_RECONNECT_S)


def _is_not_an_outage(record: logging.LogRecord) -> bool:
    """Docket reports one several times a second. The sweep reports it too, with the fix."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, BaseExceptionGroup):
        return error.split(RedisError)[1] is not None
    return not isinstance(error, RedisError)
