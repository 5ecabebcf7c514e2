"""The row about many debates at once: `bcrew serve` on Slack and Redis, and AutoGen with half."""

import asyncio
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed import children
from benchmarks.speed.children import BCREW, UNLIMITED, Broken, Child, autogen
from benchmarks.speed.figures import SECONDS, Figure, Results, p95
from benchmarks.speed.model import HOSTED, serving
from benchmarks.speed.script import CREW, TOPIC
from benchmarks.speed.waits import PACE_WPM, READING_S
from standins.slack import SlackServer
from standins.slack_objects import Channel
from standins.stores import redis_server

_DEBATES, _RIVAL_DEBATES, _TURNS = 200, 100, 7
_PATIENCE_S = 240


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
        if "username" in event:
            self.speech_times[channel].append(time.monotonic())
        super()._announce(channel, event)


async def crowd(results: Results) -> None:
    ours, theirs = await _ours(), await _theirs()
    late = f"Lateness at p95: {_DEBATES} Slack debates, and {_RIVAL_DEBATES} of AutoGen's"
    results.add(
        Figure(late, SECONDS, ours.late_s, theirs.late_s, most=1),
        Figure("Their CPU time a turn", "{:.1f} ms", ours.cpu_ms, theirs.cpu_ms, most_ratio=0.6),
        Figure("Their memory", "{:.0f} MB", ours.memory_mb, theirs.memory_mb, most_ratio=1),
    )


@contextmanager
def redis_url() -> Iterator[str]:
    if not shutil.which("redis-server"):
        raise Broken("redis-server is not on the path")
    with TemporaryDirectory() as folder, redis_server(folder) as port:
        yield f"redis://127.0.0.1:{port}"


async def _ours() -> Load:
    with redis_url() as redis:
        async with serving(HOSTED) as model, _Slack() as slack:
            env = children.settings(model) | slack.env
            env |= {"REDIS_URL": redis, "BCREW_PACE": str(PACE_WPM), "BCREW_OPENING": "off"}
            env |= dict.fromkeys(("BCREW_WORKSPACE_TOKENS", "BCREW_DAILY_TOKENS"), UNLIMITED)
            async with children.running([BCREW, "serve"], env) as child:
                await slack.connected()
                return await _serve(slack, child)


async def _serve(slack: _Slack, child: Child) -> Load:
    """Each debate has its own channel and opener. They open over the time of two speeches."""
    idle_s, memory_mb = child.cpu_s, 0.0
    async with asyncio.timeout(_PATIENCE_S):
        await asyncio.gather(*(_open(slack, number) for number in range(_DEBATES)))
        while slack.speeches < _DEBATES * _TURNS:
            if child.process.returncode is not None:
                raise Broken(f"serve stopped early: {child.complaint}")
            memory_mb = max(memory_mb, child.memory_mb)
            await asyncio.sleep(0.2)
    late = (b - a - READING_S for times in slack.speech_times.values() for a, b in pairwise(times))
    return Load(p95(late), (child.cpu_s - idle_s) * 1_000 / slack.speeches, memory_mb)


async def _open(slack: _Slack, number: int) -> None:
    await asyncio.sleep(number * 2 * READING_S / _DEBATES)
    channel = f"C{number:05}"
    slack.workspace.channels[channel] = Channel(f"room-{number}", joined=True)
    await slack.brainstorm(
        TOPIC, agents=CREW[1:], turns=_TURNS, user=f"Person {number}", channel=channel
    )


async def _theirs() -> Load:
    """AutoGen has no pace, so all of a silence is late. Its start-up is left out, as ours is."""
    async with serving(HOSTED) as model, autogen(model, _TURNS + 1, _RIVAL_DEBATES) as child:
        await child.until(lambda: child.last)
        idle_s = child.cpu_s
        speeches = await child.turns(_RIVAL_DEBATES * _TURNS)
        cpu_ms, memory_mb = (child.cpu_s - idle_s) * 1_000 / len(speeches), child.memory_mb
    pairs = pairwise(sorted(speeches, key=lambda speech: speech.debate))
    late_s = p95(b.began_at - a.ended_at for a, b in pairs if a.debate == b.debate)
    return Load(late_s, cpu_ms, memory_mb)
