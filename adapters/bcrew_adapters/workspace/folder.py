"""A user's folder as a debate sees it: its best passages, and tools that only read.

Indexing a large repository would take minutes. So one quick pass notes which of the topic's words
each file holds, and only the most promising files are split into passages and ranked.
"""

import math
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

from bcrew_adapters.search import search, search_terms
from bcrew_adapters.workspace.tools import ConfinedFiles, check_query
from bcrew_adapters.workspace.visibility import is_off_limits, text_start, walk
from bcrew_engine.builder.ports import Hit, ToolRefused
from bcrew_engine.documents import Passage
from bcrew_engine.errors import BadInput
from bcrew_engine.text import printable
from bcrew_engine.types import Document

MAX_FILES = 100_000
_SCANNED_BYTES = 200 * 2**20
"""The quick pass shares these equally among the files."""
_SCANNED_WORDS = 20
_STEM_CHARS = 6
_RANKED_FILES, _RANKED_CHARS = 150, 2_000_000
_PASSAGE_CHARS = 800
_PASSAGES, _PASSAGES_OF_ONE_FILE = 48, 6
_SEARCHED_BYTES = 2**30
_MAX_HITS, _MAX_HITS_IN_ONE_FILE = 1_000, 50


class Folder(ConfinedFiles):
    """The text files that may be sent, as listed when it was opened.

    The files of several folders are named from the folder that holds them all.
    """

    def __init__(self, folders: Sequence[Path], topic: str = "") -> None:
        """`folders` are resolved paths. Raises `BadInput` for one with nothing to read."""
        super().__init__(Path(os.path.commonpath(folders)))
        self.is_cut = False
        """Whether the deepest files were left out, for being too many."""
        # Each once: what a topic repeats is mostly words like "our", which are rare in code.
        self._words = dict.fromkeys(search_terms(topic))
        stems = dict.fromkeys(word[:_STEM_CHARS].encode() for word in self._words)
        self._stems = sorted(stems, key=len, reverse=True)[:_SCANNED_WORDS]
        self._files: dict[str, tuple[int, list[bytes]]] = {}
        """By path: how many bytes were scanned, and the topic's stems among them."""
        for folder in folders:
            self._scan(folder)

    @property
    def file_count(self) -> int:
        return len(self._files)

    def read(self, path: str) -> str:
        """Control characters are dropped, which moves no line."""
        return printable(super().read(path)).removeprefix("\ufeff")

    def search(self, text: str, folder: str) -> list[Hit]:
        """Ignores the case of ASCII letters. It stops at a thousand hits."""
        check_query(text)
        wanted, left = text.encode().lower(), _SEARCHED_BYTES
        hits: list[Hit] = []
        for path in self.paths(folder):
            data = text_start(f"{self.root}/{path}")
            if (left := left - len(data)) < 0:
                raise ToolRefused("that is too much to search, so name a folder inside it")
            if wanted in data.lower():
                lines = enumerate(self._text(path).split("\n"), 1)
                found = (Hit(path, n, it) for n, it in lines if wanted in it.encode().lower())
                hits += islice(found, _MAX_HITS_IN_ONE_FILE)
            if len(hits) >= _MAX_HITS:
                break
        return hits

    def best_passages(self) -> tuple[Document, ...]:
        """Those that match the topic best. If there are few, the files' beginnings follow."""
        files, chars = [], 0
        for path in self._most_promising():
            if chars < _RANKED_CHARS:
                files.append(list(_passages(path, text := self._text(path))))
                chars += len(text)
        matches, taken = [], Counter[str]()
        for passage in search(list(chain(*files)), " ".join(self._words)):
            taken[passage.name] += 1
            matches.append((taken[passage.name] > _PASSAGES_OF_ONE_FILE, passage))
        varied = (passage for _, passage in sorted(matches, key=lambda match: match[0]))
        beginnings = filter(None, chain.from_iterable(zip_longest(*files)))
        return tuple(
            Document(name=it.name, text=it.text, kind="code", first_line=it.place)
            for it in islice(dict.fromkeys(chain(varied, beginnings)), _PASSAGES)
        )

    def _visible(self) -> Collection[str]:
        return self._files

    def _text(self, path: str) -> str:
        with suppress(ToolRefused):
            return self.read(path)
        return ""

    def _scan(self, folder: Path) -> None:
        try:
            files = [] if is_off_limits(folder) else list(islice(walk(folder), MAX_FILES + 1))
        except OSError as error:
            raise BadInput("input.unreadable", file=folder, detail=error.strerror) from None
        self.is_cut |= len(files) > MAX_FILES
        start, has_text = len(str(self.root).rstrip(os.sep)) + 1, False
        for file in files[:MAX_FILES]:
            if data := text_start(file, _SCANNED_BYTES // len(files)).lower():
                held = [stem for stem in self._stems if stem in data]
                self._files[file[start:].replace(os.sep, "/")] = len(data), held
                has_text = True
        if not has_text:
            raise BadInput("folder.empty", folder=folder)

    def _most_promising(self) -> list[str]:
        """A rare word counts for more, and so does one in a short file or in a file's path."""
        holders = Counter(chain.from_iterable(held for _, held in self._files.values()))
        rarity = {it: math.log((self.file_count + 1) / (holders[it] + 0.5)) for it in self._stems}

        def promise(path: str) -> float:
            (size, held), name = self._files[path], path.lower().encode()
            in_path = sum(weight for stem, weight in rarity.items() if stem in name)
            return in_path / 2 + sum(rarity[stem] for stem in held) / math.log10(size + 1_000) * 3

        return sorted(self._files, key=promise, reverse=True)[:_RANKED_FILES]


def _passages(path: str, text: str) -> Iterator[Passage]:
    """Whole lines, but only the start of a very long one. `place` is the first line's number."""
    start, line = 0, 1
    while start < len(text):
        end = text.find("\n", start + _PASSAGE_CHARS) + 1 or len(text)
        if (piece := text[start : min(end, start + 3 * _PASSAGE_CHARS)]).strip():
            yield Passage(line, path, piece)
        start, line = end, line + text.count("\n", start, end)
