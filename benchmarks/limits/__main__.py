"""Usage: python -m benchmarks.limits [WORDS OF A CASE'S NAME]

Each measurement has a process of its own, forked from this one, so that no cache is warm.
"""

import asyncio
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

_TICK_S = 0.002
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MAXRSS_PER_MB


async def _measure(name: str, share: float) -> str:
    from benchmarks.limits.cases import CASES

    peak_before = _peak_mb()
    work = await CASES[name](share)
    began, stall = time.process_time(), 0.0
    task = asyncio.ensure_future(work())
    while not task.done():
        # In the CPU time of all threads: one that holds the interpreter's lock stalls the loop too.
        tick = time.process_time()
        await asyncio.wait([task], timeout=_TICK_S)
        stall = max(stall, time.process_time() - tick)
    task.result()
    cpu = time.process_time() - began
    return f"{cpu:.3f} s | {stall:.3f} s | {_peak_mb() - peak_before:.0f} MB"


def _in_child(name: str, share: float) -> str:
    return asyncio.run(_measure(name, share))


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))  # For the stand-ins.
    from benchmarks.limits.cases import CASES

    print("| Input | CPU | Stall | Memory | A tenth: CPU | Stall | Memory |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name in (name for name in CASES if " ".join(sys.argv[1:]) in name):
        cells = []
        for share in (1, 0.1):
            with ProcessPoolExecutor(1, get_context("fork")) as child:
                cells.append(child.submit(_in_child, name, share).result())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
