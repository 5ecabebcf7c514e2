"""Starts and stops the child process whose code is in `host`."""

import asyncio
import json
import os
import secrets
import sys
from asyncio.subprocess import PIPE, Process
from dataclasses import dataclass
from typing import Any

from bcrew_adapters.llm.local.machine import Machine
from bcrew_adapters.llm.local.template import SAMPLE_MESSAGES, ChatTemplate
from bcrew_engine.errors import ModelError
from bcrew_engine.text import one_line
from bcrew_engine.types import Fault

DIED = "llama.cpp stopped: too little memory, or a processor too old for it. Try another model."

# With more threads than this, the speed of the memory is the limit.
_MAX_THREADS = 8
_SECRET_PREFIXES = (
    *("OPENAI_", "ANTHROPIC_", "GEMINI_", "AWS_", "AZURE_", "GOOGLE_"),
    *("SLACK_", "DISCORD_", "REDIS_"),
)
_ENVIRONMENT_DEFAULTS = {
    # Threads that spin while they wait almost stall on a busy machine.
    "OMP_WAIT_POLICY": "PASSIVE",
    # On an idle machine, a short spin still avoids most of the sleeps between two layers.
    "GOMP_SPINCOUNT": "1000",
    "HF_HUB_VERBOSITY": "error",
    "PYTHONWARNINGS": "ignore",
}


@dataclass(frozen=True)
class RunningServer:
    name: str
    """The model that it loaded, which is never `auto`."""
    url: str
    key: str
    template: ChatTemplate
    process: Process

    @property
    def alive(self) -> bool:
        return self.process.returncode is None

    async def stop(self) -> None:
        await _stop(self.process)


async def start_server(name: str, machine: Machine, *, window_tokens: int) -> RunningServer:
    """Download the model if it is missing, and load it. This has no time limit."""
    key = secrets.token_urlsafe()
    options = {
        "name": name,
        "memory_bytes": machine.memory_bytes,
        "threads": min(machine.cores, _MAX_THREADS),
        "window_tokens": window_tokens,
        "key": key,
        "sample": SAMPLE_MESSAGES,
    }
    process = await _spawn()
    try:
        answer = await _exchange(process, options)
        if "error" in answer:
            detail = one_line(answer["error"], 400)
            raise ModelError(Fault(cause="cannot_load", model=f"local:{name}", detail=detail))
    except BaseException:
        await _stop(process)
        raise
    template = ChatTemplate(answer["sample"])
    return RunningServer(answer["name"], answer["url"], key, template, process)


async def _spawn() -> Process:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_SECRET_PREFIXES)}
    return await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",  # or a `gguf.py` in the user's folder would be imported
        "-m",
        "bcrew_adapters.llm.local.host",
        stdin=PIPE,
        stdout=PIPE,
        env=_ENVIRONMENT_DEFAULTS | inherited,
        # Only the parent should get Ctrl-C.
        start_new_session=True,
    )


async def _exchange(process: Process, options: dict[str, Any]) -> Any:
    assert process.stdin
    assert process.stdout
    process.stdin.write(json.dumps(options).encode() + b"\n")
    line = await process.stdout.readline()
    return json.loads(line) if line else {"error": DIED}


async def _stop(process: Process) -> None:
    assert process.stdin
    process.stdin.close()
    await process.wait()
