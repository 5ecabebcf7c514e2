"""The bot's life: connect, take up unfinished debates, and hand over when told to stop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from bcrew.server.desk import ChatDesk
from bcrew.server.retention import keep_erasing
from bcrew.server.workers import HAND_OVER_S, Workers
from bcrew.signals import on_stop_signals
from bcrew.wiring import Services
from bcrew_adapters.chat.surface import Platform, Surface
from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel, together

log = logging.getLogger(__name__)

Surfaces = Mapping[str, asyncio.Future[Surface]]
"""Futures, as a platform may deliver a message before it has finished connecting."""


async def serve(services: Services, platforms: Mapping[str, Platform]) -> None:
    surfaces: Surfaces = {name: asyncio.Future() for name in platforms}
    stop = asyncio.Event()
    try:
        async with _watched(services, surfaces, stop) as watched:
            await _run(watched, platforms, surfaces, stop)
    except BcrewError:
        raise
    except Exception:
        # The command line would print the error's own text, which may quote a message.
        log.exception("The bot crashed.")
        raise BcrewError("serve.crashed") from None


@asynccontextmanager
async def _watched(
    services: Services, surfaces: Surfaces, stop: asyncio.Event
) -> AsyncIterator[Services]:
    """The health port opens before the platforms connect, and closes after the hand-over."""
    host, port = services.settings.health_host, services.settings.health_port
    if not port:
        yield services
        return
    from bcrew.server.health import Readiness, listening
    from bcrew.server.metrics import Metrics

    metrics = Metrics()
    async with listening(host, port, Readiness(services.store, surfaces, stop), metrics.registry):
        log.info("Health checks and metrics are on port %d of %s.", port, host)
        yield metrics.counting(services)


async def _run(
    services: Services, platforms: Mapping[str, Platform], surfaces: Surfaces, stop: asyncio.Event
) -> None:
    async def surface(platform: str) -> Surface:
        return await asyncio.shield(surfaces[platform])

    workers = Workers(services, surface)
    desk = ChatDesk(services, surface, workers.wake)
    async with workers.serving(platforms), AsyncExitStack() as connections:
        try:
            for name, connect in platforms.items():
                surfaces[name].set_result(await connections.enter_async_context(connect(desk)))
            connections.enter_context(on_stop_signals(stop.set))
            workers.start()
            following = [asyncio.create_task(desk.catch_up.follow(name)) for name in platforms]
            connections.push_async_callback(desk.catch_up.aclose)
            connections.push_async_callback(cancel, *following)
            if days := services.settings.retention_days:
                erasing = asyncio.create_task(keep_erasing(services.store, days))
                connections.push_async_callback(cancel, erasing)
            log.info("Ready on %s.", " and ".join(platforms))
            await stop.wait()
            log.info("Stopping. Open debates go on elsewhere, or at the next start.")
        finally:
            stop.set()
            await together((workers.stop(), desk.answers.aclose(HAND_OVER_S)))
            await desk.answers.aclose(1)  # For what came in meanwhile.
