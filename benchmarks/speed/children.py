"""Starting either side as a child process, and timing what it prints."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from bcrew_adapters.llm.catalog import PROVIDERS
from benchmarks.speed.model import Model
from benchmarks.speed.script import CREW, TOPIC, Script

BCREW = str(Path(sys.executable).with_name("bcrew"))
AUTOGEN = "0.7.5"
UNLIMITED = str(10**12)
_HERE = Path(__file__).parent


class Broken(Exception):
    """A row could not be measured."""


@dataclass
class Speech:
    began_at: float
    ended_at: float = 0
    text: str = ""
    debate: int = 0


@dataclass
class Child:
    process: asyncio.subprocess.Process
    home: Path
    started_at: float
    speeches: list[Speech] = field(default_factory=list)
    """Those that are over."""
    speaking: dict[int, Speech] = field(default_factory=dict)
    """By debate."""
    summary: str = ""
    last: dict[str, float] = field(default_factory=dict)
    """When each type of line was last printed."""
    timeout_s: float | None = 180
    """The longest wait for one line."""

    async def until(self, enough: Callable[[], object]) -> None:
        assert self.process.stdout
        while not enough():
            line = await asyncio.wait_for(self.process.stdout.readline(), self.timeout_s)
            if not line:
                raise Broken(f"it stopped early: {self.complaint}")
            self._note(json.loads(line), time.monotonic())

    async def turns(self, count: int) -> list[Speech]:
        await self.until(lambda: len(self.speeches) >= count)
        return self.speeches[:count]

    async def next_word(self, after: float = 0) -> float:
        """When the first speech that begins `after` that moment does."""
        await self.until(lambda: self.speaking and self.speaking[0].began_at > after)
        return self.speaking[0].began_at

    async def to_the_end(self) -> float:
        assert self.process.stdin
        self.process.stdin.close()
        await self.until(lambda: "ended" in self.last)
        return self.last["ended"]

    def type(self, line: str) -> float:
        assert self.process.stdin
        self.process.stdin.write(f"{line}\n".encode())
        return time.monotonic()

    @property
    def cpu_s(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    @property
    def memory_mb(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    @property
    def complaint(self) -> str:
        return (self.home / "stderr").read_text()[-2_000:]

    def _note(self, event: dict[str, Any], at: float) -> None:
        kind, debate = event["type"], event.get("debate", 0)
        self.last[kind] = at
        if kind == "delta":
            self.speaking.setdefault(debate, Speech(at, debate=debate))
        elif kind == "turn":
            speech = self.speaking.pop(debate)
            speech.ended_at, speech.text = at, event["text"]
            self.speeches.append(speech)
        elif kind == "ended":
            self.summary = event["summary"]


Running = AbstractAsyncContextManager[Child]
Side = Callable[[Model, int], Running]
"""Holds a debate of so many turns."""


def bcrew(model: Model, turns: int, **env: str) -> Running:
    return running([BCREW, *_start(turns)], settings(model) | env)


def bcrew_at_provider(model: Model, turns: int) -> Running:
    return running([*OFFICIAL, *_start(turns)], settings(model))


def autogen(model: Model, turns: int, debates: int = 1) -> Running:
    script = [autogen_python(), "-P", str(_HERE / "rival.py")]
    return running([*script, TOPIC, "agents", str(turns), str(debates)], settings(model))


OFFICIAL = (sys.executable, "-P", str(_HERE / "official.py"))


def settings(model: Model) -> dict[str, str]:
    hosted = [provider for provider in PROVIDERS.values() if provider.key_setting]
    return {
        **{it.url_setting: model.url + "/v1" * (it.api == "chat") for it in hosted},
        **{it.key_setting: "loopback" for it in hosted},
        "BCREW_MODEL": f"openai:{PROVIDERS['openai'].model}",
        "BCREW_DEBATE_TOKENS": UNLIMITED,
    }


@asynccontextmanager
async def running(
    command: Sequence[str], env: Mapping[str, str], *, crew: Sequence[str] = CREW
) -> AsyncIterator[Child]:
    """In a new home that has the files of `crew`."""
    with TemporaryDirectory() as folder:
        home, script, pipe = Path(folder), Script(), subprocess.PIPE
        (home / "agents").mkdir()
        for name in crew:
            (home / "agents" / f"{name}.md").write_text(script.persona(name))
        with (home / "stderr").open("w") as log:
            started_at = time.monotonic()
            process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, stderr=log, cwd=home, env={**bare(home), **env}
            )
        try:
            yield Child(process, home, started_at)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


def bare(home: Path) -> dict[str, str]:
    """None of the user's keys, proxies or settings; and compiled modules, as an install has."""
    return {
        "PATH": os.environ.get("PATH", ""),
        "HOME": str(Path.home()),
        "BCREW_HOME": str(home),
        "PYTHONPYCACHEPREFIX": str(_cache_folder() / "bytecode"),
    }


@cache
def autogen_python() -> str:
    folder = _cache_folder() / f"autogen-{AUTOGEN}"
    if not shutil.which("uv"):
        raise Broken("AutoGen is installed with uv, which is not on the path")
    packages = f"autogen-agentchat=={AUTOGEN}", f"autogen-ext[openai]=={AUTOGEN}"
    for step in (
        ["venv", "--allow-existing", "--python", sys.executable, folder],
        ["pip", "install", "--python", folder, *packages],
    ):
        if subprocess.run(["uv", "--quiet", *map(str, step)], check=False).returncode:
            raise Broken(f"AutoGen could not be installed in {folder}")
    return str(folder / "bin" / "python")


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bcrew-benchmarks"


def _start(turns: int) -> list[str]:
    return ["start", TOPIC, "--agents", ",".join(CREW[1:]), "--turns", str(turns), "--json"]
