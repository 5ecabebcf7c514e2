"""Notices what an implementer command changed besides its work, and undoes what is ours to undo.

The command has all its user's rights, so nothing here prevents a write. Each function compares how
things were before it ran with how they are afterwards.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from pydantic import TypeAdapter

from bcrew_adapters.files import write_atomically
from bcrew_adapters.workspace.git import Git, Worktree
from bcrew_adapters.workspace.output import private_files
from bcrew_adapters.workspace.repository import Repository, remove_folder
from bcrew_engine.errors import Unavailable
from bcrew_engine.text import one_line

_GIT_FILES = ("config", "hooks", "info/attributes", "info/exclude", "info/grafts")
_WORKTREE_GIT_FILES = ("HEAD", "commondir", "gitdir", "config.worktree")
# Editors and agents set these as a matter of course, and no gate depends on them.
_HARMLESS_SETTINGS = ("branch.", "user.", "safe.")

Copies = dict[Path, tuple[int, bytes]]
"""The mode and the content of each file. A link's content is its target."""
Stamps = dict[Path, tuple[int, ...]]
Key = TypeVar("Key", str, Path)


@dataclass(frozen=True)
class SavedState:
    """Copies of the files that the gates rely on: the build's own, and git's."""

    repository: Repository
    roots: tuple[Path, ...]
    copies: Copies
    settings: list[str]

    @classmethod
    def of(cls, repository: Repository, worktree: Worktree) -> Self:
        """Also leaves a copy on disk for `recover`, until `discard` is called."""
        work = repository.work
        roots = (
            *(repository.layout.folder, work.environment, work.excludes, work.implementer),
            *(worktree.git_folder / name for name in _WORKTREE_GIT_FILES),
            *_git_files(repository),
        )
        copies = _copies(repository, roots)
        stored = {str(path): (mode, data.hex()) for path, (mode, data) in copies.items()}
        write_atomically(work.saved_state, _stored_form().dump_json(stored), private=True)
        return cls(repository, roots, copies, _own_settings(repository))

    def put_back(self) -> list[Path]:
        """Returns the files that had changed."""
        now, config = _copies(self.repository, self.roots), self.repository.common_folder / "config"
        changed = differing(self.copies, now)
        if config in changed and _own_settings(self.repository) == self.settings:
            changed.remove(config)
        _put_back(changed, self.copies, now)
        return changed

    def discard(self) -> None:
        self.repository.work.saved_state.unlink(missing_ok=True)


def recover(repository: Repository) -> None:
    """Call this before loading a build, in case `bcrew` was killed while the command ran.

    The build's state is put back and its worktree is removed. Days may have passed, so the
    knowledge stays as it is, and a change to git's files is only reported.
    """
    layout, work = repository.layout, repository.work
    if not work.saved_state.exists():
        return
    try:
        stored = _stored_form().validate_json(work.saved_state.read_bytes())
        copies = {Path(name): (mode, bytes.fromhex(data)) for name, (mode, data) in stored.items()}
    except ValueError as error:
        detail = one_line(str(error), 160)
        raise Unavailable("build.damaged", file=work.saved_state, detail=detail) from None
    ours, gits = (layout.folder, work.implementer), _git_files(repository)
    now = _copies(repository, (*ours, *gits))
    changed = [path for path in differing(copies, now) if path != layout.knowledge]
    _put_back(_within(ours, changed), copies, now)
    repository.remove_worktree(keep_trees=True)
    if reported := _within(gits, changed):
        raise Unavailable("build.git_changed", names=", ".join(map(str, reported)))


