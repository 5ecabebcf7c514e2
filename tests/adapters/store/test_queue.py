import asyncio
from contextlib import asynccontextmanager

import pytest
from redis.asyncio import Redis

from bcrew_adapters.store import docket as docket_module
from bcrew_adapters.store.docket import open_docket
from bcrew_adapters.store.queue import LocalQueue, RunOutcome
from standins.debates import until
from standins.stores import redis_server


class Runs:
    """Stands in for the worker. Each run waits until the test gives it an outcome."""

    def __init__(self):
        self.begun = []

    async def __call__(self, debate_id):
        self.begun.append(ending := asyncio.Future())
        return await ending

    async def end(self, number, outcome):
        await until(lambda: len(self.begun) > number)
        self.begun[number].set_result(outcome)


@asynccontextmanager
async def queue_of(kind, runs, folder):
    with redis_server(folder) as port:
        async with open_docket(f"redis://127.0.0.1:{port}", "slack", runs, 1) as docket:
            queue = docket if kind == "docket" else LocalQueue(runs)
            queue.start()
            try:
                yield queue
            finally:
                await queue.stop(0.01)


@pytest.mark.real_redis
@pytest.mark.parametrize("kind", ["docket", "local"])
async def test_a_debate_has_one_run_at_a_time_until_it_is_idle(kind, tmp_path):
    async with queue_of(kind, runs := Runs(), tmp_path) as queue:
        await queue.add("a")
        for number, outcome in enumerate(
            [RunOutcome.FAILED, RunOutcome.STORE_LOST, RunOutcome.IDLE]
        ):
            await until(lambda: len(runs.begun) > number)  # noqa: B023
            await asyncio.gather(*(queue.add("a") for _ in range(5)))
            await asyncio.sleep(0.1)
            assert len(runs.begun) == number + 1
            await runs.end(number, outcome)
        await asyncio.sleep(0.3)
        assert len(runs.begun) == 3


@pytest.mark.real_redis
async def test_more_debates_than_pool_connections_all_start(tmp_path):
    async with queue_of("docket", runs := Runs(), tmp_path) as queue:
        await asyncio.gather(*(queue.add(str(number)) for number in range(300)))
        await until(lambda: len(runs.begun) >= 300)


@pytest.mark.real_redis
@pytest.mark.parametrize(
    ("break_it", "mend_it", "problem"),
    [
        ("ACL SETUSER default -xreadgroup", "ACL SETUSER default +@all", "refuses XREADGROUP"),
        ("ACL SETUSER default resetchannels", "ACL SETUSER default &*", "PSUBSCRIBE"),
        ("ACL SETUSER default -xack", "ACL SETUSER default +@all", "refuses XACK"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "not taking"),
    ],
)
async def test_a_queue_that_stops_working_says_why_until_it_works_again(
    tmp_path, monkeypatch, caplog, break_it, mend_it, problem
):
    monkeypatch.setattr(docket_module, "_WATCH_S", 0.02)
    monkeypatch.setattr(docket_module, "_RECONNECT_S", 0.1)

    async def reports(is_expected):
        async with asyncio.timeout(30):
            while not is_expected(await queue.problem()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    with redis_server(tmp_path) as port:
        url = f"redis://127.0.0.1:{port}"
        async with Redis.from_url(url) as admin, open_docket(url, "a", runs := Runs(), 1) as queue:
            queue.start()
            await queue.add("a")
            await runs.end(0, RunOutcome.IDLE)
            await admin.execute_command(*break_it.split())
            await reports(lambda found: problem in found)
            assert problem in caplog.text
            await admin.execute_command(*mend_it.split())
            await reports(lambda found: not found)
            await queue.add("b")
            await until(lambda: len(runs.begun) > 1)
            await queue.stop(0.01)
