"""Creates or resumes a build, connects its parts, and runs it until it ends or is stopped."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bcrew.builder.console import BuildConsole
from bcrew.i18n import tr
from bcrew.presenter import fault_text
from bcrew.settings import Settings
from bcrew.signals import on_stop_signals
from bcrew.wiring import open_services
from bcrew_adapters.workspace.commands import ShellRunner
from bcrew_adapters.workspace.detection import detect
from bcrew_adapters.workspace.implementer import (
    CommandImplementer,
    checked_command,
    remember_command,
    remembered_command,
)
from bcrew_adapters.workspace.records import Records
from bcrew_adapters.workspace.repository import Repository
from bcrew_adapters.workspace.sandbox import Sandbox, why_no_sandbox
from bcrew_adapters.workspace.tools import WorktreeTools
from bcrew_engine.budget import Allowance, Budget
from bcrew_engine.builder.context import BuildContext, PlanDeclined
from bcrew_engine.builder.runner import run_build
from bcrew_engine.builder.state import Build, BuildOptions
from bcrew_engine.builder.tool_loop import Role, RoleRunner
from bcrew_engine.calls import Caller
from bcrew_engine.errors import BadInput, BcrewError, ModelError, Unavailable
from bcrew_engine.language import write_in
from bcrew_engine.tasks import cancel, set_within
from bcrew_engine.text import printable
from bcrew_engine.types import Agent, Usage

_CONTEXT_TOKENS = 32_000
"""A role reads code, which takes far more room than a debate."""
_SMALL_CONTEXT_TOKENS = 3_000
_SMALL_PROVIDERS = ("local", "ollama")
_POLL_S = 0.1
_MAX_REQUEST_CHARS = 40_000

CliOptions = Mapping[str, Any]
"""A command's options, by name. Those that were left out are None."""


@dataclass(frozen=True)
class Project:
    """The repository in the current folder, and the settings that its builds run with."""

    repository: Repository
    settings: Settings
    roles: Mapping[Role, Agent]
    secrets: Collection[str]
    env_file: Path | None
    screen: BuildConsole
    implementer: str | None = None
    """The checked `--implementer`. Empty for the built-in one, and None if it was left out."""

    @asynccontextmanager
    async def role_runner(
        self, build: Build, budget: Budget, needed: Collection[Role]
    ) -> AsyncIterator[RoleRunner]:
        """Yields a runner whose models are loaded. A model's failure is raised as `Unavailable`."""
        try:
            async with open_services(self._for_models()) as services:
                models = {
                    it.name: it for it in (services.models(self.roles[n]).main for n in needed)
                }
                for model in models.values():
                    await model.prepare()
                names = ", ".join(it.name for it in models.values())
                self.screen.tell(tr("build.using", models=names), "dim")
                if any(name.startswith("local:") for name in models):
                    self.screen.tell(tr("build.small_model"))
                language = write_in(build.request, self.settings.language)
                yield RoleRunner(Caller(services.models, budget), self.roles, language)
        except ModelError as error:
            cause = fault_text(error.fault)
            raise Unavailable("cli.model_unusable", cause=cause) from None

    def sandbox(self, build: Build) -> Sandbox | None:
        why = why_no_sandbox() if build.terms.sandbox else "--no-sandbox"
        if why:
            self.screen.tell(tr("build.no_sandbox", why=why))
            return None
        self.screen.tell(tr("build.sandbox"), "dim")
        repository = self.repository
        private = [path.resolve() for path in (self.settings.home, self.env_file) if path]
        return Sandbox(
            repository.work, repository.layout.checkout, repository.common_folder, private
        )

    def implementer_of(self, build: Build) -> str:
        """The command that writes this build's code, or "" for the built-in Implementer."""
        if self.implementer is None and build.terms.external_implementer:
            return checked_command(remembered_command(self.repository.work, build))
        return self.implementer or ""

    def _for_models(self) -> Settings:
        settings = self.settings
        names = [settings.model.provider]
        names += [it or "" for role in self.roles.values() for it in (role.provider, role.model)]
        small = any(name.lower().split(":")[0] in _SMALL_PROVIDERS for name in names)
        usual = _SMALL_CONTEXT_TOKENS if small else _CONTEXT_TOKENS
        # A build stores no debate, so it need not wait for Redis.
        changes = {"context_tokens": settings.context_tokens or usual, "redis_url": None}
        return settings.model_copy(update=changes)


