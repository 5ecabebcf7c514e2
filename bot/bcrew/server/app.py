"""Starts and stops the bot: its platform connections, its worker and its health port."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from bcrew.server.handlers import ChatHandlers
from bcrew.server.limits import enforce_retention
from bcrew.server.worker import HAND_OVER_S, Worker
from bcrew.signals import on_stop_signals
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import Connector, Platform
from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel, together

log = logging.getLogger(__name__)

Platforms = Mapping[str, asyncio.Future[Platform]]
"""By name. They are futures because a platform may deliver a message before it has connected."""


async def serve(services: Services, connectors: Mapping[str, Connector]) -> None:
    platforms: Platforms = {name: asyncio.Future() for name in connectors}
    stop = asyncio.Event()
    try:
        async with _with_health_port(services, platforms, stop) as counted:
            await _run(counted, connectors, platforms, stop)
    except BcrewError:
        raise
    except Exception:
        # The command line would print the error's own text, which may quote a message.
        log.exception("The bot crashed.")
        raise BcrewError("serve.crashed") from None


@asynccontextmanager
async def _with_health_port(
    services: Services, platforms: Platforms, stop: asyncio.Event
) -> AsyncIterator[Services]:
    """Serve the health port, if one is set, and yield services that update the metrics."""
    host, port = services.settings.health_host, services.settings.health_port
    if not port:
        yield services
        return
    from bcrew.server.health import Readiness, listening
    from bcrew.server.metrics import Metrics

    metrics = Metrics()
    async with listening(host, port, Readiness(services.store, platforms, stop), metrics.registry):
        log.info("Health checks and metrics are on port %d of %s.", port, host)
        yield metrics.counting(services)


async def _run(
    services: Services,
    connectors: Mapping[str, Connector],
    platforms: Platforms,
    stop: asyncio.Event,
) -> None:
    async def get_platform(name: str) -> Platform:
        return await asyncio.shield(platforms[name])

    worker = Worker(services, get_platform)
    handlers = ChatHandlers(services, get_platform, worker.wake)
    async with aclosing(worker), AsyncExitStack() as connections:
        try:
            for name, connect in connectors.items():
                platforms[name].set_result(await connections.enter_async_context(connect(handlers)))
            connections.enter_context(on_stop_signals(stop.set))
            await worker.start(connectors)
            jobs = (handlers.backfill.run, handlers.deletions.run)
            running = [asyncio.create_task(job(name)) for job in jobs for name in connectors]
            connections.push_async_callback(handlers.backfill.aclose)
            connections.push_async_callback(cancel, *running)
            if days := services.settings.retention_days:
                erasing = asyncio.create_task(enforce_retention(services.store, days))
                connections.push_async_callback(cancel, erasing)
            log.info("Ready on %s.", " and ".join(connectors))
            await stop.wait()
            log.info("Stopping. Open debates go on elsewhere, or at the next start.")
        finally:
            stop.set()
            await together((worker.stop(), handlers.aclose(HAND_OVER_S)))
            await handlers.aclose(1)  # For messages that arrived during the hand-over.
