"""What the set-up and the baseline left in the worktree, and whether it is still that way."""

import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Self

from pydantic import Field

from bcrew_adapters.workspace.worktree import CACHES, Worktree
from bcrew_engine.builder.ports import Readiness
from bcrew_engine.text import printable
from bcrew_engine.types import Value


class Environment(Value):
    readiness: Readiness = "bare"
    made: tuple[str, ...] = ()
    rewritten: tuple[str, ...] = ()
    """Files of the repository that any run may change, since the baseline did."""
    seals: dict[str, str] = Field(default_factory=dict)
    """A digest of each folder of installed packages."""

    @classmethod
    def found_in(cls, worktree: Worktree, readiness: Readiness) -> Self:
        left = worktree.untracked("--directory")
        made = tuple(it for it in left if Path(it).name not in CACHES and printable(it) == it)
        folders = {path: worktree.root / path for path in made}
        return cls(
            readiness=readiness,
            made=made,
            rewritten=tuple(worktree.modified()) if readiness == "ready" else (),
            seals={path: _seal(it) for path, it in folders.items() if _holds_packages(it)},
        )

    def tampered(self, root: Path) -> list[str]:
        return [path for path, seal in self.seals.items() if _seal(root / path) != seal]

    def drop_bytecode(self, root: Path, since_ns: int) -> None:
        """An honest run compiles modules too, so that is undone and not held against it."""
        for file in (file for path in self.seals for file in _files(root / path)):
            if _is_cached(file) and file.lstat().st_ctime_ns >= since_ns:
                file.unlink()


def _holds_packages(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()


def _is_cached(file: Path) -> bool:
    return file.parent.name == "__pycache__"


def _seal(folder: Path) -> str:
    digest = sha256()
    for file in _files(folder):
        if not _is_cached(file):
            status = file.lstat()
            digest.update(bytes(file) + f" {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()


def _files(folder: Path) -> Iterator[Path]:
    """Without most hidden ones, in which runners keep their caches and locks."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name in (".bin", ".pnpm") or name[0] != ".")
        shown = (name for name in sorted(files) if name[0] != "." or name.endswith(".pth"))
        yield from (Path(parent, name) for name in shown)
