"""Telling facts, constraints and figures from mere opinion, without asking a model.

The word lists are English and Korean. In another language nothing counts as mere opinion, and only
figures mark a constraint in a long reply.
"""

import re
import unicodedata
from functools import lru_cache

from bcrew_engine.debate.addressing import is_question
from bcrew_engine.text import count_words, one_line, sentences, terms

_SHORT_CHARS = 400
_GREETING_WORDS = 2
_MOST_QUOTED = 12

_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"천": 10**3, "만": 10**4, "억": 10**8}
# Not a digit inside a name such as B2B, S3 or GPT-4.
_FIGURE = re.compile(
    r"(?<![A-Za-z\d.,_#/])(?<![A-Za-z]-)(?!\d+[A-Za-z]+\d)"
    r"(\d{1,3}(?:[,.]\d{3})+(?!\d)|\d+)(?:[.,](\d+))?"
    r"(\s?(?:%|percent|thousand|million|billion)|[kK]\b|[천만억])?"
)
_NO_CLAIM = re.compile(
    r"^[ \t]*\d{1,2}[.)]\s|\b(?:option|step|phase|plan|point|message) \d+\b"
    r"|\b(?:in|by|since|until|before) 20\d\d\b|20\d\d년|\b\d (?:options|choices|ideas|things)\b",
    re.MULTILINE | re.IGNORECASE,
)
_UNITS = terms("one two three four five six seven eight nine ten eleven twelve")
_TENS = terms("twenty thirty forty fifty sixty seventy eighty ninety hundred")
_SPELT_OUT = {word: str(n) for n, word in enumerate(_UNITS, 1)}
_SPELT_OUT |= {word: f"{n}0" for n, word in enumerate(_TENS, 2)}
_BINDS = re.compile(
    r"\b(?:must|need|ha(?:ve|s) to|cannot|\w+n['’]t|never|only|no|not|budget|deadline|requir\w+"
    r"|at (?:most|least))\b|반드시|해야|어야|예산|마감|기한|필수|금지|안 ?[되됩돼]|없"
    r"|[빼말]고|제외",
    re.IGNORECASE,
)
_REQUEST = re.compile(r"(?:[^,.]{1,30}, )?(?:please )?(?:tell|show|explain|go on|say more)\b", re.I)
_THEIRS = re.compile(
    r"(?:^\W*|[,;:] |\b(?:and|but|that|since|because|of) )"
    r"(?:your|you (?:have|run|get|lose|spend|pay|serve|make|sell))\b|당신|귀사",
    re.IGNORECASE,
)
_LIKING = re.compile(
    r"prefer|like|love|favou?rite|rather|best|better|agree|좋|선호|마음|맘", re.IGNORECASE
)
_HEDGE = re.compile(r"\b(?:if|say|suppose|assum\w+|guess\w*|would|could|might)\b|가정|만약", re.I)
_FEELING = re.compile(
    r"(?:prefer\w*|like[sd]?|love[sd]?|hate|favou?rite|rather|great|brilliant|amazing|awesome"
    r"|perfect|excellent|good|best|better|nice|cool|genius|excit\w+|thank\w*|glad|agreed?|disagree"
    r"|negative|positive|pessimistic|harsh|wrong|right|settles|settled|trust|ok|okay|convinced"
    r"|(?:좋|싫|고마|고맙|감사|최고|훌륭|멋|선호|부정적|동의|맘|마음)\w*)"
)
_EMPTY = frozenset(
    terms(
        "a about all also am an and anyway are at be being but choice come d discussion everyone "
        "feel first for go help honestly i idea in is it just last let ll m me more much my myself "
        "of on one option personally plan please point re really s second so sound sounds still "
        "strongly than that the think third this to too totally ve very way we what with you your "
        "나는 난 저는 전 너무 정말 진짜 그냥 더 그게 그거 이게 생각 아이디어 들어요 듭니다"
    )
)


def figures(text: str) -> list[str]:
    """The numbers in `text`, by value: 1,500 and 1.5k are one figure, 3 and 3% two."""
    found = []
    for match in _FIGURE.finditer(_NO_CLAIM.sub(" ", unicodedata.normalize("NFKC", text))):
        digits, unit = re.sub(r"\D", "", match[1])[:30], (match[3] or "").strip().lower()
        value = float(f"{digits}.{(match[2] or '0')[:30]}") * _SCALES.get(unit, 1)
        found.append(f"{value:.15g}{'%' if unit in ('%', 'percent') else ''}")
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
    """Praise, pressure or a preference, and nothing else. `known` words may name what is liked.

    In doubt it is not: a constraint that is dropped does more harm than a cheer that is kept.
    """
    if len(text) > _SHORT_CHARS or _BINDS.search(text):
        return False
    words = {word for word in terms(text) if word not in _EMPTY}
    others = {word for word in words if not _FEELING.fullmatch(word)}
    liked = known if _LIKING.search(text) else frozenset()
    return others != words and all(_is_letter(word) or _is_known(word, liked) for word in others)


@lru_cache(maxsize=1024)
def constraints(text: str, *, strict: bool = False) -> tuple[str, ...]:
    """What in a human's message may bind, word for word.

    That is all of a short statement. Of anything else, or if `strict`, it is the sentences with a
    figure or a word of obligation.
    """
    parts = sentences(text)
    is_statement = count_words(text) > _GREETING_WORDS and not all(map(is_question, parts))
    if not strict and is_statement and not _REQUEST.match(text) and len(text) <= _SHORT_CHARS:
        return (one_line(text, _SHORT_CHARS),)
    binding = (it for it in parts if figures(it) or (_BINDS.search(it) and not is_question(it)))
    return tuple(one_line(it, _SHORT_CHARS) for it in dict.fromkeys(binding))[:_MOST_QUOTED]


def _is_letter(word: str) -> bool:
    """As in "B" and "B가"."""
    return bool(re.fullmatch(r"[a-z](?:안?[가이를을는은]?)", word))


def _is_known(word: str, known: frozenset[str]) -> bool:
    # Korean joins a particle to the word, and English a plural.
    return word in known or (len(word) > 2 and word[:-1] in known)
