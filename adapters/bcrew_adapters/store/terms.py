"""Turns text into the terms of the index of debates.

English words are stemmed. Korean, Chinese and Japanese are indexed by pairs of characters, which
needs no dictionary: a word is found whatever particle or ending follows it, and inside a compound.
A term is only letters and digits, so no store can take it for syntax.
"""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Self

_MAX_TERMS, _MAX_EXTRAS = 32, 16
_MAX_WORD_CHARS = 40
_HANGUL, _HIRAGANA, _KATAKANA = "\uac00-\ud7a3", "\u3041-\u309f", "\u30a1-\u30fa\u30fc"
_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_RUNS = {
    "hangul": re.compile(f"[{_HANGUL}]+"),
    "han": re.compile(f"[{_HAN}]+"),
    "katakana": re.compile(f"[{_KATAKANA}]+"),
    "hiragana": re.compile(f"[{_HIRAGANA}]+"),
    "spaced": re.compile(rf"[^\W_{_HANGUL}{_HAN}{_KATAKANA}{_HIRAGANA}]+"),
}
_ANY_RUN = re.compile("|".join(f"(?P<{script}>{run.pattern})" for script, run in _RUNS.items()))
_PIECE = re.compile(r".{1,200}(?:\s|\Z)|.{1,200}", re.DOTALL)
"""Normalizing a long run of combining marks in one piece takes seconds."""
_PARTICLES = "은는이가을를에의도로와과만으"
_SHORT_NOUN = re.compile(rf"\b([{_HANGUL}])(?:으로|에서|에는|[{_PARTICLES}])\b")
"""Before its particle. One syllable is too short to be a pair."""
_STOP_WORDS = re.compile(
    r"a|about|an|and|any|are|as|at|be|been|but|by|can|could|decide|decided|did|do|does|for|from"
    r"|had|has|have|how|i|if|in|into|is|it|its|me|my|no|not|of|on|or|our|s|shall|should|so|t|than"
    r"|that|the|their|them|then|there|they|this|to|us|was|we|were|what|when|where|which|who|why"
    rf"|will|with|would|you|your|[{_PARTICLES}]|으로|에서|대한|대해서?|뭘|왜|할|것"
    rf"|(?:우리|저희|무엇|결정)[{_PARTICLES}]?|(?:어떻|어떤|결정[하한했]|할까|해야|하는|하면|했|뭐)\w*"
    r"|좋을까요?|我们|我們|应该|應該|什么|什麼|是否|决定|決定"
)
"""They are indexed, but a query that has other words is not searched for these."""
_STEMMER = """
CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0, tokenize=porter);
CREATE VIRTUAL TABLE stems USING fts5vocab(words, row);
"""


@dataclass(frozen=True)
class Query:
    terms: tuple[str, ...]
    """A debate matches if it has any of these."""
    extras: tuple[str, ...]
    """These may be only an ending or a particle, so they can improve a match but not make one."""

    @classmethod
    def of(cls, text: str) -> Self:
        runs = [(it.lastgroup, it[0]) for it in _ANY_RUN.finditer(_normalized(text))]
        telling = [run for run in runs if not _STOP_WORDS.fullmatch(run[1])]
        spaced: list[str] = []
        terms: list[str] = []
        extras: list[str] = []
        for script, run in list(dict.fromkeys(telling or runs))[:_MAX_TERMS]:
            pairs = _pairs([run])
            if script == "spaced":
                spaced.append(run)
            elif script == "hangul":
                terms += [pairs[0], *_SHORT_NOUN.findall(run)]
                extras += pairs[1:]
            elif script == "hiragana":
                extras += pairs
            else:
                terms += [it for it in pairs if not _STOP_WORDS.fullmatch(it)] or pairs
        wanted = list(dict.fromkeys([*_stems(spaced), *terms] or extras))[:_MAX_TERMS]
        others = [it for it in dict.fromkeys(extras) if it not in wanted]
        return cls(tuple(wanted), tuple(others[:_MAX_EXTRAS]))


def terms_of(text: str) -> set[str]:
    text = _normalized(text)
    runs = {script: set(run.findall(text)) for script, run in _RUNS.items()}
    stems = _stems(runs.pop("spaced"))
    pairs = _pairs(run for found in runs.values() for run in found)
    return {*stems, *pairs, *"".join(runs["han"]), *_SHORT_NOUN.findall(" ".join(runs["hangul"]))}


def _normalized(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", it) for it in _PIECE.findall(text)).casefold()


def _pairs(runs: Iterable[str]) -> list[str]:
    return [run[start : start + 2] for run in runs for start in range(len(run) - 1 or 1)]


def _stems(words: Iterable[str]) -> list[str]:
    """SQLite's full-text tokenizer does the stemming, and drops accents."""
    if not (text := " ".join(word[:_MAX_WORD_CHARS] for word in words)):
        return []
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript(_STEMMER)
        db.execute("INSERT INTO words (rowid, text) VALUES (1, ?)", [text])
        [(stems,)] = db.execute("SELECT group_concat(term, ' ') FROM stems")
    return str(stems or "").split()
