"""One reader for each kind of file. They run only in the child process that `reading` starts.

A reader is a module with `read(data, charset)`, which yields the parts of a file in their order.
It is asked for no more once enough text has been kept. `kinds` says which reader gets a file.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

MAX_TEXT_BYTES = 2**20
MAX_UNPACKED_BYTES = 200 * 2**20
MAX_IMAGES = 10


@dataclass(frozen=True)
class Text:
    text: str
    label: str = ""
    """Where it is, such as "p. 7". Texts in a row with one label are lines of one section."""


@dataclass(frozen=True)
class Picture:
    encode: Callable[[], tuple[str, bytes]]
    """Gives the media type and the bytes. It is not called for a picture past the limit."""
    label: str = ""


Part = Text | Picture


class Unreadable(Exception):
    """Any other exception in a reader means that the file is damaged."""

    def __init__(self, problem: Literal["locked", "unpacks", "pixels", "unknown", "not_utf8"]):
        self.problem = problem


def row(cells: Iterable[str | None]) -> str:
    """One row of a table, with its empty cells in place. Empty if they all are."""
    texts = [" ".join((cell or "").split()).replace("|", "\\|") for cell in cells]
    return f"| {' | '.join(texts)} |" if any(texts) else ""


def table(rows: Iterable[Iterable[str | None]]) -> str:
    return "\n".join(filter(None, map(row, rows)))
