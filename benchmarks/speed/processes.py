"""Starting either side as a child process, and timing what it prints."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from bcrew_adapters.llm.catalog import PROVIDERS
from benchmarks.speed.model import Model
from benchmarks.speed.replies import CREW, TOPIC, Replies

BCREW = str(Path(sys.executable).with_name("bcrew"))
AUTOGEN = "0.7.5"
UNLIMITED = str(10**12)
_HERE = Path(__file__).parent
_UNIQUE_CHARS = 30
"""No two of the model's replies begin with the same so many."""


class CannotMeasure(Exception):
    """A part of the benchmark could not be run."""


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
    terminal: int | None
    """The descriptor to type into, if its standard input is a terminal."""
    speeches: list[Speech] = field(default_factory=list)
    """The finished speeches."""
    speaking: dict[int, Speech] = field(default_factory=dict)
    """The unfinished speech of each debate."""
    last: dict[str, float] = field(default_factory=dict)
    """When each type of line was last printed."""
    timeout_s: float | None = 180
    """The longest wait for one line."""

    async def until(self, enough: Callable[[], object]) -> None:
        assert self.process.stdout
        while not enough():
            line = await asyncio.wait_for(self.process.stdout.readline(), self.timeout_s)
            if not line:
                raise CannotMeasure(f"it stopped early: {self.error_output}")
            self._record(json.loads(line), time.monotonic())

    async def turns(self, count: int) -> list[Speech]:
        await self.until(lambda: len(self.speeches) >= count)
        return self.speeches[:count]

    async def next_word(self, after: float = 0) -> float:
        """Wait for a speech that begins later than `after`, and return when it began."""
        await self.until(lambda: self.speaking and self.speaking[0].began_at > after)
        return self.speaking[0].began_at

    async def prints(self, texts: Callable[[], Sequence[str]]) -> float:
        """Without `--json`: wait for the first of `texts`, and return when it began to appear."""
        assert self.process.stdout
        printed, arrivals = b"", list[float]()
        while True:
            chunk = await asyncio.wait_for(self.process.stdout.read(2**16), self.timeout_s)
            if not chunk:
                raise CannotMeasure(f"it stopped early: {self.error_output}")
            printed += chunk
            arrivals += [time.monotonic()] * len(chunk)
            for text in texts():
                if (start := printed.find(text[:_UNIQUE_CHARS].encode())) >= 0:
                    return arrivals[start]

    async def to_the_end(self) -> float:
        assert self.process.stdin
        self.process.stdin.close()
        await self.until(lambda: "ended" in self.last)
        return self.last["ended"]

    def type(self, line: str) -> float:
        assert self.terminal is not None
        os.write(self.terminal, f"{line}\n".encode())
        return time.monotonic()

    @property
    def cpu_s(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    @property
    def memory_mb(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    @property
    def error_output(self) -> str:
        return (self.home / "stderr").read_text()[-2_000:]

    def _record(self, event: dict[str, Any], at: float) -> None:
        kind, debate = event["type"], event.get("debate", 0)
        self.last[kind] = at
        if kind == "delta":
            self.speaking.setdefault(debate, Speech(at, debate=debate))
        elif kind == "turn":
            speech = self.speaking.pop(debate)
            speech.ended_at, speech.text = at, event["text"]
            self.speeches.append(speech)


Running = AbstractAsyncContextManager[Child]
Side = Callable[[Model, int], Running]
"""Starts `bcrew` or AutoGen on a debate with this number of turns."""


def bcrew(model: Model, turns: int, *, typing: bool = False, **env: str) -> Running:
    return running([BCREW, *_start(turns), "--json"], settings(model) | env, typing=typing)


def bcrew_as_text(model: Model, turns: int) -> Running:
    """For timing the answer, which `--json` prints only once it is whole."""
    return running([BCREW, *_start(turns)], settings(model), typing=True)


def bcrew_at_provider(model: Model, turns: int) -> Running:
    return running([*BCREW_AT_PROVIDER, *_start(turns), "--json"], settings(model))


def autogen(model: Model, turns: int, debates: int = 1, *, typing: bool = False) -> Running:
    script = [autogen_python(), "-P", str(_HERE / "run_autogen.py")]
    arguments = [TOPIC, "agents", str(turns), str(debates)]
    return running([*script, *arguments], settings(model), typing=typing)


BCREW_AT_PROVIDER = (sys.executable, "-P", str(_HERE / "run_bcrew.py"))


def settings(model: Model) -> dict[str, str]:
    hosted = [provider for provider in PROVIDERS.values() if provider.family]
    return {
        **{it.url_setting: model.url + "/v1" * (it.api == "chat") for it in hosted},
        **{it.key_setting: "loopback" for it in hosted},
        "BCREW_MODEL": f"openai:{PROVIDERS['openai'].model}",
        "BCREW_DEBATE_TOKENS": UNLIMITED,
    }


@asynccontextmanager
async def running(
    command: Sequence[str],
    env: Mapping[str, str],
    *,
    crew: Sequence[str] = CREW,
    typing: bool = False,
) -> AsyncIterator[Child]:
    """Run `command` in a new home folder that has the agent files of `crew`.

    With `typing`, its input is a terminal. `bcrew` acts on a piped line sooner than on a typed one.
    """
    with TemporaryDirectory() as folder, ExitStack() as stack:
        home, replies, pipe = Path(folder), Replies(), subprocess.PIPE
        terminal, stdin = os.openpty() if typing else (None, pipe)
        if terminal is not None:
            stack.callback(os.close, terminal)
            stack.callback(os.close, stdin)
        (home / "agents").mkdir()
        for name in crew:
            (home / "agents" / f"{name}.md").write_text(replies.persona(name))
        with (home / "stderr").open("w") as log:
            started_at = time.monotonic()
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=stdin,
                stdout=pipe,
                stderr=log,
                cwd=home,
                env={**clean_env(home), **env},
            )
        try:
            yield Child(process, home, started_at, terminal)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


def clean_env(home: Path) -> dict[str, str]:
    """Without the user's keys, proxies and settings. Bytecode is cached, as after an install."""
    return {
        "PATH": os.environ.get("PATH", ""),
        "HOME": str(Path.home()),
        "BCREW_HOME": str(home),
        "BCREW_LINKS": "false",
        "PYTHONPYCACHEPREFIX": str(_cache_folder() / "bytecode"),
    }


@cache
def autogen_python() -> str:
    folder = _cache_folder() / f"autogen-{AUTOGEN}"
    if not shutil.which("uv"):
        raise CannotMeasure("AutoGen is installed with uv, which is not on the path")
    packages = f"autogen-agentchat=={AUTOGEN}", f"autogen-ext[openai]=={AUTOGEN}"
    for step in (
        ["venv", "--allow-existing", "--python", sys.executable, folder],
        ["pip", "install", "--python", folder, *packages],
    ):
        if subprocess.run(["uv", "--quiet", *map(str, step)], check=False).returncode:
            raise CannotMeasure(f"AutoGen could not be installed in {folder}")
    return str(folder / "bin" / "python")


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bcrew-benchmarks"


def _start(turns: int) -> list[str]:
    options = ["--mode", "decide", "--agents", ",".join(CREW[1:]), "--turns", str(turns)]
    return ["start", TOPIC, *options]
