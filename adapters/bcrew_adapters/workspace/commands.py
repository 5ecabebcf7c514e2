"""Runs the set-up, the tests and the invariants' checks, and notes what each did to the files."""

import os
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from dotenv import dotenv_values
from pydantic import ValidationError

from bcrew_adapters.workspace import variables
from bcrew_adapters.workspace.documents import write_atomically
from bcrew_adapters.workspace.processes import execute
from bcrew_adapters.workspace.reports import left_by_command, read_report
from bcrew_adapters.workspace.repository import remove_folder
from bcrew_adapters.workspace.sandbox import Sandbox
from bcrew_adapters.workspace.worktree import CACHES, Worktree
from bcrew_engine.text import printable
from bcrew_engine.values import Value
from bcrew_engine.work.ports import Readiness, Run
from bcrew_engine.work.scope import is_private
from bcrew_engine.work.state import Terms

_HOOK = Path(__file__).with_name("python_hook.py")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SHORTEST_SECRET = 8


class Environment(Value):
    """What the set-up and the baseline left in the worktree."""

    readiness: Readiness = "bare"
    made: tuple[str, ...] = ()
    rewritten: tuple[str, ...] = ()
    """Files of the repository that any run may change, since these did."""
    seals: dict[str, str] = {}  # noqa: RUF012
    """A digest of each folder of installed packages."""


@dataclass
class Commands:
    worktree: Worktree
    checkout: Path
    terms: Terms
    sandbox: Sandbox | None
    secrets: Collection[str]

    def __post_init__(self) -> None:
        self._site = self.worktree.site
        try:
            found = Environment.model_validate_json(self._site.environment.read_bytes())
        except (OSError, ValidationError):
            found = Environment()
        self._keep(Environment() if self._tampered(found) else found)

    @property
    def readiness(self) -> Readiness:
        return self._environment.readiness

    async def set_up(self, command: str) -> Run:
        self._keep(Environment())
        self.worktree.clean()
        run = await self._execute(command, setting_up=True) if command else Run(0)
        if run.exit_code == 0:
            self._adopt("set_up")
        return run

    async def baseline(self, command: str) -> Run:
        run = await self._execute(command)
        self._adopt("ready")
        return run

    async def run(self, command: str) -> Run:
        run = await self._execute(command)
        changed = {*self.worktree.modified(), *self.worktree.untracked("--exclude-standard")}
        changed -= set(self._environment.rewritten)
        if tampered := self._tampered(self._environment):
            self._keep(Environment())
        return replace(run, touched=tuple(printable(it) for it in (*sorted(changed), *tampered)))

    async def _execute(self, command: str, *, setting_up: bool = False) -> Run:
        site = self._site
        remove_folder(site.scratch)
        for folder in (site.temp, site.python_hook.parent, site.cache):
            folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_HOOK, site.python_hook)
        env = variables.for_set_up(os.environ, site, self.checkout, self.secrets)
        if not setting_up:
            env = variables.for_tests(env, site, self.checkout)
        arguments = ["/bin/sh", "-c", command]
        if self.sandbox:
            env |= variables.for_caches(site)
            network = self.terms.network
            arguments[:0] = self.sandbox.around(
                command, env, setting_up=setting_up, network=network
            )
        private = self._private_values()
        code, output = await execute(arguments, site.worktree, env, self.terms.timeout_s)
        strays = left_by_command(site.strays).decode(errors="replace").splitlines()
        output = _masked(printable(_COLOUR.sub("", output)), private).strip()
        outcomes = read_report(site.report)
        if outcomes:
            outcomes = {_masked(name, private): it for name, it in outcomes.items()}
        return Run(code, output, outcomes, strays=tuple(strays))

    def _private_values(self) -> list[str]:
        """Output goes to a model, and a test can print a file that the tools would not show."""
        folders = (self.checkout, self.worktree.root)
        files = (it for folder in folders for it in folder.glob(".env*") if is_private(it.name))
        values = set(self.secrets)
        for file in filter(Path.is_file, files):
            with file.open(errors="replace") as stream:
                values |= {
                    it for it in dotenv_values(None, stream, interpolate=False).values() if it
                }
        return sorted((it for it in values if len(it) >= _SHORTEST_SECRET), key=len, reverse=True)

    def _adopt(self, readiness: Readiness) -> None:
        left = self.worktree.untracked("--directory")
        made = tuple(it for it in left if Path(it).name not in CACHES and printable(it) == it)
        seals = {it: _seal(self.worktree.root / it) for it in made if self._holds_packages(it)}
        rewritten = self.worktree.modified() if readiness == "ready" else ()
        self._keep(
            Environment(readiness=readiness, made=made, rewritten=tuple(rewritten), seals=seals)
        )

    def _holds_packages(self, path: str) -> bool:
        folder = self.worktree.root / path
        return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()

    def _tampered(self, environment: Environment) -> list[str]:
        root = self.worktree.root
        return [path for path, seal in environment.seals.items() if _seal(root / path) != seal]

    def _keep(self, environment: Environment) -> None:
        self._environment = environment
        self.worktree.spare(environment.made)
        write_atomically(self._site.environment, environment.model_dump_json().encode())


def _masked(text: str, secrets: Collection[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[hidden]")
    return text


def _seal(folder: Path) -> str:
    """Hidden files are left out: runners keep their caches and locks in them."""
    digest = sha256()
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name == ".bin" or name[0] != ".")
        for file in (Path(parent, name) for name in sorted(files) if name[0] != "."):
            status = file.lstat()
            digest.update(bytes(file) + f" {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()
