"""Tells which bot a debate belongs to, since several bots may share one store."""

from bcrew_adapters.chat.platform import Platform
from bcrew_engine.debate.event_log import load
from bcrew_engine.errors import BcrewError
from bcrew_engine.ports import SessionInfo, Store

_ADOPTED_FOR_S = 86_400


async def is_ours(store: Store, platform: Platform, debate_id: str, info: SessionInfo) -> bool:
    """A debate is its opening bot's. If it names none, the first bot in its workspace adopts it."""
    if info.bot:
        return info.bot == platform.bot
    try:
        thread = (await load(store, debate_id)).opened.thread
    except BcrewError as error:
        if error.code not in ("store.damaged", "sessions.unknown"):
            raise
        return error.code == "store.damaged"  # Any bot may say so, or delete it.
    if not thread or not platform.is_in(thread.workspace):
        return False
    return await store.hold(f"bot:{debate_id}", platform.bot, _ADOPTED_FOR_S, most=1)
