"""Writing a sentence at a time, so that a bad one is drawn again before anyone sees it."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from bcrew_adapters.llm.local.call import Call
from bcrew_engine.text import sentences, terms

SENTENCE_TOKENS = 60
_ATTEMPTS = 3
_STOPS = [". ", "! ", "? ", '." ', '?" ', "\n"]
_WHOLE = re.compile(r"\w.*[.!?][\"”]?$")
_ABBREVIATED = re.compile(r"(?:\b(?:e\.g|i\.e|vs|Mrs?|Ms|Dr|St|U\.S)|(?:^|:)\s*\d+)\.$")
_OUT_OF_CHARACTER = re.compile(r"\b(?:an AI|language model|I'm sorry|the user)\b", re.IGNORECASE)
_STEM_LETTERS = 5
_REPEAT_SHARE = 0.6


async def write_sentence(
    call: Call, before: str, sampling: dict[str, Any], merit: Callable[[str], float]
) -> str | None:
    """The first whole sentence of full merit, 1, or else the best one above 0."""
    best, best_merit = None, 0.0
    for _ in range(_ATTEMPTS):
        reply = await call.complete(before, n_predict=SENTENCE_TOKENS, stop=_STOPS, **sampling)
        text = reply.text.rstrip()
        if not reply.cut_off and is_whole(text) and (value := merit(text)) > best_merit:
            best, best_merit = text, value
        if best_merit >= 1:
            break
    return best


def is_whole(text: str) -> bool:
    if text.count('"') % 2 or _ABBREVIATED.search(text) or _OUT_OF_CHARACTER.search(text):
        return False
    return bool(_WHOLE.search(text))


def stems(text: str) -> set[str]:
    """Short words are mostly grammar, and endings hide that two words are the same."""
    return {
        term.removesuffix("s")[:_STEM_LETTERS]
        for term in terms(text)
        if len(term) > 3 or term.isdigit()
    }


def novelty(text: str, earlier: Iterable[str]) -> float:
    """1 unless most of the words of `text` are those of one earlier sentence."""
    own = stems(text)
    shared = (len(own & stems(old)) for speech in earlier for old in sentences(speech))
    share = max(shared, default=0) / len(own) if own else 1
    return 1 if share < _REPEAT_SHARE else 1.01 - share
