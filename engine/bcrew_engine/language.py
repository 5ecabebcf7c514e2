"""Which language a debate is held in.

Only Korean is detected, by its script. Detecting a language from a few Latin-script words is often
wrong, so a model is simply told to write in the language of the topic.
"""

import re

from bcrew_engine.text import one_line, terms

KOREAN = "Korean"
_NAMES_FOR_KOREAN = re.compile(r"(?:ko|kor?ean|kor|kr|한국어|한글)(?:[-_ .(].*)?", re.IGNORECASE)
_HANGUL = re.compile("[\u1100-\u11ff\uac00-\ud7a3]")
_KOREAN_SHARE = 0.3
"""Of the words. A Korean question about software may be mostly English names."""


def language_of(topic: str, setting: str | None) -> str | None:
    """The language's name, or None if it is simply the topic's."""
    if setting:
        return KOREAN if _NAMES_FOR_KOREAN.fullmatch(setting) else setting
    words = terms(topic)
    korean = sum(bool(_HANGUL.search(word)) for word in words)
    return KOREAN if korean > _KOREAN_SHARE * len(words) else None


def write_in(topic: str, setting: str | None) -> str:
    """The instruction that every prompt ends with."""
    if language := language_of(topic, setting):
        return f"Write in {language}."
    start = one_line(topic, 60)
    return f'Write in the language of the topic ("{start}"), even if all else here is in English.'
