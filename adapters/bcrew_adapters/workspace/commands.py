"""Runs the set-up, test and invariant commands, and notes which files each one changed."""

import asyncio
import os
import shutil
import signal
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError

from bcrew_adapters.files import write_atomically
from bcrew_adapters.workspace.detection import installation
from bcrew_adapters.workspace.git import CACHES, Git, Worktree
from bcrew_adapters.workspace.output import (
    SecretMask,
    private_files,
    read_plain_file,
    read_report,
    secrets_in,
)
from bcrew_adapters.workspace.repository import remove_folder
from bcrew_adapters.workspace.sandbox import Sandbox, cache_env, set_up_env, testing_env
from bcrew_engine.builder.ports import CommandResult, Installation, Readiness
from bcrew_engine.builder.state import BuildOptions
from bcrew_engine.text import printable
from bcrew_engine.types import Value

_HOOK = Path(__file__).with_name("python_hook.py")

_KEPT_BYTES = 200_000
# Wraps a command. Its input is a pipe that only this process keeps open. When the pipe closes, even
# because of `kill -9`, the wrapper kills the command's whole process group.
_WATCHDOG = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-'


class SetUpRecord(Value):
    """What the set-up and the baseline left in the worktree, so that tampering can be noticed."""

    readiness: Readiness = "bare"
    made: tuple[str, ...] = ()
    """Untracked files and folders, which are kept between runs."""
    rewritten: tuple[str, ...] = ()
    """Tracked files that the baseline run changed, which later runs may therefore change too."""
    seals: dict[str, str] = Field(default_factory=dict)
    """A digest of each folder of installed packages, by path."""

    @classmethod
    def found_in(cls, worktree: Worktree, readiness: Readiness) -> Self:
        left = worktree.untracked("--directory")
        made = tuple(it for it in left if Path(it).name not in CACHES and printable(it) == it)
        folders = {path: worktree.root / path for path in made}
        return cls(
            readiness=readiness,
            made=made,
            rewritten=tuple(worktree.modified()) if readiness == "ready" else (),
            seals={path: _digest(it) for path, it in folders.items() if _holds_packages(it)},
        )

    def tampered(self, root: Path) -> list[str]:
        return [path for path, seal in self.seals.items() if _digest(root / path) != seal]

    def drop_bytecode(self, root: Path, since_ns: int) -> None:
        """Deletes new `.pyc` files. Any run writes them, so they cannot count as tampering."""
        for file in (file for path in self.seals for file in _files(root / path)):
            if _is_cached(file) and file.lstat().st_ctime_ns >= since_ns:
                file.unlink()


