"""`bcrew build`."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Annotated

from rich.console import Console
from typer import Argument, Context, Exit, Option, Typer

from bcrew.builder import learning
from bcrew.builder.building import (
    BuildSupervisor,
    Project,
    checked_request,
    new_build,
    options_for,
    resumed,
)
from bcrew.builder.console import BuildConsole, as_json, board, confirm
from bcrew.builder.summary import summary
from bcrew.cli.console import print_json
from bcrew.cli.context import CliContext
from bcrew.cli.lookup import resolve
from bcrew.cli.options import Model, session_ids
from bcrew.i18n import error_text, in_language, tr
from bcrew.settings import Settings, read_settings
from bcrew.wiring import open_store
from bcrew_adapters.workspace.guard import recover
from bcrew_adapters.workspace.implementer import checked_command
from bcrew_adapters.workspace.layout import Layout
from bcrew_adapters.workspace.records import Records, reading, writing
from bcrew_adapters.workspace.repository import Repository
from bcrew_adapters.workspace.storage import LIFETIME, DamagedFile, lock_holder
from bcrew_agents.roles import load_roles
from bcrew_engine.builder.planning import request_from
from bcrew_engine.builder.state import Build
from bcrew_engine.debate.event_log import load
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line, paragraphs

_POLL_S = 0.2
_RUNNING_COMMANDS = ("bcrew build run", "bcrew build resume")

app = Typer(rich_markup_mode=None)

Setup = Annotated[
    str | None,
    Option(
        "--setup-command",
        metavar="CMD",
        help='Prepares the new worktree; "" for nothing.',
        show_default="detected",
    ),
]
Test = Annotated[
    str | None,
    Option("--test-command", metavar="CMD", help="Runs all the tests.", show_default="detected"),
]
Implementer = Annotated[
    str | None,
    Option(
        "--implementer",
        metavar="CMD",
        help='Your coding agent writes the code, with no sandbox; "" for the built-in one.',
    ),
]
Attempts = Annotated[
    int | None, Option("--attempts", metavar="N", min=1, help="For one subtask.", show_default="5")
]
Tokens = Annotated[
    int | None,
    Option("--tokens", metavar="N", min=1, help="For the whole request.", show_default="2000000"),
]
Timeout = Annotated[
    int | None,
    Option(
        "--timeout", metavar="S", min=1, max=86_400, help="For one command.", show_default="600"
    ),
]
Sandbox = Annotated[
    bool | None,
    Option("--sandbox/--no-sandbox", help="Use bubblewrap where it works.", show_default="on"),
]
Network = Annotated[
    bool | None,
    Option("--network/--no-network", help="Let sandboxed tests go online.", show_default="off"),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Agree to the plan without being asked.")]


@app.command(epilog='Example: bcrew build run "Add a --csv option to the report command"')
def run(
    context: Context,
    words: Annotated[list[str] | None, Argument(metavar="REQUEST", help="What to build.")] = None,
    source: Annotated[
        str | None,
        Option(
            "--from",
            metavar="ID",
            help="Build this session's decision.",
            autocompletion=session_ids,
        ),
    ] = None,
    setup_command: Setup = None,
    test_command: Test = None,
    implementer: Implementer = None,
    yes: Yes = False,
    model: Model = None,
    attempts: Attempts = None,
    tokens: Tokens = None,
    timeout_s: Timeout = None,
    sandbox: Sandbox = None,
    network: Network = None,
) -> None:
    """Plan a request and build it, test first. This runs code that a model wrote."""
    project, given = _project(context.obj, model, implementer, yes=yes), context.params
    repository, debate_id = project.repository, None
    request = checked_request(" ".join(words or ()), may_be_empty=source is not None)
    repository.head()
    if source is not None:
        debate_id, decided = asyncio.run(_request_from_session(project.settings, source))
        request = paragraphs(request, decided)
    if not _has_state(project):
        # So that a build which cannot begin leaves nothing behind.
        options_for(repository, given)
    with _writing(project, "run") as records:
        last = records.load()
        if last and last.status != "completed" and _should_resume(project, last, request):
            raise Exit(_run_build(project, records, resumed(last, given)))
        terms = options_for(repository, given)
        if last:
            repository.clean_up(last)
        repository.remove_worktree()
        if repository.is_dirty():
            project.screen.tell(tr("build.dirty"))
        build = new_build(repository, records.next_id(last), request, debate_id, terms)
        raise Exit(_run_build(project, records, build))


@app.command(epilog="Example: bcrew build status --watch")
def status(
    context: Context,
    in_json: Annotated[bool, Option("--json", help="Print a JSON object.")] = False,
    watch: Annotated[bool, Option("--watch", help="Follow a running build until it ends.")] = False,
) -> None:
    """Show the board. This writes nothing."""
    cli: CliContext = context.obj
    screen = BuildConsole(cli.diagnostics, console=Console())
    warn_once = cache(lambda text: cli.diagnostics.say(text, "yellow"))
    records = reading(_repository(cli).layout, lambda news: warn_once(error_text(news)))
    build = _watch(records, screen, in_json=in_json) if watch else _current_build(records)
    if in_json:
        if not watch:
            print_json(as_json(build))
    elif build:
        screen.console.print(board(build), soft_wrap=True)
        screen.tell(
            "\n".join([tr("build.on_branch", branch=build.branch), build.reason]).strip(), ""
        )
    else:
        screen.tell(tr("build.none"), "")


@app.command(epilog="Example: bcrew build resume --tokens 4000000")
def resume(
    context: Context,
    setup_command: Setup = None,
    test_command: Test = None,
    implementer: Implementer = None,
    yes: Yes = False,
    model: Model = None,
    attempts: Attempts = None,
    tokens: Tokens = None,
    timeout_s: Timeout = None,
    sandbox: Sandbox = None,
    network: Network = None,
) -> None:
    """Go on with a stopped or failed build. An option left out stays as it was."""
    project, given = _project(context.obj, model, implementer, yes=yes), context.params
    with _writing(project, "resume") as records:
        build = _existing(records)
        if build.status == "completed":
            project.repository.remove_worktree()
            raise Exit(_report(project, records, build))
        raise Exit(_run_build(project, records, resumed(build, given)))


@app.command(epilog="Example: bcrew build stop")
def stop(context: Context) -> None:
    """Stop the running build, so that it can be resumed."""
    cli: CliContext = context.obj
    layout, screen = _repository(cli).layout, BuildConsole(cli.diagnostics)
    if _is_running(layout):
        _request_stop(layout)
    else:
        build = reading(layout, screen.warn).load()
        if not build or build.status != "active":
            screen.tell(tr("build.not_running"), "")
            return
        with writing(layout, "bcrew build stop", screen.warn) as records:
            if (build := records.load()) and build.status == "active":
                records.save(_mark_abandoned(build))
    screen.tell(f"{tr('build.stopped_by_user')} {tr('build.go_on')}", "")


@app.command(epilog="Example: bcrew build reset --yes")
def reset(
    context: Context, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False
) -> None:
    """Forget the build and remove its worktree. Commits, contracts and knowledge stay."""
    cli: CliContext = context.obj
    repository, screen = _repository(cli), BuildConsole(cli.diagnostics)
    if not repository.layout.folder.exists():
        repository.remove_worktree()
        screen.tell(tr("build.none"), "")
        return
    with writing(repository.layout, "bcrew build reset", screen.warn) as records:
        answer = yes or asyncio.run(confirm(tr("build.ask_reset")))
        if answer is None:
            raise BadInput("build.reset_unanswered")
        if not answer:
            screen.tell(tr("build.not_reset"), "")
            raise Exit(1)
        with suppress(DamagedFile):
            if build := records.load():
                repository.clean_up(build)
        repository.remove_worktree()
        repository.work.implementer.unlink(missing_ok=True)
        records.forget()
    screen.tell(tr("build.reset"), "")


@app.command(epilog="Example: bcrew build learn")
def learn(context: Context, model: Model = None) -> None:
    """Add the last build's decisions and pitfalls to .bcrew/knowledge.yaml."""
    project = _project(context.obj, model)
    with _writing(project, "learn") as records:
        new = asyncio.run(learning.learn(project, records, _existing(records)))
    for lesson in new.decisions:
        print(tr("build.decision", text=lesson.text))
    for lesson in new.pitfalls:
        print(tr("build.pitfall", text=lesson.text))
    count = len(new.decisions + new.pitfalls)
    project.screen.tell(tr("build.learnt", count=count, file=records.layout.knowledge), "dim")


