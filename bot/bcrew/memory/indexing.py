"""Keeps the index of debates up to date. Any number of processes may do so at once."""

import asyncio
import logging
from uuid import uuid4

from bcrew.i18n import error_text
from bcrew_engine.errors import BcrewError
from bcrew_engine.ports import Index, Store

log = logging.getLogger(__name__)

_BATCH, _BEFORE_CHAT_SEARCH, _BEFORE_TERMINAL_SEARCH = 100, 20, 500
_INTERVAL_S, _TURN_S = 5, 30


async def keep_indexing(store: Store) -> None:
    """Until cancelled. Replicas take turns, only so that they do not repeat each other's work."""
    turn, failing = ("indexing", uuid4().hex), False
    while True:
        try:
            if await store.index.backlog():
                while await store.hold(*turn, _TURN_S, most=1) and await store.index.update(_BATCH):
                    pass
                await store.release(*turn)
            failing = False
        except BcrewError as error:
            if not failing:
                log.warning("Debates cannot be indexed for now: %s", error_text(error))
            failing = True
        await asyncio.sleep(_INTERVAL_S)


async def index_latest(index: Index, *, in_terminal: bool) -> bool:
    """Index the latest changes while someone waits, and return whether that was all of them."""
    if not in_terminal:
        return await index.update(_BEFORE_CHAT_SEARCH) < _BEFORE_CHAT_SEARCH
    # No bot may be running, to find what older versions stored.
    waiting = await index.backlog()
    return await index.update(min(waiting, _BEFORE_TERMINAL_SEARCH)) >= waiting
