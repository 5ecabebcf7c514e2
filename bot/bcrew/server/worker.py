"""Runs every debate that has work to do, in this process or on another replica.

`Worker.wake` adds a debate to its bot's queue. The queue calls `Worker.run`, which claims the
debate and runs it until it is idle or its time slice is over. A periodic sweep queues the debates
that nobody woke.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Iterable
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import partial
from uuid import uuid4

from bcrew import logs
from bcrew.commands.slow import SlowCommands
from bcrew.i18n import error_text, in_language, tr
from bcrew.presenter import Presenter
from bcrew.server.limits import RunningLimit
from bcrew.server.ownership import is_ours
from bcrew.server.publisher import ThreadPublisher
from bcrew.server.reconcile import Reconciler, next_to_show
from bcrew.wiring import Services
from bcrew_adapters.background import BackgroundTasks
from bcrew_adapters.chat.platform import GetPlatform, Platform
from bcrew_adapters.store.queue import DebateQueue, LocalQueue, RunOutcome
from bcrew_engine.debate.event_log import EventLog, load
from bcrew_engine.debate.events import CommandAnswered, PauseRequested, ReviewAsked, now
from bcrew_engine.debate.runner import Runner
from bcrew_engine.errors import BadInput, BcrewError, Fenced, Unavailable
from bcrew_engine.ports import SessionInfo
from bcrew_engine.tasks import cancel, together
from bcrew_engine.types import Thread

log = logging.getLogger(__name__)

HAND_OVER_S = 8
"""How long runs may take to finish when the bot stops. Docker kills a container after ten."""


class Worker:
    def __init__(self, services: Services, get_platform: GetPlatform) -> None:
        self._services = services
        self._store = services.store
        self._settings = services.settings
        self._get_platform = get_platform
        self._queues: dict[str, DebateQueue] = {}
        self._open_queues = AsyncExitStack()
        self._running: set[EventLog] = set()
        self._stopping = False
        self._sweeper = BackgroundTasks()
        self._wakes = BackgroundTasks()
        self._runs = BackgroundTasks()

    async def start(self, platforms: Iterable[str]) -> None:
        """Open a queue for each platform's bot. The first sweep makes up for any earlier wakes."""
        for name in platforms:
            run = partial(self._run_from_queue, name)
            if url := self._settings.redis_url:
                from bcrew_adapters.store.docket import open_docket

                bot = (await self._get_platform(name)).bot
                docket = open_docket(url, bot, run, self._settings.lease_s)
                self._queues[name] = await self._open_queues.enter_async_context(docket)
            else:
                self._queues[name] = LocalQueue(run)
        for queue in self._queues.values():
            queue.start()
        self._sweeper.run(self._sweep_forever())

    async def problems(self) -> list[str]:
        """Why queued debates are not being run, if they are not."""
        return [problem for queue in self._queues.values() if (problem := await queue.problem())]

    async def stop(self) -> None:
        """Let speeches that are being posted finish. Drafts that nobody has seen are dropped."""
        await self._sweeper.aclose(0)
        self._stopping = True
        for event_log in self._running:
            event_log.leave()
        await together(queue.stop(HAND_OVER_S) for queue in self._queues.values())
        await self._runs.aclose()

    async def aclose(self) -> None:
        await self._wakes.aclose()
        await self._open_queues.aclose()

    def wake(self, platform: str, debate_id: str) -> None:
        """Queue the debate, in the background. If that fails, the next sweep queues it."""
        self._wakes.run(self._enqueue(platform, debate_id))

    async def run(self, debate_id: str) -> RunOutcome:
        with logs.about(debate_id):
            return await _logging_errors(debate_id, self._claim_and_run(debate_id))

    async def _enqueue(self, platform: str, debate_id: str) -> None:
        with suppress(BcrewError):
            if queue := self._queues.get(platform):
                await queue.add(debate_id)

    async def _run_from_queue(self, platform: str, debate_id: str) -> RunOutcome:
        outcome = await self.run(debate_id)
        if outcome is RunOutcome.IDLE and (task := asyncio.current_task()):
            # The queue ignores wakes until this task has ended. So check afterwards for a reply
            # that came too late for the runner to see.
            task.add_done_callback(lambda _: self._wakes.run(self._recheck(platform, debate_id)))
        return outcome

    async def _recheck(self, platform: str, debate_id: str) -> None:
        with suppress(BcrewError):
            debate = await load(self._store, debate_id)
            if debate.opened.thread and not debate.at_rest:
                await self._enqueue(platform, debate_id)

    async def _sweep_forever(self) -> None:
        """Queue the busy debates that nobody woke: a process died, or a terminal added an event."""
        take_over = True
        while True:
            try:
                await self._ask_for_reviews()
                await self._sweep(take_over=take_over)
                # With SQLite no queue is shared, so two bots on one file would keep taking
                # debates from each other. There, only the first sweep takes any over.
                take_over = bool(self._settings.redis_url)
            except BcrewError as error:
                log.warning("Open debates cannot be taken up: %s", error_text(error))
            await asyncio.sleep(self._settings.lease_s)

    async def _ask_for_reviews(self) -> None:
        """Every replica may try, but the key lets only one add the question."""
        for debate_id in await self._store.due_for_review(now()):
            info = await self._store.info(debate_id)
            if not info or not await self._is_ours(debate_id, info):
                continue
            with suppress(BcrewError):  # One that cannot be loaded must not stop the sweep.
                outcome = (await load(self._store, debate_id)).outcome
                if outcome and outcome.review_at and outcome.review_at <= now():
                    asked = ReviewAsked(outcome=outcome.position)
                    await self._store.add(debate_id, asked, key=f"review:{outcome.position}")

    async def _is_ours(self, debate_id: str, info: SessionInfo) -> bool:
        if not info.platform or info.platform not in self._queues:
            return False
        return await is_ours(self._store, await self._get_platform(info.platform), debate_id, info)

    async def _sweep(self, *, take_over: bool) -> None:
        """Without `take_over`, queue only the debates that their last runner left idle."""
        busy = await self._store.sessions(busy=True)
        ours = {event_log.debate.id for event_log in self._running}
        for debate_id, info in busy.items():
            due = debate_id not in ours and (take_over or not info.busy)
            if due and await self._is_ours(debate_id, info):
                await self._queues[info.platform or ""].add(debate_id)

    async def _claim_and_run(self, debate_id: str) -> RunOutcome:
        opened = (await load(self._store, debate_id)).opened
        if not opened.thread:
            # An imported terminal session has taken this id. A claim would stop its runner.
            return RunOutcome.IDLE
        platform = await self._get_platform(opened.thread.platform)
        if self._stopping:
            return RunOutcome.HANDED_OVER
        epoch = await self._store.claim(debate_id)
        with in_language(opened.topic, opened.rules.language):
            work = _logging_errors(debate_id, self._run_claimed(debate_id, epoch, platform))
            task = self._runs.run(work)
        try:
            return await self._until_done_or_fenced(task, debate_id, epoch)
        except asyncio.CancelledError:
            await cancel(task)
            raise

    async def _until_done_or_fenced(
        self, task: asyncio.Task[RunOutcome], debate_id: str, epoch: int
    ) -> RunOutcome:
        """Wait for the run, but return early if another process has claimed the debate.

        A fenced run may be stuck behind a rate limit, and is left to end by itself. If we waited
        for it, the queue would keep renewing the lease, even after the new owner had died.
        """
        while not (await asyncio.wait([task], timeout=self._settings.lease_s / 2))[0]:
            with suppress(Unavailable):
                if await self._store.epoch(debate_id) != epoch:
                    return RunOutcome.FENCED
        return task.result()

    async def _run_claimed(self, debate_id: str, epoch: int, platform: Platform) -> RunOutcome:
        with self._store.subscribe(debate_id) as notification:
            # Load again, since the last runner could append right up to our claim.
            debate = await load(self._store, debate_id)
            event_log = EventLog(self._store, debate, epoch, notification)
            reconciler = Reconciler(self._store, platform, debate)
            publisher = ThreadPublisher(platform, reconciler, event_log)
            self._running.add(event_log)
            if self._stopping:
                event_log.leave()
            outcome = RunOutcome.FENCED
            try:
                async with aclosing(publisher):
                    outcome = await self._run_slice(event_log, publisher, reconciler.thread)
            except Fenced:
                log.info("Debate %s was deleted, or taken over by another process.", debate_id)
                if not await self._store.info(debate_id):
                    await RunningLimit.of(self._services, SessionInfo.of(debate)).release()
            finally:
                self._running.remove(event_log)
                fenced = outcome is RunOutcome.FENCED
                for sent in publisher.unrecorded(event_log.debate) if fenced else ():
                    self._runs.run(reconciler.delete_duplicates(sent))
            return outcome

    async def _run_slice(
        self, event_log: EventLog, publisher: ThreadPublisher, thread: Thread
    ) -> RunOutcome:
        seconds = self._settings.slice_s if self._settings.redis_url else math.inf
        ends = time.monotonic() + seconds
        platform = await self._get_platform(thread.platform)
        options = replace(
            self._services.run_options(event_log.debate.opened),
            slice_is_over=lambda: time.monotonic() >= ends,
            may_run=RunningLimit.of(self._services, SessionInfo.of(event_log.debate)).allows,
            carry_out=SlowCommands(self._services, Presenter("chat"), platform).carry_out,
        )
        debate_id, first_to_show = event_log.debate.id, next_to_show(event_log.debate)
        try:
            debate = await Runner(event_log, publisher, self._services.models, options).run()
        except Fenced:
            raise
        except BcrewError as error:
            await event_log.append()  # Stores the tokens spent, or raises `Fenced`.
            log.warning("Debate %s will be tried again: %s", debate_id, error_text(error))
            stuck = next_to_show(event_log.debate) == first_to_show
            return RunOutcome.FAILED if stuck else RunOutcome.FAILED_AFTER_PROGRESS
        except Exception:
            await event_log.append()
            log.exception("Debate %s met a fault of the bot's own.", debate_id)
            if event_log.debate.phase in ("running", "ending"):
                # Otherwise every retry would spend tokens and hit the same bug.
                await self._store.add(debate_id, PauseRequested(), key=uuid4().hex)
            for command in event_log.debate.commands:
                failed = CommandAnswered(message_id=command.message_id, text=tr("chat.crashed"))
                await event_log.append(failed)
            return RunOutcome.FAILED
        return RunOutcome.IDLE if debate.at_rest else RunOutcome.HANDED_OVER


async def _logging_errors(debate_id: str, work: Awaitable[RunOutcome]) -> RunOutcome:
    try:
        return await work
    except BadInput:
        return RunOutcome.IDLE  # The debate was deleted.
    except BcrewError as error:
        log.warning("Debate %s will be tried again: %s", debate_id, error_text(error))
    except Exception:
        log.exception("Debate %s could not be taken up.", debate_id)
    return RunOutcome.STORE_LOST
