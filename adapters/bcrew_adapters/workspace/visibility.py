"""Decides which files of a user's folder may be sent to a model.

Git judges what is ignored, but from an empty repository of our own. The folder's repository is only
asked where its lists of ignored files are, so nothing in its config can start a program.
"""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bcrew_adapters.workspace.git import Git
from bcrew_adapters.workspace.tools import MAX_BYTES
from bcrew_engine.builder.paths import normalize
from bcrew_engine.errors import Unavailable
from bcrew_engine.text import one_line

_ENV_FILE = re.compile(r"(?:^|[/.#])\.env|\.env(?:[/.~]|$)", re.IGNORECASE)


def may_send(root: Path, path: Path) -> bool:
    """Whether `path`, a file or a folder, is inside `root` and may be sent to a model.

    A relative path starts at `root`. The answer is no for what is missing or ignored, for `.env`
    files and `.git`, and for any path through a link. What a file holds is not looked at, so a PDF
    may pass. Raises `BcrewError` if git cannot be run.
    """
    try:
        real_root = root.resolve()
        inside = (
            path.relative_to(root) if path.is_absolute() and path.is_relative_to(root) else path
        )
        target = real_root / inside
        if target.resolve() != target or not target.is_relative_to(real_root):
            return False
        if not (target.is_file() or target.is_dir()) or is_off_limits(target):
            return False
    except (OSError, RuntimeError, ValueError):
        return False
    nested = (it for it in target.parents if it.is_relative_to(real_root) and _is_repository(it))
    with _empty_repository() as empty:
        tops = {_top(real_root), *nested} - {target}
        return all(_IgnoreRules(top, empty).kept([str(target)]) for top in tops)


def is_off_limits(path: Path) -> bool:
    """By its name, or that of a folder above it."""
    return not all(map(_is_allowed, path.parts[1:]))


def walk(folder: Path) -> Iterator[str]:
    """The absolute paths of the files that `may_send` allows, the shallowest first.

    Raises `OSError` if `folder` itself cannot be listed.
    """
    with _empty_repository() as empty:
        rules = [_IgnoreRules(_top(folder), empty)]
        with os.scandir(folder) as listing:
            level = list(listing)
        while level:
            entries = {it.path: it for it in level if _is_allowed(it.name) and not it.is_symlink()}
            paths = sorted(entries)
            for rule in rules:
                paths = rule.kept(paths)
            level = []
            for path in paths:
                if entries[path].is_file():
                    yield path
                elif entries[path].is_dir():
                    level += (children := _children(path))
                    if any(it.name == ".git" for it in children):
                        rules.append(_IgnoreRules(Path(path), empty))


def text_start(path: str, most_bytes: int = MAX_BYTES) -> bytes:
    """The first bytes of a UTF-8 file of up to 1 MB. Empty for any other, or if unreadable."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path would double the time)
            size = os.fstat(file.fileno()).st_size
            data = file.read(min(size, most_bytes)) if size <= MAX_BYTES else b""
        codecs.utf_8_decode(data, "strict", len(data) == size)
    except (OSError, UnicodeDecodeError):
        return b""
    return b"" if b"\0" in data or data.startswith(b"%PDF-") else data


class _IgnoreRules:
    """The `.gitignore` files under `top`, its repository's own lists, and the user's."""

    def __init__(self, top: Path, empty: Path) -> None:
        self._prefix = os.path.join(top, "")  # noqa: PTH118 (it keeps the last separator)
        self._empty = empty
        self._excludes = b""
        options = [f"--git-dir={empty}", f"--work-tree={top}"]
        if _is_repository(top):
            theirs = Git(top, (f"--git-dir={top / '.git'}",))
            if named := theirs.text("config", "--path", "core.excludesFile"):
                options += ["-c", f"core.excludesFile={named.strip()}"]
            if theirs.text("config", "--bool", "core.ignoreCase") == "true\n":
                options += ["-c", "core.ignoreCase=true"]
            file = top / (theirs.text("rev-parse", "--git-path", "info/exclude") or "").strip()
            self._excludes = file.read_bytes() if file.is_file() else b""
        self._git = Git(top, tuple(options))

    def kept(self, paths: Sequence[str]) -> list[str]:
        """Those of the absolute `paths` that these rules do not ignore."""
        start = len(self._prefix)
        # Without "./", git would read a name that begins with a colon as an instruction.
        asked = {f"./{it[start:]}": it for it in paths if it.startswith(self._prefix)}
        if not asked:
            return list(paths)
        (self._empty / "info" / "exclude").write_bytes(self._excludes)
        arguments = ("check-ignore", "--no-index", "--stdin", "-z")
        done = self._git.attempt(*arguments, stdin="\0".join(asked), env={"GIT_FLUSH": "0"})
        if done.returncode not in (0, 1):
            detail = one_line(done.stderr.decode(errors="replace"), 400)
            raise Unavailable("build.git_failed", command=arguments[0], detail=detail)
        ignored = {asked[it] for it in os.fsdecode(done.stdout).split("\0") if it}
        return [path for path in paths if path not in ignored]


@contextmanager
def _empty_repository() -> Iterator[Path]:
    with TemporaryDirectory(prefix="bcrew-") as name:
        Git(Path(name))("init", "--bare", "--quiet", "--template=")
        (Path(name) / "info").mkdir()
        yield Path(name)


def _top(folder: Path) -> Path:
    """Where the rules for `folder` begin: at its repository, or else the highest `.gitignore`."""
    upwards = (folder, *folder.parents)
    with_rules = [it for it in upwards if (it / ".gitignore").is_file()]
    return next(filter(_is_repository, upwards), with_rules[-1] if with_rules else folder)


def _is_repository(folder: Path) -> bool:
    return (folder / ".git").exists()


def _is_allowed(name: str) -> bool:
    # `normalize` refuses a path that starts with "~", which is harmless further along.
    return normalize(f"a/{name}") == f"a/{name}" and not _ENV_FILE.search(name)


def _children(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except OSError:
        return []
