import asyncio
from contextlib import asynccontextmanager

import pytest

from bcrew_adapters.chat.rota import LocalRota, Outcome
from bcrew_adapters.store.docket import open_docket
from standins.debates import until
from standins.stores import redis_server


class Shifts:
    """Each waits to be told how it ends."""

    def __init__(self):
        self.begun = []

    async def __call__(self, debate_id):
        self.begun.append(ending := asyncio.Future())
        return await ending

    async def end(self, number, outcome):
        await until(lambda: len(self.begun) > number)
        self.begun[number].set_result(outcome)


@asynccontextmanager
async def rota_of(kind, shifts, folder):
    with redis_server(folder) as port:
        async with open_docket(f"redis://127.0.0.1:{port}", "slack", shifts, 2) as docket:
            rota = docket if kind == "docket" else LocalRota(shifts)
            rota.start()
            try:
                yield rota
            finally:
                await rota.stop(0.01)


@pytest.mark.real_redis
@pytest.mark.parametrize("kind", ["docket", "local"])
async def test_a_debate_has_one_shift_at_a_time_until_it_rests(kind, tmp_path):
    async with rota_of(kind, shifts := Shifts(), tmp_path) as rota:
        await rota.add("a")
        for number, outcome in enumerate([Outcome.FAILED, Outcome.CUT_OFF, Outcome.RESTED]):
            await until(lambda: len(shifts.begun) > number)  # noqa: B023
            await asyncio.gather(*(rota.add("a") for _ in range(5)))
            await asyncio.sleep(0.1)
            assert len(shifts.begun) == number + 1
            await shifts.end(number, outcome)
        await asyncio.sleep(0.3)
        assert len(shifts.begun) == 3


@pytest.mark.real_redis
async def test_a_burst_beyond_the_pool_all_starts(tmp_path):
    async with rota_of("docket", shifts := Shifts(), tmp_path) as rota:
        await asyncio.gather(*(rota.add(str(number)) for number in range(300)))
        await until(lambda: len(shifts.begun) >= 300)
