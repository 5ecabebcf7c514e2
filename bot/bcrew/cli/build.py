"""The work of `bcrew build run`, `resume` and `learn`, which call models."""

import asyncio
from contextlib import AbstractContextManager
from pathlib import Path

from bcrew.builder import learning
from bcrew.builder.building import (
    BuildSupervisor,
    CliOptions,
    Project,
    checked_request,
    new_build,
    options_for,
    resumed,
)
from bcrew.builder.console import BuildConsole, board, confirm
from bcrew.cli.build_state import without_dotenv
from bcrew.cli.invocation import Invocation
from bcrew.cli.lookup import resolve
from bcrew.i18n import in_language, tr
from bcrew.settings import Settings, read_settings
from bcrew.wiring import open_store
from bcrew_adapters.workspace.records import Records, writing
from bcrew_adapters.workspace.repository import Repository
from bcrew_agents.roles import load_roles
from bcrew_engine.builder.planning import request_from
from bcrew_engine.builder.state import Build
from bcrew_engine.debate.loading import load
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line, paragraphs


def run(project: Project, text: str, source: str | None, given: CliOptions) -> int:
    repository, debate_id = project.repository, None
    request = checked_request(text, may_be_empty=source is not None)
    repository.head()
    if source is not None:
        debate_id, decided = asyncio.run(_decided(project.settings, source))
        request = paragraphs(request, decided)
    if not _has_state(project):
        # So that a build which cannot begin leaves nothing behind.
        options_for(repository, given)
    with _writing(project, "run") as records:
        last = records.load()
        if last and last.status != "completed" and _would_resume(project, last, request):
            return _carry_out(project, records, resumed(last, given))
        terms = options_for(repository, given)
        if last:
            repository.clean_up(last)
        repository.remove_worktree()
        if repository.is_dirty():
            project.screen.tell(tr("build.dirty"))
        build = new_build(repository, records.next_id(last), request, debate_id, terms)
        return _carry_out(project, records, build)


def resume(project: Project, given: CliOptions) -> int:
    with _writing(project, "resume") as records:
        build = _existing(records)
        if build.status == "completed":
            project.repository.remove_worktree()
            return _report(project, build)
        return _carry_out(project, records, resumed(build, given))


def learn(project: Project) -> None:
    with _writing(project, "learn") as records:
        new = asyncio.run(learning.learn(project, records, _existing(records)))
    for lesson in new.decisions:
        print(tr("build.decision", text=lesson.text))
    for lesson in new.pitfalls:
        print(tr("build.pitfall", text=lesson.text))
    count = len(new.decisions + new.pitfalls)
    project.screen.tell(tr("build.learnt", count=count, file=records.layout.knowledge), "dim")


def project_here(invocation: Invocation, model: str | None, *, yes: bool = False) -> Project:
    sources = without_dotenv(invocation).sources({"BCREW_MODEL": model})
    settings = read_settings(sources)
    invocation.warn(sources)
    return Project(
        repository=Repository.around(Path.cwd(), settings.home),
        settings=settings,
        roles=load_roles(settings.home),
        secrets=sources.secrets(),
        env_file=invocation.env_file,
        screen=BuildConsole(invocation.diagnostics, yes),
    )


def _has_state(project: Project) -> bool:
    return project.repository.layout.folder.exists()


def _writing(project: Project, command: str) -> AbstractContextManager[Records]:
    if command != "run" and not _has_state(project):
        raise BadInput("build.none")
    project.repository.refuse_foreign_state()
    return writing(project.repository.layout, f"bcrew build {command}", project.screen.warn)


def _existing(records: Records) -> Build:
    if not (build := records.load()):
        raise BadInput("build.none")
    return build


async def _decided(settings: Settings, name: str) -> tuple[str, str]:
    async with open_store(settings) as store:
        debate = await load(store, await resolve(store, name))
    return debate.id, request_from(debate)


def _would_resume(project: Project, last: Build, request: str) -> bool:
    """Under `--yes`, only a request that has already failed is given up unasked."""
    screen, same = project.screen, last.request == request
    if screen.yes and (same or last.status == "failed"):
        return same
    screen.tell(tr("build.unfinished", id=last.id, request=one_line(last.request, 80)))
    answer = None if screen.yes else asyncio.run(confirm(tr("build.offer", id=last.id)))
    if answer is None:
        raise BadInput("build.resume_or_reset")
    return answer


def _carry_out(project: Project, records: Records, build: Build) -> int:
    building = BuildSupervisor(project, records, build)
    with in_language(build.request, project.settings.language):
        try:
            asyncio.run(building.run())
        except Unavailable:
            if building.build.status == "stopped":
                project.screen.tell(tr("build.go_on"), "dim")
            raise
        if building.interrupted and not building.begun:
            return 130
        project.screen.console.print(board(building.build), end="\n\n", soft_wrap=True)
        code = _report(project, building.build)
    return 130 if code and building.interrupted else code


def _report(project: Project, build: Build) -> int:
    screen = project.screen
    if build.status == "completed":
        print(tr("build.done", id=build.id, branch=build.branch, count=len(build.commits)))
        for subtask in build.dropped:
            print(tr("build.dropped", id=subtask.id, title=subtask.title))
        screen.tell(tr("build.review_it", base=build.base[:12], branch=build.branch), "dim")
        return 0
    screen.tell(build.reason, "red" if build.status == "failed" else "yellow")
    if build.scope:
        worktree = project.repository.work.worktree
        screen.tell(tr("build.kept", branch=build.branch, folder=worktree), "dim")
    screen.tell(tr("build.go_on"), "dim")
    return 1
