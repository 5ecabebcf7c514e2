"""The ports of a build: files, git, commands, stored records and the user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeVar

from bcrew_engine.builder.contracts import Outcome, StoredFile
from bcrew_engine.builder.state import Build, IdPath
from bcrew_engine.errors import BcrewError

D = TypeVar("D", bound=StoredFile)
Readiness = Literal["bare", "set_up", "ready"]
"""How far the environment is: not set up, set up, or with the baseline run too."""


class ToolRefused(Exception):
    """A tool refused an action. The message is shown to the model."""


@dataclass(frozen=True)
class FileChange:
    path: str
    before: str | None
    """None if there was no such file."""
    after: str | None


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """None after a timeout."""
    output: str = ""
    outcomes: Mapping[str, Outcome] | None = None
    """The outcome of each test. None if the command wrote no report."""
    touched: tuple[str, ...] = ()
    """The files that it changed or created, except those that git ignores."""
    strays: tuple[str, ...] = ()
    """The files that it imported from the user's checkout instead of the worktree."""


@dataclass(frozen=True)
class Installation:
    """How this repository's package manager adds some packages."""

    record: str
    """The command that writes them into `files`."""
    files: tuple[str, ...]
    """The manifest and the lock file."""
    install: str
    """The command that installs them, after the usual set-up."""


class Hit(NamedTuple):
    """A line that a search found."""

    path: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.text}"


class ReadTools(Protocol):
    """Any method may raise `ToolRefused`."""

    def paths(self, folder: str) -> list[str]: ...

    def read(self, path: str) -> str: ...

    def search(self, text: str, folder: str) -> list[Hit]: ...


class FileTools(ReadTools, Protocol):
    """Everything that a model can do to files."""

    def write(self, path: str, text: str) -> None: ...

    def delete(self, path: str) -> None: ...


class GitTrees(Protocol):
    """A tree is git's id for a complete set of files. A commit id is accepted as one too."""

    def restore(self, head: str, tree: str) -> None:
        """Moves the branch to `head`, and leaves only the files of `tree` and of the set-up."""

    def snapshot(self, only: Sequence[str] = ()) -> str:
        """With `only`, every other file is taken as it was last restored."""

    def changes(self, before: str, after: str) -> list[FileChange]: ...

    def diff(self, before: str, after: str) -> str: ...

    def commit(self, tree: str, parent: str, message: str) -> str:
        """Creates a commit without moving any branch, so repeating it is harmless."""


class CommandRunner(Protocol):
    @property
    def readiness(self) -> Readiness:
        """Goes back to `bare` if the environment is lost, or a command tampers with it."""

    def discard(self) -> None:
        """Makes the environment `bare`."""

    def installation(self, packages: Sequence[str]) -> Installation:
        """Raises `ToolRefused` if those cannot be added to this repository."""

    async def set_up(self, command: str) -> CommandResult: ...

    async def baseline(self, command: str) -> CommandResult:
        """Like `run`, but later runs may also change or leave the files that this one does."""

    async def run(self, command: str) -> CommandResult: ...


class RecordStore(Protocol):
    def save(self, build: Build) -> None: ...

    def write(self, id_path: IdPath, contract: StoredFile) -> None: ...

    def read(self, id_path: IdPath, kind: type[D]) -> D | None:
        """Returns None if the file is missing or does not match its schema."""

    def recall(self, query: str, excluding: IdPath) -> tuple[list[str], list[BcrewError]]:
        """Searches past work. Returns the best matches, and the errors of unreadable files."""


class BuildUI(Protocol):
    def show(self, build: Build) -> None: ...

    def tell(self, text: str) -> None: ...

    def describe(self, news: BcrewError) -> str: ...

    async def agrees(self, build: Build) -> bool: ...