def _project(
    cli: CliContext, model: str | None, implementer: str | None = None, *, yes: bool = False
) -> Project:
    sources = cli.without_dotenv().sources({"BCREW_MODEL": model})
    settings = read_settings(sources)
    cli.print_warnings(sources)
    return Project(
        repository=Repository.around(Path.cwd(), settings.home),
        settings=settings,
        roles=load_roles(settings.home),
        secrets=sources.secrets(),
        env_file=cli.env_file,
        screen=BuildConsole(cli.diagnostics, yes),
        implementer=implementer and checked_command(implementer),
    )


def _has_state(project: Project) -> bool:
    return project.repository.layout.folder.exists()


@contextmanager
def _writing(project: Project, command: str) -> Iterator[Records]:
    repository, has_state = project.repository, _has_state(project)
    if command != "run" and not has_state:
        raise BadInput("build.none")
    repository.refuse_foreign_state()
    with writing(repository.layout, f"bcrew build {command}", project.screen.warn) as records:
        if has_state:
            recover(repository)
        yield records


def _existing(records: Records) -> Build:
    if not (build := records.load()):
        raise BadInput("build.none")
    return build


async def _request_from_session(settings: Settings, name: str) -> tuple[str, str]:
    async with open_store(settings) as store:
        debate = await load(store, await resolve(store, name))
    return debate.id, request_from(debate)


