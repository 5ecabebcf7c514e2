"""Splits text that is too long for one post, without losing any of it."""

import re
from collections.abc import Callable

_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})([^`\n]*)$", re.MULTILINE)
# Places to break, best first.
_BREAKS = [re.compile(pattern) for pattern in (r"\n\n+", r"\n", r"[.!?] +|[。！？]", r" +")]
_LONGEST_FENCE = 20
_BREAKS_TRIED = 8


def utf16_length(text: str) -> int:
    """Count UTF-16 units. A platform counts these or characters, and this is never the smaller."""
    return len(text.encode("utf-16-le")) // 2


def split(text: str, limit: int, measure: Callable[[str], int] = utf16_length) -> list[str]:
    """Break `text` at the best places, into pieces for which `measure(piece) <= limit`.

    A code block that spans a break is closed, and opened again in the next piece. `measure` lets a
    caller count a piece as it will be after escaping. It should count at least one for each
    character, or the pieces will be shorter than they could be.
    """
    pieces: list[str] = []
    reopened = ""
    while len(text) > limit or measure(reopened + text) > limit:
        cut = _best_cut(reopened, text, _longest_fit(reopened, text, limit, measure))
        head, text = reopened + text[:cut], text[cut:]
        reopened = _open_fence(head)
        if head.strip():
            pieces.append(_closed(head))
    return [*pieces, reopened + text] if text.strip() or not pieces else pieces


def _longest_fit(prefix: str, text: str, limit: int, measure: Callable[[str], int]) -> int:
    low, high = 1, min(len(text), limit)
    while low < high:
        middle = (low + high + 1) // 2
        if measure(_closed(prefix + text[:middle])) <= limit:
            low = middle
        else:
            high = middle - 1
    return low


def _best_cut(prefix: str, text: str, longest: int) -> int:
    for pattern in _BREAKS:
        ends = [match.end() for match in pattern.finditer(text, longest // 3, longest)]
        for end in reversed(ends[-_BREAKS_TRIED:]):
            if not _leaves_empty_fence(prefix + text[:end], text[end : end + longest]):
                return end
    return longest


def _leaves_empty_fence(head: str, rest: str) -> bool:
    edges = head.rstrip("\n").rpartition("\n")[2], rest.partition("\n")[0]
    return any(map(_FENCE.match, edges)) and bool(_open_fence(head))


def _open_fence(text: str) -> str:
    """If `text` ends inside a code block, return that block's opening line."""
    marks = info = ""
    for found, rest in _FENCE.findall(text):
        if not marks:
            marks, info = found, rest
        elif found.startswith(marks) and not rest.strip():
            marks = ""
    if not marks or len(marks) > _LONGEST_FENCE:
        return ""
    return f"{marks}{info if len(info) <= _LONGEST_FENCE else ''}\n"


def _closed(text: str) -> str:
    fence = _FENCE.match(_open_fence(text))
    return text.rstrip("\n") + f"\n{fence[1]}" if fence else text.rstrip()
