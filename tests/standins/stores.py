"""Redis for tests: in memory, or a real server on a free loopback port."""

import socket
import subprocess
from contextlib import asynccontextmanager, contextmanager

from fakeredis import FakeAsyncRedis, FakeServer

from bcrew_adapters.store.redis import RedisStore


@asynccontextmanager
async def fake_redis_store(server=None):
    client = FakeAsyncRedis(server=server or FakeServer(), decode_responses=True)
    async with client, RedisStore(client, "redis://memory").listening() as store:
        yield store


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def redis_server(folder, *options, port=None, crash=False):
    """Yield the server's port. With `crash` it ends by SIGKILL."""
    port = port or free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    command += ["--save", "", "--appendonly", "yes", "--appendfsync", "no", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout), "Redis did not start"
            yield port
        finally:
            server.kill() if crash else server.terminate()
