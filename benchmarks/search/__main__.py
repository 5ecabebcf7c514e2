"""Fill each store with made-up debates, search them, and print a table."""

import asyncio
import os
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Container
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from multiprocessing import Manager
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from threading import Barrier, Lock

from redis import Redis

from bcrew_adapters.store.redis import open_redis
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.ports import Store
from benchmarks.search import corpus
from standins.stores import redis_server

_SEARCHES, _RESULTS, _TICK_S = 10, 10, 0.005
_ASKERS = {"all": None, "1%": corpus.PUBLIC}
Sized = tuple[Store, Callable[[], int]]
"""A store, and a function that says how many bytes it takes."""


@asynccontextmanager
async def _sqlite(folder: Path) -> AsyncIterator[Sized]:
    async with open_sqlite(path := folder / "sessions.db") as store:
        yield store, lambda: path.stat().st_size


@asynccontextmanager
async def _redis(folder: Path) -> AsyncIterator[Sized]:
    with redis_server(folder, "--appendonly", "no") as port, Redis("127.0.0.1", port) as client:
        async with open_redis(f"redis://127.0.0.1:{port}") as store:
            yield store, lambda: client.info("memory")["used_memory"]


_STORES = {"redis": _redis, "sqlite": _sqlite}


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


async def _measure(name: str, count: int, filled: Barrier, turn: Lock) -> dict[str, str]:
    """The store's column of the table, by row. The stores fill together, and search in turn."""
    with TemporaryDirectory() as folder:
        async with _STORES[name](Path(folder)) as (store, size):
            _report(f"Filling {name}")
            for number in range(count):
                await store.create(corpus.debate(number))
            _report(f"Indexing {name}")
            without_index, began = size(), time.perf_counter()
            await store.index.update(await store.index.backlog())
            indexing_s = time.perf_counter() - began
            filled.wait()
            with turn:
                _report(f"Searching {name}")
                column = await _time_searches(store)
            return column | {
                "Indexing, for each debate |": f"{1_000 * indexing_s / count:.1f} ms",
                "The index, for each debate |": f"{(size() - without_index) / count / 1e3:.1f} kB",
            }


def _in_child(name: str, count: int, filled: Barrier, turn: Lock) -> dict[str, str]:
    try:
        return asyncio.run(_measure(name, count, filled, turn))
    except BaseException:
        filled.abort()  # Or the other store would wait for ever.
        raise


def _report(step: str) -> None:
    print(f"{time.strftime('%X')} {step} (load {os.getloadavg()[0]:.1f})", file=sys.stderr)


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.search", description=__doc__)
    parser.add_argument("--debates", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--store", choices=_STORES, help="default: both")
    options = parser.parse_args()
    names = [options.store] if options.store else list(_STORES)
    with Manager() as shared, ProcessPoolExecutor(len(names)) as children:
        filled, turn = shared.Barrier(len(names)), shared.Lock()
        runs = [children.submit(_in_child, it, options.debates, filled, turn) for it in names]
        columns = [run.result() for run in runs]
    print(f"| Search | Visible | {' | '.join(f'{name}: median, worst' for name in names)} |")
    print("| --- " * (2 + len(names)) + "|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main()
