"""Run bcrew and AutoGen's SelectorGroupChat on one loopback model, and print a table."""

import asyncio
import os
import platform
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchmarks.speed import crowd, local, size, spending, waits
from benchmarks.speed.chart import chart
from benchmarks.speed.children import Broken
from benchmarks.speed.figures import Results

ROWS = {
    "launch": waits.launch,
    "silence": waits.silence,
    "pace": waits.pace,
    "reply": waits.reply,
    "tokens": spending.tokens,
    "prices": spending.prices,
    "crowd": crowd.crowd,
    "length": size.length,
    "listing": size.listing,
    "local": local.local,
}


def main() -> None:
    options, results = _options(), Results()
    load, started_at = os.getloadavg()[0], time.monotonic()
    try:
        measured = [_measure(row, results) for row in options.rows]
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        print(results.table())
        print(
            f"\n{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
            f"Python {platform.python_version()}. Load before: {load:.1f}. "
            f"Took {time.monotonic() - started_at:.0f} s."
        )
    if options.chart and results.tokens_by_turn:
        options.chart.write_text(chart(results.tokens_by_turn))
    sys.exit(not all(measured))


def _measure(row: str, results: Results) -> bool:
    print(f"Measuring {row} (load {os.getloadavg()[0]:.1f})", file=sys.stderr)
    try:
        asyncio.run(ROWS[row](results))
    except (Broken, TimeoutError) as error:
        print(f"Could not measure {row}: {str(error) or 'it stalled'}", file=sys.stderr)
        return False
    return True


def _options() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", default=list(ROWS), metavar="ROW", help=f"of {', '.join(ROWS)}")
    add("--chart", type=Path, metavar="FILE", help="write the tokens row as SVG")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"no row is called {unknown[0]!r}; choose from {', '.join(ROWS)}")
    if options.chart and "tokens" not in options.rows:
        parser.error("--chart needs the tokens row")
    if options.chart and (options.chart.is_dir() or not os.access(options.chart.parent, os.W_OK)):
        parser.error(f"--chart must name a file that can be written, not {options.chart}")
    return options


if __name__ == "__main__":
    main()
