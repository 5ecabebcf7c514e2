"""Serves `/healthz`, `/readyz` and `/metrics`. They need no login, so they show nothing private."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from bcrew.server.worker import Worker
from bcrew_adapters.chat.platform import Platform
from bcrew_engine.errors import BcrewError, Unavailable
from bcrew_engine.ports import Store
from bcrew_engine.types import Thread

_STORE_WAIT_S = 2
_NO_THREAD = Thread(platform="", workspace="", channel="", id="")


@dataclass(frozen=True)
class Readiness:
    store: Store
    platforms: Mapping[str, asyncio.Future[Platform]]
    stopping: asyncio.Event
    worker: asyncio.Future[Worker]

    async def problems(self) -> dict[str, str]:
        """Return what is wrong, by the name of each part that is not ready."""
        found = {} if await self._store_answers() else {"store": "not answering"}
        if self.worker.done() and (stuck := await self.worker.result().problems()):
            found["queue"] = stuck[0]
        for name, platform in self.platforms.items():
            if problem := _problem_of(platform.result()) if platform.done() else "not connected":
                found[name] = problem
        return found | ({"bot": "stopping"} if self.stopping.is_set() else {})

    async def _store_answers(self) -> bool:
        try:
            async with asyncio.timeout(_STORE_WAIT_S):
                await self.store.find(_NO_THREAD)
        except (BcrewError, TimeoutError):
            return False
        return True


def _problem_of(platform: Platform) -> str:
    state = None if platform.connected else "not connected"
    return ": ".join(filter(None, (state, platform.problem)))


@asynccontextmanager
async def listening(
    host: str, port: int, readiness: Readiness, registry: CollectorRegistry
) -> AsyncIterator[None]:
    runner = web.AppRunner(_app(readiness, registry), access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await _bind(runner, host, port)
        yield
    finally:
        await runner.cleanup()


def _app(readiness: Readiness, registry: CollectorRegistry) -> web.Application:
    async def alive(_: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def ready(_: web.Request) -> web.Response:
        problems = await readiness.problems()
        body = {"ready": not problems, "problems": problems}
        return web.json_response(body, status=503 if problems else 200)

    app = web.Application()
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", ready)
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    return app


async def _bind(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            raise Unavailable("serve.port_taken", host=host, port=port) from None
        detail = os.strerror(number) if number > 0 else error
        raise Unavailable("serve.cannot_listen", host=host, port=port, detail=detail) from None
