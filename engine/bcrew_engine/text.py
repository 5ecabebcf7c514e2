"""Measures of text that hold in any script."""

import math
import re

import webencodings

# Scripts written without spaces. Korean has them, so Hangul is not here.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]+")
_TERM = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?؟])\s+|(?<=[.!?][\"'”’*_)])\s+|(?<=[。！？])|\n+")
# C0 and C1 controls but tab and newline, lone surrogates, and overrides of the text direction.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_BYTES_PER_TOKEN = 3.5
REASONING_TAGS = ("think", "thinking", "reasoning")
_REASONING = re.compile(rf"(?<!`)<({'|'.join(REASONING_TAGS)})>.*?(?:</\1>|\Z)", re.S | re.I)
_REASONING_END = re.compile(rf"(?<!`)</(?:{'|'.join(REASONING_TAGS)})>", re.IGNORECASE)


def count_words(text: str) -> int:
    """Words are what spaces separate; Chinese and Japanese count by characters."""
    return len(_WORD.findall(text))


def terms(text: str) -> list[str]:
    """The words without case or punctuation, for comparing texts."""
    return _TERM.findall(text.casefold())


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_BREAK.split(text) if part.strip()]


def printable(text: str) -> str:
    """Drop the characters that act on a terminal or cannot be stored."""
    return _CONTROLS.sub("", text)


def answer_in(reply: str) -> str:
    """Without its reasoning. Some templates open that themselves, so that only its end shows."""
    return _REASONING_END.split(_REASONING.sub("", reply))[-1]


def ends_hidden_reasoning(reply: str) -> bool:
    return "</" in reply and bool(_REASONING_END.search(_REASONING.sub("", reply)))


def one_line(text: str, limit: int) -> str:
    """Fold white space and clip to `limit` characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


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
