"""What a build needs from outside: a worktree, somewhere to keep records, and its user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from bcrew_engine.builder.contracts import Outcome, StoredFile
from bcrew_engine.builder.state import Build, IdPath
from bcrew_engine.errors import BcrewError

D = TypeVar("D", bound=StoredFile)
Readiness = Literal["bare", "set_up", "ready"]


class ToolRefused(Exception):
    """A tool will not do that. The text is for the model."""


@dataclass(frozen=True)
class FileChange:
    path: str
    before: str | None
    """None if there was no such file."""
    after: str | None


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """None if it ran out of time."""
    output: str = ""
    outcomes: Mapping[str, Outcome] | None = None
    """By test. None if it wrote no report."""
    touched: tuple[str, ...] = ()
    """The files that it changed or made, other than those that git ignores."""
    strays: tuple[str, ...] = ()
    """The files that it imported from the user's checkout."""


class FileTools(Protocol):
    """All that a model may do. Each method raises `ToolRefused`."""

    def paths(self, folder: str) -> list[str]: ...

    def read(self, path: str) -> str: ...

    def search(self, text: str, folder: str) -> list[str]: ...

    def write(self, path: str, text: str) -> None: ...

    def delete(self, path: str) -> None: ...


class GitTrees(Protocol):
    """A tree is git's id for a whole set of files. A commit's id will do for one."""

    def restore(self, head: str, tree: str) -> None:
        """Put the branch at `head`, and leave exactly `tree` and the set-up's own files."""

    def snapshot(self) -> str: ...

    def changes(self, before: str, after: str) -> list[FileChange]: ...

    def diff(self, before: str, after: str) -> str: ...

    def commit(self, tree: str, parent: str, message: str) -> str:
        """This moves no branch, so doing it twice does no harm."""


class CommandRunner(Protocol):
    @property
    def readiness(self) -> Readiness:
        """It falls back to bare if the environment is lost, or a command tampers with it."""

    async def set_up(self, command: str) -> CommandResult: ...

    async def baseline(self, command: str) -> CommandResult:
        """What this run leaves lying about is never held against a later one."""

    async def run(self, command: str) -> CommandResult: ...


class RecordStore(Protocol):
    def save(self, build: Build) -> None: ...

    def write(self, id_path: IdPath, contract: StoredFile) -> None: ...

    def read(self, id_path: IdPath, kind: type[D]) -> D | None:
        """None if it is missing or does not fit its schema."""

    def recall(self, query: str, excluding: IdPath) -> tuple[list[str], list[BcrewError]]:
        """Past knowledge and results, the most relevant first, and what could not be searched."""


class BuildUI(Protocol):
    def show(self, build: Build) -> None: ...

    def tell(self, text: str) -> None: ...

    def describe(self, news: BcrewError) -> str: ...

    async def agrees(self, build: Build) -> bool: ...
