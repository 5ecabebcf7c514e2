"""Writing a sentence at a time, so that a bad one is drawn again before anyone sees it."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from bcrew_adapters.llm.local.call import Call
from bcrew_engine.text import sentences, terms

# DRY penalises copying a run of words from the prompt, which a small model loves to do.
INVENTIVE = {
    "temperature": 0.6,
    "min_p": 0.1,
    "dry_multiplier": 0.8,
    "dry_allowed_length": 3,
    "dry_penalty_last_n": 1_024,
    # A figure has to be copied, or $500 is quoted back as $50.
    "dry_sequence_breakers": ["\n", "$", "0"],
}
_SENTENCE_TOKENS = 70
_ATTEMPTS_FOR_A_GOOD_ONE, _ATTEMPTS_FOR_ANY = 3, 6
_STOPS = [". ", "! ", "? ", '." ', '?" ', "\n"]
_AFTERTHOUGHTS = [", but ", ", which ", ", and it", ", and the ", ", so ", ", as ", "; "]
_AFTERTHOUGHT = re.compile(f"(?:{'|'.join(_AFTERTHOUGHTS)})$")
_WHOLE = re.compile(r"\w.*[.!?][\"”]?$")
_ABBREVIATED = re.compile(r"(?:\b(?:e\.g|i\.e|vs|Mrs?|Ms|Dr|St|U\.S)|(?:^|:)\s*\d+)\.$")
_OUT_OF_CHARACTER = re.compile(r"\b(?:an AI|language model|I'm sorry|the user)\b", re.IGNORECASE)
_FILLER = re.compile(
    r"\b(?:potential|challeng|aspect|various|key\b|factor|issue|comprehensive|overall|viable"
    r"|feasib|consider|understand|identif|prioriti|manageable|associated|solution|not just"
    r"|unique|experience|benefit|drawback|significant|ensur|crucial|complex|expert)",
    re.IGNORECASE,
)
_GRAMMAR = {"that", "this", "have", "with", "what", "would", "will", "about", "there", "they"}
_STEM_LETTERS = 5
_REPEAT_SHARE = 0.6


async def write_sentence(
    call: Call,
    before: str,
    sampling: dict[str, Any],
    merit: Callable[[str], float],
    *,
    brief: bool = False,
) -> str | None:
    """The first whole sentence of full merit, 1, or else the best one above 0.

    A `brief` one ends with its first clause, after which a small model tends to take it back.
    """
    stops = _STOPS + _AFTERTHOUGHTS if brief else _STOPS
    best, best_merit = None, 0.0
    for attempt in range(1, _ATTEMPTS_FOR_ANY + 1):
        drawn = sampling | ({"seed": sampling["seed"] + attempt} if "seed" in sampling else {})
        reply = await call.complete(before, n_predict=_SENTENCE_TOKENS, stop=stops, **drawn)
        text = _AFTERTHOUGHT.sub(".", reply.text).rstrip()
        if not reply.cut_off and _is_whole(text) and (value := merit(text)) > best_merit:
            best, best_merit = text, value
        if best_merit >= 1 or (best and attempt >= _ATTEMPTS_FOR_A_GOOD_ONE):
            break
    return best


def _is_whole(text: str) -> bool:
    if text.count('"') % 2 or _ABBREVIATED.search(text) or _OUT_OF_CHARACTER.search(text):
        return False
    return bool(_WHOLE.search(text))


def stems(text: str) -> set[str]:
    """Short words are mostly grammar, and endings hide that two words are the same."""
    return {
        term.removesuffix("s")[:_STEM_LETTERS]
        for term in terms(text)
        if (len(term) > 3 or term.isdigit()) and term not in _GRAMMAR
    }


def plainness(text: str) -> float:
    """1 unless `text` has words that would suit any topic, which a small model falls back on."""
    return 1 / (1 + len(_FILLER.findall(text)) / 2)


def novelty(text: str, earlier: Iterable[str]) -> float:
    """1 unless most of the words of `text` are those of one earlier sentence."""
    own = stems(text)
    shared = (len(own & stems(old)) for speech in earlier for old in sentences(speech))
    share = max(shared, default=0) / len(own) if own else 1
    return 1 if share < _REPEAT_SHARE else 1 - share
