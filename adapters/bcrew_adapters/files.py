"""Bounded reads, and atomic writes: a reader finds either the old file or the whole new one."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from bcrew_engine.errors import BadInput


def read_start(path: Path, size: int) -> bytes:
    """Read at most `size` bytes, since a path may be a pipe that never ends."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise BadInput("input.unreadable", file=path, detail=error.strerror) from None


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace `path`. The file keeps its permissions, unless `private` limits it to its owner.

    A symbolic link is replaced, not followed. To write through one, pass `path.resolve()`.
    """
    with _temporary_file(path.parent, data, mode=0o600 if private else 0o666) as temporary:
        if not private and not path.is_symlink():
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
        temporary.replace(path)


def write_new(folder: Path, names: Iterable[str], data: bytes) -> Path:
    """Create a file under the first free name, even while another process does the same."""
    with _temporary_file(folder, data, mode=0o666) as temporary:
        for name in names:
            with suppress(FileExistsError):
                _link_if_free(temporary, folder / name)
                return folder / name
    raise FileExistsError(folder)


def _link_if_free(temporary: Path, path: Path) -> None:
    try:
        path.hardlink_to(temporary)
    except FileExistsError:
        raise
    except OSError:
        # FAT and some network drives have no hard links.
        path.touch(exist_ok=False)
        temporary.replace(path)


@contextmanager
def _temporary_file(folder: Path, data: bytes, *, mode: int) -> Iterator[Path]:
    path = folder / f".{uuid4().hex}.tmp"
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield path
    finally:
        path.unlink(missing_ok=True)
