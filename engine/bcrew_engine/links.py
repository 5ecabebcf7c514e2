"""Finds the links in a text, and tells which of them have been read.

Nothing here fetches one. A front does that, and only for what a human has just written.
"""

import re
from collections.abc import Iterable, Iterator

from bcrew_engine.text import one_line
from bcrew_engine.types import Document

_LINK = re.compile(r"https?://(?:(?!\]\()[^\s<>\"`|“”「」。，、（）])+", re.IGNORECASE)
_MOST_CHARS_SEARCHED = 20_000
_PUNCTUATION = ".,;:!?'’*~…！？"
_BRACKETS = {")": "(", "]": "[", "}": "{"}
# Korean writes a particle straight after the word that it belongs to, also after a link.
_BEFORE_PARTICLE = re.compile(r"([!-~]*[A-Za-z0-9)])[가-힣]+")


def links_in(text: str) -> list[str]:
    """Each once and in order, without its `#fragment` or the sentence's punctuation."""
    return list(dict.fromkeys(_each_link(text)))


def has_link(text: str) -> bool:
    return any(_each_link(text))


def unread_links(texts: Iterable[str], documents: Iterable[Document]) -> list[str]:
    """Those that no document came from. Every prompt asks, so only the first texts count."""
    links: list[str] = []
    room = _MOST_CHARS_SEARCHED
    for text in texts:
        if room > 0 and "://" in text:
            links += _each_link(text)
            room -= len(text)
    read = {it.url for it in documents}
    return [it for it in dict.fromkeys(links) if it not in read]


def still_linked(documents: Iterable[Document], text: str) -> tuple[Document, ...]:
    """A message's documents after an edit to `text`: its files, and the pages it still links to."""
    links = links_in(text)
    return tuple(it for it in documents if not it.url or it.url in links)


def link_name(link: str) -> str:
    """For a notice, which stays in the log: without a login or a query, which may be secret."""
    host, slash, path = link.partition("://")[2].partition("/")
    return one_line(f"{host.rpartition('@')[2]}{slash}{path}".partition("?")[0].rstrip("/"), 100)


def _each_link(text: str) -> Iterator[str]:
    found = (_trimmed(it[0]) for it in _LINK.finditer(text)) if "://" in text else ()
    return (it for it in found if it.partition("://")[2])


def _trimmed(link: str) -> str:
    link = link.partition("#")[0].rstrip(_PUNCTUATION)
    if found := _BEFORE_PARTICLE.fullmatch(link):
        link = found[1]
    unopened = {close: link.count(close) - link.count(start) for close, start in _BRACKETS.items()}
    end = len(link)
    while (last := link[end - 1]) in _PUNCTUATION or unopened.get(last, 0) > 0:
        unopened[last] = unopened.get(last, 0) - 1
        end -= 1
    return link[:end]