def checkout_marks(repository: Repository) -> dict[str, object]:
    """What changes when someone edits, stages or commits in the user's checkout, by its name.

    An untracked file counts only by being there, because our own output may be going to one.
    """
    git, root = repository.git, repository.layout.checkout
    untracked = ("--others", "--exclude-standard", "--directory", "--no-empty-directory")
    staged = (line.partition("\t") for line in git.names("ls-files", "--stage"))
    marks: dict[str, object] = dict.fromkeys(git.names("ls-files", *untracked), "untracked")
    marks |= {name: (entry, _written(root / name)) for entry, _, name in staged}
    marks |= {str(file.relative_to(root)): _written(file) for file in private_files(git)}
    marks = {name: it for name, it in marks.items() if not name.startswith(".bcrew/")}
    marks["HEAD"] = git.text("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    for setting in git.names("config", "--list"):
        key = setting.partition("\n")[0]
        if not key.startswith(_HARMLESS_SETTINGS):
            name = f"git config {key}"
            marks[name] = (marks.get(name), setting)
    return marks


def differing(before: Mapping[Key, object], now: Mapping[Key, object]) -> list[Key]:
    """The keys that were added, removed or given another value, in order."""
    return sorted(key for key in before.keys() | now.keys() if before.get(key) != now.get(key))


def stamps(roots: Iterable[Path]) -> Stamps:
    """They include each file's change time, which unlike its modification time cannot be set."""
    found: Stamps = {}
    for path, it in _walk(roots):
        is_folder = stat.S_ISDIR(it.st_mode)
        found[path] = (it.st_mode,) if is_folder else (it.st_mode, it.st_size, it.st_ctime_ns)
    return found


def undo_additions(roots: Iterable[Path], before: Stamps) -> bool:
    """Deletes new files and changed bytecode. Returns False if anything else has changed."""
    now = stamps(roots)
    changed = differing(before, now)
    if any(path in before and "__pycache__" not in path.parts[-2:] for path in changed):
        return False
    for path in sorted(now.keys() & changed, reverse=True):
        remove(path)
    return True


def remove(path: Path) -> None:
    """Removes a file, a folder or a link, and never what a link leads to."""
    if path.is_dir() and not path.is_symlink():
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)


def _stored_form() -> TypeAdapter[dict[str, tuple[int, str]]]:
    return TypeAdapter(dict[str, tuple[int, str]])


def _git_files(repository: Repository) -> list[Path]:
    return [repository.common_folder / name for name in _GIT_FILES]


def _own_settings(repository: Repository) -> list[str]:
    """A remote is left to `checkout_marks`, as the user may have added it."""
    file = repository.common_folder / "config"
    listed = Git(Path("/")).text("config", "--file", str(file), "--list", "-z") or ""
    return [it for it in listed.split("\0") if not it.startswith((*_HARMLESS_SETTINGS, "remote."))]


def _walk(roots: Iterable[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    """Follows no link."""
    for path in roots:
        with suppress(OSError):
            yield path, (status := path.lstat())
            if stat.S_ISDIR(status.st_mode):
                yield from _walk(path.iterdir())


def _written(file: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = file.lstat()
        return () if file.is_dir() else (status.st_mode, status.st_size, status.st_mtime_ns)
    return None


def _copies(repository: Repository, roots: Iterable[Path]) -> Copies:
    layout, copies = repository.layout, Copies()
    for path, status in _walk(roots):
        passing = path in (layout.lock, layout.stop_request) or path.suffix in (".tmp", ".bak")
        if not passing and not stat.S_ISDIR(status.st_mode):
            copies[path] = status.st_mode, _content(path, status.st_mode)
    return copies


def _content(path: Path, mode: int) -> bytes:
    with suppress(OSError):
        if stat.S_ISLNK(mode):
            return bytes(path.readlink())
        return path.read_bytes() if stat.S_ISREG(mode) else b""
    return b""


def _within(roots: Iterable[Path], paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if any(map(path.is_relative_to, roots))]


def _put_back(changed: Iterable[Path], before: Copies, now: Copies) -> None:
    """Keeps each changed file beside the old one, in case the change was the user's own."""
    for path in changed:
        if path in now:
            backup = path.with_name(f"{path.name}.undone.bak")
            remove(backup)
            path.rename(backup)
        if path in before:
            mode, data = before[path]
            remove(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(mode):
                path.symlink_to(os.fsdecode(data))
            else:
                write_atomically(path, data)
                path.chmod(stat.S_IMODE(mode))
