"""Runs the real `bcrew` as a child process. It is forked, to save the time of its imports."""

import asyncio
import multiprocessing
import os
import sys
from itertools import count
from unittest.mock import patch

from standins.debates import until

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["builder.preload"])
_serial = count()


def _main(arguments, env, cwd, streams):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for descriptor, file in enumerate(streams):
        os.dup2(os.open(file, os.O_RDWR), descriptor)
    sys.argv = ["bcrew", *arguments]
    # fsync is slow, and matters only for a power cut, not for `kill -9`.
    os.fsync = lambda descriptor: None
    from bcrew.cli import main

    main()


class Child:
    def __init__(self, arguments, cwd, folder, typed=""):
        """If `typed` is None, standard input stays open and silent."""
        number = next(_serial)
        self._streams = [folder / f"{number}.{name}" for name in ("in", "out", "err")]
        for file, text in zip(self._streams, (typed, "", ""), strict=True):
            os.mkfifo(file) if text is None else file.write_text(text)
        env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        self.process = _forks.Process(target=_main, args=(arguments, env, cwd, self._streams))
        # The fork server does not inherit `sys.path`, and silently skips what it cannot import.
        with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
            self.process.start()

    @property
    def out(self):
        return self._streams[1].read_text()

    @property
    def err(self):
        return self._streams[2].read_text()

    @property
    def code(self):
        return self.process.exitcode

    async def finished(self):
        while self.code is None:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        print(self.err)
        return self

    async def reaches(self, condition):
        await until(lambda: condition() or self.code is not None, 60)
        assert condition(), self.err
