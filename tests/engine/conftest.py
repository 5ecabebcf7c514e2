import pytest

from standins.debates import Stage
from standins.stores import fake_redis_store


@pytest.fixture
async def stage():
    async with fake_redis_store() as store:
        yield Stage(store)
