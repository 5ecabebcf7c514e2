"""Runs the user's own coding agent in the worktree, and takes only a tree of files from it.

While it runs, the worktree's `.git` leads to a throwaway repository, so its commits, stashes, hooks
and settings never reach the user's. Afterwards every file is hashed again, and the worktree is
written afresh from that tree. So the gates test exactly what would be committed.
"""

import asyncio
import codecs
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bcrew_adapters.files import write_atomically
from bcrew_adapters.workspace import guard
from bcrew_adapters.workspace.commands import ShellRunner
from bcrew_adapters.workspace.git import Git, Worktree
from bcrew_adapters.workspace.layout import WorkFolder
from bcrew_adapters.workspace.output import SecretMask, private_files, secrets_in
from bcrew_adapters.workspace.repository import Repository
from bcrew_adapters.workspace.sandbox import implementer_env, secret_values
from bcrew_adapters.workspace.storage import lock_holder
from bcrew_adapters.workspace.tools import MAX_BYTES
from bcrew_engine.builder.external import ExternalResult, is_litter
from bcrew_engine.builder.paths import is_private, normalize, outside
from bcrew_engine.builder.state import Build
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.text import one_line, printable

_REAPER = Path(__file__).with_name("reaper.py")
_KEPT_CHARS = 6_000
_SHOWN_LINES = 2_000
_CHUNK_BYTES = 2**14
_REAPING_S = 5
# Any variables that the command sets, and then its program, unless that needs a shell to work out.
_PROGRAM = re.compile(
    r"""(?:\w+=[^\s"'`$]*\s+)*+("[^"`$\\]+"|'[^']+'|[\w./~+@-]+)(?=[\s;&|<>]|$)"""
)
_SHELL_WORDS = (
    ". source cd set export exec eval exit command umask ulimit trap unset read "
    "if for while until case time"
)
_FILE_MODES = ("000000", "100644", "100755")
"""Git's modes for no file, a plain one and an executable one."""


def checked_command(command: str) -> str:
    """Raises if its program is missing. A relative path is made absolute, as typed from here."""
    command = command.strip()
    if not (found := _PROGRAM.match(command)) or found[1] in _SHELL_WORDS.split():
        return command
    program = os.path.expanduser(found[1].strip("\"'"))  # noqa: PTH111 (a Path would drop "./")
    if "PATH=" in command[: found.start(1)] and "/" not in program:
        return command
    if not shutil.which(program):
        raise BadInput("build.implementer_not_found", program=program)
    if "/" not in program:
        return command
    whole = shlex.quote(str(Path(program).absolute()))
    return command[: found.start(1)] + whole + command[found.end(1) :]


def remember_command(work: WorkFolder, build: Build, command: str) -> None:
    """Keeps it in `BCREW_HOME`, where no clone or archive of a repository can put one."""
    work.implementer.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(work.implementer, os.fsencode(f"{_key(build)}\n{command}"), private=True)


def remembered_command(work: WorkFolder, build: Build) -> str:
    with suppress(OSError):
        key, _, command = os.fsdecode(work.implementer.read_bytes()).partition("\n")
        if key == _key(build):
            return command
    raise BadInput("build.implementer_unknown")


def _key(build: Build) -> str:
    return f"{build.id} {build.branch} {build.base}"


