"""The `bcrew` command in the test's own process, which is much quicker than a child process."""

import asyncio
import io
import logging
import os
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from contextvars import copy_context
from tempfile import TemporaryFile
from typing import NamedTuple

import pytest

from bcrew.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


def bcrew(*arguments, typed="", **env):
    """`typed` is piped to standard input."""
    out, err = io.StringIO(), io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        _standard_input(typed),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        patch.setattr(sys, "argv", ["bcrew", *arguments])
        patch.setattr(logging.root, "handlers", [])
        # Slack's SDK would send even loopback traffic through a proxy.
        for name in [name for name in os.environ if "proxy" in name.lower()]:
            patch.delenv(name)
        # A test that names no model must not download the local one.
        for name, value in ({"HF_HUB_OFFLINE": "1"} | env).items():
            patch.setenv(name, value)
        with pytest.raises(SystemExit) as stop:
            copy_context().run(main)
    return Result(stop.value.code, out.getvalue(), err.getvalue())


async def bcrew_in_thread(*arguments, **options):
    """Leaves the test's event loop free to run its stand-in servers."""
    return await asyncio.to_thread(bcrew, *arguments, **options)


@contextmanager
def _standard_input(text):
    original = os.dup(0)
    with TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        os.dup2(file.fileno(), 0)
        try:
            yield
        finally:
            os.dup2(original, 0)
            os.close(original)