def _should_resume(project: Project, last: Build, request: str) -> bool:
    """With `--yes`, the same request is resumed, and only a failed build is replaced."""
    screen, same = project.screen, last.request == request
    if screen.yes and (same or last.status == "failed"):
        return same
    screen.tell(tr("build.unfinished", id=last.id, request=one_line(last.request, 80)))
    answer = None if screen.yes else asyncio.run(confirm(tr("build.offer", id=last.id)))
    if answer is None:
        raise BadInput("build.resume_or_reset")
    return answer


def _run_build(project: Project, records: Records, build: Build) -> int:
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
        code = _report(project, records, building.build)
    return 130 if code and building.interrupted else code


def _report(project: Project, records: Records, build: Build) -> int:
    screen = project.screen
    if build.status == "completed":
        print(tr("build.done", id=build.id, branch=build.branch, count=build.commit_count))
        for subtask in build.dropped:
            key = "build.skipped" if subtask.id in build.already_done else "build.dropped"
            print(tr(key, id=subtask.id, title=subtask.title))
        screen.tell(summary(build, project.repository, records), "")
        screen.tell(tr("build.review_it", base=build.base[:12], branch=build.branch), "dim")
        return 0
    screen.tell(build.reason, "red" if build.status == "failed" else "yellow")
    if build.commits:
        screen.tell(summary(build, project.repository, records), "")
    if build.scope:
        worktree = project.repository.work.worktree
        kept = (
            tr("build.kept", branch=build.branch) if build.commit_count else tr("build.none_kept")
        )
        screen.tell(f"{kept} {tr('build.worktree', folder=worktree)}", "dim")
    screen.tell(tr("build.go_on"), "dim")
    return 1


def _repository(cli: CliContext) -> Repository:
    return Repository.around(Path.cwd(), cli.without_dotenv().sources().home)


def _is_running(layout: Layout) -> bool:
    claim = lock_holder(layout)
    return bool(claim and claim.holder in _RUNNING_COMMANDS)


def _current_build(records: Records) -> Build | None:
    """A build whose process was killed is stored as active. Show it as stopped."""
    running, build = _is_running(records.layout), records.load()
    if build and build.status == "active" and not (running or _is_running(records.layout)):
        return _mark_abandoned(build)
    return build


def _mark_abandoned(build: Build) -> Build:
    return build.model_copy(update={"status": "stopped", "reason": tr("build.abandoned")})


def _watch(records: Records, screen: BuildConsole, *, in_json: bool) -> Build | None:
    shown = None
    try:
        while True:
            running, build = _is_running(records.layout), _current_build(records)
            active = running or (build and build.status == "active")
            if (now := as_json(build)) != shown:
                shown = now
                if in_json:
                    print(json.dumps(now, ensure_ascii=False), flush=True)
                elif build and active:
                    screen.show(build)
            if not active:
                return build
            time.sleep(_POLL_S)
    finally:
        screen.clear()


def _request_stop(layout: Layout) -> None:
    """Uses a file and not a signal, because a pid read from a file could be another process's."""
    layout.stop_request.unlink(missing_ok=True)
    layout.stop_request.touch(exist_ok=False)
    deadline = time.monotonic() + 6 * LIFETIME.total_seconds()
    while claim := lock_holder(layout):
        if time.monotonic() > deadline:
            raise Unavailable("build.not_stopping", pid=claim.pid)
        time.sleep(_POLL_S)
