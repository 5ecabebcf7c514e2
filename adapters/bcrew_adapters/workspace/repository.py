"""The user's repository. A build changes only the refs and the worktree that it created."""

import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

from bcrew_adapters.workspace.git import Git, Worktree, kept_refs
from bcrew_adapters.workspace.layout import Layout, WorkFolder
from bcrew_engine.builder.state import PACKAGES, TRAILER, Build
from bcrew_engine.errors import BadInput

_SLUG_WORDS = 5


@dataclass(frozen=True)
class Repository:
    layout: Layout
    work: WorkFolder

    @classmethod
    def around(cls, folder: Path, home: Path) -> Self:
        if not (layout := Layout.around(folder)):
            raise BadInput("build.no_repository", folder=folder)
        return cls(layout, layout.work(home))

    @cached_property
    def git(self) -> Git:
        return Git(self.layout.checkout)

    @cached_property
    def common_folder(self) -> Path:
        return (self.layout.checkout / self.git("rev-parse", "--git-common-dir")).resolve()

    def head(self) -> str:
        self.git("rev-parse", "--git-dir")
        if not (head := self._commit("HEAD")):
            raise BadInput("build.no_commit")
        return head

    def files(self) -> list[str]:
        return self.git.names("ls-tree", "-r", "--name-only", "HEAD")

    def committed(self, path: str) -> str:
        return self.git.text("cat-file", "blob", f"HEAD:{path}") or ""

    def is_dirty(self) -> bool:
        return bool(self.git("status", "--porcelain", "--", ".", f":!{self.layout.folder.name}"))

    def refuse_foreign_state(self) -> None:
        """Refuses a state file that git tracks: resuming it would run its author's commands."""
        ours = (self.layout.state, self.layout.snapshot(0).parent)
        if self.git("ls-files", "--", *(str(it.relative_to(self.layout.checkout)) for it in ours)):
            raise BadInput("build.state_tracked", file=self.layout.state)

    def free_branch(self, request_id: str, request: str) -> str:
        words = re.findall(r"[a-z0-9]+", request.partition("\n")[0].lower())[:_SLUG_WORDS]
        # Git cannot have both a branch `bcrew` and one under `bcrew/`.
        prefix = "bcrew-" if self._commit("refs/heads/bcrew") else "bcrew/"
        stem = "-".join([f"{prefix}{request_id.lower()}", *words])[:60].rstrip("-")
        names = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        return next(name for name in names if not self._commit(f"refs/heads/{name}"))

    def open_worktree(self, build: Build) -> Worktree:
        self._refuse_foreign_commits(build)
        own = self._own_git_folder()
        if not own or not self.work.worktree.is_dir():
            self.remove_worktree(keep_trees=True)
            self.work.worktree.parent.mkdir(parents=True, mode=0o700)
            where = str(self.work.worktree)
            self.git("worktree", "add", "--detach", "--no-checkout", where, build.head)
            own = self._own_git_folder()
        assert own
        worktree = Worktree(self.work, own, build.branch)
        worktree.open()
        return worktree

    def remove_worktree(self, *, keep_trees: bool = False) -> None:
        if own := self._own_git_folder():
            shutil.rmtree(own)
        remove_folder(self.work.folder)
        if not keep_trees:
            for ref in self.git(
                "for-each-ref", "--format=%(refname)", kept_refs(self.work)
            ).split():
                self.git("update-ref", "-d", ref)

    def clean_up(self, build: Build) -> None:
        """Removes the worktree, and the branch too if it has no commits."""
        self.remove_worktree()
        if self._commit(f"refs/heads/{build.branch}") == build.base:
            self.git.attempt("branch", "-D", build.branch)

    def _commit(self, name: str) -> str:
        return (self.git.text("rev-parse", "--verify", "-q", f"{name}^{{commit}}") or "").strip()

    def _own_git_folder(self) -> Path | None:
        """Finds the worktree's git folder without its `.git` file, which commands can change."""
        pointers = (self.common_folder / "worktrees").glob("*/gitdir")
        for pointer in pointers:
            target = pointer.parent / pointer.read_text(errors="surrogateescape").rstrip("\n")
            if target.parent.resolve() == self.work.worktree:
                return pointer.parent
        return None

    def _refuse_foreign_commits(self, build: Build) -> None:
        """Resuming resets the branch, so refuse if that would drop someone else's commits."""
        where = self.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{build.branch}")
        if where and Path(where).resolve() != self.work.worktree:
            raise BadInput("build.branch_in_use", branch=build.branch, folder=where)
        tip = self._commit(f"refs/heads/{build.branch}")
        known = ("", build.base, build.head, *build.commits.values(), *build.installed.values())
        if tip not in known and not self._is_later_work(build, tip):
            raise BadInput("build.branch_moved", branch=build.branch, head=build.head[:12])

    def _is_later_work(self, build: Build, tip: str) -> bool:
        """Whether all the commits after `build.head` are ours, for subtasks still listed as open.

        That happens when the state came from an old snapshot. Our trailer alone is not enough
        proof, because it survives `git commit --amend` and a rebase.
        """
        subtasks = build.plan.subtasks if build.plan else ()
        open_ids = [it.id for it in subtasks if it.id not in build.commits]
        open_ids += [PACKAGES] if build.uninstalled else []
        ours = [f"--grep=^{TRAILER}: {build.id}/{it}$" for it in open_ids]
        return (
            bool(ours)
            and self.git.works("merge-base", "--is-ancestor", build.head, tip)
            and not self.git("rev-list", "--invert-grep", *ours, f"{build.head}..{tip}")
        )


def remove_folder(folder: Path) -> None:
    """Also removes folders that a tool has made read-only, as Go does."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for inner in (folder, *folder.rglob("*")):
            if inner.is_dir() and not inner.is_symlink():
                inner.chmod(0o700)
        shutil.rmtree(folder)
