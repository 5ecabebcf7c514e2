"""Scale: many debates at once, a very long debate, and a long list of sessions."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from redis.asyncio import Redis

from benchmarks.speed import processes
from benchmarks.speed.latency import PACE_WPM, READING_S
from benchmarks.speed.model import HOSTED, INSTANT, serving
from benchmarks.speed.processes import (
    BCREW,
    BCREW_AT_PROVIDER,
    UNLIMITED,
    CannotMeasure,
    Child,
    autogen,
    bcrew,
    clean_env,
)
from benchmarks.speed.replies import CREW, TOPIC
from benchmarks.speed.report import SECONDS, TIMES, Figure, Results, p95
from standins.slack import SlackServer
from standins.slack_objects import Channel
from standins.stores import redis_server

_DEBATES, _AUTOGEN_DEBATES, _TURNS = 200, 100, 7
_TIMEOUT_S = 240

_SHORT, _LONG, _SAMPLE = 200, 2_000, 150
_SESSIONS, _LISTINGS = 10_000, 5


@dataclass(frozen=True)
class Load:
    late_s: float
    cpu_ms: float
    memory_mb: float


class _Slack(SlackServer):
    def __init__(self) -> None:
        super().__init__(rate_limits=True)
        self.speech_times: dict[str, list[float]] = defaultdict(list)

    @property
    def speeches(self) -> int:
        return sum(map(len, self.speech_times.values()))

    def _announce(self, channel: str, event: dict[str, Any]) -> None:
        # The summary and the answer come under an agent's name too, after the last turn.
        if "username" in event and len(self.speech_times[channel]) < _TURNS:
            self.speech_times[channel].append(time.monotonic())
        super()._announce(channel, event)


async def concurrency(results: Results) -> None:
    ours, theirs = await _bcrew_load(), await _autogen_load()
    late = f"Lateness at p95: {_DEBATES} Slack debates, and {_AUTOGEN_DEBATES} of AutoGen's"
    results.add(
        Figure(late, SECONDS, ours.late_s, theirs.late_s, limit=1),
        Figure(
            "Those debates' CPU time a turn", "{:.1f} ms", ours.cpu_ms, theirs.cpu_ms, max_ratio=0.6
        ),
        Figure("Those debates' memory", "{:.0f} MB", ours.memory_mb, theirs.memory_mb, max_ratio=1),
    )


@contextmanager
def redis_url() -> Iterator[str]:
    if not shutil.which("redis-server"):
        raise CannotMeasure("redis-server is not on the path")
    with TemporaryDirectory() as folder, redis_server(folder) as port:
        yield f"redis://127.0.0.1:{port}"


async def _bcrew_load() -> Load:
    with redis_url() as redis:
        async with serving(HOSTED) as model, _Slack() as slack:
            env = processes.settings(model) | slack.env
            env |= {"REDIS_URL": redis, "BCREW_PACE": str(PACE_WPM), "BCREW_OPENING": "off"}
            env |= dict.fromkeys(("BCREW_WORKSPACE_TOKENS", "BCREW_DAILY_TOKENS"), UNLIMITED)
            async with processes.running([*BCREW_AT_PROVIDER, "serve"], env) as child:
                try:
                    await slack.connected()
                except TimeoutError:
                    raise CannotMeasure(f"serve did not connect: {child.error_output}") from None
                return await _serve(slack, child)


async def _serve(slack: _Slack, child: Child) -> Load:
    """Each debate has its own channel and opener. They open over the time of two speeches."""
    idle_s, memory_mb = child.cpu_s, 0.0
    async with asyncio.timeout(_TIMEOUT_S):
        await asyncio.gather(*(_open(slack, number) for number in range(_DEBATES)))
        while slack.speeches < _DEBATES * _TURNS:
            if child.process.returncode is not None:
                raise CannotMeasure(f"serve stopped early: {child.error_output}")
            memory_mb = max(memory_mb, child.memory_mb)
            await asyncio.sleep(0.2)
    late = (b - a - READING_S for times in slack.speech_times.values() for a, b in pairwise(times))
    return Load(p95(late), (child.cpu_s - idle_s) * 1_000 / slack.speeches, memory_mb)


async def _open(slack: _Slack, number: int) -> None:
    await asyncio.sleep(number * 2 * READING_S / _DEBATES)
    channel = f"C{number:05}"
    slack.workspace.channels[channel] = Channel(f"room-{number}", joined=True)
    await slack.brainstorm(
        f"{TOPIC} --mode decide",
        agents=CREW[1:],
        turns=_TURNS,
        user=f"Person {number}",
        channel=channel,
    )


async def _autogen_load() -> Load:
    """AutoGen has no pace, so all of a silence is late. Its start-up is left out, as ours is."""
    async with serving(HOSTED) as model, autogen(model, _TURNS + 1, _AUTOGEN_DEBATES) as child:
        await child.until(lambda: child.last)
        idle_s = child.cpu_s
        speeches = await child.turns(_AUTOGEN_DEBATES * _TURNS)
        cpu_ms, memory_mb = (child.cpu_s - idle_s) * 1_000 / len(speeches), child.memory_mb
    pairs = pairwise(sorted(speeches, key=lambda speech: speech.debate))
    late_s = p95(b.began_at - a.ended_at for a, b in pairs if a.debate == b.debate)
    return Load(late_s, cpu_ms, memory_mb)


async def length(results: Results) -> None:
    with redis_url() as url:
        async with (
            Redis.from_url(url) as redis,
            serving(INSTANT) as model,
            bcrew(model, _LONG, REDIS_URL=url) as child,
        ):
            short, long = [await _cost_a_turn(child, redis, last) for last in (_SHORT, _LONG)]
    for n, (what, template) in enumerate(
        [("CPU time", "{:.1f} ms"), ("Redis traffic", "{:.1f} kB")]
    ):
        results.add(
            Figure(f"{what} a turn up to turn {_SHORT}, instant model", template, short[n]),
            Figure(
                f"The same up to turn {_LONG:,}, as a multiple",
                TIMES,
                long[n] / short[n],
                limit=1.1,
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
            results.add(Figure(measure, SECONDS, added_s, limit=0.3))


async def _cost_a_turn(child: Child, redis: Redis, last: int) -> tuple[float, float]:
    """Milliseconds and kilobytes, over the turns that lead up to `last`."""

    async def used_by(turn: int) -> tuple[float, float]:
        await child.turns(turn)
        cpu_s, stats = child.cpu_s, await redis.info("stats")
        return cpu_s * 1e3, (stats["total_net_input_bytes"] + stats["total_net_output_bytes"]) / 1e3

    before, after = await used_by(last - _SAMPLE), await used_by(last)
    return (after[0] - before[0]) / _SAMPLE, (after[1] - before[1]) / _SAMPLE


def _copy_session(source: Path, target: Path, count: int) -> None:
    """Copy its info and its first event. Running so many real debates would take an hour."""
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
    env, lines = clean_env(home) | {"COLUMNS": "120", "TERM": "xterm"}, 0
    started_at = time.monotonic()
    with subprocess.Popen([BCREW, "sessions", "list"], stdout=writing, env=env, cwd=home):
        os.close(writing)
        with suppress(OSError):  # A terminal raises this when its other end closes.
            while chunk := os.read(reading, 2**16):
                lines += chunk.count(b"\n")
    os.close(reading)
    if lines <= sessions:
        raise CannotMeasure(f"{sessions:,} sessions were listed in {lines:,} lines")
    return time.monotonic() - started_at
