"""python -m benchmarks.reading [FILE...]: with no file, PDFs of 10 and 100 pages are made."""

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from bcrew_adapters.sources.reading import read
from standins.documents import grid, pdf, words

_RUNS = 5
_SAMPLE_S = 0.01


def report_of(pages: int) -> bytes:
    """Pages of 50 lines. On every fifth, a ruled table of 100 cells takes the place of 35."""
    line = (
        "The tenant pays the rent of unit {} on the first day of each month, with no deduction.\n"
    )
    table = grid([[f"{row * 37},{column}00" for column in range(4)] for row in range(25)], y=520)
    drawn = (
        words(line.format(n) * 50) if n % 5 else f"{words(line.format(n) * 15)} {table}"
        for n in range(pages)
    )
    return bytes(pdf(*drawn))


async def measure(name: str, data: bytes) -> tuple[float, float, float, float]:
    """Seconds, the child's processor seconds and its peak MB, and the KB of text."""
    began, cpu_s, peak = time.perf_counter(), _children_cpu_s(), 0
    reading = asyncio.create_task(read(name, data))
    while not (await asyncio.wait([reading], timeout=_SAMPLE_S))[0]:
        with suppress(psutil.Error):
            peak = max([peak, *(it.memory_info().rss for it in psutil.Process().children())])
    document = reading.result().document
    text_kb = len(document.text.encode()) / 2**10 if document else 0
    return time.perf_counter() - began, _children_cpu_s() - cpu_s, peak / 2**20, text_kb


def _children_cpu_s() -> float:
    return os.times().children_user + os.times().children_system


async def main(files: dict[str, bytes]) -> None:
    print("| File | Text | Time | Processor time | Peak memory |\n|---|---|---|---|---|")
    for name, data in files.items():
        times, cpu, memory, text = zip(
            *[await measure(name, data) for _ in range(_RUNS)], strict=True
        )
        figures = f"{median(times):.2f} s | {median(cpu):.2f} s | {max(memory):.0f} MB"
        print(f"| {name} | {text[0]:,.0f} KB | {figures} |")


if __name__ == "__main__":
    given = {Path(it).name: Path(it).read_bytes() for it in sys.argv[1:]}
    asyncio.run(main(given or {f"{pages} pages": report_of(pages) for pages in (10, 100)}))
