"""Finds the passages that match a query, with SQLite's full-text index.

Each document has an index of its own, so that adding or deleting one leaves the others alone.
SQLite's own ranking would judge a word's rarity within one index, so BM25 is worked out here,
across all of them. Each statement takes and returns one JSON value: Python would otherwise queue
for the interpreter's lock again after every row.
"""

import json
import math
import re
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from bcrew_engine.cache import Cache, fingerprint
from bcrew_engine.documents import Passage
from bcrew_engine.text import terms

_MAX_TERMS = 300
_MAX_REPEATS = 3
_MAX_OCCURRENCES = 50_000
"""How many are scored for one query. The commonest words, which tell the least, are left out."""
_MAX_RESULTS = 200
_CONNECTION_BYTES = 150_000
_WORD_EDGE = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_HANGUL = re.compile("[\uac00-\ud7a3]{2}")

_TABLES = """
CREATE VIRTUAL TABLE passages USING fts5(text, content='', columnsize=0, tokenize=porter);
CREATE VIRTUAL TABLE stems USING fts5vocab(passages, row);
CREATE VIRTUAL TABLE occurrences USING fts5vocab(passages, instance);
"""
_FILL = "INSERT INTO passages (rowid, text) SELECT key, value FROM json_each(?)"
_ALL_STEMS = "SELECT json_group_object(term, cnt) FROM stems"
_FREQUENCIES = """
SELECT json_group_array(json_array(term, doc, cnt))
FROM json_each(?) AS wanted CROSS JOIN stems ON term = wanted.value
"""
_HITS = """
SELECT json_group_array(json_array(term, doc, times)) FROM (
    SELECT term, doc, count(*) AS times
    FROM json_each(?) AS wanted CROSS JOIN occurrences ON term = wanted.value GROUP BY term, doc
)
"""
_BYTES = "SELECT json(page_count * page_size) FROM pragma_page_count, pragma_page_size"


class _Index:
    def __init__(self, passages: Iterable[list[str]]) -> None:
        texts = list(map(" ".join, passages))
        self.lengths = [text.count(" ") + 1 for text in texts]
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        self._db.executescript(_TABLES)
        self._db.execute(_FILL, [json.dumps(texts, ensure_ascii=False)])

    def __del__(self) -> None:
        self._db.close()

    def ask(self, query: str, *values: object) -> Any:
        with self._lock:
            [(found,)] = self._db.execute(query, [json.dumps(it) for it in values])
        return json.loads(found)


_indexes: Cache[_Index] = Cache(128, lambda index: index.ask(_BYTES) + _CONNECTION_BYTES)


def search(passages: Sequence[Passage], query: str) -> list[Passage]:
    """The best match first. A word that `query` repeats has more weight."""
    documents = [list(group) for _, group in groupby(passages, attrgetter("document"))]
    indexes = list(map(_index_of, documents))
    weights = _weights(query, indexes, len(passages))
    usual_length = sum(sum(index.lengths) for index in indexes) / max(1, len(passages))
    scores: dict[tuple[int, int], float] = {}
    for number, index in enumerate(indexes):
        for stem, place, times in index.ask(_HITS, list(weights)):
            damping = 1.2 * (0.25 + 0.75 * index.lengths[place] / usual_length)
            score = weights[stem] * times / (times + damping)
            scores[number, place] = scores.get((number, place), 0) + score
    best = sorted(scores, key=lambda it: (-scores[it], it))[:_MAX_RESULTS]
    return [documents[number][place] for number, place in best]


def _index_of(passages: Sequence[Passage]) -> _Index:
    key = hash(tuple((it.name, fingerprint(it.text)) for it in passages))
    return _indexes.get(
        key, lambda: _Index(search_terms(f"{it.name} {it.text}") for it in passages)
    )


def _weights(query: str, indexes: Sequence[_Index], passages: int) -> dict[str, float]:
    """For the stems of the query's words. The rarer one is, the more it weighs."""
    wanted = _Index([search_terms(query)[:_MAX_TERMS]]).ask(_ALL_STEMS)
    holders, occurrences = Counter[str](), Counter[str]()
    for index in indexes:
        for stem, held_by, times in index.ask(_FREQUENCIES, list(wanted)):
            holders[stem] += held_by
            occurrences[stem] += times
    weights, left = {}, _MAX_OCCURRENCES
    for stem, times in reversed(occurrences.most_common()):
        if (left := left - times) >= 0:
            rarity = math.log((passages + 1) / (holders[stem] + 0.5))
            weights[stem] = rarity * min(wanted[stem], _MAX_REPEATS)
    return weights


def search_terms(text: str) -> list[str]:
    """Names in code are split into their words, and Korean words lose their endings."""
    return [term[:2] if _HANGUL.match(term) else term for term in terms(_WORD_EDGE.sub(" ", text))]
