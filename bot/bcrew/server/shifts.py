"""One driver's time on a debate in a thread, from its claim to its outcome."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from uuid import uuid4

from bcrew import logs
from bcrew.i18n import error_text, in_language
from bcrew.server.background import Background
from bcrew.server.sink import ThreadSink
from bcrew.server.slices import Slice
from bcrew.server.trail import Trail, next_to_show
from bcrew.wiring import Services
from bcrew_adapters.chat.rota import Outcome
from bcrew_adapters.chat.surface import Surface
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.events import PauseRequested
from bcrew_engine.debate.loading import load
from bcrew_engine.debate.runner import Runner
from bcrew_engine.errors import BadInput, BcrewError, Fenced, Unavailable
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Thread

log = logging.getLogger(__name__)


class Shifts:
    def __init__(
        self, services: Services, surface: Callable[[str], Awaitable[Surface]], slice_s: float
    ) -> None:
        self._services = services
        self._store = services.store
        self._surface = surface
        self._slice_s = slice_s
        self._leaving = False
        self._event_logs: set[EventLog] = set()
        self.tidying = Background()

    @property
    def driven(self) -> set[str]:
        return {event_log.debate.id for event_log in self._event_logs}

    def leave(self) -> None:
        """Let speeches that are on show finish. Drafts are dropped: the log has all that counts."""
        self._leaving = True
        for event_log in self._event_logs:
            event_log.leave()

    async def run(self, debate_id: str) -> Outcome:
        with logs.about(debate_id):
            return await _guarded(debate_id, self._claim(debate_id))

    async def _claim(self, debate_id: str) -> Outcome:
        opened = (await load(self._store, debate_id)).opened
        if not (thread := opened.thread):
            return Outcome.RESTED  # The id has gone to a terminal's session.
        surface = await self._surface(thread.platform)
        if self._leaving:
            return Outcome.HANDED_OVER
        epoch = await self._store.claim(debate_id)
        with in_language(opened.topic, opened.rules.language):
            holding = self.tidying.run(_guarded(debate_id, self._hold(debate_id, epoch, surface)))
        try:
            return await self._until_done_or_fenced(holding, debate_id, epoch)
        except asyncio.CancelledError:
            await cancel(holding)
            raise

    async def _until_done_or_fenced(
        self, holding: asyncio.Task[Outcome], debate_id: str, epoch: int
    ) -> Outcome:
        """A fenced driver may be waiting for a rate limit. It is left to end by itself.

        While its shift lasted it would renew the lease, even for a successor that had died.
        """
        while not (await asyncio.wait([holding], timeout=self._services.settings.lease_s / 2))[0]:
            with suppress(Unavailable):
                if await self._store.epoch(debate_id) != epoch:
                    return Outcome.FENCED
        return holding.result()

    async def _hold(self, debate_id: str, epoch: int, surface: Surface) -> Outcome:
        with self._store.subscribe(debate_id) as bell:
            event_log = EventLog(self._store, await load(self._store, debate_id), epoch, bell)
            trail = Trail(self._store, surface, event_log.debate)
            sink = ThreadSink(surface, trail, event_log, on_gone=partial(self._pause, debate_id))
            self._event_logs.add(event_log)
            if self._leaving:
                event_log.leave()
            outcome = Outcome.FENCED
            try:
                async with aclosing(sink):
                    outcome = await self._drive(event_log, sink, trail.thread)
            except Fenced:
                log.info("Debate %s was deleted, or taken over by another process.", debate_id)
            finally:
                self._event_logs.remove(event_log)
                if outcome is Outcome.FENCED and (posted := sink.unrecorded(event_log.debate)):
                    self.tidying.run(trail.take_back(posted))
            return outcome

    async def _drive(self, event_log: EventLog, sink: ThreadSink, thread: Thread) -> Outcome:
        part = Slice(self._services, self._slice_s)
        tuning = replace(self._services.tuning(thread), slice_is_over=part.is_over)
        debate_id, in_the_way = event_log.debate.id, next_to_show(event_log.debate)
        try:
            debate = await Runner(event_log, sink, part.cast, tuning).run()
        except Fenced:
            raise
        except BcrewError as error:
            await event_log.record()  # Logs the tokens, and proves that the debate is still ours.
            log.warning("Debate %s will be tried again: %s", debate_id, error_text(error))
            stuck = next_to_show(event_log.debate) == in_the_way
            return Outcome.FAILED if stuck else Outcome.FAILED_ANEW
        except Exception:
            await event_log.record()
            log.exception("Debate %s met a fault of the bot's own.", debate_id)
            if event_log.debate.phase in ("running", "ending"):
                await self._pause(debate_id)  # Or the same bug could spend tokens without end.
            return Outcome.FAILED
        return Outcome.RESTED if debate.at_rest else Outcome.HANDED_OVER

    async def _pause(self, debate_id: str) -> None:
        await self._store.add(debate_id, PauseRequested(), key=uuid4().hex)


async def _guarded(debate_id: str, work: Awaitable[Outcome]) -> Outcome:
    try:
        return await work
    except BadInput:
        return Outcome.RESTED  # It was deleted.
    except BcrewError as error:
        log.warning("Debate %s will be tried again: %s", debate_id, error_text(error))
    except Exception:
        log.exception("Debate %s could not be taken up.", debate_id)
    return Outcome.CUT_OFF