class BuildSupervisor:
    """Runs a build, and cancels it on Ctrl-C or `bcrew build stop`."""

    def __init__(self, project: Project, records: Records, build: Build) -> None:
        self._project = project
        self._records = records
        self._command = project.implementer_of(build)
        terms = build.terms.model_copy(update={"external_implementer": bool(self._command)})
        self._first = build.model_copy(update={"terms": terms})
        self._context: BuildContext | None = None
        self.interrupted = False

    @property
    def build(self) -> Build:
        return self._context.build if self._context else self._first

    @property
    def begun(self) -> bool:
        return self._context is not None

    async def run(self) -> None:
        """Runs the build. If anything interrupts it, it is saved as stopped."""
        stop, screen = asyncio.Event(), self._project.screen
        work = asyncio.create_task(self._work())
        work.add_done_callback(lambda _: stop.set())
        with on_stop_signals(stop.set):
            try:
                while not await set_within(stop, _POLL_S) and not self._records.asked_to_stop():
                    pass
            finally:
                await cancel(work)
                screen.clear()
        try:
            work.result()
        except asyncio.CancelledError:
            self.interrupted = True
            self._stop(tr("build.stopped_by_user"))
        except PlanDeclined:
            self._stop(tr("build.declined"))
        except BcrewError as error:
            self._stop(screen.describe(error))
            raise
        else:
            self._clean_up()

    def _stop(self, reason: str) -> None:
        if self._context and self.build.status == "active":
            self._context.save(status="stopped", reason=reason)
            self._clean_up()

    def _clean_up(self) -> None:
        """Removes the worktree when it is not needed, so that the user can check out the branch."""
        if self.build.status == "completed" or not self.build.scope:
            self._project.repository.clean_up(self.build)
        if self.build.status == "completed":
            self._project.repository.work.implementer.unlink(missing_ok=True)

    async def _work(self) -> None:
        project, build = self._project, self._first
        budget = Budget(Allowance(build.terms.tokens), build.tokens, self._count)
        unused = ("archivist", "implementer") if self._command else ("archivist",)
        needed = [role for role in project.roles if role not in unused]
        async with project.role_runner(build, budget, needed) as roles:
            repository = project.repository
            worktree = repository.open_worktree(build)
            checkout, tools = repository.layout.checkout, WorktreeTools(worktree)
            sandbox = project.sandbox(build)
            runner = ShellRunner(worktree, checkout, build.terms, sandbox, project.secrets)
            roles = replace(roles, files=tools)
            self._context = BuildContext(
                build, roles, tools, worktree, runner, self._records, project.screen
            )
            if command := self._command:
                screen = project.screen
                screen.tell(tr("build.implementer", command=command))
                remember_command(repository.work, build, command)
                self._context.implementer = CommandImplementer(
                    command, repository, worktree, runner, screen.quote, screen.warn
                )
            self._context.save(status="active", reason="")
            await run_build(self._context)

    def _count(self, usage: Usage) -> None:
        assert self._context
        self._context.save(tokens=self.build.tokens + usage.tokens)


def checked_request(text: str, *, may_be_empty: bool) -> str:
    text = printable(text).strip()
    if not text and not may_be_empty:
        raise BadInput("build.no_request")
    if len(text) > _MAX_REQUEST_CHARS:
        raise BadInput("build.long_request", length=len(text), limit=_MAX_REQUEST_CHARS)
    return text


def options_for(repository: Repository, given: CliOptions) -> BuildOptions:
    given = _terms_in(given)
    own_runner = "test_command" in given
    setup, test = detect(set(repository.files()), repository.committed, own_runner=own_runner)
    return _checked(BuildOptions(**{"setup_command": setup, "test_command": test, **given}))


def new_build(
    repository: Repository, request_id: str, request: str, debate: str | None, terms: BuildOptions
) -> Build:
    head = repository.head()
    # Name the branch after the decision, not after the fixed words that introduce it.
    about = request.partition("\n")[0].rpartition("decision: ")[2] if debate else request
    return Build(
        id=request_id,
        request=request,
        debate=debate,
        branch=repository.free_branch(request_id, about),
        base=head,
        head=head,
        terms=terms,
    )


def resumed(build: Build, given: CliOptions) -> Build:
    """Applies new options. Used-up attempts are reset, and new commands need a new baseline."""
    old, new = build.terms, _checked(build.terms.model_copy(update=_terms_in(given)))
    changes: dict[str, object] = {"terms": new}
    if build.attempts >= min(old.attempts, new.attempts):
        changes["attempts"] = 0
    if (old.setup_command, old.test_command) != (new.setup_command, new.test_command):
        changes |= {"standard": None, "red": None, "draft": "", "kept": "", "green": None}
        if build.phase not in ("plan", "agree", "done"):
            changes["phase"] = "setup"
    return build.model_copy(update=changes)


def _terms_in(given: CliOptions) -> CliOptions:
    return {name: given[name] for name in BuildOptions.model_fields if given.get(name) is not None}


def _checked(terms: BuildOptions) -> BuildOptions:
    if not terms.test_command.strip():
        raise BadInput("build.no_test_command")
    return terms
