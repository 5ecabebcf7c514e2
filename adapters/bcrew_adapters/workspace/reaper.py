"""A program that runs a shell command, and then kills every process that the command started.

Coding agents start their tools in process groups of their own, so killing one group is not enough.
Its arguments are the command and the file to give it as input. Its own input is a pipe that only
`bcrew` keeps open: when that closes, even because of `kill -9`, the command is killed too.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.02


def main(command: str, input_file: str) -> int:
    if sys.platform == "linux":
        # A process whose parent has exited then becomes our child, and can still be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # A script may signal its whole group as it exits.
        signal.signal(number, lambda *_: None)
    with Path(input_file).open("rb") as stdin:
        child = subprocess.Popen(["/bin/sh", "-c", command], stdin=stdin)
    while (code := child.poll()) is None and not select.select([0], [], [], _POLL_S)[0]:
        pass
    _kill_descendants()
    if code is None:
        os.killpg(0, signal.SIGKILL)
        return 1
    return code if code >= 0 else 128 - code


def _kill_descendants() -> None:
    """Repeats, since a process may start another before it dies."""
    while killed := list(filter(_kill, psutil.Process().children(recursive=True))):
        psutil.wait_procs(killed, timeout=_POLL_S)


def _kill(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        process.kill()
        return True
    return False


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
