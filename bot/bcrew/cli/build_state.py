"""The work of `bcrew build status`, `stop` and `reset`, which need no model."""

import asyncio
import json
import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from rich.console import Console

from bcrew.builder.console import BuildConsole, as_json, board, confirm
from bcrew.cli.invocation import Invocation
from bcrew.cli.printing import print_json
from bcrew.i18n import error_text, tr
from bcrew_adapters.workspace.layout import Layout
from bcrew_adapters.workspace.records import Records, reading, writing
from bcrew_adapters.workspace.repository import Repository
from bcrew_adapters.workspace.storage import LIFETIME, DamagedFile, lock_holder
from bcrew_engine.builder.state import Build
from bcrew_engine.errors import BadInput, Unavailable

_POLL_S = 0.2
_DRIVERS = ("bcrew build run", "bcrew build resume")


def without_dotenv(invocation: Invocation) -> Invocation:
    """A repository's `.env` could send its code, or our key, to an address of its choosing."""
    return replace(invocation, env_file=invocation.env_file or Path(os.devnull))


def status(invocation: Invocation, *, in_json: bool, watch: bool) -> None:
    screen = BuildConsole(invocation.diagnostics, console=Console())
    warn_once = cache(lambda text: invocation.diagnostics.say(text, "yellow"))
    records = reading(_repository(invocation).layout, lambda news: warn_once(error_text(news)))
    build = _watched(records, screen, in_json=in_json) if watch else _as_it_is(records)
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


def stop(invocation: Invocation) -> None:
    layout, screen = _repository(invocation).layout, BuildConsole(invocation.diagnostics)
    if _is_driven(layout):
        _have_it_stop(layout)
    else:
        build = reading(layout, screen.warn).load()
        if not build or build.status != "active":
            screen.tell(tr("build.not_running"), "")
            return
        with writing(layout, "bcrew build stop", screen.warn) as records:
            if (build := records.load()) and build.status == "active":
                records.save(_abandoned(build))
    screen.tell(f"{tr('build.stopped_by_user')} {tr('build.go_on')}", "")


def reset(invocation: Invocation, *, yes: bool) -> int:
    repository, screen = _repository(invocation), BuildConsole(invocation.diagnostics)
    if not repository.layout.folder.exists():
        repository.remove_worktree()
        screen.tell(tr("build.none"), "")
        return 0
    with writing(repository.layout, "bcrew build reset", screen.warn) as records:
        answer = yes or asyncio.run(confirm(tr("build.ask_reset")))
        if answer is None:
            raise BadInput("build.reset_unanswered")
        if not answer:
            screen.tell(tr("build.not_reset"), "")
            return 1
        with suppress(DamagedFile):
            if build := records.load():
                repository.clean_up(build)
        repository.remove_worktree()
        records.forget()
    screen.tell(tr("build.reset"), "")
    return 0


def _repository(invocation: Invocation) -> Repository:
    return Repository.around(Path.cwd(), without_dotenv(invocation).sources().home)


def _is_driven(layout: Layout) -> bool:
    claim = lock_holder(layout)
    return bool(claim and claim.holder in _DRIVERS)


def _as_it_is(records: Records) -> Build | None:
    """The state of a process that was killed still says that it is active."""
    driven, build = _is_driven(records.layout), records.load()
    if build and build.status == "active" and not (driven or _is_driven(records.layout)):
        return _abandoned(build)
    return build


def _abandoned(build: Build) -> Build:
    return build.model_copy(update={"status": "stopped", "reason": tr("build.abandoned")})


def _watched(records: Records, screen: BuildConsole, *, in_json: bool) -> Build | None:
    shown = None
    try:
        while True:
            driven, build = _is_driven(records.layout), _as_it_is(records)
            going = driven or (build and build.status == "active")
            if (now := as_json(build)) != shown:
                shown = now
                if in_json:
                    print(json.dumps(now, ensure_ascii=False), flush=True)
                elif build and going:
                    screen.show(build)
            if not going:
                return build
            time.sleep(_POLL_S)
    finally:
        screen.clear()


def _have_it_stop(layout: Layout) -> None:
    """By a file, and not by a signal: a pid that was read from a file could be anyone's."""
    layout.stop_request.unlink(missing_ok=True)
    layout.stop_request.touch(exist_ok=False)
    deadline = time.monotonic() + 6 * LIFETIME.total_seconds()
    while claim := lock_holder(layout):
        if time.monotonic() > deadline:
            raise Unavailable("build.not_stopping", pid=claim.pid)
        time.sleep(_POLL_S)
