import pytest

from bcrew_adapters.store.sqlite import open_sqlite
from standins.memory import Team
from standins.stores import fake_redis_store


@pytest.fixture(params=["sqlite", "redis"])
async def team(request, home):
    opening = open_sqlite(home / "sessions.db") if request.param == "sqlite" else fake_redis_store()
    async with opening as store:
        yield Team(store, home)
