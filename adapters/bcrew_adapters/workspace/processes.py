"""A command with a time limit, of which nothing outlives the call, or this process."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

_KEPT_BYTES = 200_000
# Its input is a pipe that only we hold. When that closes, even by `kill -9`, the group is ended.
_WATCHDOG = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-'


async def execute(
    arguments: Sequence[str], folder: Path, env: Mapping[str, str], timeout_s: float
) -> tuple[int | None, str]:
    """The exit code, or None if time ran out, and the end of the output."""
    loop, output = asyncio.get_running_loop(), bytearray()
    # Bare pipes: with its own, asyncio would wait for every process that inherited one.
    (lifeline, held), (source, sink) = os.pipe(), os.pipe()
    os.set_blocking(source, False)

    def collect() -> None:
        with suppress(BlockingIOError):
            output.extend(os.read(source, 2**20))
        del output[:-_KEPT_BYTES]

    with ExitStack() as closing:
        for descriptor in (lifeline, held, source, sink):
            closing.callback(os.close, descriptor)
        loop.add_reader(source, collect)
        closing.callback(loop.remove_reader, source)
        child = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG, "sh", *arguments),
            cwd=folder,
            env=env,
            stdin=lifeline,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
        code = await _outcome(child, timeout_s)
        collect()
    return code, output.decode(errors="replace")


async def _outcome(child: asyncio.subprocess.Process, timeout_s: float) -> int | None:
    try:
        async with asyncio.timeout(timeout_s):
            return await child.wait()
    except TimeoutError:
        return None
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        await child.wait()
