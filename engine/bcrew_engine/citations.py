"""Checks a model's citations against what the crew has really read.

A model writes `[lease.pdf: "the deposit is 2,760"]`. Code finds those words in that document, and
replaces the mark with the place where they are: `[lease.pdf, p. 7]`. A model's own page or line is
never passed on. A mark that cannot be confirmed says so, and so does a link that was never read.

This works on a text that is still arriving: what has been returned is never taken back.
"""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple, Self

from bcrew_engine.cache import Cache, fingerprint
from bcrew_engine.links import links_in
from bcrew_engine.text import one_line
from bcrew_engine.types import Citation, Document

HOW_TO_CITE = """\
After each fact that you take from a document, cite it as [its file name: "up to 15 of its words, \
copied exactly"], or with backticks in place of the quotation marks for a line of code. Quote the \
words that hold the fact. Code checks them, and shows the reader only the name with the page or \
line, so your sentence must give the fact itself. You may copy a citation from notes or a \
draft. Cite nothing but documents, and use square brackets for nothing else.\
"""

_HEAD = r"\[(?P<head>[^\[\]\n]{1,250}?)"
_WORDS = r"""(?:(?!\[[^\[\]\n]{1,250}?:\ ?["“`])[^\n]){1,800}?"""
"""They never run on into the next mark, or the prose between the two would be lost."""
_TAIL = r"""[^\[\]\n"“”`]{0,40}\]"""
_PIECE = re.compile(
    rf"""(?P<code>```(?s:.*?)(?:```|\Z)|`[^`\n]*`?)
    |{_HEAD}:\ ?(?:["“](?P<quote>{_WORDS})["”]|`(?P<line>{_WORDS})`){_TAIL}
    |(?P<open>\[[^\[\]\n]{{0,250}}?(?::\ ?["“`][^\n]{{0,841}}|:\ ?|\])?\Z)
    |\[(?P<bare>[^\[\]\n]{{1,250}})\](?!\()
    |(?P<url>(?<!\]\()https?://[^\s<>\[\]`]*)
    |\]\((?P<linked>https?://[^\s<>\[\]`()]*)\)?""",
    re.VERBOSE,
)
_QUOTED_BEFORE = re.compile(r'["“]([^"“”\n]{1,400})["”][.,]? ?\Z')
_FILE_NAME = re.compile(r"[^\n]*\w\.[a-z]{2,4}(?::[\d–-]+|, [^,]*\d[^,]*)?")
_TOKEN = re.compile(r"(\d+(?:[.,]\d+)*)|([^\W\d_]+|[<>=%$€£])")
_THOUSANDS = re.compile(r",(?=\d{3}(?!\d))")
_ELLIPSIS = re.compile(r"\[?(?:…|\.\.\.)\]?")
_MARKUP = re.compile(r"[*`~\\]|\|\||\b_|_\b")
_AFTER_URL = ".,;:!?)*_\"”'"
_MOST_CHECKED = 60
_MOST_OCCURRENCES = 200


@dataclass(frozen=True)
class Doubts:
    """What a mark says when it cannot be confirmed, in the debate's language."""

    unread: str = "not read"
    misquoted: str = "quotation not found"


class Cited(NamedTuple):
    text: str
    citations: tuple[Citation, ...]


class _Lines:
    """A document's text in the form in which quotations are compared, and where its lines begin."""

    def __init__(self, text: str) -> None:
        lines = text.split("\n")
        plain = list(map(_plain, lines))
        self.text = "".join(plain)
        self.starts = list(accumulate(map(len, plain), initial=0))
        self.offsets = list(accumulate((len(it) + 1 for it in lines), initial=0))

    def holding(self, quote: str) -> Iterator[int]:
        """The index of each line at which `quote` begins. It may leave words out with "…"."""
        first, *others = [it for it in map(_plain, _ELLIPSIS.split(quote)) if it] or [""]
        start = -1
        while first and (start := self.text.find(first, start + 1)) >= 0:
            after = self.text[start + len(first) : start + 2_000]
            yield bisect_right(self.starts, start) - 1 if all(it in after for it in others) else -1


_lines: Cache[_Lines] = Cache(64, lambda it: 2 * len(it.text) + 80 * len(it.starts))


