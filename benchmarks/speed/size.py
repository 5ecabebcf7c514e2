"""The rows about size: a debate ten times as long, and a list of 10,000 sessions."""

import asyncio
import os
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from redis.asyncio import Redis

from benchmarks.speed.children import BCREW, Broken, Child, bare, bcrew
from benchmarks.speed.crowd import redis_url
from benchmarks.speed.figures import SECONDS, TIMES, Figure, Results
from benchmarks.speed.model import INSTANT, serving

_SHORT, _LONG, _SAMPLE = 200, 2_000, 150
_SESSIONS, _LISTINGS = 10_000, 5


async def length(results: Results) -> None:
    with redis_url() as url:
        async with (
            Redis.from_url(url) as redis,
            serving(INSTANT) as model,
            bcrew(model, _LONG, REDIS_URL=url) as child,
        ):
            short, long = [await _cost_a_turn(child, redis, last) for last in (_SHORT, _LONG)]
    for n, (what, form) in enumerate([("CPU time", "{:.1f} ms"), ("Redis traffic", "{:.1f} kB")]):
        results.add(
            Figure(f"{what} a turn up to turn {_SHORT}, instant model", form, short[n]),
            Figure(
                f"The same up to turn {_LONG:,}, over that", TIMES, long[n] / short[n], most=1.1
            ),
        )


async def listing(results: Results) -> None:
    with TemporaryDirectory() as one, TemporaryDirectory() as many:
        async with serving(INSTANT) as model, bcrew(model, 2) as child:
            await child.to_the_end()
            for home, count in ((one, 1), (many, _SESSIONS)):
                _copy_session(child.home / "sessions.db", Path(home) / "sessions.db", count)
        for where, terminal in (("a pipe", False), ("a terminal", True)):
            added_s = await asyncio.to_thread(_added_s, Path(one), Path(many), terminal=terminal)
            measure = f"What {_SESSIONS:,} sessions add to `sessions list`, in {where}"
            results.add(Figure(measure, SECONDS, added_s, most=0.3))


async def _cost_a_turn(child: Child, redis: Redis, last: int) -> tuple[float, float]:
    """Milliseconds and kilobytes, over the turns that lead up to `last`."""

    async def used_by(turn: int) -> tuple[float, float]:
        await child.turns(turn)
        cpu_s, stats = child.cpu_s, await redis.info("stats")
        return cpu_s * 1e3, (stats["total_net_input_bytes"] + stats["total_net_output_bytes"]) / 1e3

    before, after = await used_by(last - _SAMPLE), await used_by(last)
    return (after[0] - before[0]) / _SAMPLE, (after[1] - before[1]) / _SAMPLE


def _copy_session(source: Path, target: Path, count: int) -> None:
    """Its card and its first event. Holding so many real debates would take an hour."""
    target.write_bytes(source.read_bytes())
    with closing(sqlite3.connect(target)) as db, db:
        debate_id, card = db.execute("SELECT id, card FROM debates").fetchone()
        [opened] = db.execute("SELECT record FROM events WHERE position = 1").fetchone()
        ids = [f"{debate_id}{number}" for number in range(1, count)]
        add = "INSERT INTO debates (id, card, busy) VALUES (?, ?, 0)"
        db.executemany(add, ((it, card.replace("bakery", f"bakery {it}")) for it in ids))
        db.executemany("INSERT INTO events VALUES (?, 1, NULL, ?)", ((it, opened) for it in ids))


def _added_s(one: Path, many: Path, *, terminal: bool) -> float:
    return median(
        _list_s(many, _SESSIONS, terminal=terminal) - _list_s(one, 1, terminal=terminal)
        for _ in range(_LISTINGS)
    )


def _list_s(home: Path, sessions: int, *, terminal: bool) -> float:
    reading, writing = os.openpty() if terminal else os.pipe()
    env, lines = bare(home) | {"COLUMNS": "120", "TERM": "xterm"}, 0
    started_at = time.monotonic()
    with subprocess.Popen([BCREW, "sessions", "list"], stdout=writing, env=env, cwd=home):
        os.close(writing)
        with suppress(OSError):  # How a terminal says that its other end has closed.
            while chunk := os.read(reading, 2**16):
                lines += chunk.count(b"\n")
    os.close(reading)
    if lines <= sessions:
        raise Broken(f"{sessions:,} sessions were listed in {lines:,} lines")
    return time.monotonic() - started_at
