"""Keeps a driver running, here or on another replica, for each debate with something to do."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from bcrew.i18n import error_text
from bcrew.server.background import Background
from bcrew.server.shifts import Shifts
from bcrew.wiring import Services
from bcrew_adapters.chat.rota import LocalRota, Outcome, Rota
from bcrew_adapters.chat.surface import Surface
from bcrew_engine.debate.loading import load
from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel, together

log = logging.getLogger(__name__)

HAND_OVER_S = 8
"""Short of the ten seconds after which Docker kills a container."""


class Workers:
    def __init__(self, services: Services, surface: Callable[[str], Awaitable[Surface]]) -> None:
        self._store = services.store
        self._settings = settings = services.settings
        self._shifts = Shifts(
            services, surface, settings.slice_s if settings.redis_url else math.inf
        )
        self._rotas: dict[str, Rota] = {}
        self._wakes = Background()
        self._sweeping: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def serving(self, platforms: Iterable[str]) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for platform in platforms:
                self._rotas[platform] = await self._open_rota(platform, stack)
            stack.push_async_callback(self._wakes.aclose)
            yield

    def start(self) -> None:
        for rota in self._rotas.values():
            rota.start()
        self._sweeping.append(asyncio.create_task(self._keep_sweeping()))

    def wake(self, platform: str, debate_id: str) -> None:
        self._wakes.run(self._add(platform, debate_id))

    async def stop(self) -> None:
        await cancel(*self._sweeping)
        self._shifts.leave()
        await together(rota.stop(HAND_OVER_S) for rota in self._rotas.values())
        await self._shifts.tidying.aclose()

    async def _open_rota(self, platform: str, stack: AsyncExitStack) -> Rota:
        shift, url = partial(self._shift, platform), self._settings.redis_url
        if not url:
            return LocalRota(shift)
        from bcrew_adapters.store.docket import open_docket

        docket = open_docket(url, platform, shift, self._settings.lease_s)
        return await stack.enter_async_context(docket)

    async def _shift(self, platform: str, debate_id: str) -> Outcome:
        outcome = await self._shifts.run(debate_id)
        if outcome is Outcome.RESTED and (task := asyncio.current_task()):
            # Until this task ends the rota drops every wake, even for a reply that came too late
            # for the driver to see.
            task.add_done_callback(lambda _: self._wakes.run(self._recheck(platform, debate_id)))
        return outcome

    async def _add(self, platform: str, debate_id: str) -> None:
        with suppress(BcrewError):  # The debate is marked busy, so a sweep takes it up.
            await self._rotas[platform].add(debate_id)

    async def _recheck(self, platform: str, debate_id: str) -> None:
        with suppress(BcrewError):
            debate = await load(self._store, debate_id)
            if debate.opened.thread and not debate.at_rest:
                await self._add(platform, debate_id)

    async def _keep_sweeping(self) -> None:
        """For debates that nobody woke: a process died before it could, or it was a terminal."""
        everything = True
        while True:
            try:
                await self._sweep(everything=everything)
                # No queue keeps two processes on one SQLite file from fencing each other in turn.
                everything = bool(self._settings.redis_url)
            except BcrewError as error:
                log.warning("Open debates cannot be taken up: %s", error_text(error))
            await asyncio.sleep(self._settings.lease_s)

    async def _sweep(self, *, everything: bool) -> None:
        """Short of `everything`, only those whose last driver left them at rest."""
        cards, ours = await self._store.cards(busy=True), self._shifts.driven
        for debate_id, card in cards.items():
            rota = self._rotas.get(card.platform or "")
            if rota and debate_id not in ours and (everything or not card.busy):
                await rota.add(debate_id)
