"""The bot's life: connect, take up unfinished debates, and hand over when told to stop."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack

from bcrew.chat.desk import ChatDesk
from bcrew.chat.workers import Workers
from bcrew.signals import on_stop_signals
from bcrew.wiring import Services
from bcrew_adapters.chat.surface import Platform, Surface

log = logging.getLogger(__name__)


async def serve(services: Services, platforms: Mapping[str, Platform]) -> None:
    loop = asyncio.get_running_loop()
    # A platform may deliver a message before it has finished connecting.
    surfaces: dict[str, asyncio.Future[Surface]] = {
        name: loop.create_future() for name in platforms
    }

    async def surface(platform: str) -> Surface:
        return await asyncio.shield(surfaces[platform])

    workers = Workers(services, surface)
    desk = ChatDesk(services, surface, workers.wake)
    async with AsyncExitStack() as connections:
        try:
            for name, connect in platforms.items():
                surfaces[name].set_result(await connections.enter_async_context(connect(desk)))
            stop = asyncio.Event()
            connections.enter_context(on_stop_signals(stop.set))
            for debate_id, card in (await services.store.cards(busy=True)).items():
                if card.platform in platforms:
                    workers.wake(debate_id)
            log.info("Ready on %s.", " and ".join(platforms))
            await stop.wait()
            log.info("Stopping. Open debates go on at the next start.")
        finally:
            await workers.stop()
