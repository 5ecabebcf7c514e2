"""Comparing a thread with its log, for when a driver may have posted what it did not record.

The log takes one driver's word, but a platform takes anyone's. Only the oldest thing that is not
yet shown can be in doubt, so the thread is read from the last post that the log knows.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from bcrew_adapters.chat.rota import retry_s
from bcrew_adapters.chat.surface import Attachment, Found, Post, Surface
from bcrew_engine.debate.events import Event, Shown
from bcrew_engine.debate.loading import load
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.errors import BadInput, ThreadGone, Unavailable
from bcrew_engine.ports import Store

log = logging.getLogger(__name__)

_POLL_S = 0.5


@dataclass
class Posted:
    """What a driver has put in the thread for one item."""

    position: int = 0
    ids: list[str] = field(default_factory=list)
    unanswered: Post | Attachment | None = None
    """Sent, and perhaps taken."""
    kind: type = Speech
    """Of the item."""


def next_to_show(debate: Debate) -> int:
    """Its position, or 0."""
    if debate.live:
        return debate.live.position
    return debate.outbox[0].position if debate.outbox else 0


class Trail:
    def __init__(self, store: Store, surface: Surface, debate: Debate) -> None:
        assert debate.opened.thread
        self.thread = debate.opened.thread
        self._store = store
        self._surface = surface
        self._debate = debate

    async def unrecorded(self, before: int | None = None) -> list[Found]:
        """Our posts that the log lacks, since the last that it had `before` that position."""
        events = await self._store.read(self._debate.id)
        known, recorded = _shown(events[:before]), {id for ids in _shown(events) for id in ids}
        after = known[-1][0] if known else ""
        crew = (*self._debate.crew, *self._debate.opened.crew)
        found = await self._surface.find(self.thread, after, crew)
        return [post for post in found if post.id not in recorded]

    async def take_back(self, posted: Posted) -> None:
        """For a driver that has lost the debate: delete its posts, unless the next adopted them."""
        failures = 0
        while True:
            try:
                return await self._take_back(posted)
            except (BadInput, ThreadGone):
                return None
            except Unavailable:
                await asyncio.sleep(retry_s(failures))
                failures += 1

    async def _take_back(self, posted: Posted) -> None:
        ours = set(posted.ids)
        if post := posted.unanswered:
            ours |= {it.id for it in await self.unrecorded(posted.position) if it.shows(post)}
        # Whatever exists by now was sent for this item or an earlier one, so once the item is
        # shown the log has every post that is to stay.
        debate_id = self._debate.id
        pending = _may_adopt(await load(self._store, debate_id), posted)
        while pending and pending == next_to_show(await load(self._store, debate_id)):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
        for post_id in ours.difference(*_shown(await self._store.read(debate_id))):
            await self._surface.delete(self.thread, post_id)
            log.info("A post of debate %s was deleted as a double.", debate_id)


def _may_adopt(debate: Debate, posted: Posted) -> int:
    """The position of the item being shown, or 0 if it cannot be taken for what was `posted`.

    Waiting for any other would leave the double standing, for good if this process then died.
    """
    position = next_to_show(debate)
    news = debate.live or (debate.outbox and debate.outbox[0].news)
    return position if position == posted.position or isinstance(news, posted.kind) else 0


def _shown(events: Sequence[Event]) -> list[tuple[str, ...]]:
    return [event.post_ids for event in events if isinstance(event, Shown) and event.post_ids]
