"""The build's own worktree and branch, as git sees them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from bcrew_adapters.workspace.git import Git
from bcrew_adapters.workspace.layout import Site
from bcrew_engine.builder.ports import Change

CACHES = ("__pycache__", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache")
"""Never a change, and never kept from one run to the next."""
_NOBODY = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Brainstorm Crew"), ("EMAIL", "bcrew@localhost"))
}
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-renames", "--ignore-submodules")


def kept_refs(site: Site) -> str:
    """Trees that are not committed yet have refs here, or git would collect them in time."""
    return f"refs/bcrew/{site.folder.name}/"


class Worktree:
    def __init__(self, site: Site, git_folder: Path, branch: str) -> None:
        self.site = site
        self.root = site.worktree
        self._git_folder = git_folder
        self._branch = f"refs/heads/{branch}"
        self._pinned = (f"--git-dir={git_folder}", f"--work-tree={self.root}")
        self._spared: list[str] = []
        self.git = Git(self.root, (*self._pinned, "-c", f"core.excludesFile={site.excludes}"))
        self.tree = ""
        """The one that was last restored."""

    def open(self) -> None:
        # Only the holder of our lock works here, so these are a killed process's.
        for lock in self._git_folder.glob("*.lock"):
            lock.unlink()
        self.spare(())

    def spare(self, paths: Iterable[str]) -> None:
        """Have git neither see nor clean these, which belong to the environment."""
        self._spared = ["/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in paths]
        lines = [self._users_excludes(), *CACHES, ".coverage", ".coverage.*", *self._spared]
        self.site.excludes.write_bytes(os.fsencode("\n".join(lines) + "\n"))

    def restore(self, head: str, tree: str) -> None:
        self.git("update-ref", self._branch, head)
        self.git("symbolic-ref", "HEAD", self._branch)
        self.git("read-tree", "--reset", "-u", tree)
        self.tree = tree
        self.clean()

    def clean(self) -> None:
        self.git("clean", "-qffdx", *(f"--exclude={pattern}" for pattern in self._spared))

    def snapshot(self) -> str:
        self.git("add", "--all")
        tree = self.git("write-tree")
        self.git("update-ref", kept_refs(self.site) + tree, tree)
        return tree

    def changes(self, before: str, after: str) -> list[Change]:
        paths = self.git.names("diff", "--name-only", *_PLAIN_DIFF, before, after)
        return [Change(path, self._blob(before, path), self._blob(after, path)) for path in paths]

    def diff(self, before: str, after: str) -> str:
        return self.git.text("diff", *_PLAIN_DIFF, before, after) or ""

    def commit(self, tree: str, parent: str, message: str) -> str:
        known = all(self.git.works("var", f"GIT_{who}_IDENT") for who in ("AUTHOR", "COMMITTER"))
        arguments = ("commit-tree", "--no-gpg-sign", tree, "-p", parent)
        return self.git(
            *arguments,
            stdin=self.git("stripspace", stdin=message) + "\n",
            env={} if known else _NOBODY,
        )

    def modified(self) -> list[str]:
        """The files of the restored tree that are no longer as they were."""
        return self.git.names("diff", "--name-only", *_PLAIN_DIFF, self.tree)

    def untracked(self, *options: str) -> list[str]:
        return self.git.names("ls-files", "--others", *options)

    def _blob(self, tree: str, path: str) -> str | None:
        return self.git.text("cat-file", "blob", f"{tree}:{path}")

    def _users_excludes(self) -> str:
        named = Git(self.root, self._pinned).text("config", "--path", "core.excludesFile")
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        file = self.root / named.strip() if named else config / "git" / "ignore"
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""
