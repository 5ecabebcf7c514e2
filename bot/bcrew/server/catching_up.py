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
from bcrew.i18n import error_text
from bcrew.server.background import Background
from bcrew_adapters.chat.surface import Message, Surface
from bcrew_engine.debate.events import HumanReplied, now
from bcrew_engine.debate.loading import load
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.ports import Store

log = logging.getLogger(__name__)

_RECENT = timedelta(days=7)
_MOST_THREADS = 500
_BACKGROUND_SHARE = 0.8
"""Of a minute's readings. The rest are kept for threads in which someone has just written."""
_POLL_S = 0.5
_RETRY_S = 5
_REPLY_WAITS_S = 5


@dataclass
class _Link:
    identity: object
    since: datetime = field(default_factory=now)
    listed: bool = False
    behind: list[str] = field(default_factory=list)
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
        self._background = Background()

    async def follow(self, platform: str) -> None:
        """Runs until it is cancelled."""
        while True:
            link = await self._link(platform)
            try:
                if not link.listed:
                    link.behind += await self._recent(platform, link.since)
                    link.listed = True
                if not await self._read_next(platform, link):
                    await asyncio.sleep(_POLL_S)
            except BcrewError as error:
                log.warning("Missed replies cannot be read yet: %s", error_text(error))
                await asyncio.sleep(_RETRY_S)

    async def go_first(self, platform: str, debate_id: str) -> None:
        """Before a new message, so that the missed ones keep their place. It is not held long."""
        link = await self._link(platform)
        if (await load(self._store, debate_id)).opened.at >= link.since:
            return
        if not await self._start(platform, link, debate_id, share=1):
            link.behind.insert(0, debate_id)
        elif reading := link.readings.get(debate_id):
            await asyncio.wait([reading], timeout=_REPLY_WAITS_S)

    async def under_way(self, platform: str, debate_id: str) -> None:
        if reading := (await self._link(platform)).readings.get(debate_id):
            await asyncio.wait([reading])

    async def aclose(self) -> None:
        await self._background.aclose()

    async def _link(self, platform: str) -> _Link:
        identity = (await self._surface(platform)).link
        if platform not in self._links or self._links[platform].identity != identity:
            self._links[platform] = _Link(identity)
        return self._links[platform]

    async def _recent(self, platform: str, since: datetime) -> list[str]:
        cards, oldest = await self._store.cards(), now() - _RECENT
        ids = [
            debate_id
            for debate_id, card in cards.items()
            if card.platform == platform and card.created_at < since and card.updated_at > oldest
        ]
        ids.sort(key=lambda it: (cards[it].busy, cards[it].updated_at), reverse=True)
        return ids[:_MOST_THREADS]

    async def _read_next(self, platform: str, link: _Link) -> bool:
        if not link.behind:
            return False
        debate_id = link.behind[0]
        if not await self._start(platform, link, debate_id, share=_BACKGROUND_SHARE):
            return False
        link.behind.remove(debate_id)
        if (reading := link.readings.get(debate_id)) and not await reading:
            await asyncio.sleep(_RETRY_S)
        return True

    async def _start(self, platform: str, link: _Link, debate_id: str, *, share: float) -> bool:
        """Read the thread, unless some replica has since we connected. False if there is no room.

        A platform counts all replicas' calls together, and so does the store.
        """
        if debate_id in link.readings:
            return True
        if await self._store.raise_to(f"read:{debate_id}", 0) >= link.since.timestamp() * 1000:
            return True
        most = int((await self._surface(platform)).readings_a_minute * share)
        if await self._store.tally({}, {f"readings:{platform}:{time.time() // 60}": most}, 1):
            return False
        if debate_id not in link.readings:
            with logs.about(debate_id):
                link.readings[debate_id] = self._background.run(self._try(link, debate_id))
        return True

    async def _try(self, link: _Link, debate_id: str) -> bool:
        try:
            began_ms = int(time.time() * 1000)
            await self._read(debate_id, link.since)
            await self._store.raise_to(f"read:{debate_id}", began_ms)
        except BadInput:
            pass  # It has been erased.
        except BcrewError as error:
            log.warning("The thread of %s will be read again: %s", debate_id, error_text(error))
            del link.readings[debate_id]
            link.behind.append(debate_id)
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
