"""Reading what people wrote and deleted while this process was not listening.

Each new link to a platform puts all its older debates behind. The recent ones are read in turn,
and any other when someone next writes in it.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from bcrew import logs
from bcrew.wording import word_error
from bcrew_adapters.chat.surface import Message, Surface
from bcrew_engine.debate.events import HumanReplied, now
from bcrew_engine.debate.journal import load
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.ports import Store
from bcrew_engine.tasks import cancel

log = logging.getLogger(__name__)

_RECENT = timedelta(days=7)
_MOST_THREADS = 500
_POLL_S = 0.25
_RETRY_S = 5
_REPLY_WAITS_S = 5


@dataclass
class _Link:
    identity: object
    since: datetime = field(default_factory=now)
    readings: dict[str, asyncio.Task[bool]] = field(default_factory=dict)


class CatchUp:
    def __init__(
        self,
        store: Store,
        surface: Callable[[str], Awaitable[Surface]],
        hear: Callable[[str, Message], Awaitable[None]],
        wake: Callable[[str, str], None],
    ) -> None:
        self._store = store
        self._surface = surface
        self._hear = hear
        self._wake = wake
        self._links: dict[str, _Link] = {}
        self._tasks: set[asyncio.Task[bool]] = set()

    async def follow(self, platform: str) -> None:
        """Runs until it is cancelled."""
        done = None
        while True:
            link = await self._link(platform)
            try:
                if link is not done and await self._read_recent(platform, link):
                    done = link
            except BcrewError as error:
                log.warning("Missed replies cannot be read yet: %s", word_error(error))
            await asyncio.sleep(_POLL_S if link is done else _RETRY_S)

    async def go_first(self, platform: str, debate_id: str) -> None:
        """Before a new message, so that the missed ones keep their place. It is not held long."""
        link = await self._link(platform)
        if (await load(self._store, debate_id)).opened.at < link.since:
            await asyncio.wait([self._reading(link, debate_id)], timeout=_REPLY_WAITS_S)

    async def under_way(self, platform: str, debate_id: str) -> None:
        if reading := (await self._link(platform)).readings.get(debate_id):
            await asyncio.wait([reading])

    async def aclose(self) -> None:
        await cancel(*self._tasks)

    async def _link(self, platform: str) -> _Link:
        identity = (await self._surface(platform)).link
        if platform not in self._links or self._links[platform].identity != identity:
            self._links[platform] = _Link(identity)
        return self._links[platform]

    async def _read_recent(self, platform: str, link: _Link) -> bool:
        """False if some are left to try again."""
        cards, oldest = await self._store.cards(), now() - _RECENT
        behind = [
            debate_id
            for debate_id, card in cards.items()
            if card.platform == platform
            and card.created_at < link.since
            and card.updated_at > oldest
        ]
        behind.sort(key=lambda it: (cards[it].busy, cards[it].updated_at), reverse=True)
        whole = True
        for debate_id in behind[:_MOST_THREADS]:
            if debate_id not in link.readings:
                await self._wait_for_room(platform)
            if link is not await self._link(platform):
                break
            whole &= await self._reading(link, debate_id)
        return whole

    async def _wait_for_room(self, platform: str) -> None:
        """The platform counts all replicas' calls together, and so does the store."""
        most = (await self._surface(platform)).readings_a_minute
        while await self._store.tally({}, {f"readings:{platform}:{time.time() // 60}": most}, 1):  # noqa: ASYNC110
            await asyncio.sleep(60 - time.time() % 60)

    def _reading(self, link: _Link, debate_id: str) -> asyncio.Task[bool]:
        if debate_id not in link.readings:
            with logs.about(debate_id):
                task = link.readings[debate_id] = asyncio.create_task(self._try(link, debate_id))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return link.readings[debate_id]

    async def _try(self, link: _Link, debate_id: str) -> bool:
        try:
            await self._read(debate_id, link.since)
        except BadInput:
            pass  # It has been erased.
        except BcrewError as error:
            log.warning("The thread of %s will be read again: %s", debate_id, word_error(error))
            del link.readings[debate_id]
            return False
        except Exception:
            log.exception("The thread of %s could not be read.", debate_id)
        return True

    async def _read(self, debate_id: str, since: datetime) -> None:
        debate = await load(self._store, debate_id)
        thread = debate.opened.thread
        assert thread
        surface = await self._surface(thread.platform)
        history = await surface.history(thread, await self._store.keys(debate_id))
        for message in history.unheard:
            await self._hear(debate_id, message)
        if history.ids is None:
            return
        for said in debate.transcript:
            old_reply = isinstance(said, HumanReplied) and said.at < since and said.message_id
            if old_reply and old_reply not in history.ids:
                await self._store.erase(debate_id, old_reply)
                self._wake(thread.platform, debate_id)
