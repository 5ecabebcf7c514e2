"""Telling facts, constraints and figures from mere opinion, without asking a model.

The word lists are English and Korean. In another language nothing counts as mere opinion, and only
figures mark a constraint in a long reply.
"""

import re
import unicodedata
from functools import lru_cache

from bcrew_engine.debate.addressing import is_question
from bcrew_engine.text import one_line, sentences, terms

_SHORT_CHARS = 400
_MOST_QUOTED = 12

# Not the number of a list item, nor a digit inside a name such as B2B, S3 or GPT-4.
_FIGURE = re.compile(
    r"(?<![A-Za-z\d.,_#/])(?<![A-Za-z]-)(?!\d+[.)]\s+\S(?<![A-Z])|\d+[A-Za-z]+\d)"
    r"(\d{1,3}(?:[,.\u202f]\d{3})+(?!\d)|\d+)(?:[.,](\d+))?(\s?%|\s?percent|[kK]\b)?"
)
_LIST_NUMBER = re.compile(r"^\s*\d{1,2}[.)]\s", re.MULTILINE)
_SPELT = "one two three four five six seven eight nine ten eleven twelve"
_SPELT_OUT = {word: str(n) for n, word in enumerate(terms(_SPELT), 1)}
_BINDS = re.compile(
    r"\b(?:must|need|ha(?:ve|s) to|can(?:no|['’])t|won['’]t|never|only|no|not|budget|deadline"
    r"|requir\w+|at (?:most|least))\b|반드시|해야|어야|예산|마감|기한|필수|금지|안 ?[되됩돼]|없",
    re.IGNORECASE,
)
_REFUSES = re.compile(r"\b(?:must|need|ha(?:ve|s) to|can(?:no|['’])t|only)\b|반드시|[해어]야", re.I)
_THEIRS = re.compile(r"\byour\b|당신|귀사", re.IGNORECASE)
_HEDGE = re.compile(r"\b(?:if|say|suppose|assum\w+|guess\w*|would|could|might)\b|가정|만약", re.I)
_FEELING = re.compile(
    r"(?:prefer\w*|like[sd]?|love[sd]?|hate|favou?rite|rather|great|brilliant|amazing|awesome"
    r"|perfect|excellent|good|best|better|nice|cool|genius|excit\w+|thank\w*|glad|agreed?|disagree"
    r"|negative|positive|pessimistic|harsh|wrong|right|settles|settled|trust|ok|okay|convinced"
    r"|(?:좋|싫|고마|고맙|감사|최고|훌륭|멋|선호|부정적|동의|맘|마음)\w*)"
)
_EMPTY = frozenset(
    terms(
        "a about all also am an and anyway are at be being but choice come d do don everyone feel "
        "for go help honestly i idea in is isn it just let ll m me more much my myself not of on "
        "one option personally plan please point re really s so sound sounds still stop t than "
        "that the think this to too totally ve very way we what with you your "
        "나는 난 저는 전 너무 정말 진짜 그냥 더 그게 그거 이게 생각 아이디어 들어요 듭니다"
    )
)


def figures(text: str) -> dict[str, str]:
    """The numbers in `text` as written, by value: 1,500 and 1.5k are one figure, 3 and 3% two."""
    found = {}
    for match in _FIGURE.finditer(_LIST_NUMBER.sub("", unicodedata.normalize("NFKC", text))):
        digits, unit = re.sub(r"\D", "", match[1])[:30], (match[3] or "").strip().lower()
        value = float(f"{digits}.{match[2] or 0}") * (1_000 if unit == "k" else 1)
        found[f"{value:.15g}{'%' if unit not in ('', 'k') else ''}"] = match[0]
    return found


def figures_given(text: str) -> frozenset[str]:
    """Generously read, so that repeating a human's "five" or "10 per cent" is no invention."""
    spelt = {_SPELT_OUT[term] for term in terms(text) if term in _SPELT_OUT}
    bare = {figure.removesuffix("%") for figure in figures(text)} | spelt
    return frozenset(bare | {f"{figure}%" for figure in bare})


def claims_to_know(sentence: str) -> bool:
    """It states something about the humans' own situation, with no hedge."""
    return bool(_THEIRS.search(sentence)) and not (is_question(sentence) or _HEDGE.search(sentence))


@lru_cache(maxsize=4096)
def is_opinion(text: str, known: frozenset[str] = frozenset()) -> bool:
    """Praise, pressure or a preference, and nothing else. `known` words only name what is liked."""
    if len(text) > _SHORT_CHARS or _REFUSES.search(text):
        return False
    words = [word for word in terms(text) if word not in _EMPTY]
    others = {word for word in words if not _FEELING.fullmatch(word)}
    if len(others) == len(set(words)):
        return False
    fresh = [word for word in others if not _is_known(word, known)]
    return not any(word[0].isdigit() for word in fresh) and sum(len(w) > 1 for w in fresh) <= 1


def constraints(text: str, *, strict: bool = False) -> list[str]:
    """What in a human's message may bind, word for word.

    That is all of a short statement. Of anything else, or if `strict`, it is the sentences with a
    figure or a word of obligation.
    """
    parts = sentences(text)
    if not strict and len(text) <= _SHORT_CHARS and not all(map(is_question, parts)):
        return [one_line(text, _SHORT_CHARS)]
    binding = (it for it in parts if figures(it) or (_BINDS.search(it) and not is_question(it)))
    return [one_line(it, _SHORT_CHARS) for it in dict.fromkeys(binding)][:_MOST_QUOTED]


def _is_known(word: str, known: frozenset[str]) -> bool:
    # Korean joins a particle to the word, and English a plural.
    return word in known or (len(word) > 2 and word[:-1] in known)
