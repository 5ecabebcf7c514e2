"""Searching for whoever holds the store, as `bcrew sessions search` does. Chats use `View`."""

import asyncio
from collections.abc import Callable

from bcrew_engine.errors import BadInput
from bcrew_engine.ports import Entry, Index
from bcrew_engine.text import one_line, terms

_MAX_QUERY_CHARS = 1_000


def query_of(typed: str, example: str) -> str:
    if not terms(words := one_line(typed, _MAX_QUERY_CHARS)):
        raise BadInput("memory.no_words", example=example)
    return words


async def search_store(
    index: Index,
    team: str | None,
    words: str,
    most: int,
    on_backlog: Callable[[int], None] = lambda debates: None,
) -> list[Entry]:
    """Bring the index up to date, and return the best matches in one team or in all."""
    on_backlog(waiting := await index.backlog())
    await index.update(waiting)
    hits = await asyncio.to_thread((await index.matches(team, words)).best, most)
    return await index.entries([hit.id for hit in hits])
