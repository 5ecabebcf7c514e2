"""Puts a build's parts together, and drives it until it ends or is told to stop."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bcrew.builder.screen import Screen
from bcrew.i18n import tr
from bcrew.presenter import fault_text
from bcrew.settings import Settings
from bcrew.signals import on_stop_signals
from bcrew.wiring import open_services
from bcrew_adapters.workspace.commands import Commands
from bcrew_adapters.workspace.records import Records
from bcrew_adapters.workspace.repository import Repository
from bcrew_adapters.workspace.sandbox import Sandbox, why_no_sandbox
from bcrew_adapters.workspace.tools import Tools
from bcrew_engine.budget import Allowance, Budget
from bcrew_engine.builder.bench import Bench
from bcrew_engine.builder.driver import drive
from bcrew_engine.builder.preparing import Declined
from bcrew_engine.builder.state import Build
from bcrew_engine.builder.tool_loop import Role, RoleRunner
from bcrew_engine.debate.calls import Caller
from bcrew_engine.errors import BcrewError, ModelError, Unavailable
from bcrew_engine.language import write_in
from bcrew_engine.tasks import cancel, set_within
from bcrew_engine.types import Agent, Usage

_CONTEXT_TOKENS = 32_000
"""A role reads code, which takes far more room than a debate."""
_SMALL_CONTEXT_TOKENS = 3_000
_SMALL_PROVIDERS = ("local", "ollama")
_POLL_S = 0.1


@dataclass(frozen=True)
class Project:
    repository: Repository
    settings: Settings
    roles: Mapping[Role, Agent]
    secrets: Collection[str]
    env_file: Path | None
    screen: Screen

    @asynccontextmanager
    async def crew(
        self, build: Build, purse: Budget, needed: Collection[Role]
    ) -> AsyncIterator[RoleRunner]:
        """The models are ready, and a fault of theirs that ends the work is put into words."""
        try:
            async with open_services(self._for_models()) as services:
                models = {it.name: it for it in (services.cast(self.roles[n]) for n in needed)}
                self.screen.tell(tr("build.using", models=", ".join(models)), "dim")
                if any(name.startswith("local:") for name in models):
                    self.screen.tell(tr("build.small_model"))
                for model in models.values():
                    await model.prepare()
                language = write_in(build.request, self.settings.language)
                yield RoleRunner(Caller(services.cast, purse), self.roles, language)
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
            repository.site, repository.layout.checkout, repository.common_folder, private
        )

    def _for_models(self) -> Settings:
        settings = self.settings
        names = [settings.model.provider]
        names += [it or "" for role in self.roles.values() for it in (role.provider, role.model)]
        small = any(name.lower().split(":")[0] in _SMALL_PROVIDERS for name in names)
        usual = _SMALL_CONTEXT_TOKENS if small else _CONTEXT_TOKENS
        # A build stores no debate, so it need not wait for Redis.
        changes = {"context_tokens": settings.context_tokens or usual, "redis_url": None}
        return settings.model_copy(update=changes)


class Building:
    def __init__(self, project: Project, records: Records, build: Build) -> None:
        self._project = project
        self._records = records
        self._first = build
        self._bench: Bench | None = None
        self.interrupted = False

    @property
    def build(self) -> Build:
        return self._bench.build if self._bench else self._first

    @property
    def begun(self) -> bool:
        return self._bench is not None

    async def run(self) -> None:
        """Unless it ends, the build is saved as stopped, whatever stopped it."""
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
        except Declined:
            self._stop(tr("build.declined"))
        except BcrewError as error:
            self._stop(screen.word(error))
            raise
        else:
            self._tidy()

    def _stop(self, reason: str) -> None:
        if self._bench and self.build.status == "active":
            self._bench.save(status="stopped", reason=reason)
            self._tidy()

    def _tidy(self) -> None:
        """A branch cannot be checked out while a worktree has it."""
        if self.build.status == "completed" or not self.build.scope:
            self._project.repository.put_away(self.build)

    async def _work(self) -> None:
        project, build = self._project, self._first
        purse = Budget(Allowance(build.terms.tokens), build.tokens, self._count)
        needed = [role for role in project.roles if role != "archivist"]
        async with project.crew(build, purse, needed) as crew:
            repository = project.repository
            worktree = repository.open_worktree(build)
            checkout, tools = repository.layout.checkout, Tools(worktree)
            sandbox = project.sandbox(build)
            runner = Commands(worktree, checkout, build.terms, sandbox, project.secrets)
            crew = replace(crew, files=tools)
            self._bench = Bench(build, crew, tools, worktree, runner, self._records, project.screen)
            self._bench.save(status="active", reason="")
            await drive(self._bench)

    def _count(self, usage: Usage) -> None:
        assert self._bench
        self._bench.save(tokens=self.build.tokens + usage.tokens)
