"""What is learnt from a build, and finding it again."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import log

from bcrew_engine.builder.contracts import Knowledge, Lesson
from bcrew_engine.builder.planning import bullets
from bcrew_engine.text import paragraphs, terms

_MOST_RECALLED = 6
_STEM_CHARS = 5


def merged(old: Knowledge, new: Knowledge) -> Knowledge:
    return Knowledge(
        decisions=_extended(old.decisions, new.decisions),
        pitfalls=_extended(old.pitfalls, new.pitfalls),
    )


def as_text(knowledge: Knowledge) -> str:
    return paragraphs(
        bullets((it.text for it in knowledge.decisions), "Decisions made in this repository:"),
        bullets((it.text for it in knowledge.pitfalls), "Pitfalls met in this repository:"),
    )


def most_relevant(query: str, texts: Iterable[str]) -> list[str]:
    """Those that share words with `query`. A word counts for more the fewer of them have it."""
    wanted = _stems(query)
    shared = {text: wanted & _stems(text) for text in texts}
    spread = Counter(stem for stems in shared.values() for stem in stems)
    scores = {
        text: sum(log(1 + len(shared) / spread[stem]) for stem in stems)
        for text, stems in shared.items()
        if stems
    }
    return sorted(scores, key=lambda text: -scores[text])[:_MOST_RECALLED]


def _stems(text: str) -> set[str]:
    # Korean joins particles to words, which are mostly two syllables long.
    words = terms(text.replace("_", " "))
    return {it[: _STEM_CHARS if it.isascii() else 2] for it in words if len(it.encode()) > 2}


def _extended(old: Sequence[Lesson], new: Sequence[Lesson]) -> tuple[Lesson, ...]:
    known = [terms(lesson.text) for lesson in old]
    return (*old, *(lesson for lesson in new if terms(lesson.text) not in known))
