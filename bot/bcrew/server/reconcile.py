"""Compares a thread with its event log, to find posts that a runner sent but did not record.

The store refuses writes from a runner that has lost its claim, but a platform still accepts that
runner's posts. Outbox items are posted in order, so only the oldest one can be in doubt, and the
thread is read from the last post that the log has recorded.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import tenacity

from bcrew_adapters.chat.platform import Attachment, FoundPost, Platform, Post
from bcrew_adapters.store.queue import MAX_BACKOFF_S
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.events import CommandAnswered, Event, Shown
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.errors import BadInput, ThreadGone, Unavailable
from bcrew_engine.ports import Store

log = logging.getLogger(__name__)

_POLL_S = 0.5


@dataclass
class SentPosts:
    """What a runner has put in the thread for the outbox item at `position`."""

    position: int = 0
    ids: list[str] = field(default_factory=list)
    unconfirmed: Post | Attachment | None = None
    """This was sent, but the platform has not answered. It may be in the thread or not."""
    item_type: type = Speech


def next_to_show(debate: Debate) -> int:
    """Return the log position of the oldest item that is not fully posted, or 0 if none is."""
    if debate.live:
        return debate.live.position
    return debate.outbox[0].position if debate.outbox else 0


class Reconciler:
    def __init__(self, store: Store, platform: Platform, debate: Debate) -> None:
        assert debate.opened.thread
        self.thread = debate.opened.thread
        self._store = store
        self._platform = platform
        self._debate = debate

    async def was_tried(self, position: int) -> bool:
        """Count an attempt to post an item, and return whether there was an earlier one.

        Platforms allow few reads of a thread, so one is not spent on every command's response.
        """
        return bool(await self._store.tally({}, {f"tried:{self._debate.id}:{position}": 1}, 1))

    async def unrecorded_posts(self, before: int | None = None) -> list[FoundPost]:
        """Return the bot's posts that are in the thread but not in the log.

        The search starts at the last post that was recorded before log position `before`.
        """
        events = await self._store.read(self._debate.id)
        # A response that was posted during a speech says nothing of that speech's posts.
        earlier = _recorded_ids(
            [it for it in events[:before] if isinstance(it, Shown) and not it.position]
        )
        recorded = {post_id for ids in _recorded_ids(events) for post_id in ids}
        opened = self._debate.opened
        # If the bot was called, the thread may also hold the posts of an earlier debate.
        after = earlier[-1][0] if earlier else opened.first_post_id if opened.called_by else ""
        crew = (*self._debate.crew, *self._debate.opened.crew)
        found = await self._platform.find_own_posts(self.thread, after, crew)
        return [post for post in found if post.id not in recorded]

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(Unavailable),
        wait=tenacity.wait_exponential(max=MAX_BACKOFF_S),
    )
    async def delete_duplicates(self, sent: SentPosts) -> None:
        """Delete a fenced runner's last posts, except those that the next runner has adopted."""
        debate_id, ours = self._debate.id, set(sent.ids)
        with suppress(BadInput, ThreadGone):  # The debate or its thread has been deleted.
            if post := sent.unconfirmed:
                found = await self.unrecorded_posts(sent.position)
                ours |= {it.id for it in found if it.matches(post)}
            # Every post that exists now was sent for the current item or an earlier one. So once
            # that item is recorded as shown, the log names every post that must stay.
            item = _item_that_may_adopt(await load(self._store, debate_id), sent)
            while item and item == _item_that_may_adopt(await load(self._store, debate_id), sent):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_S)
            for post_id in ours.difference(*_recorded_ids(await self._store.read(debate_id))):
                await self._platform.delete(self.thread, post_id)
                log.info("A post of debate %s was deleted as a double.", debate_id)


def _item_that_may_adopt(debate: Debate, sent: SentPosts) -> int:
    """Return the position of the item being posted, or 0 if it cannot adopt the posts in `sent`.

    Waiting for an item that cannot adopt them would leave the duplicates in the thread, and for
    ever if this process died meanwhile.
    """
    if sent.item_type is CommandAnswered:
        return next((it.position for it in debate.responses), 0)
    position = next_to_show(debate)
    news = debate.live or (debate.outbox and debate.outbox[0].news)
    return position if position == sent.position or isinstance(news, sent.item_type) else 0


def _recorded_ids(events: Sequence[Event]) -> list[tuple[str, ...]]:
    return [event.post_ids for event in events if isinstance(event, Shown) and event.post_ids]
