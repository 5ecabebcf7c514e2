"""Results on standard output: a table for people, lines for pipes, or JSON."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def print_table(columns: str, rows: Iterable[Sequence[Text]], *, wrapped: int = 1) -> None:
    """In a narrow terminal, only the last `wrapped` columns give way."""
    names = columns.split("|")
    if not sys.stdout.isatty():
        # A row a line, whatever its length, so that grep and cut work.
        lines = ([cell.plain for cell in row] for row in rows)
        print("\n".join(map("\t".join, [names, *lines])), flush=True)
        return
    fixed = (Column(name, no_wrap=True) for name in names[:-wrapped])
    folded = (Column(name, overflow="fold") for name in names[-wrapped:])
    table = Table(*fixed, *folded, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console().print(table)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2), flush=True)
