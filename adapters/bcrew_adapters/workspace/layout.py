"""The paths of all the files and folders that a build uses."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:  # Every `bcrew start` imports this module.
    from bcrew_engine.builder.state import IdPath


@dataclass(frozen=True)
class Layout:
    """The paths in `.bcrew/`, which is at the root of the user's checkout."""

    checkout: Path

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        folder = folder.resolve()
        roots = (it for it in (folder, *folder.parents) if (it / ".git").exists())
        return next(map(cls, roots), None)

    @property
    def folder(self) -> Path:
        return self.checkout / ".bcrew"

    @property
    def session(self) -> Path:
        return self.folder / "session.json"

    @property
    def state(self) -> Path:
        return self.folder / "state.json"

    @property
    def knowledge(self) -> Path:
        return self.folder / "knowledge.yaml"

    @property
    def lock(self) -> Path:
        return self.folder / ".lock"

    @property
    def stop_request(self) -> Path:
        return self.folder / ".stop"

    @property
    def gitignore(self) -> Path:
        return self.folder / ".gitignore"

    @property
    def contracts(self) -> Path:
        return self.folder / "contracts"

    def contract(self, id_path: "IdPath", kind: str) -> Path:
        return self.contracts.joinpath(*id_path, f"{kind}.yaml")

    def contracts_of(self, kind: str, id_path: "IdPath" = ()) -> list[Path]:
        return sorted(self.contracts.joinpath(*id_path).rglob(f"{kind}.yaml"))

    def snapshot(self, number: int) -> Path:
        return self.folder / "snapshots" / f"{number:08}.json"

    def snapshots(self) -> list[Path]:
        """Lists the snapshot files, oldest first."""
        return sorted(self.snapshot(0).parent.glob(f"{'[0-9]' * 8}.json"))

    def backup(self, file: Path, why: str) -> Path:
        return file.with_name(f"{file.name}.{why}.bak")

    def work(self, home: Path) -> "WorkFolder":
        # Outside the checkout, because test runners search parent folders for configuration.
        digest = sha256(bytes(self.checkout)).hexdigest()[:10]
        return WorkFolder(home.resolve() / "worktrees" / digest, self.checkout.name or "root")


@dataclass(frozen=True)
class WorkFolder:
    """The folder in `BCREW_HOME` that holds one checkout's worktree and temporary files."""

    folder: Path
    name: str

    @property
    def worktree(self) -> Path:
        return self.folder / "tree" / self.name

    @property
    def environment(self) -> Path:
        """The record of what the set-up left in the worktree."""
        return self.folder / "environment.json"

    @property
    def excludes(self) -> Path:
        return self.folder / "excludes"

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def scratch(self) -> Path:
        """Emptied before each command."""
        return self.folder / "scratch"

    @property
    def temp(self) -> Path:
        return self.scratch / "tmp"

    @property
    def report(self) -> Path:
        return self.scratch / "report.xml"

    @property
    def strays(self) -> Path:
        return self.scratch / "strays.txt"

    @property
    def python_hook(self) -> Path:
        return self.scratch / "hook" / "sitecustomize.py"

    @property
    def brief(self) -> Path:
        return self.scratch / "brief.txt"

    @property
    def throwaway_git(self) -> Path:
        return self.scratch / "git"

    @property
    def saved_state(self) -> Path:
        """Exists only while an implementer command runs, or if `bcrew` was killed meanwhile."""
        return self.folder / "saved-state.json"

    @property
    def implementer(self) -> Path:
        """The implementer command. It is beside the folder, which a stopped build may remove."""
        return self.folder.with_suffix(".implementer")

    @property
    def blank(self) -> Path:
        """An empty file, which the sandbox mounts over files that a command must not read."""
        return self.folder / "blank"
