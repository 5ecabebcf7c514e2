"""Keeps a driver running for each debate in a thread that has something to do."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from uuid import uuid4

from bcrew import logs
from bcrew.chat.sink import ThreadSink
from bcrew.wiring import Services
from bcrew.wording import in_language, word_error
from bcrew_adapters.chat.surface import Surface
from bcrew_engine.debate.driver import Driver
from bcrew_engine.debate.events import PauseRequested
from bcrew_engine.debate.journal import Journal
from bcrew_engine.errors import BadInput, BcrewError, Fenced
from bcrew_engine.tasks import cancel, set_within

log = logging.getLogger(__name__)

_LONGEST_RETRY_S = 300
_HAND_OVER_S = 8
"""Short of the ten seconds after which Docker kills a container."""


class Workers:
    def __init__(self, services: Services, surface: Callable[[str], Awaitable[Surface]]) -> None:
        self._services = services
        self._surface = surface
        self._stopping = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._wanted: dict[str, asyncio.Event] = {}
        self._journals: set[Journal] = set()

    def wake(self, debate_id: str) -> None:
        if self._stopping:
            return  # The debate is marked busy, so the next process takes it up.
        if debate_id not in self._wanted:
            self._wanted[debate_id] = asyncio.Event()
            with logs.about(debate_id):
                task = asyncio.create_task(self._work(debate_id))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._wanted[debate_id].set()

    async def stop(self) -> None:
        """Let speeches that are on show finish. Drafts are dropped: the log has all that counts."""
        self._stopping = True
        for journal in self._journals:
            journal.leave()
        for wanted in self._wanted.values():
            wanted.set()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_HAND_OVER_S)
        await cancel(*self._tasks)

    async def _work(self, debate_id: str) -> None:
        wanted, retry_s = self._wanted[debate_id], 1
        # A wake that comes just as a driver stops leaves `wanted` set, so none is lost.
        while wanted.is_set() and not self._stopping:
            wanted.clear()
            if await self._try_driving(debate_id):
                retry_s = 1
                continue
            await set_within(wanted, retry_s)
            wanted.set()
            retry_s = min(retry_s * 2, _LONGEST_RETRY_S)
        del self._wanted[debate_id]

    async def _try_driving(self, debate_id: str) -> bool:
        try:
            await self._drive(debate_id)
        except (Fenced, BadInput):
            log.info("Debate %s was deleted, or taken over by another process.", debate_id)
        except BcrewError as error:
            log.warning("Debate %s will be tried again: %s", debate_id, word_error(error))
            return False
        except Exception:
            # Trying a bug again by ourselves could spend tokens without end.
            log.exception("Debate %s stopped until someone writes in it.", debate_id)
        return True

    async def _drive(self, debate_id: str) -> None:
        store = self._services.store
        with store.bell(debate_id) as bell:
            journal = await Journal.claim(store, debate_id, bell)
            opened = journal.debate.opened
            thread = opened.thread
            assert thread
            pause = partial(store.add, debate_id, PauseRequested(), key=uuid4().hex)
            sink = ThreadSink(await self._surface(thread.platform), thread, on_gone=pause)
            if self._stopping:
                return
            self._journals.add(journal)
            try:
                with in_language(opened.topic, opened.rules.language):
                    async with aclosing(sink):
                        tuning = self._services.tuning(thread)
                        await Driver(journal, sink, self._services.cast, tuning).run()
            finally:
                self._journals.remove(journal)
