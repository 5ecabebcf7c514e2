"""Fill each store with made-up debates, search them, and print a table."""

import asyncio
import math
import os
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from bcrew_adapters.store.postings import BLOCK_SLOTS
from bcrew_engine.ports import Store
from benchmarks.search import corpus, stores

_SEARCHES, _RESULTS, _TICK_S = 10, 10, 0.005
_ASKERS = {"all": None, "1%": corpus.PUBLIC}
_STORES = {"Redis": stores.redis, "SQLite": stores.sqlite}


async def _search(store: Store, words: str | None, channels: Container[str] | None) -> None:
    matches = await store.index.matches(corpus.TEAM, words)
    hits = await asyncio.to_thread(matches.best, _RESULTS, channels)
    entries = await store.index.entries([hit.id for hit in hits])
    assert len(entries) == len(hits)
    assert entries or channels, f"Nothing was found for {words}"


async def _time(
    store: Store, words: str | None, channels: Container[str] | None
) -> tuple[float, float]:
    """The seconds that a search takes, and the longest for which it holds the event loop."""
    began, stall = time.perf_counter(), 0.0
    task = asyncio.create_task(_search(store, words, channels))
    while not task.done():
        tick = time.perf_counter()
        await asyncio.wait([task], timeout=_TICK_S)
        stall = max(stall, time.perf_counter() - tick)
    task.result()
    return time.perf_counter() - began, stall


def _searches() -> dict[str, list[str | None]]:
    searches: dict[str, list[str | None]] = defaultdict(list)
    for language in corpus.LANGUAGES:
        for seed in range(_SEARCHES):
            for kind, words in language.searches(Random(seed)).items():
                searches[f"{kind}, {language.name}"].append(words)
    searches["The 32 commonest words, of both languages"] = [corpus.COMMONEST] * _SEARCHES
    searches["No words, as for `list`"] = [None] * _SEARCHES
    return searches


async def _time_searches(store: Store) -> dict[str, str]:
    column, stalls = {}, list[float]()
    for kind, searches in _searches().items():
        for share, channels in _ASKERS.items():
            timed = [await _time(store, words, channels) for words in searches]
            times = [seconds for seconds, _ in timed]
            stalls += (stall for _, stall in timed)
            column[f"{kind} | {share}"] = f"{median(times):.2f} s, {max(times):.2f} s"
    return column | {"The longest stall of the event loop |": f"{max(stalls):.2f} s"}


async def _measure(name: str, blocks: int, copies: int) -> dict[str, str]:
    """The store's column of the table, by row."""
    written = blocks * BLOCK_SLOTS
    with TemporaryDirectory() as folder:
        async with _STORES[name](Path(folder)) as subject:
            index = subject.store.index
            _report(f"Writing {written:,} debates to {name}")
            for number in range(written):
                await subject.store.create(corpus.debate(number))
            without_index, began = subject.size_bytes(), time.perf_counter()
            await index.update(await index.backlog())
            indexing_s, size = time.perf_counter() - began, subject.size_bytes() - without_index
            for number in range(1, copies):
                subject.copy(number, blocks)
            everything = (await index.matches(corpus.TEAM, None)).best(written * copies)
            _report(f"Searching {len(set(everything)):,} debates")
            del everything
            return await _time_searches(subject.store) | {
                "Indexing, for each debate |": f"{1_000 * indexing_s / written:.1f} ms",
                "The index, for each debate |": f"{size / written / 1_000:.1f} kB",
            }


def _report(step: str) -> None:
    print(f"{step} (load {os.getloadavg()[0]:.1f})", file=sys.stderr)


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.search", description=__doc__)
    parser.add_argument("--debates", type=int, default=100_000, help="at least (%(default)s)")
    parser.add_argument(
        "--copies", type=int, default=49, help="how often each is in the index (%(default)s)"
    )
    options = parser.parse_args()
    if min(options.debates, options.copies) < 1:
        parser.error("--debates and --copies must be at least 1")
    blocks = math.ceil(options.debates / options.copies / BLOCK_SLOTS)
    columns = [asyncio.run(_measure(name, blocks, options.copies)) for name in _STORES]
    print(f"| Search | Visible | {' | '.join(f'{name}: median, worst' for name in _STORES)} |")
    print("| --- " * (2 + len(_STORES)) + "|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main()
