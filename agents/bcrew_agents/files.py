"""An agent's file on disk: read within limits, and written whole or not at all."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from bcrew_agents.fields import MAX_ALIASES, MAX_DEPTH, TooTangled
from bcrew_agents.parsing import parse_agent
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import decode, printable
from bcrew_engine.types import Agent

MAX_FILE_KB = 256


def read_bytes(path: Path, file: str) -> bytes:
    """`file` is what an error calls it."""
    try:
        # Opening a pipe would wait for a writer, and a device has no end.
        if not stat.S_ISREG(path.stat().st_mode):
            raise BadInput("agents.not_a_file", file=file)
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_KB * 1024 + 1)
    except OSError as error:
        raise BadInput("input.unreadable", file=file, detail=error.strerror) from None
    if len(data) > MAX_FILE_KB * 1024:
        raise BadInput("agents.too_big", file=file, limit=MAX_FILE_KB)
    return data


def agent_in(data: bytes, agent_id: str, file: str) -> Agent:
    try:
        text = decode(data)
    except UnicodeDecodeError:
        raise BadInput("input.not_utf8", file=file) from None
    if "\0" in text:
        raise BadInput("input.not_utf8", file=file)
    if not printable(text).strip():
        raise BadInput("agents.empty", file=file)
    try:
        return parse_agent(agent_id, text)
    except TooTangled:
        raise BadInput("agents.tangled", file=file, depth=MAX_DEPTH, aliases=MAX_ALIASES) from None


def write_new(folder: Path, names: Iterable[str], data: bytes) -> Path:
    """Save under the first of `names` that nothing has, even if another process is saving too."""
    with _staged(folder, data) as staged:
        for name in names:
            with suppress(FileExistsError):
                _claim(staged, folder / name)
                return folder / name
    raise FileExistsError(folder)


def overwrite(path: Path, data: bytes) -> None:
    # Through a link, which may lead to someone's dotfiles.
    target = path.resolve()
    with _staged(target.parent, data) as staged:
        with suppress(FileNotFoundError):
            shutil.copymode(target, staged)
        staged.replace(target)


def _claim(staged: Path, path: Path) -> None:
    try:
        path.hardlink_to(staged)
    except FileExistsError:
        raise
    except OSError:
        # FAT and some network drives have no hard links.
        path.touch(exist_ok=False)
        staged.replace(path)


@contextmanager
def _staged(folder: Path, data: bytes) -> Iterator[Path]:
    staged = folder / f".{uuid4().hex}.tmp"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with staged.open("xb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            yield staged
        finally:
            staged.unlink(missing_ok=True)
    except OSError as error:
        raise Unavailable("agents.unwritable", folder=folder, detail=error.strerror) from None
