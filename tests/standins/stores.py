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
    """Return a port that the system will not give to a parallel test for about a minute.

    A closed connection leaves the port in TIME_WAIT, where only an explicit bind can take it.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        with socket.create_connection(address):
            server.accept()[0].close()
        return address[1]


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
