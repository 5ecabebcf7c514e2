"""Starts `bcrew` by forking a process that has already imported it.

Importing the SDKs takes seconds, and the tests start `bcrew` well over a hundred times. A forked
child is still a real process that runs the real entry point, with its own arguments, environment,
pipes, signals and exit code. Run as a script, this file is the server; it ends with its client.
"""

import asyncio
import atexit
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

PACKAGES = ("bcrew", "bcrew_adapters", "bcrew_agents", "bcrew_engine")
# The local model's libraries read their settings from the environment when they are imported.
NOT_PRELOADED = ("bcrew_adapters.llm.local", "__main__")


def _startup_variables(env):
    """Python and the SDKs read these only at start-up, so a forked child would ignore them."""
    return {
        name: value
        for name, value in env.items()
        if name.startswith(("PYTHON", "LANG", "LC_", "LD_", "SSL_", "TZ")) or name.endswith("_LOG")
    }


_SERVER_ENV = _startup_variables(os.environ)


def can_fork(env):
    return sys.platform == "linux" and _startup_variables(env) == _SERVER_ENV


class ForkedChild:
    """Has the parts of `asyncio.subprocess.Process` that the tests use."""

    def __init__(self, pid, stdin, stdout, stderr, status, status_writer):
        self.pid, self.stdin, self.stdout, self.stderr = pid, stdin, stdout, stderr
        self.returncode = None
        self._exit = asyncio.create_task(self._read_exit_code(status, status_writer))

    async def wait(self):
        await asyncio.shield(self._exit)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    async def _read_exit_code(self, status, status_writer):
        self.returncode = int(await status.readline())
        status_writer.close()
        self.stdin.close()


async def fork_bcrew(arguments, env, *, limit):
    """`limit` is the length of the longest line that can be read from the child."""
    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (os.pipe() for _ in range(3))
    ours, theirs = socket.socketpair()
    descriptors = [stdin, stdout, stderr, theirs.detach()]
    socket.send_fds(_server(), [b"!"], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
    status, writer = await asyncio.open_connection(sock=ours)
    writer.write(json.dumps([arguments, env, Path.cwd()], default=str).encode() + b"\n")
    pid = await status.readline()
    assert pid, f"The fork server has ended. Run `python -P {__file__} 0` to see why."
    pipes = (
        await _writer(to_stdin),
        await _reader(from_stdout, limit),
        await _reader(from_stderr, limit),
    )
    return ForkedChild(int(pid), *pipes, status, writer)


async def _reader(descriptor, limit):
    reader = asyncio.StreamReader(limit)
    protocol, pipe = asyncio.StreamReaderProtocol(reader), os.fdopen(descriptor, "rb")
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    return reader


async def _writer(descriptor):
    loop, protocol = asyncio.get_running_loop(), asyncio.StreamReaderProtocol(None)
    transport, _ = await loop.connect_write_pipe(lambda: protocol, os.fdopen(descriptor, "wb"))
    return asyncio.StreamWriter(transport, protocol, None, loop)


@cache
def _server():
    ours, theirs = socket.socketpair()
    # Without -P, this folder's `discord.py` and `bcrew.py` would hide the real packages.
    command = [sys.executable, "-P", __file__, str(theirs.fileno())]
    # Python sets up its standard streams now, so they must be pipes, as they are in each child.
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with theirs:
        server = subprocess.Popen(command, env=_SERVER_ENV, pass_fds=[theirs.fileno()], **pipes)
    atexit.register(server.communicate)
    atexit.register(ours.close)
    return ours


def _preload(name):
    if not name.endswith(NOT_PRELOADED):
        path = getattr(importlib.import_module(name), "__path__", [])
        for module in pkgutil.iter_modules(path, f"{name}."):
            _preload(module.name)


def _serve(requests):
    """Fork for each request. This returns only in a child, which is then ready to run."""
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            return _start_child(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    with suppress(ChildProcessError):  # Collect the children that have ended.
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    os._exit(0)


def _start_child(stdin, stdout, stderr, status_descriptor):
    """Fork once more. The parent stays behind to report the child's id and its exit code."""
    with socket.socket(fileno=status_descriptor) as status, status.makefile() as lines:
        arguments, env, folder = json.loads(lines.readline())
        pid = os.fork()
        for number, descriptor in enumerate((stdin, stdout, stderr)):
            if not pid:
                os.dup2(descriptor, number)
            os.close(descriptor)
        if pid:
            status.sendall(b"%d\n" % pid)
            status.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["bcrew", *arguments]


if __name__ == "__main__":
    for package in PACKAGES:
        _preload(package)
    importlib.import_module("openai.resources")  # The SDK imports this on its first call.
    os.fsync = lambda descriptor: None  # It is slow, and matters only for a power cut.
    gc.freeze()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    sys.exit(importlib.import_module("bcrew.cli").main())
