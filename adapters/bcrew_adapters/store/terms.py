"""Turns text into the terms of the index of debates.

English words are stemmed. Korean, Chinese and Japanese are indexed by pairs of characters, which
needs no dictionary: a word is found whatever particle or ending follows it, and inside a compound.
A term is stored as a short hash, so the index itself holds no word.
"""

import json
import re
import sqlite3
import unicodedata
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

_MAX_QUERY_WORDS, _MAX_EXTRAS = 32, 16
_HANGUL, _HIRAGANA, _KATAKANA = "\uac00-\ud7a3", "\u3041-\u309f", "\u30a1-\u30fa\u30fc"
_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_RUN = re.compile(
    rf"(?P<hangul>[{_HANGUL}]+)|(?P<han>[{_HAN}]+)|(?P<katakana>[{_KATAKANA}]+)"
    rf"|(?P<hiragana>[{_HIRAGANA}]+)|(?P<spaced>[^\W_{_HANGUL}{_HAN}{_KATAKANA}{_HIRAGANA}]+)"
)
_PARTICLES = "은는이가을를에의도로와과만으"
_STOP_WORDS = re.compile(
    r"a|about|an|and|any|are|as|at|be|been|but|by|can|could|decide|decided|did|do|does|for|from"
    r"|had|has|have|how|i|if|in|into|is|it|its|me|my|no|not|of|on|or|our|s|shall|should|so|t|than"
    r"|that|the|their|them|then|there|they|this|to|us|was|we|were|what|when|where|which|who|why"
    rf"|will|with|would|you|your|[{_PARTICLES}]|으로|에서|(?:우리|저희|어떻|어떤|무엇|대해|대한|결정"
    r"|할까|해야|하는|하면|했|뭐|좋을)\w*|뭘|왜|할|것|我们|我們|应该|應該|什么|什麼|是否|决定|決定"
)
"""They are indexed, but a query that has other words is not searched for these."""


@dataclass(frozen=True)
class Query:
    terms: tuple[str, ...]
    """A debate matches if it has any of these."""
    extras: tuple[str, ...]
    """These may be only an ending or a particle, so they can improve a match but not make one."""

    @classmethod
    def of(cls, text: str) -> Self:
        runs = _runs(text)
        telling = [run for run in runs if not _STOP_WORDS.fullmatch(run[1])]
        words: list[str] = []
        extras: list[str] = []
        for script, run in list(dict.fromkeys(telling or runs))[:_MAX_QUERY_WORDS]:
            pairs = [run] if script == "spaced" else _pairs(run)
            if script == "hangul":
                words += [pairs[0], *_without_particle(run)]
                extras += pairs[1:]
            elif script == "hiragana":
                extras += pairs
            else:
                words += [it for it in pairs if not _STOP_WORDS.fullmatch(it)] or pairs
        if not words:
            words, extras = extras, []
        terms = _terms(words[:_MAX_QUERY_WORDS])
        return cls(tuple(sorted(terms)), tuple(sorted(_terms(extras[:_MAX_EXTRAS]) - terms)))


def terms_of(text: str) -> set[str]:
    words: set[str] = set()
    for script, run in set(_runs(text)):
        words.update([run] if script == "spaced" else _pairs(run))
        if script == "han":
            words.update(run)
        elif script == "hangul":
            words.update(_without_particle(run))
    return _terms(words)


def _runs(text: str) -> list[tuple[str, str]]:
    """Each run of letters in one script, after the name of that script."""
    found = _RUN.finditer(unicodedata.normalize("NFKC", text).casefold())
    return [(str(it.lastgroup), it[0]) for it in found]


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(max(1, len(run) - 1))]


def _without_particle(word: str) -> Iterator[str]:
    """A noun of one syllable is too short to be a pair."""
    if word[1:] in ("으로", "에서", "에는", *_PARTICLES):
        yield word[0]


def _terms(words: Iterable[str]) -> set[str]:
    """SQLite's full-text tokenizer does the stemming, and drops accents."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize=porter)")
        db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(words, row)")
        db.execute("INSERT INTO words (rowid, text) VALUES (1, ?)", [" ".join(words)])
        [(stems,)] = db.execute("SELECT json_group_array(term) FROM stems")
    digests = (blake2b(stem.encode(), digest_size=5).digest() for stem in json.loads(stems))
    return {b64encode(digest)[:6].decode() for digest in digests}
