"""Finds the passages of documents that match a query, with SQLite's full-text search."""

import re
import sqlite3
from collections import Counter
from functools import lru_cache

from bcrew_engine.documents import Passage
from bcrew_engine.text import terms

_MAX_TERMS = 300
_MAX_REPEATS = 3
"""Ranking takes time that grows with the square of a term's repeats."""
_MAX_RESULTS = 200
_WORD_EDGE = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_HANGUL = re.compile("[\uac00-\ud7a3]{2}")


def search(passages: tuple[Passage, ...], query: str) -> list[Passage]:
    """The best match first. A word that `query` repeats has more weight."""
    # Quoted, so that no word is read as an operator. A term holds no quotation mark.
    counts = Counter(_terms(query)[:_MAX_TERMS])
    wanted = " OR ".join(f'"{it}"' for it in counts for _ in range(min(counts[it], _MAX_REPEATS)))
    found = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?"
    rows = _index(passages).execute(found, (wanted, _MAX_RESULTS)) if wanted else ()
    return [passages[place] for (place,) in rows]


@lru_cache(maxsize=32)
def _index(passages: tuple[Passage, ...]) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.execute("CREATE VIRTUAL TABLE passages USING fts5(text, content='', tokenize=porter)")
    rows = ((it.place, " ".join(_terms(f"{it.name} {it.text}"))) for it in passages)
    db.executemany("INSERT INTO passages (rowid, text) VALUES (?, ?)", rows)
    return db


def _terms(text: str) -> list[str]:
    """Names in code are split into their words, and Korean words lose their endings."""
    return [term[:2] if _HANGUL.match(term) else term for term in terms(_WORD_EDGE.sub(" ", text))]