class Checker:
    def __init__(self, documents: Sequence[Document], doubts: Doubts) -> None:
        """This reads every document, so use `of` on the event loop."""
        self._doubts = doubts
        self._urls = {_address(it.url) for it in documents if it.url}
        self._named: dict[str, list[tuple[Document, _Lines]]] = {}
        for it in documents:
            lines = _lines.get(fingerprint(it.text), partial(_Lines, it.text))
            for name in {_plain(name) for name in (it.name, it.name.rpartition("/")[2], it.url)}:
                self._named.setdefault(name, []).append((it, lines))
        self._named.pop("", None)
        self._checked: dict[tuple[str, str], Citation | None] = {}

    @classmethod
    async def of(cls, documents: Sequence[Document], doubts: Doubts) -> Self:
        return await asyncio.to_thread(cls, documents, doubts) if documents else cls((), doubts)

    def check(self, text: str, *, complete: bool = True, keep_quotes: bool = False) -> Cited:
        """Use `keep_quotes` for a text that another model will draw on and cite from."""
        ended = f"{text}\n" if complete else text  # Then nothing is open at its end.
        shown, citations, position = "", [], 0
        for piece in _PIECE.finditer(ended):
            shown += ended[position : piece.start()]
            position = piece.end()
            if piece["open"]:
                return Cited(shown.rstrip(), ())
            if position == len(ended) and (piece["url"] or piece["linked"]):  # It may yet grow.
                return Cited(
                    shown + (piece[0] if piece["linked"] else piece[0].rstrip(_AFTER_URL)), ()
                )
            mark, citation = self._replaced(piece, shown, keep_quotes)
            shown += mark
            citations += [citation] if citation else []
        return Cited((shown + ended[position:]).rstrip(), tuple(dict.fromkeys(citations)))

    def _replaced(
        self, piece: re.Match[str], before: str, keep_quotes: bool
    ) -> tuple[str, Citation | None]:
        if piece["code"] or (keep_quotes and (piece["url"] or piece["linked"])):
            return piece[0], None
        if url := (piece["url"] or piece["linked"] or "").rstrip(_AFTER_URL):
            end = len(url) if piece["url"] else len(piece[0])
            end += url.count("(") > url.count(")") and piece[0].startswith(")", end)
            is_read = any(_address(it) in self._urls for it in (url, *links_in(url)))
            doubt = "" if is_read else f" [{self._doubts.unread}]"
            return piece[0][:end] + doubt + piece[0][end:], None
        head, quote = piece["head"] or piece["bare"], piece["quote"] or piece["line"]
        if head.endswith((self._doubts.unread, self._doubts.misquoted)):
            return piece[0], None  # It is copied from a draft, and no less doubtful for that.
        if not (sources := self._sources(head)):
            is_citation = quote or (self._named and _FILE_NAME.fullmatch(head))
            return f"[{head}: {self._doubts.unread}]" if is_citation else piece[0], None
        written = citable if keep_quotes else _literal
        name = written(sources[0][0].name)
        if not quote and (quoted := _QUOTED_BEFORE.search(before[-410:])):
            quote = quoted[1]
        if not quote:
            return f"[{name}]", None
        if not (citation := self._find(head, quote, sources)):
            return f"[{name}: {self._doubts.misquoted}]", None
        words = f": `{quote}`" if piece["line"] else f': "{quote}"'
        return f"[{written(citation.label)}{words * keep_quotes}]", citation

    def _sources(self, head: str) -> list[tuple[Document, _Lines]]:
        """The name may be followed by a page or a line. What has exactly that name comes first."""
        names = (head, head.rpartition(",")[0], head.rpartition(":")[0])
        found = next((self._named[it] for it in map(_plain, names) if it in self._named), [])
        return sorted(found, key=lambda it: citable(it[0].name) not in names)

    def _find(
        self, head: str, quote: str, sources: Sequence[tuple[Document, _Lines]]
    ) -> Citation | None:
        """Words that occur more than once are cited where the model said, if they are there."""
        if (head, quote) not in self._checked and len(self._checked) < _MOST_CHECKED:
            found = [
                _citation(document, lines.offsets[index], index, quote)
                for document, lines in sources
                for index in islice(lines.holding(quote), _MOST_OCCURRENCES)
                if index >= 0
            ]
            said = _plain(head)
            meant = (it for it in found if _plain(it.label).endswith(said))
            self._checked[head, quote] = next(meant, found[0] if found else None)
        return self._checked.get((head, quote))


def citable(name: str) -> str:
    """The name as it can stand inside a mark."""
    return name.replace("[", "(").replace("]", ")")


def _literal(label: str) -> str:
    """As code if Markdown would change it, as it makes `__init__.py` a bold "init"."""
    label = citable(label)
    return "`{}`".format(label.replace("`", "'")) if _MARKUP.search(label) else label


def _citation(document: Document, offset: int, line_index: int, quote: str) -> Citation:
    place = document.label_at(offset)
    line = document.first_line and document.first_line + line_index
    quote = one_line(quote, 400)
    return Citation(source=document.name, url=document.url, place=place, line=line, quote=quote)


def _plain(text: str) -> str:
    """Without case, spacing or punctuation. A figure stays whole, so that 276 is not in 2,760."""
    tokens = _TOKEN.findall(text.casefold())
    return "".join(word or f" {_THOUSANDS.sub('', figure)} " for figure, word in tokens)


def _address(url: str) -> str:
    return url.partition("#")[0].rstrip(f"/{_AFTER_URL}")
