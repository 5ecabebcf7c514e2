"""Runs git, and manages the build's own worktree and branch.

Git is run so that nothing in a worktree can make it start a program or act on another repository.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bcrew_adapters.workspace.layout import WorkFolder
from bcrew_engine.builder.ports import FileChange
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line

_TIMEOUT_S = 600
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.sparseCheckout=false",
    "core.quotePath=false",
    "core.useReplaceRefs=false",
    "core.safecrlf=false",
    "submodule.recurse=false",
    "color.ui=false",
    "gc.auto=0",
)
# Git sets these when it runs bcrew from a hook or an alias. They would override our options.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
)

CACHES = ("__pycache__", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache")
"""These never count as a change, and are deleted between runs."""
_DEFAULT_AUTHOR = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Brainstorm Crew"), ("EMAIL", "bcrew@localhost"))
}
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-renames", "--ignore-submodules")


@dataclass(frozen=True)
class Git:
    folder: Path
    options: tuple[str, ...] = ()

    def __call__(self, *arguments: str, stdin: str = "", env: Mapping[str, str] = {}) -> str:
        done = self.attempt(*arguments, stdin=stdin, env=env)
        if done.returncode:
            detail = one_line(done.stderr.decode(errors="replace"), 400)
            raise Unavailable("build.git_failed", command=arguments[0], detail=detail)
        return os.fsdecode(done.stdout).removesuffix("\n")

    def names(self, command: str, *arguments: str) -> list[str]:
        return [name for name in self(command, "-z", *arguments).split("\0") if name]

    def works(self, *arguments: str) -> bool:
        return self.attempt(*arguments).returncode == 0

    def text(self, *arguments: str) -> str | None:
        done = self.attempt(*arguments)
        return None if done.returncode else done.stdout.decode(errors="replace")

    def attempt(
        self, *arguments: str, stdin: str = "", env: Mapping[str, str] = {}
    ) -> subprocess.CompletedProcess[bytes]:
        settings = (part for setting in _SETTINGS for part in ("-c", setting))
        ours = {
            name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES
        }
        try:
            return subprocess.run(
                ["git", "--no-optional-locks", *settings, *self.options, *arguments],
                cwd=self.folder,
                input=os.fsencode(stdin),
                env={**ours, **env},
                capture_output=True,
                check=False,
                timeout=_TIMEOUT_S,
                # Keeps Ctrl-C from interrupting git halfway through a write.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise Unavailable("build.git_timed_out", command=arguments[0]) from None
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise BadInput("build.no_git") from None


def kept_refs(work: WorkFolder) -> str:
    """The prefix of the refs that protect uncommitted trees from git's garbage collection."""
    return f"refs/bcrew/{work.folder.name}/"


class Worktree:
    def __init__(self, work: WorkFolder, git_folder: Path, branch: str) -> None:
        self.work = work
        self.root = work.worktree
        self.git_folder = git_folder
        self._branch = f"refs/heads/{branch}"
        self._pinned = (f"--git-dir={git_folder}", f"--work-tree={self.root}")
        self._excluded: list[str] = []
        self.git = Git(self.root, (*self._pinned, "-c", f"core.excludesFile={work.excludes}"))
        self.tree = ""
        """The id of the tree that was last restored."""

    def open(self) -> None:
        # Only the holder of our lock works here, so any git lock file was left by a killed process.
        for lock in self.git_folder.glob("*.lock"):
            lock.unlink()
        self.exclude(())

    def exclude(self, paths: Iterable[str]) -> None:
        """Makes git ignore these paths, and keep them when it cleans. The set-up created them."""
        self._excluded = ["/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in paths]
        lines = [self._users_excludes(), *CACHES, ".coverage", ".coverage.*", *self._excluded]
        self.work.excludes.write_bytes(os.fsencode("\n".join(lines) + "\n"))

    def restore(self, head: str, tree: str) -> None:
        self.git("update-ref", self._branch, head)
        self.git("symbolic-ref", "HEAD", self._branch)
        self.git("read-tree", "--reset", "-u", tree)
        self.tree = tree
        self.clean()

    def clean(self) -> None:
        self.git("clean", "-qffdx", *(f"--exclude={pattern}" for pattern in self._excluded))

    def snapshot(self, only: Sequence[str] = ()) -> str:
        self.git("add", *(("--force", "--", *only) if only else ("--all",)))
        tree = self.git("write-tree")
        self.git("update-ref", kept_refs(self.work) + tree, tree)
        return tree

    def changes(self, before: str, after: str) -> list[FileChange]:
        paths = self.git.names("diff", "--name-only", *_PLAIN_DIFF, before, after)
        return [
            FileChange(path, self._blob(before, path), self._blob(after, path)) for path in paths
        ]

    def diff(self, before: str, after: str) -> str:
        return self.git.text("diff", *_PLAIN_DIFF, before, after) or ""

    def commit(self, tree: str, parent: str, message: str) -> str:
        known = all(self.git.works("var", f"GIT_{who}_IDENT") for who in ("AUTHOR", "COMMITTER"))
        arguments = ("commit-tree", "--no-gpg-sign", tree, "-p", parent)
        return self.git(
            *arguments,
            stdin=self.git("stripspace", stdin=message) + "\n",
            env={} if known else _DEFAULT_AUTHOR,
        )

    def modified(self) -> list[str]:
        """Lists the tracked files that have changed since the last `restore`."""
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
