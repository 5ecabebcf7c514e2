"""Starts and stops the bot: its platform connections, its worker and its health port."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from bcrew.i18n import tr
from bcrew.memory import Memory
from bcrew.server.handlers import ChatHandlers
from bcrew.server.limits import enforce_retention
from bcrew.server.worker import HAND_OVER_S, Worker
from bcrew.settings import Settings
from bcrew.signals import on_stop_signals
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import Connector, Platform
from bcrew_adapters.network import check_network
from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel, together

log = logging.getLogger(__name__)

Platforms = Mapping[str, asyncio.Future[Platform]]
"""By name. They are futures because a platform may deliver a message before it has connected."""


async def serve(services: Services, connectors: Mapping[str, Connector]) -> None:
    platforms: Platforms = {name: asyncio.Future() for name in connectors}
    stop, started = asyncio.Event(), asyncio.Future[Worker]()
    try:
        await _check_surroundings(services.settings)
        async with _with_health_port(services, platforms, stop, started) as counted:
            await _run(counted, connectors, platforms, stop, started)
    except BcrewError:
        raise
    except Exception:
        # The command line would print the error's own text, which may quote a message.
        log.exception("The bot crashed.")
        raise BcrewError("serve.crashed") from None


async def _check_surroundings(settings: Settings) -> None:
    """Refuse a network setting or a Redis that cannot work, and log any warnings."""
    findings = check_network()
    for finding in findings:
        if finding.verdict == "ok":
            log.info("%s", tr(finding.code, **finding.facts))
    if settings.redis_url:
        from bcrew_adapters.store.doctor import check_redis

        findings += await check_redis(settings.redis_url)
    for finding in findings:
        # A full or read-only Redis often recovers by itself, and loses nothing meanwhile.
        if finding.verdict == "warning" or finding.code == "doctor.redis_unwritable":
            log.warning("%s", tr(finding.code, **finding.facts))
        elif finding.verdict == "failure":
            raise BcrewError(finding.code, **finding.facts)


@asynccontextmanager
async def _with_health_port(
    services: Services, platforms: Platforms, stop: asyncio.Event, started: asyncio.Future[Worker]
) -> AsyncIterator[Services]:
    """Serve the health port, if one is set, and yield services that update the metrics."""
    host, port = services.settings.health_host, services.settings.health_port
    if not port:
        yield services
        return
    from bcrew.server.health import Readiness, listening
    from bcrew.server.metrics import Metrics

    metrics = Metrics()
    readiness = Readiness(services.store, platforms, stop, started)
    async with listening(host, port, readiness, metrics.registry):
        log.info("Health checks and metrics are on port %d of %s.", port, host)
        yield metrics.counting(services)


async def _run(
    services: Services,
    connectors: Mapping[str, Connector],
    platforms: Platforms,
    stop: asyncio.Event,
    started: asyncio.Future[Worker],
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
            started.set_result(worker)
            jobs = (handlers.backfill.run, handlers.deletions.run)
            running = [asyncio.create_task(job(name)) for job in jobs for name in connectors]
            running.append(asyncio.create_task(Memory(services).keep_indexing()))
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
