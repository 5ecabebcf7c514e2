"""The queue that replicas share, on Redis. This is the only module that uses Docket.

Each busy debate is one perpetual Docket task, whose key is the debate's id. Docket may deliver a
task twice. That is safe, because the store accepts writes only from the latest claim.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from docket import CurrentExecution, Docket, Execution, Perpetual, Worker
from docket.dependencies import AdmissionBlocked
from redis.asyncio import BlockingConnectionPool
from redis.exceptions import RedisError, ResponseError

from bcrew_adapters.background import BackgroundTasks
from bcrew_adapters.store.doctor import check_commands
from bcrew_adapters.store.queue import DebateQueue, RunDebate, RunOutcome, backoff_s
from bcrew_adapters.store.redis import public_address
from bcrew_engine.errors import Unavailable
from bcrew_engine.tasks import cancel

log = logging.getLogger(__name__)

_SCHEME = "bcrew:"
# Far more than needed, so that a replica can take over all the debates of one that dies.
_SLOTS = 10_000
_RECONNECT_S = 1
_WATCH_S = 1.0
_MISSES = 5
_CHECKS_PER_PROBE = 30
# This must not be zero. Docket would then number a key's runs from 1 again at once, and could
# mistake the end of one run for the end of the next. A wake would then start a second runner.
_EXECUTION_TTL = timedelta(minutes=1)


def patient_pool(url: str, **options: Any) -> BlockingConnectionPool:
    """Return a connection pool that waits when it is full. Docket's default pool raises.

    Docket finds this function through an entry point in pyproject.toml.
    """
    return BlockingConnectionPool.from_url(
        url.removeprefix(_SCHEME), max_connections=30, timeout=None, **options
    )


@asynccontextmanager
async def open_docket(
    url: str, bot: str, run_debate: RunDebate, lease_s: float
) -> AsyncIterator[DebateQueue]:
    """Open one bot's queue. A replica therefore gets no debate that it cannot post in."""
    for name in ("docket.worker", "docket.strikelist", "docket._redelivery"):
        logging.getLogger(name).addFilter(_is_not_an_outage)
    name = f"bcrew:docket:{bot}"
    async with Docket(name, _SCHEME + url, execution_ttl=_EXECUTION_TTL) as docket:
        yield _DocketQueue(docket, run_debate, lease_s, url)


class _DocketQueue:
    def __init__(self, docket: Docket, run_debate: RunDebate, lease_s: float, url: str) -> None:
        self._docket = docket
        self._run_debate = run_debate
        self._lease_s = lease_s
        self._url = url
        self._problem = ""
        self._tasks = BackgroundTasks()
        self._stopping = asyncio.Event()
        docket.register(self.drive)

    async def add(self, debate_id: str) -> None:
        # Not Docket's `replace`, which would start a second run beside a running one.
        try:
            await self._docket.add(self.drive, key=debate_id)(debate_id)
        except ResponseError as error:
            address, detail = public_address(self._url), str(error).partition(" script: ")[0]
            raise Unavailable("store.redis_refused", address=address, detail=detail) from error
        except (RedisError, OSError) as error:
            raise Unavailable("store.redis_down", address=public_address(self._url)) from error

    async def problem(self) -> str:
        return self._problem

    def start(self) -> None:
        self._tasks.run(self._keep_worker())

    async def stop(self, grace_s: float) -> None:
        self._stopping.set()
        await self._tasks.aclose(grace_s)  # Docket queues the cancelled runs again.

    async def drive(
        self,
        debate_id: str,
        failures: int = 0,
        perpetual: Perpetual = Perpetual(),  # noqa: B008
        execution: Execution = CurrentExecution(),  # noqa: B008
    ) -> None:
        """The Docket task. Tasks in Redis refer to this method's name, so do not rename it."""
        match outcome := await self._run_debate(debate_id):
            case RunOutcome.IDLE:
                perpetual.cancel()
            case RunOutcome.HANDED_OVER:
                perpetual.perpetuate(debate_id)
            case RunOutcome.FAILED | RunOutcome.FAILED_AFTER_PROGRESS:
                failures = failures if outcome is RunOutcome.FAILED else 0
                perpetual.perpetuate(debate_id, failures + 1)
                perpetual.after(timedelta(seconds=backoff_s(failures)))
            case RunOutcome.FENCED | RunOutcome.STORE_LOST:
                # Another replica may now hold this same queue message. If we acknowledged it, the
                # debate would be lost should that replica die. If we queued a new run, it would
                # fence that replica in the middle of a speech. So leave the message untouched: if
                # nobody holds it, its lease expires and Docket delivers it again.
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
            self._tasks.run(self._work(worker))
            watching = self._tasks.run(self._watch(worker))
            await self._stopping.wait()
            await cancel(watching)

    async def _watch(self, worker: Worker) -> None:
        """Keep `problem` up to date. Docket treats every Redis error as an outage."""
        misses, refused = 0, None
        for check in itertools.count(1):
            await asyncio.sleep(_WATCH_S)
            try:
                misses = 0 if await self._is_taking_work(worker) else misses + 1
                # Some refusals leave the worker alive, and only keep a task from coming back.
                if refused or misses == _MISSES or check % _CHECKS_PER_PROBE == 0:
                    refused = await check_commands(self._url)
            except (RedisError, OSError):
                misses, refused = 0, None  # An outage, which the store reports.
            if refused:
                self._report(f"Redis refuses {refused.facts['commands']}")
            else:
                self._report("not taking work" if misses >= _MISSES else "")

    async def _is_taking_work(self, worker: Worker) -> bool:
        """A worker has a heartbeat only while it polls for tasks."""
        async with self._docket.redis() as redis:
            try:
                beat = await redis.zscore(worker.workers_set, worker.name)
            except ResponseError:
                return False
        return time.time() - (beat or 0) < 2 * self._docket.heartbeat_interval.total_seconds()

    def _report(self, problem: str) -> None:
        if problem and problem != self._problem:
            log.warning("The queue does not work (%s). `bcrew doctor` checks Redis.", problem)
        elif self._problem and not problem:
            log.info("The queue's problem is over.")
        self._problem = problem

    async def _work(self, worker: Worker) -> None:
        while not self._stopping.is_set():
            try:
                await worker.run_forever()
            except Exception:
                log.exception("The queue's worker stopped, and starts again.")
                await asyncio.sleep(_RECONNECT_S)


def _is_not_an_outage(record: logging.LogRecord) -> bool:
    """Drop Docket's many log lines about Redis. The sweep logs an outage, and `_watch` the rest."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, BaseExceptionGroup):
        return error.split(RedisError)[1] is not None
    return not (isinstance(error, RedisError) or str(record.msg).startswith("Redis "))
