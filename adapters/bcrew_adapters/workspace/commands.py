"""Runs the set-up, the tests and the invariants' checks, and notes what each did to the files."""

import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from bcrew_adapters.files import write_atomically
from bcrew_adapters.workspace import variables
from bcrew_adapters.workspace.environment import Environment
from bcrew_adapters.workspace.git import Git
from bcrew_adapters.workspace.masking import Mask, private_files, secrets_in
from bcrew_adapters.workspace.processes import execute
from bcrew_adapters.workspace.reports import left_by_command, read_report
from bcrew_adapters.workspace.repository import remove_folder
from bcrew_adapters.workspace.sandbox import Sandbox
from bcrew_adapters.workspace.worktree import Worktree
from bcrew_engine.builder.ports import Readiness, Run
from bcrew_engine.builder.state import Terms
from bcrew_engine.text import printable

_HOOK = Path(__file__).with_name("python_hook.py")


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
        self._keep(Environment() if found.tampered(self.worktree.root) else found)

    @property
    def readiness(self) -> Readiness:
        return self._environment.readiness

    async def set_up(self, command: str) -> Run:
        self._keep(Environment())
        self.worktree.clean()
        run = await self._execute(command, setting_up=True) if command else Run(0)
        if run.exit_code == 0:
            self._keep(Environment.found_in(self.worktree, "set_up"))
        return run

    async def baseline(self, command: str) -> Run:
        run = await self._execute(command)
        self._keep(Environment.found_in(self.worktree, "ready"))
        return run

    async def run(self, command: str) -> Run:
        run = await self._execute(command)
        sealed_ns = self._site.environment.stat().st_mtime_ns
        self._environment.drop_bytecode(self.worktree.root, sealed_ns)
        changed = {*self.worktree.modified(), *self.worktree.untracked("--exclude-standard")}
        changed -= set(self._environment.rewritten)
        if tampered := self._environment.tampered(self.worktree.root):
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
        private = private_files(self.worktree.git)
        if self.sandbox:
            env |= variables.for_caches(site)
            arguments[:0] = self.sandbox.around(
                command, env, private, setting_up=setting_up, network=self.terms.network
            )
        secrets = {*self.secrets, *secrets_in(private + private_files(Git(self.checkout)))}
        mask = Mask(site.worktree, secrets)
        code, output = await execute(arguments, site.worktree, env, self.terms.timeout_s)
        strays = left_by_command(site.strays).decode(errors="replace").splitlines()
        outcomes = read_report(site.report)
        outcomes = outcomes and mask.outcomes(outcomes)
        return Run(code, mask.text(output), outcomes, strays=tuple(strays))

    def _keep(self, environment: Environment) -> None:
        self._environment = environment
        self.worktree.spare(environment.made)
        write_atomically(self._site.environment, environment.model_dump_json().encode())
