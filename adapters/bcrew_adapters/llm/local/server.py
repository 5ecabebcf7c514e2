"""Our end of the child process in `host`: starting it, asking it and stopping it."""

import asyncio
import json
import os
import secrets
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

import aiohttp

from bcrew_engine.errors import ModelError
from bcrew_engine.text import one_line
from bcrew_engine.types import Cause, Fault

_SECRET_SETTINGS = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "SLACK_", "DISCORD_", "REDIS_")
_CHILD_DEFAULTS = {
    # Spinning threads all but stall on a machine that has other work.
    "OMP_WAIT_POLICY": "PASSIVE",
    # But a brief spin spares most sleeps between two layers, on a machine that has none.
    "GOMP_SPINCOUNT": "1000",
    "HF_HUB_VERBOSITY": "error",
    "PYTHONWARNINGS": "ignore",
}
_DIED = "llama.cpp stopped: too little memory, or a processor too old for it. Try another model."


class Server:
    def __init__(self, name: str, child: Process, url: str, key: str, timeout_s: float) -> None:
        self._name = name
        self._child = child
        self._timeout_s = timeout_s
        self._answers = True
        self._http = aiohttp.ClientSession(
            url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=aiohttp.ClientTimeout(sock_read=timeout_s),
            # The server drops idle connections, and a call may not be retried.
            connector=aiohttp.TCPConnector(force_close=True),
        )

    @classmethod
    async def start(cls, name: str, *, window_tokens: int, threads: int, timeout_s: float) -> Self:
        key = secrets.token_urlsafe()
        orders = {"name": name, "key": key, "window_tokens": window_tokens, "threads": threads}
        orders |= {"memory_bytes": 0, "sample": [{"role": "user", "content": "Hi"}]}
        child = await _spawn()
        try:
            answer = await _instruct(child, orders)
            if "error" in answer:
                raise _error(name, "cannot_load", answer["error"])
        except BaseException:
            await _stop(child)
            raise
        return cls(name, child, answer["url"], key, timeout_s)

    @property
    def running(self) -> bool:
        # A broken connection tells of a death sooner than the exit status does.
        return self._answers and self._child.returncode is None

    async def ask(self, path: str, body: dict[str, Any]) -> Any:
        async with self._post(path, body) as response:
            return await response.json()

    async def complete(self, body: dict[str, Any]) -> AsyncGenerator[dict[str, Any]]:
        """Yield a completion's events. Closing this frees the server for the next call."""
        # Progress reports keep a long prompt on a slow machine from passing for silence.
        body = body | {"stream": True, "return_progress": True, "timings_per_token": True}
        async with self._post("/completion", body) as response:
            async for line in response.content:
                if line.startswith(b"data:"):
                    event = json.loads(line.removeprefix(b"data:"))
                    self._check(event)
                    yield event
                    if event["stop"]:
                        return
        raise self._lost()

    async def aclose(self) -> None:
        try:
            await _stop(self._child)
        finally:
            await self._http.close()

    @asynccontextmanager
    async def _post(self, path: str, body: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._http.post(path, json=body) as response:
                if not response.ok:
                    self._check(await response.json())
                yield response
        except TimeoutError as error:
            fault = Fault(cause="timeout", model=f"local:{self._name}", waited_s=self._timeout_s)
            raise ModelError(fault) from error
        except aiohttp.ClientError as error:
            raise self._lost() from error

    def _lost(self) -> ModelError:
        self._answers = False
        return _error(self._name, "unreachable", _DIED)

    def _check(self, reply: dict[str, Any]) -> None:
        if error := reply.get("error"):
            overflow = error.get("type") == "exceed_context_size_error"
            raise _error(self._name, "overflow" if overflow else "refused", error["message"])


def _error(name: str, cause: Cause, detail: str) -> ModelError:
    return ModelError(Fault(cause=cause, model=f"local:{name}", detail=one_line(detail, 400)))


async def _spawn() -> Process:
    ours = {k: v for k, v in os.environ.items() if not k.startswith(_SECRET_SETTINGS)}
    return await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",  # or a `gguf.py` in the user's folder would be imported
        "-m",
        "bcrew_adapters.llm.local.host",
        stdin=PIPE,
        stdout=PIPE,
        env=_CHILD_DEFAULTS | ours,
        # Ctrl-C is for the parent to handle.
        start_new_session=True,
    )


async def _instruct(child: Process, orders: dict[str, Any]) -> Any:
    assert child.stdin
    assert child.stdout
    child.stdin.write(json.dumps(orders).encode() + b"\n")
    line = await child.stdout.readline()
    return json.loads(line) if line else {"error": _DIED}


async def _stop(child: Process) -> None:
    assert child.stdin
    child.stdin.close()
    await child.wait()