@dataclass
class ShellRunner:
    worktree: Worktree
    checkout: Path
    terms: BuildOptions
    sandbox: Sandbox | None
    secrets: Collection[str]

    def __post_init__(self) -> None:
        self._work = self.worktree.work
        try:
            found = SetUpRecord.model_validate_json(self._work.environment.read_bytes())
        except (OSError, ValidationError):
            found = SetUpRecord()
        self._save(SetUpRecord() if found.tampered(self.worktree.root) else found)

    @property
    def readiness(self) -> Readiness:
        return self._record.readiness

    @property
    def made(self) -> tuple[str, ...]:
        return self._record.made

    @property
    def rewritten(self) -> tuple[str, ...]:
        return self._record.rewritten

    def discard(self) -> None:
        self._save(SetUpRecord())

    def installation(self, packages: Sequence[str]) -> Installation:
        git = self.worktree.git
        return installation(
            packages, git.names("ls-files"), lambda path: git.text("show", f":{path}") or ""
        )

    async def set_up(self, command: str) -> CommandResult:
        self.discard()
        self.worktree.clean()
        run = await self._execute(command, setting_up=True) if command else CommandResult(0)
        if run.exit_code == 0:
            self._save(SetUpRecord.found_in(self.worktree, "set_up"))
        return run

    async def baseline(self, command: str) -> CommandResult:
        run = await self._execute(command)
        self._save(SetUpRecord.found_in(self.worktree, "ready"))
        return run

    async def run(self, command: str) -> CommandResult:
        run = await self._execute(command)
        recorded_ns = self._work.environment.stat().st_mtime_ns
        self._record.drop_bytecode(self.worktree.root, recorded_ns)
        changed = {*self.worktree.modified(), *self.worktree.untracked("--exclude-standard")}
        changed -= set(self._record.rewritten)
        if tampered := self._record.tampered(self.worktree.root):
            self._save(SetUpRecord())
        return replace(run, touched=tuple(printable(it) for it in (*sorted(changed), *tampered)))

    async def _execute(self, command: str, *, setting_up: bool = False) -> CommandResult:
        work = self._work
        remove_folder(work.scratch)
        for folder in (work.temp, work.python_hook.parent, work.cache):
            folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_HOOK, work.python_hook)
        env = set_up_env(os.environ, work, self.checkout, self.secrets)
        if not setting_up:
            env = testing_env(env, work, self.checkout)
        arguments = ["/bin/sh", "-c", command]
        private = private_files(self.worktree.git)
        if self.sandbox:
            env |= cache_env(work)
            arguments[:0] = self.sandbox.around(
                command, env, private, setting_up=setting_up, network=self.terms.network
            )
        secrets = {*self.secrets, *secrets_in(private + private_files(Git(self.checkout)))}
        mask = SecretMask(work.worktree, secrets)
        code, output = await execute(arguments, work.worktree, env, self.terms.timeout_s)
        strays = read_plain_file(work.strays).decode(errors="replace").splitlines()
        outcomes = read_report(work.report)
        outcomes = outcomes and mask.outcomes(outcomes)
        return CommandResult(code, mask.text(output), outcomes, strays=tuple(strays))

    def _save(self, environment: SetUpRecord) -> None:
        self._record = environment
        self.worktree.exclude(environment.made)
        write_atomically(self._work.environment, environment.model_dump_json().encode())


def _holds_packages(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()


def _is_cached(file: Path) -> bool:
    return file.parent.name == "__pycache__"


def _digest(folder: Path) -> str:
    digest = sha256()
    for file in _files(folder):
        if not _is_cached(file):
            status = file.lstat()
            digest.update(bytes(file) + f" {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()


def _files(folder: Path) -> Iterator[Path]:
    """Skips most hidden files and folders, where test runners keep their caches and locks."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name in (".bin", ".pnpm") or name[0] != ".")
        shown = (name for name in sorted(files) if name[0] != "." or name.endswith(".pth"))
        yield from (Path(parent, name) for name in shown)


async def execute(
    arguments: Sequence[str], folder: Path, env: Mapping[str, str], timeout_s: float
) -> tuple[int | None, str]:
    """Returns the exit code (None after a timeout) and the end of the output.

    Nothing that the command starts outlives this call, or this process.
    """
    loop, output = asyncio.get_running_loop(), bytearray()
    # With its own pipes, asyncio would wait for every process that inherited one.
    (lifeline, held), (source, sink) = os.pipe(), os.pipe()
    os.set_blocking(source, False)

    def collect() -> None:
        with suppress(BlockingIOError):
            output.extend(os.read(source, 2**20))
        del output[:-_KEPT_BYTES]

    with ExitStack() as closing:
        for descriptor in (lifeline, held, source, sink):
            closing.callback(os.close, descriptor)
        loop.add_reader(source, collect)
        closing.callback(loop.remove_reader, source)
        child = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG, "sh", *arguments),
            cwd=folder,
            env=env,
            stdin=lifeline,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
        code = await _outcome(child, timeout_s)
        collect()
    return code, output.decode(errors="replace")


async def _outcome(child: asyncio.subprocess.Process, timeout_s: float) -> int | None:
    try:
        async with asyncio.timeout(timeout_s):
            return await child.wait()
    except TimeoutError:
        return None
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        await child.wait()
