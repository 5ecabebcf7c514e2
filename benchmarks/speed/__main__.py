"""Run bcrew and AutoGen's SelectorGroupChat on one loopback model, and print a table."""

import asyncio
import os
import platform
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchmarks.speed import cost, latency, scale
from benchmarks.speed.processes import CannotMeasure
from benchmarks.speed.report import Results, chart

PARTS = {
    "launch": latency.launch,
    "silence": latency.silence,
    "pace": latency.pace,
    "reply": latency.reply,
    "ending": latency.ending,
    "local": latency.local,
    "tokens": cost.tokens,
    "prices": cost.prices,
    "concurrency": scale.concurrency,
    "length": scale.length,
    "listing": scale.listing,
}


def main() -> None:
    options, results = _options(), Results()
    load, started_at = os.getloadavg()[0], time.monotonic()
    try:
        measured = [_measure(part, results) for part in options.parts]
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


def _measure(part: str, results: Results) -> bool:
    print(f"Measuring {part} (load {os.getloadavg()[0]:.1f})", file=sys.stderr)
    try:
        asyncio.run(PARTS[part](results))
    except (CannotMeasure, TimeoutError) as error:
        print(f"Could not measure {part}: {str(error) or 'it stalled'}", file=sys.stderr)
        return False
    return True


def _options() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=list(PARTS), metavar="PART", help=f"any of {', '.join(PARTS)}")
    add("--chart", type=Path, metavar="FILE", help="draw the tokens by turn as SVG")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"no part is called {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if options.chart and "tokens" not in options.parts:
        parser.error("--chart needs the tokens part")
    if options.chart and (options.chart.is_dir() or not os.access(options.chart.parent, os.W_OK)):
        parser.error(f"--chart must name a file that can be written, not {options.chart}")
    return options


if __name__ == "__main__":
    main()
