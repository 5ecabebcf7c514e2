"""The file tools of a role. They reach what git would commit, except `.env` files or links."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from bcrew_adapters.workspace.git import Worktree
from bcrew_engine.builder.paths import EVERYTHING, covers, is_private, normalize
from bcrew_engine.builder.ports import Hit, ToolRefused
from bcrew_engine.text import printable

MAX_BYTES = 2**20
# These decide which files are hidden from a model, and which of the user's filters git runs.
_GIT_CONTROL_FILES = (".gitignore", ".gitattributes", ".gitmodules")


class ConfinedFiles(ABC):
    """Lists and reads the files under `root` that `_visible` names, and no other."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @abstractmethod
    def _visible(self) -> Collection[str]: ...

    def paths(self, folder: str) -> list[str]:
        within = [_plain(folder)]
        return sorted(path for path in self._visible() if covers(within, path))

    def read(self, path: str) -> str:
        with _refusing():
            file = self._existing(path)
            if file.stat().st_size > MAX_BYTES:
                raise ToolRefused("the file is over 1 MB")
            data = file.read_bytes()
            if b"\0" in data:
                raise ToolRefused("the file is not text")
            return data.decode()

    def _confined(self, path: str) -> Path:
        file = self.root / _plain(path)
        if file.resolve() != file or file.is_symlink():
            raise ToolRefused("the path goes through a symbolic link")
        return file

    def _existing(self, path: str) -> Path:
        file = self._confined(path)
        if _plain(path) not in self._visible() or not file.is_file():
            raise ToolRefused("there is no such file that you may see")
        return file


class WorktreeTools(ConfinedFiles):
    def __init__(self, worktree: Worktree) -> None:
        super().__init__(worktree.root)
        self.worktree = worktree

    def paths(self, folder: str) -> list[str]:
        found, root = super().paths(folder), self.root
        return [it for it in found if (root / it).is_file() and not (root / it).is_symlink()]

    def search(self, text: str, folder: str) -> list[Hit]:
        check_query(text)
        visible = set(self.paths(folder))
        found = self.worktree.git.text("grep", "-FIinz", "--no-column", "--untracked", "-e", text)
        hits = (line.split("\0", 2) for line in (found or "").split("\n"))
        return [Hit(it[0], int(it[1]), it[2]) for it in hits if it[0] in visible and len(it) == 3]

    def write(self, path: str, text: str) -> None:
        if len(text.encode()) > MAX_BYTES or "\0" in text:
            raise ToolRefused("only text of up to 1 MB can be written")
        with _refusing():
            file = self._writable(path)
            file.parent.mkdir(parents=True, exist_ok=True)
            mode = file.stat().st_mode if file.is_file() else None
            # Replace the file, because writing to a hard link would change its other names too.
            file.unlink(missing_ok=True)
            file.write_bytes(text.encode())
            if mode:
                file.chmod(mode)

    def delete(self, path: str) -> None:
        with _refusing():
            self._existing(path)
            self._writable(path).unlink()

    def _visible(self) -> set[str]:
        git = self.worktree.git
        paths = set(git.names("ls-files", "--cached", "--others", "--exclude-standard"))
        paths -= set(git.names("ls-files", "--cached", "--ignored", "--exclude-standard"))
        return {path for path in paths if normalize(path) == path and not is_private(path)}

    def _writable(self, path: str) -> Path:
        file, plain, git = self._confined(path), _plain(path), self.worktree.git
        if plain == EVERYTHING or file.name.casefold() in _GIT_CONTROL_FILES:
            raise ToolRefused("that path may not be changed")
        folders = {str(folder) for folder in PurePosixPath(plain).parents}
        if folders & set(git.names("ls-files", "--cached")):
            raise ToolRefused("the path is inside a submodule or a file")
        if git.attempt("check-ignore", "-q", "--no-index", "--", f"./{plain}").returncode != 1:
            raise ToolRefused("git ignores that path, so it would never be committed")
        return file


def check_query(text: str) -> None:
    if not text.strip() or printable(text) != text or len(text) > 1_000:
        raise ToolRefused("give a short text to search for")


def _plain(path: str) -> str:
    if not (plain := normalize(path)) or is_private(plain):
        raise ToolRefused("the path is outside the repository or off limits")
    return plain


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise ToolRefused("the file is not UTF-8") from None
    except (OSError, RuntimeError) as error:
        raise ToolRefused(getattr(error, "strerror", None) or "the path cannot be used") from None
