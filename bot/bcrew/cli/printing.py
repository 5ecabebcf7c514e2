"""Results on standard output: a table for people, lines for pipes, or JSON."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_MOST_ROWS_LAID_OUT = 200


def print_table(columns: str, rows: Iterable[Sequence[Text]], *, wrapped: int = 1) -> None:
    """In a narrow terminal, only the last `wrapped` columns give way."""
    names, rows = columns.split("|"), iter(rows)
    first = list(islice(rows, _MOST_ROWS_LAID_OUT + 1))
    if not sys.stdout.isatty() or len(first) > _MOST_ROWS_LAID_OUT:
        # A row a line, whatever its length, so that grep and cut work. And rich would take seconds.
        lines = [names, *([cell.plain for cell in row] for row in chain(first, rows))]
        joined = _aligned(lines) if sys.stdout.isatty() else map("\t".join, lines)
        print("\n".join(joined), flush=True)
        return
    fixed = (Column(name, no_wrap=True) for name in names[:-wrapped])
    folded = (Column(name, overflow="fold") for name in names[-wrapped:])
    table = Table(*fixed, *folded, box=None, pad_edge=False)
    for row in first:
        table.add_row(*row)
    Console().print(table)


def _aligned(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    *fixed, last = zip(*lines, strict=True)
    return map("  ".join, zip(*map(_padded, fixed), last, strict=True))


def _padded(column: Sequence[str]) -> list[str]:
    widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in column]
    widest = max(widths)
    return [cell + " " * (widest - width) for cell, width in zip(column, widths, strict=True)]


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2), flush=True)
