"""Measures of text that hold in any script."""

import math
import re
from array import array

import webencodings

from bcrew_engine.cache import Cache, fingerprint

# Scripts written without spaces. Korean has them, so Hangul is not here.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]+")
_TERM = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
# Anything longer than this is an address or a hash, of which a part is better than nothing.
_LAST_WORD = re.compile(rf"(?<=[ {_UNSPACED}])[^ {_UNSPACED}]{{1,40}}$")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?؟])\s+|(?<=[.!?][\"'”’*_)])\s+|(?<=[。！？])|\n+")
# C0 and C1 controls but tab and newline, lone surrogates, and overrides of the text direction.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
# Colours and cursor moves, titles and links, and character sets. A stream may end inside one.
_TERMINAL_CODE = re.compile(
    r"\x1b(?:\[[0-?]*+[ -/]?[@-~]?|\][^\x07\x1b\n]*+(?:\x07|\x1b\\|(?=\x1b)|\Z)|[()][0-9A-B]?)"
)
_LETTER = re.compile(r"\w")
_SIGNS = re.compile(r"[^\w\s]{0,3}")
_MARKDOWN_MARK = re.compile(r"-+|\d[.)]\s|[+>#*_~`|\\<&\]]")
_MOST_MARKS = 2_500
_BYTES_PER_TOKEN = 3.5
REASONING_TAGS = ("think", "thinking", "reasoning")
_TAG = "|".join(REASONING_TAGS)
_LEADING_REASONING = re.compile(rf"(?:\s*<({_TAG})>.*?(?:</\1>|\Z))*", re.DOTALL | re.IGNORECASE)
_REASONING_TAG = re.compile(rf"<(/?)(?:{_TAG})>", re.IGNORECASE)

_word_runs: Cache[frozenset[int]] = Cache(32, lambda runs: 100 * len(runs))
_letters: Cache[tuple[str, "array[int]"]] = Cache(8, lambda found: 8 * len(found[0]))


def count_words(text: str) -> int:
    """Words are what spaces separate; Chinese and Japanese count by characters."""
    return len(_WORD.findall(text))


def terms(text: str) -> list[str]:
    """The words without case or punctuation, for comparing texts."""
    return _TERM.findall(text.casefold())


def sentences(text: str, breaks: int = 0) -> list[str]:
    """Given a number of `breaks`, all that follows them is the last sentence."""
    return [part.strip() for part in _SENTENCE_BREAK.split(text, breaks) if part.strip()]


def printable(text: str) -> str:
    """Drop the codes and characters that act on a terminal or cannot be stored."""
    return _CONTROLS.sub("", _TERMINAL_CODE.sub("", text))


def has_too_much_markup(markdown: str) -> bool:
    """Whether parsing it could take over a tenth of a second. Such text is shown as it is.

    A long answer with tables has about half as much. A line or a bracket costs the parser more
    than other marks, and it fills every row of a table to the width of the first.
    """
    marks = len(_MARKDOWN_MARK.findall(markdown)) + 8 * markdown.count("[")
    lines = markdown.split("\n")
    cells = len(lines) * max(line.count("|") for line in lines)
    return marks + 2 * len(lines) + cells // 5 > _MOST_MARKS


def answer_in(reply: str) -> str:
    """A model's reply without the reasoning that it begins with. A later tag is ordinary text."""
    leading = _LEADING_REASONING.match(reply)
    return reply[unopened_reasoning_end(reply) or (leading.end() if leading else 0) :]


def unopened_reasoning_end(reply: str) -> int:
    """Where reasoning ends that has only a closing tag, as some chat templates cause. Else 0."""
    tag = _REASONING_TAG.search(reply)
    in_code = tag and reply.count("`", 0, tag.start()) % 2
    return tag.end() if tag and tag[1] and not in_code else 0


def word_runs(text: str) -> frozenset[int]:
    """Hashes of each three words in a row, for finding text that is copied nearly word for word."""

    def runs() -> frozenset[int]:
        words = terms(text)
        starts = range(max(1, len(words) - 2) if words else 0)
        return frozenset(hash(tuple(words[start : start + 3])) for start in starts)

    return _word_runs.get(fingerprint(text), runs)


def find_quote(quote: str, source: str) -> tuple[int, int] | None:
    """Where `quote` is in `source`, allowing for other letter case, spacing and punctuation."""
    quote, wanted = quote.strip(), _letters_of(quote)[0]
    if not wanted:
        return None
    if (start := source.find(quote)) >= 0:
        return start, start + len(quote)
    letters, places = _letters.get(fingerprint(source), lambda: _letters_of(source))
    if (first := letters.find(wanted)) < 0:
        return None
    start, end = places[first], places[first + len(wanted) - 1] + 1
    before, after = source[max(0, start - 3) : start][::-1], source[end : end + 3]
    return start - len(_SIGNS.findall(before)[0]), end + len(_SIGNS.findall(after)[0])


def _letters_of(text: str) -> tuple[str, "array[int]"]:
    """Its letters and digits in lower case, and the place of each."""
    places = array("I", (found.start() for found in _LETTER.finditer(text)))
    return "".join(text[place].casefold()[0] for place in places), places


def one_line(text: str, limit: int) -> str:
    """Fold white space and clip to `limit` characters, between words where there are any."""
    line = " ".join(printable(text).split())
    if len(line) <= limit:
        return line
    cut_word = _LAST_WORD.search(line, 0, limit)
    return line[: cut_word.start() if cut_word else limit - 1].rstrip() + "…"


def estimate_tokens(text: str) -> int:
    """A guess that errs high for prose. Bytes track tokens across scripts; characters do not."""
    return math.ceil(len(text.encode()) / _BYTES_PER_TOKEN)


def clip_tokens(text: str, tokens: int, mark: str = " […]") -> str:
    """Keep the start of `text`, ending in `mark` if the rest does not fit in `tokens`."""
    if estimate_tokens(text) <= tokens:
        return text
    room = max(0, int(tokens * _BYTES_PER_TOKEN) - len(mark.encode()))
    return text.encode()[:room].decode(errors="ignore") + mark


def decode(data: bytes, errors: str = "strict") -> str:
    """Read UTF-8, or the encoding that a byte-order mark names. May raise `UnicodeDecodeError`."""
    text: str = webencodings.decode(data, "utf-8", errors=errors)[0]
    return text.replace("\r\n", "\n").replace("\r", "\n")


def paragraphs(*parts: str) -> str:
    """Join with blank lines, leaving out the empty parts."""
    return "\n\n".join(part for part in parts if part)
