from contextlib import ExitStack

import pytest
from fakeredis import FakeServer

from bcrew_adapters.store.redis import open_redis
from bcrew_adapters.store.sqlite import open_sqlite
from standins.stores import fake_redis_store, redis_server


@pytest.fixture(params=["sqlite", "fakeredis", pytest.param("redis", marks=pytest.mark.real_redis)])
def connect(request, tmp_path):
    """Each call opens the same store as another process would."""
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield lambda: open_sqlite(tmp_path / "new" / "sessions.db")
        elif request.param == "fakeredis":
            server = FakeServer()
            yield lambda: fake_redis_store(server)
        else:
            port = stack.enter_context(redis_server(tmp_path))
            yield lambda: open_redis(f"redis://127.0.0.1:{port}")


@pytest.fixture
async def store(connect):
    async with connect() as opened_store:
        yield opened_store