@dataclass(frozen=True)
class CommandImplementer:
    command: str
    repository: Repository
    worktree: Worktree
    runner: ShellRunner
    show: Callable[[str], None]
    """Is given the command's output as it comes, in whole lines."""
    warn: Callable[[BcrewError], None]

    async def run(self, brief: str, build: Build, allowed: Sequence[str]) -> ExternalResult:
        repository, work = self.repository, self.worktree.work
        dotenvs = private_files(self.worktree.git) + private_files(repository.git)
        secrets = {*self.runner.secrets, *secrets_in(dotenvs), *secret_values(os.environ)}
        output = _Output(SecretMask(work.worktree, secrets), self.show, self.warn)
        made = [work.worktree / path for path in self.runner.made]
        rewritten = outside(allowed, self.runner.rewritten)
        installed, marks = guard.stamps([*made, work.cache]), guard.checkout_marks(repository)
        saved = guard.SavedState.of(repository, self.worktree)
        self._use_throwaway_repository(build)
        work.brief.write_text(brief, encoding="utf-8", errors="replace")
        env = implementer_env(os.environ, work)
        try:
            code = await _execute(self.command, work, env, build.terms.timeout_s, output)
        finally:
            holder = lock_holder(repository.layout)
            if holder and holder.pid != os.getpid():
                raise Unavailable("build.lock_lost")
            put_back = saved.put_back()
            self._use_real_repository()
            if not guard.undo_additions([*made, work.cache], installed):
                self._discard_set_up([*made, work.cache])
            saved.discard()
        elsewhere = guard.differing(marks, guard.checkout_marks(repository))
        tree, unwritable = self._take_tree(build, allowed, rewritten)
        checkout = f"{repository.layout.checkout}/"
        return ExternalResult(
            exit_code=code,
            output=output.end,
            tree=tree,
            unwritable=tuple(unwritable),
            put_back=tuple(str(path).removeprefix(checkout) for path in put_back),
            elsewhere=tuple(elsewhere),
        )

    def _use_throwaway_repository(self, build: Build) -> None:
        """The new tests are committed there, so that a `git stash` or `git clean` leaves them."""
        worktree, common = self.worktree, self.repository.common_folder
        work, folder = worktree.work, worktree.work.throwaway_git
        guard.remove(work.scratch)
        folder.mkdir(parents=True)
        kind = worktree.git("rev-parse", "--show-object-format")
        Git(folder)("init", "--quiet", "--bare", "--template=", f"--object-format={kind}")
        (folder / "objects/info/alternates").write_bytes(bytes(common / "objects") + b"\n")
        if (common / "shallow").exists():
            shutil.copyfile(common / "shallow", folder / "shallow")
        for name in ("info", "hooks"):
            (folder / name).mkdir()
        shutil.copyfile(work.excludes, folder / "info/exclude")
        git = Git(worktree.root, (f"--git-dir={folder}",))
        git("config", "core.bare", "false")
        for key in ("user.name", "user.email"):
            if value := worktree.git.text("config", key):
                git("config", key, value.strip())
        message = f"Tests for: {build.subtask.title}"
        tests = worktree.commit(build.start, build.head, message) if build.red else build.head
        git("symbolic-ref", "HEAD", f"refs/heads/{build.branch}")
        git("update-ref", "HEAD", tests)
        git("read-tree", tests)
        git.attempt("update-index", "-q", "--refresh")
        self._point_to(folder)

    def _use_real_repository(self) -> None:
        root = self.worktree.root
        # Were one of these a link, clearing the worktree would clear some other folder.
        for folder in (root.parent.parent, root.parent, root):
            if folder.is_symlink() or not folder.is_dir():
                guard.remove(folder)
                folder.mkdir()
            folder.chmod(folder.stat().st_mode | 0o700)
        guard.remove(self.worktree.work.scratch)
        self._point_to(self.worktree.git_folder)
        # An index can tell git to overlook a file, by a flag or by its recorded size and time.
        for name in ("index", "index.lock"):
            guard.remove(self.worktree.git_folder / name)

    def _discard_set_up(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if path.parent.resolve() == path.parent:
                guard.remove(path)
        self.runner.discard()

    def _point_to(self, git_folder: Path) -> None:
        pointer = self.worktree.root / ".git"
        guard.remove(pointer)
        pointer.write_bytes(b"gitdir: " + bytes(git_folder) + b"\n")

    def _take_tree(
        self, build: Build, allowed: Sequence[str], rewritten: Sequence[str]
    ) -> tuple[str, list[str]]:
        """Returns the tree, and the changed paths that the built-in tools could not write.

        `rewritten` are files that any run of the tests changes, so they are no part of the work.
        """
        worktree, root = self.worktree, self.worktree.root
        worktree.git("read-tree", build.start)
        worktree.git.attempt("checkout-index", "--force", "--", *rewritten)
        litter: list[str] = []
        unwritable: list[str] = []
        # Repeats, because removing a `.gitignore` brings other files to light.
        while found := self._unwanted(allowed, build.terms.test_command):
            for path, is_own in found.items():
                (litter if is_own else unwritable).append(path)
                guard.remove(root / path)
        if litter:
            names = one_line(", ".join(litter), 300)
            self.warn(BcrewError("build.implementer_litter", names=names))
        tree = worktree.snapshot()
        unwritable += self._unwritable(build.start, tree)
        _clear(root, keep={root / path for path in (*self.runner.made, ".git")})
        guard.remove(worktree.git_folder / "index")
        worktree.restore(build.head, tree)
        return tree, sorted(unwritable)

    def _unwanted(self, allowed: Sequence[str], test_command: str) -> dict[str, bool]:
        """The new paths that must not be added to git, and whether each is mere litter."""
        new = self.worktree.untracked("--exclude-standard")
        # A repository inside the worktree is listed as "name/", which is not in normal form.
        odd = {it: False for it in new if normalize(it) != it}
        return odd | {it: True for it in new if is_litter(it, allowed, test_command)}

    def _unwritable(self, before: str, after: str) -> Iterator[str]:
        fields = self.worktree.git.names("diff-tree", "-r", "--no-renames", before, after)
        for entry, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, mode, _, blob, _ = entry.removeprefix(":").split()
            is_file = old_mode in _FILE_MODES and mode in _FILE_MODES
            is_allowed = is_file and normalize(path) == path and not is_private(path)
            if not is_allowed or (int(mode) and not self._is_small_text(blob)):
                yield path

    def _is_small_text(self, blob: str) -> bool:
        git = self.worktree.git
        small = int(git("cat-file", "-s", blob)) <= MAX_BYTES
        return small and "\0" not in git("cat-file", "blob", blob)


def _clear(folder: Path, keep: Collection[Path]) -> None:
    """`git clean` would leave what is in a submodule's folder or in a nested `.git`."""
    for path in folder.iterdir():
        if path in keep:
            continue
        if path.is_dir() and not path.is_symlink() and any(path in it.parents for it in keep):
            _clear(path, keep)
        else:
            guard.remove(path)


class _Output:
    """Shows whole lines, so that a secret is not split before it is masked, and keeps the end."""

    def __init__(
        self, mask: SecretMask, show: Callable[[str], None], warn: Callable[[BcrewError], None]
    ) -> None:
        self._mask = mask
        self._show = show
        self._warn = warn
        self._room = _SHOWN_LINES
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._pending = ""
        self.end = ""

    def add(self, data: bytes, *, last: bool = False) -> None:
        text = self._pending + self._decoder.decode(data, last).replace("\r", "\n")
        lines, _, self._pending = text.rpartition("\n")
        if last or len(self._pending) > _CHUNK_BYTES:
            lines, self._pending = text, ""
        if lines := self._mask.text(printable(lines)):
            self.end = f"{self.end}\n{lines}"[-_KEPT_CHARS:]
            self._show_what_fits(lines.split("\n"))

    def _show_what_fits(self, lines: list[str]) -> None:
        if self._room > 0:
            self._show("\n".join(lines[: self._room]))
        if 0 <= self._room < len(lines):
            self._warn(BcrewError("build.implementer_long", count=_SHOWN_LINES))
        self._room -= len(lines)


async def _execute(
    command: str, work: WorkFolder, env: Mapping[str, str], timeout_s: float, output: _Output
) -> int | None:
    """Returns the exit code, or None after a timeout."""
    # With its own pipes, asyncio would wait for every process that inherited one.
    (lifeline, held), (source, sink) = os.pipe(), os.pipe()
    os.set_blocking(source, False)
    loop = asyncio.get_running_loop()

    def collect(size: int = _CHUNK_BYTES) -> None:
        with suppress(BlockingIOError):
            output.add(os.read(source, size))

    with os.fdopen(held, "wb") as keeping_alive:
        loop.add_reader(source, collect)
        try:
            reaper = await asyncio.create_subprocess_exec(
                # -E and -P keep Python from importing anything of the worktree's.
                *(sys.executable, "-E", "-P", _REAPER, command, work.brief),
                cwd=work.worktree,
                env=env,
                stdin=lifeline,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )
            try:
                return await _exit_code(reaper, timeout_s)
            finally:
                keeping_alive.close()
                await _exit_code(reaper, _REAPING_S)
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(reaper.pid, signal.SIGKILL)
        finally:
            loop.remove_reader(source)
            collect(2**20)
            output.add(b"", last=True)
            for descriptor in (lifeline, source, sink):
                os.close(descriptor)


async def _exit_code(process: asyncio.subprocess.Process, timeout_s: float) -> int | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            return await process.wait()
    return None
