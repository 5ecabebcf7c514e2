"""Reads threads for what people wrote, edited or deleted while the bot was disconnected.

After each new connection to a platform, any older debate may have missed messages. The threads of
recent debates are read in the background. Any other thread is read when someone next writes in it.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import partial

from bcrew import logs
from bcrew.i18n import error_text
from bcrew.server.ownership import is_ours
from bcrew.server.starting import FOLLOWED
from bcrew_adapters.background import BackgroundTasks
from bcrew_adapters.chat.platform import GetPlatform, IncomingMessage
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.events import HumanReplied, Shown, now
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.ports import Store

log = logging.getLogger(__name__)

_RECENT = timedelta(days=7)
_MAX_THREADS = 500
_BACKGROUND_SHARE = 0.8
"""The part of the rate limit for background reads. The rest is for threads with a new message."""
_POLL_S = 0.5
_RETRY_S = 5
_MAX_MESSAGE_DELAY_S = 5


@dataclass
class _Progress:
    """How far the backfill has got since one connection to a platform was made."""

    platform: str
    connection_id: object
    connected_at: datetime = field(default_factory=now)
    listed_recent: bool = False
    waiting: list[str] = field(default_factory=list)
    reads: dict[str, asyncio.Task[bool]] = field(default_factory=dict)
    """By debate id: the reads that are running or have finished."""


class Backfill:
    def __init__(
        self,
        store: Store,
        get_platform: GetPlatform,
        store_message: Callable[[Debate, IncomingMessage], Awaitable[None]],
        store_edit: Callable[[Debate, IncomingMessage], Awaitable[None]],
        wake: Callable[[str, str], None],
    ) -> None:
        self._store = store
        self._get_platform = get_platform
        self._store_message = store_message
        self._store_edit = store_edit
        self._wake = wake
        self._progress: dict[str, _Progress] = {}
        self._tasks = BackgroundTasks()

    async def run(self, platform: str) -> None:
        """Read the recent threads after each new connection, until cancelled."""
        while True:
            progress = await self._current(platform)
            try:
                if not progress.listed_recent:
                    progress.waiting += await self._recent(platform, progress.connected_at)
                    progress.listed_recent = True
                if not await self._read_next(progress):
                    await asyncio.sleep(_POLL_S)
            except BcrewError as error:
                log.warning("Missed replies cannot be read yet: %s", error_text(error))
                await asyncio.sleep(_RETRY_S)

    async def catch_up(self, debate: Debate) -> Debate:
        """Store the debate's missed messages, so that they come before a new one.

        This waits a few seconds at most. It returns the debate with whatever has been stored.
        """
        if not debate.opened.thread:
            return debate
        progress = await self._current(debate.opened.thread.platform)
        if debate.opened.at >= progress.connected_at:
            return debate
        if not await self._start_read(progress, debate.id, share=1):
            progress.waiting.insert(0, debate.id)
        elif (read := progress.reads.get(debate.id)) and not read.done():
            await asyncio.wait([read], timeout=_MAX_MESSAGE_DELAY_S)
            return await load(self._store, debate.id)
        return debate

    async def wait_for(self, platform: str, debate_id: str) -> None:
        """If the debate's thread is being read, wait until that has finished."""
        if read := (await self._current(platform)).reads.get(debate_id):
            await asyncio.wait([read])

    async def aclose(self) -> None:
        await self._tasks.aclose()

    async def _current(self, platform: str) -> _Progress:
        connection_id = (await self._get_platform(platform)).connection_id
        known = self._progress.get(platform)
        if not known or known.connection_id != connection_id:
            self._progress[platform] = _Progress(platform, connection_id)
        return self._progress[platform]

    async def _recent(self, platform: str, before: datetime) -> list[str]:
        """Return the ids of recent debates: the busy ones first, and then the newest."""
        infos, oldest = await self._store.sessions(), now() - _RECENT
        ours = partial(is_ours, self._store, await self._get_platform(platform))
        ids = [
            debate_id
            for debate_id, info in infos.items()
            if info.platform == platform and info.created_at < before and info.updated_at > oldest
        ]
        ids.sort(key=lambda it: (infos[it].busy, infos[it].updated_at), reverse=True)
        recent: list[str] = []
        for debate_id in ids:
            if len(recent) < _MAX_THREADS and await ours(debate_id, infos[debate_id]):
                recent.append(debate_id)
        return recent

    async def _read_next(self, progress: _Progress) -> bool:
        """Return False if no thread is waiting, or the rate limit is used up."""
        if not progress.waiting:
            return False
        debate_id = progress.waiting[0]
        if not await self._start_read(progress, debate_id, share=_BACKGROUND_SHARE):
            return False
        progress.waiting.remove(debate_id)
        if (read := progress.reads.get(debate_id)) and not await read:
            await asyncio.sleep(_RETRY_S)
        return True

    async def _start_read(self, progress: _Progress, debate_id: str, *, share: float) -> bool:
        """Start reading the thread, unless some replica has read it since we connected.

        Return False if `share` of the rate limit is used up. The count is kept in the store,
        because a platform counts the calls of all replicas together.
        """
        if debate_id in progress.reads:
            return True
        last_read_ms = await self._store.raise_to(f"read:{debate_id}", 0)
        if last_read_ms >= progress.connected_at.timestamp() * 1000:
            return True
        platform = await self._get_platform(progress.platform)
        most = int(platform.history_reads_per_minute * share)
        this_minute = f"readings:{platform.bot}:{time.time() // 60}"
        if await self._store.tally({}, {this_minute: most}, 1):
            return False
        if debate_id not in progress.reads:
            with logs.about(debate_id):
                progress.reads[debate_id] = self._tasks.run(self._try_read(progress, debate_id))
        return True

    async def _try_read(self, progress: _Progress, debate_id: str) -> bool:
        """Return False if the read failed and the thread was put back in the waiting list."""
        try:
            began_ms = int(time.time() * 1000)
            await self._read(debate_id, progress.connected_at)
            await self._store.raise_to(f"read:{debate_id}", began_ms)
        except BadInput:
            pass  # The debate has been erased.
        except BcrewError as error:
            if error.code == "store.damaged":
                return True
            log.warning("The thread of %s will be read again: %s", debate_id, error_text(error))
            del progress.reads[debate_id]
            progress.waiting.append(debate_id)
            return False
        except Exception:
            log.exception("The thread of %s could not be read.", debate_id)
        return True

    async def _read(self, debate_id: str, connected_at: datetime) -> None:
        """Store the thread's missed messages, and erase the replies that are no longer in it."""
        debate = await load(self._store, debate_id)
        thread = debate.opened.thread
        assert thread
        if await self._store.find(thread) != debate_id:
            return  # A newer debate has followed it in the same direct message.
        platform = await self._get_platform(thread.platform)
        keys = await self._store.keys(debate_id)
        history = await platform.history(thread, keys)
        since = await self._listening_since(debate)
        # If the debate that followed has been deleted, its messages would pass for missed ones.
        for message in () if FOLLOWED in keys else history.missed:
            if _order(message.id) > since or not since:
                await self._store_message(await load(self._store, debate_id), message)
        for message in history.edited:
            await self._store_edit(await load(self._store, debate_id), message)
        if history.ids is None:
            return
        for said in debate.transcript:
            reply_id = isinstance(said, HumanReplied) and said.at < connected_at and said.message_id
            # A history has neither the message that the thread hangs from, nor uses of a menu.
            if (
                reply_id
                and reply_id != thread.id
                and reply_id not in history.ids
                and _order(reply_id)
            ):
                await self._store.erase(debate_id, reply_id)
                self._wake(thread.platform, debate_id)

    async def _listening_since(self, debate: Debate) -> Decimal:
        """Earlier messages were not for the crew: it had not been called yet, or it had left."""
        if not debate.opened.called_by:
            return Decimal(0)
        post_ids = [debate.opened.first_post_id]
        if debate.opened.joined and debate.verdict:
            events = await self._store.read(debate.id)
            post_ids += [
                it for event in events if isinstance(event, Shown) for it in event.post_ids
            ]
        return max(map(_order, post_ids))


def _order(post_id: str) -> Decimal:
    """On both platforms a message's id grows with time. Anything else, such as a file's, is 0."""
    try:
        return Decimal(post_id.partition(":")[0])
    except InvalidOperation:
        return Decimal(0)
