"""Count the messages that replicas lose or double under kills, freezes and failed calls."""

import asyncio
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from random import Random
from statistics import mean, median
from tempfile import mkdtemp

from benchmarks.soak.faults import Faults
from benchmarks.soak.people import Check, Room, agents, open_rooms
from standins.bcrew import KEY, model_env
from standins.fleet import Fleet, fleet_in
from standins.models import ModelServer

_SETTINGS = {"BCREW_PACE": "120"} | {
    f"BCREW_{budget}_TOKENS": str(10**12) for budget in ("DEBATE", "WORKSPACE", "DAILY")
}
_DEFAULTS = {"replicas": 3, "others": 2, "debates": 100, "seconds": 300, "seed": 1}
_MEAN_GAP_S, _LEAST_MESSAGES = 40, 8
_SETTLE_S = 420


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    for name, default in _DEFAULTS.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    options = parser.parse_args()
    if min(options.replicas, options.others, options.debates, options.seconds) < 1:
        parser.error("--replicas, --others, --debates and --seconds must be at least 1")
    # Away from any `.env` and any home folder of the user's.
    folder = Path(mkdtemp(prefix="bcrew-soak-"))
    os.chdir(folder)
    for name in [name for name in os.environ if name.startswith("BCREW_")]:
        del os.environ[name]
    print(f"The replicas' logs will be in {folder / 'replicas.log'}.", flush=True)
    with (folder / "replicas.log").open("w") as logs, redirect_stdout(logs):
        lines, passed = asyncio.run(soak(options, folder))
    print("\n".join(lines))
    sys.exit(0 if passed else 1)


async def soak(options: Namespace, folder: Path) -> tuple[list[str], bool]:
    async with ModelServer(agents, key=KEY) as models:
        env = _SETTINGS | model_env(models) | {"BCREW_HOME": str(folder / "home")}
        async with fleet_in(folder, env, rate_limits=True) as fleet:
            fleet.cold = True
            tokens = [fleet.chats] * options.replicas + [await fleet.add_bots()] * options.others
            await asyncio.gather(*(fleet.start(*chats) for chats in tokens))
            rooms = await open_rooms(fleet, options.debates, options.seed)
            faults, over = Faults(fleet, Random(options.seed)), asyncio.Event()
            gap_s = min(_MEAN_GAP_S, options.seconds / _LEAST_MESSAGES)
            talk = (room.talk(gap_s, over) for room in rooms)
            timing = asyncio.create_task(_keep_time(options.seconds, over, models))
            await asyncio.gather(
                faults.of_processes(over),
                faults.of_platforms(over),
                *talk,
            )
            loads, started = await timing, time.monotonic()
            print(f"Faults are over after {options.seconds} s. Settling.", file=sys.stderr)
            results = await _settle(fleet, rooms)
            lines, passed = _report(rooms, results, faults)
            errors = sum(replica.err.count('"level": "ERROR"') for replica in fleet.replicas)
            doubles = sum(replica.err.count("as a double") for replica in fleet.replicas)
            lines += [
                f"Doubles that a woken replica deleted: {doubles}. Errors logged: {errors}.",
                f"Settled {time.monotonic() - started:.0f} s after the last fault.",
                f"Load average: mean {mean(loads):.1f}, most {max(loads):.1f}, "
                f"on {os.cpu_count()} cores.",
            ]
            return lines, passed


async def _keep_time(seconds: int, over: asyncio.Event, models: ModelServer) -> list[float]:
    loads, ends = [], time.monotonic() + seconds
    while time.monotonic() < ends:
        loads.append(os.getloadavg()[0])
        models.requests.clear()
        await asyncio.sleep(1)
    over.set()
    return loads


async def _settle(fleet: Fleet, rooms: list[Room]) -> list[Check]:
    """End or delete every debate, and leave time for the platforms' rate limits before counting."""
    await asyncio.gather(*(room.close() for room in rooms))
    deadline = time.monotonic() + _SETTLE_S
    while True:
        await asyncio.sleep(10)
        results = [await room.check(fleet) for room in rooms]
        if all(audit.clean and ended for audit, ended in results) or time.monotonic() > deadline:
            return results


def _report(rooms: list[Room], results: list[Check], faults: Faults) -> tuple[list[str], bool]:
    audits = [audit for audit, _ in results]
    lost, doubled = (sum(getattr(it, n).total() for it in audits) for n in ("lost", "doubled"))
    disordered = sum(not audit.in_order for audit in audits)
    trespassed = [it for it in rooms if faults.fleet.callers_about(it.chat, it.thread) != [it.chat]]
    unended = sum(not ended for _, ended in results)
    kinds = Counter(kind for audit in audits for kind, _ in audit.expected.elements())
    lines = [
        f"{room.debate_id}: ended {ended}, lost {list(audit.lost)}, doubled {list(audit.doubled)}"
        for room, (audit, ended) in zip(rooms, results, strict=True)
        if not (audit.clean and ended)
    ]
    lines += [f"{room.debate_id}: called with the wrong token" for room in trespassed]
    lines += [
        f"Messages: {kinds.total()} ({_listed(kinds)}) in {len(rooms)} debates.",
        f"Faults: {_listed(faults.counts)}.",
        f"Lost: {lost}. Doubled: {doubled}. Out of order: {disordered}. Not ended: {unended}.",
        f"Threads that another bot made a call about: {len(trespassed)}.",
    ]
    if times := faults.takeovers_s:
        lines += [f"Takeover after kill -9: median {median(times):.1f} s, most {max(times):.1f} s."]
    return lines, not (lost or doubled or disordered or unended or trespassed)


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())


if __name__ == "__main__":
    main()
