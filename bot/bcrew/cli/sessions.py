"""The work of `bcrew sessions`, but for `resume`, which holds a debate."""

import asyncio
import sys
from pathlib import Path
from uuid import uuid4

import typer
from rich.text import Text

from bcrew.cli.invocation import Invocation
from bcrew.cli.lookup import newest_first, resolve
from bcrew.cli.printing import print_json, print_table
from bcrew.export.digest import report
from bcrew.export.exporting import as_json as session_json
from bcrew.export.exporting import timestamp
from bcrew.export.importing import read_session
from bcrew.export.markdown import as_markdown
from bcrew.i18n import in_language, tr
from bcrew.opening import rules_of
from bcrew.wiring import load_roster, open_store
from bcrew_adapters.terminal.text_screen import StreamPaper, TextScreen, plain
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.debate.events import DecisionWeighed
from bcrew_engine.debate.loading import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.ports import SessionInfo


def show_all(run: Invocation, *, as_json: bool) -> None:
    async def read() -> dict[str, SessionInfo]:
        async with open_store(run.settings()) as store:
            return await store.cards()

    cards = newest_first(asyncio.run(read()))
    if as_json:
        print_json([_session(*item) for item in cards])
    elif cards:
        print_table(tr("sessions.columns"), (_session_row(*item) for item in cards))
    else:
        run.diagnostics.say(tr("sessions.none"))


def export(run: Invocation, name: str, *, as_json: bool) -> None:
    async def read() -> Debate:
        async with open_store(run.settings()) as store:
            return await load(store, await resolve(store, name))

    debate = asyncio.run(read())
    with in_language(debate.opened.topic, debate.opened.rules.language):
        if as_json:
            print_json(session_json(debate))
        else:
            print(as_markdown(debate), flush=True)


def import_file(run: Invocation, path: Path) -> None:
    settings = run.settings()
    session = read_session(path, load_roster(settings).agents, rules_of(settings))

    async def create() -> str:
        async with open_store(settings) as store:
            return await store.create(session.log, session.id)

    debate_id = asyncio.run(create())
    code = "sessions.imported" if debate_id == session.id else "sessions.renamed"
    run.diagnostics.say(tr(code, id=debate_id))
    print(debate_id, flush=True)


def weigh(run: Invocation, name: str, weights: str) -> None:
    async def change() -> Debate:
        async with open_store(run.settings()) as store:
            debate = await load(store, await resolve(store, name))
            # Those in its thread have not seen this terminal.
            event = DecisionWeighed(
                weights=read_weights(weights, debate.decision), announce=bool(debate.opened.thread)
            )
            await store.add(debate.id, event, key=uuid4().hex)
            return await load(store, debate.id)

    debate = asyncio.run(change())
    assert debate.decision
    with in_language(debate.opened.topic, debate.opened.rules.language):
        TextScreen(StreamPaper()).decision(report(debate.decision, brief=True), {})


def delete(run: Invocation, name: str, *, confirmed: bool) -> None:
    settings = run.settings()

    async def find() -> tuple[str, str]:
        async with open_store(settings) as store:
            debate_id = await resolve(store, name)
            return debate_id, (await store.cards())[debate_id].title

    async def erase(debate_id: str) -> None:
        async with open_store(settings) as store:
            await store.delete(debate_id)

    debate_id, topic = asyncio.run(find())
    if not confirmed and not (sys.stdin and sys.stdin.isatty()):
        raise BadInput("sessions.needs_yes", id=debate_id)
    if confirmed or typer.confirm(tr("sessions.ask_delete", id=debate_id, topic=topic), err=True):
        asyncio.run(erase(debate_id))
        run.diagnostics.say(tr("sessions.deleted", id=debate_id))
    else:
        run.diagnostics.say(tr("sessions.kept"))


def _session(debate_id: str, card: SessionInfo) -> dict[str, object]:
    return {
        "id": debate_id,
        "topic": card.title,
        "agents": card.agents,
        "status": card.phase,
        "reason": card.reason,
        "turns": card.turns,
        "platform": card.platform or "terminal",
        "createdAt": timestamp(card.created_at),
        "updatedAt": timestamp(card.updated_at),
    }


def _session_row(debate_id: str, card: SessionInfo) -> list[Text]:
    updated = card.updated_at.astimezone().strftime("%Y-%m-%d %H:%M")
    cells = debate_id, tr(f"phase.{card.phase}"), str(card.turns), updated, card.title
    return [plain(cell) for cell in cells]
