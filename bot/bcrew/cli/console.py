"""Results go to standard output, as a table or as JSON. Questions go to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from getpass import getpass
from itertools import chain, islice

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bcrew_adapters.stdin import at_terminal, read_line
from bcrew_engine.text import printable

_MAX_RICH_ROWS = 200


def print_table(columns: str, rows: Iterable[Sequence[Text]], *, wrapped: int = 1) -> None:
    """`columns` is the names joined by `|`. In a narrow terminal, the last `wrapped` ones wrap."""
    names, rows = columns.split("|"), iter(rows)
    first = list(islice(rows, _MAX_RICH_ROWS + 1))
    if not sys.stdout.isatty() or len(first) > _MAX_RICH_ROWS:
        # One line for each row, so that grep and cut work. Rich takes seconds on a long table.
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


def ask(question: str, default: str = "", *, hidden: bool = False) -> str | None:
    """The answer, which is empty to take the default.

    Without a terminal it is the next line of standard input, or None if there is none.
    """
    if not at_terminal():
        return (answer := read_line()) and answer.strip()
    prompt = printable(f"{question} [{default}]: " if default else f"{question}: ")
    try:
        if hidden:
            return getpass(prompt, sys.stderr).strip()
        print(prompt, end="", file=sys.stderr, flush=True)
        if (answer := read_line()) is None:
            raise EOFError
        return answer.strip()
    except (KeyboardInterrupt, EOFError):
        print(file=sys.stderr)
        raise
