"""Git, run so that nothing in a worktree can make it run a program or act on another repository."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line

_TIMEOUT_S = 600
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.sparseCheckout=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "submodule.recurse=false",
    "color.ui=false",
    "gc.auto=0",
)
# Set when bcrew is itself run from a hook or an alias, and they would outrank our options.
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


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
        ours = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
        try:
            return subprocess.run(
                ["git", "--no-optional-locks", *settings, *self.options, *arguments],
                cwd=self.folder,
                input=os.fsencode(stdin),
                env={**ours, **env},
                capture_output=True,
                check=False,
                timeout=_TIMEOUT_S,
                # Ctrl-C must not catch it halfway through a write.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise Unavailable("build.git_timed_out", command=arguments[0]) from None
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise BadInput("build.no_git") from None
