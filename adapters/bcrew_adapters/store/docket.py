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
# Not zero: a key's runs would be numbered from 1 again at once, so that the end of one run could
# pass for the end of the next, and let a wake start a second driver.
_KEPT = timedelta(minutes=1)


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
    name = f"bcrew:docket:{platform}"
    async with Docket(name, _SCHEME + url, execution_ttl=_KEPT) as docket:
        yield _DocketRota(docket, shift, lease_s, public_address(url))


class _DocketRota:
    def __init__(self, docket: Docket, shift: Shift, lease_s: float, address: str) -> None:
        self._docket = docket
        self._shift = shift
        self._lease_s = lease_s
        self._address = address
        self._tasks: list[asyncio.Task[None]] = []
        self._stopping = asyncio.Event()
        docket.register(self.drive)

    async def add(self, debate_id: str) -> None:
        # Never `replace`, which would start a driver beside one that is running.
        try:
            await self._docket.add(self.drive, key=debate_id)(debate_id)
        except (RedisError, OSError) as error:
            raise Unavailable("store.redis_down", address=self._address) from error

    def start(self) -> None:
        self._tasks.append(asyncio.create_task(self._keep_worker()))

    async def stop(self, grace_s: float) -> None:
        self._stopping.set()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace_s)
        await cancel(*self._tasks)  # Docket puts what is still running back in the queue.

    async def drive(
        self,
        debate_id: str,
        failures: int = 0,
        perpetual: Perpetual = Perpetual(),  # noqa: B008
        execution: Execution = CurrentExecution(),  # noqa: B008
    ) -> None:
        """Queued tasks hold this name, so it must not change."""
        match outcome := await self._shift(debate_id):
            case Outcome.RESTED:
                perpetual.cancel()
            case Outcome.HANDED_OVER:
                perpetual.perpetuate(debate_id)
            case Outcome.FAILED | Outcome.FAILED_ANEW:
                failures = failures if outcome is Outcome.FAILED else 0
                perpetual.perpetuate(debate_id, failures + 1)
                perpetual.after(timedelta(seconds=retry_s(failures)))
            case Outcome.FENCED | Outcome.CUT_OFF:
                # A successor holds this very message. Acknowledging it would strand the debate if
                # the successor died, and a fresh run would fence it in mid-speech. This lets go
                # of the message untouched: if nobody holds it, its lease runs out.
                raise AdmissionBlocked(execution, handled=True)

    async def _keep_worker(self) -> None:
        # Leaving the block lets the worker's last read end. Cancelling that read could lose a
        # delivery, which would then wait out its lease.
        async with Worker(
            self._docket,
            concurrency=_SLOTS,
            redelivery_timeout=timedelta(seconds=self._lease_s),
            reconnection_delay=timedelta(seconds=_RECONNECT_S),
            schedule_automatic_tasks=False,
        ) as worker:
            self._tasks.append(asyncio.create_task(self._work(worker)))
            await self._stopping.wait()

    async def _work(self, worker: Worker) -> None:
        while not self._stopping.is_set():
            try:
                await worker.run_forever()
            except Exception:
                log.exception("The queue's worker stopped, and starts again.")
                await asyncio.sleep(_RECONNECT_S)


def _is_not_an_outage(record: logging.LogRecord) -> bool:
    """Docket reports one several times a second. The sweep reports it too, with the fix."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, BaseExceptionGroup):
        return error.split(RedisError)[1] is not None
    return not (isinstance(error, RedisError) or str(record.msg).startswith("Redis "))
