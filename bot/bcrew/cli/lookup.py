"""Finds the session that a command line argument names."""

from contextlib import suppress

from bcrew_engine.debate.event_log import load
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.ports import SessionInfo, Store
from bcrew_engine.text import one_line


def newest_first(sessions: dict[str, SessionInfo]) -> list[tuple[str, SessionInfo]]:
    return sorted(sessions.items(), key=lambda item: item[1].updated_at, reverse=True)


async def resolve(store: Store, name: str) -> str:
    """An id, `last`, or the start of only one id."""
    name = one_line(name, 200)
    # Try it as a whole id, which avoids listing them all. A damaged one is found in the list.
    with suppress(BadInput, Unavailable):
        return (await load(store, name)).id
    ids = [debate_id for debate_id, _ in newest_first(await store.sessions())]
    if name in ids:
        return name
    matches = (
        ids[:1] if name.lower() == "last" else [it for it in ids if name and it.startswith(name)]
    )
    if len(matches) > 1:
        raise BadInput("sessions.ambiguous", id=name, count=len(matches), newest=matches[0])
    if not matches:
        raise BadInput("sessions.unknown", id=name)
    return matches[0]
