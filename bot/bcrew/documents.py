"""Reads the text files that a debate argues from, whether given by path or attached in chat."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bcrew_adapters.files import read_start
from bcrew_engine.errors import BadInput
from bcrew_engine.text import decode, one_line, printable
from bcrew_engine.types import Document

MAX_FILE_BYTES = 1024 * 1024
MAX_FILES = 20
_UNMARKED_UTF16 = re.compile(rb"(?:[^\0]\0){2}|(?:\0[^\0]){2}")
_NOT_TEXT = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"\xd0\xcf\x11\xe0")


def read_documents(paths: Sequence[Path]) -> tuple[Document, ...]:
    """Each is named by its file name, or by its path if two have the same file name."""
    paths = list({path.resolve(): path for path in paths}.values())
    check_count(len(paths))
    names = [path.name for path in paths]
    return tuple(
        document(
            str(path) if names.count(path.name) > 1 else path.name,
            read_start(path, MAX_FILE_BYTES + 1),
        )
        for path in paths
    )


def document(name: str, data: bytes) -> Document:
    name = one_line(name, 120)
    check_size(name, len(data))
    if not (text := printable(_text(name, data)).strip()):
        raise BadInput("input.empty_file", file=name)
    return Document(name=name, text=text)


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise BadInput("input.big_file", file=one_line(name, 120), limit=MAX_FILE_BYTES // 2**20)


def check_count(count: int) -> None:
    if count > MAX_FILES:
        raise BadInput("input.many_files", limit=MAX_FILES)


def _text(name: str, data: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if not data.startswith(_NOT_TEXT) and "\0" not in (text := decode(data)):
            return text
    binary = data.startswith(_NOT_TEXT) or (b"\0" in data and not _UNMARKED_UTF16.match(data))
    raise BadInput("input.not_text" if binary else "input.not_utf8", file=name)
