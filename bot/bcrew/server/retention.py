"""Erasing the debates of threads in which nothing has happened for a set number of days."""

import asyncio
import logging
from datetime import datetime, timedelta

from bcrew import logs
from bcrew.i18n import error_text
from bcrew_engine.debate.events import now
from bcrew_engine.debate.loading import forget, load
from bcrew_engine.errors import BcrewError
from bcrew_engine.ports import Store

log = logging.getLogger(__name__)

_EVERY_S = 3_600


async def keep_erasing(store: Store, days: int) -> None:
    while True:
        try:
            await erase_old(store, days)
        except BcrewError as error:
            log.warning("Old debates could not be erased: %s", error_text(error))
        await asyncio.sleep(_EVERY_S)


async def erase_old(store: Store, days: int) -> None:
    """A terminal's sessions may share the store, and they are their owner's to delete."""
    oldest = now() - timedelta(days=days)
    for debate_id, card in (await store.cards()).items():
        if not card.platform or card.updated_at >= oldest:
            continue
        if await _was_touched(store, debate_id, oldest):
            continue
        await store.delete(debate_id)
        forget(store, debate_id)
        with logs.about(debate_id):
            log.info("Debate %s was erased after %d days.", debate_id, days)


async def _was_touched(store: Store, debate_id: str, since: datetime) -> bool:
    """A card does not yet know of a reply that no driver has seen."""
    try:
        return (await load(store, debate_id)).updated_at >= since
    except BcrewError as error:
        if error.code not in ("store.damaged", "sessions.unknown"):
            raise
        return False
