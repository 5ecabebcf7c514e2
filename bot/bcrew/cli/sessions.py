"""`bcrew sessions`."""

import asyncio
from enum import StrEnum
from pathlib import Path
from typing import Annotated
from uuid import uuid4

from rich.text import Text
from typer import Argument, Context, Exit, Option, Typer

from bcrew.cli.console import ask, print_json, print_table
from bcrew.cli.context import CliContext
from bcrew.cli.decide import decide
from bcrew.cli.lookup import newest_first, resolve
from bcrew.cli.memory import search
from bcrew.cli.options import Array, Events, Id, Model, Pace, Search
from bcrew.export.decision_text import DecisionText
from bcrew.export.digest import terminal_ranking
from bcrew.export.json_export import as_json as session_json
from bcrew.export.json_export import outcome_json, timestamp
from bcrew.export.json_import import read_session
from bcrew.export.markdown import as_markdown
from bcrew.i18n import in_language, tr
from bcrew.opening import rules_of
from bcrew.wiring import load_agents, load_modes, open_store
from bcrew_adapters.stdin import at_terminal
from bcrew_adapters.terminal.text_screen import StreamOutput, TextScreen, plain
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.events import DecisionWeighed, OutcomeDecided
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.ports import SessionInfo
from bcrew_engine.text import one_line

app = Typer(rich_markup_mode=None)


class Format(StrEnum):
    md = "md"
    json = "json"


@app.command("list", epilog="Example: bcrew sessions list --json")
def list_sessions(context: Context, as_json: Array = False) -> None:
    """List the sessions, newest first."""
    cli: CliContext = context.obj

    async def read() -> tuple[dict[str, SessionInfo], dict[str, OutcomeDecided]]:
        async with open_store(cli.settings()) as store:
            return await store.sessions(), await store.index.outcomes()

    infos, outcomes = asyncio.run(read())
    sessions = newest_first(infos)
    if as_json:
        print_json([_json_row(it, info, outcomes.get(it)) for it, info in sessions])
    elif outcomes:
        choices = {it: one_line(outcome.choice, 200) for it, outcome in outcomes.items()}
        rows = ([*_table_row(it, info), plain(choices.get(it, ""))] for it, info in sessions)
        print_table(f"{tr('sessions.columns')}|{tr('memory.outcome_column')}", rows, wrapped=2)
    elif sessions:
        print_table(tr("sessions.columns"), (_table_row(*item) for item in sessions))
    else:
        cli.diagnostics.say(tr("sessions.none"))


app.command(epilog="Example: bcrew sessions search pricing")(search)


@app.command(epilog="Example: bcrew sessions resume last")
def resume(
    context: Context,
    name: Id,
    model: Model = None,
    pace: Pace = None,
    search: Search = None,
    as_json: Events = False,
) -> None:
    """Go on with a debate, for as many turns again."""
    from bcrew.cli import debates

    settings = context.obj.settings(BCREW_MODEL=model, BCREW_PACE=pace, BCREW_SEARCH=search)
    raise Exit(debates.resume(context.obj, settings, name, as_json=as_json))


@app.command(epilog="Example: bcrew sessions export last > debate.md")
def export(
    context: Context,
    name: Id,
    form: Annotated[
        Format, Option("--format", case_sensitive=False, help="What to print.")
    ] = Format.md,
) -> None:
    """Print a session's decision record, summary and transcript."""
    cli: CliContext = context.obj

    async def read() -> Debate:
        async with open_store(cli.settings()) as store:
            return await load(store, await resolve(store, name))

    debate = asyncio.run(read())
    with in_language(debate.opened.topic, debate.opened.rules.language):
        if form is Format.json:
            print_json(session_json(debate))
        else:
            print(as_markdown(debate), flush=True)


@app.command("import", epilog="Example: bcrew sessions import debate.json")
def import_file(
    context: Context,
    file: Annotated[Path, Argument(metavar="FILE", help="A session as JSON.")],
) -> None:
    """Store an exported session, and print its id."""
    cli: CliContext = context.obj
    settings = cli.settings()
    modes = {mode_id: it.mode for mode_id, it in load_modes(settings).modes.items()}
    session = read_session(file, load_agents(settings).agents, rules_of(settings), modes)

    async def create() -> str:
        async with open_store(settings) as store:
            return await store.create(session.log, session.id)

    debate_id = asyncio.run(create())
    code = "sessions.imported" if debate_id == session.id else "sessions.renamed"
    cli.diagnostics.say(tr(code, id=debate_id))
    print(debate_id, flush=True)


@app.command(epilog='Example: bcrew sessions weigh last cost=40 "time to market=25"')
def weigh(
    context: Context,
    name: Id,
    weights: Annotated[
        list[str], Argument(metavar="C=W...", help="A criterion and its weight, out of 100.")
    ],
) -> None:
    """Rank a decision's options again, with no model call.

    The criteria that you do not name share the rest in proportion.
    """
    cli: CliContext = context.obj

    async def change() -> Debate:
        async with open_store(cli.settings()) as store:
            debate = await load(store, await resolve(store, name))
            # If the debate has a chat thread, the people there must be told of the change.
            event = DecisionWeighed(
                weights=read_weights(" ".join(weights), debate.decision),
                announce=bool(debate.opened.thread),
            )
            await store.add(debate.id, event, key=uuid4().hex)
            return await load(store, debate.id)

    debate = asyncio.run(change())
    assert debate.decision
    with in_language(debate.opened.topic, debate.opened.rules.language):
        caveats = DecisionText(debate.decision).caveats()
        TextScreen(StreamOutput()).decision(caveats, terminal_ranking(debate.decision), {})


app.command(epilog='Example: bcrew sessions decide last "Pilot one street" --review 2w')(decide)


@app.command(epilog="Example: bcrew sessions delete 2026-12-25-001 --yes")
def delete(
    context: Context,
    name: Id,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Erase a session."""
    cli: CliContext = context.obj
    settings = cli.settings()

    async def find() -> tuple[str, str]:
        async with open_store(settings) as store:
            debate_id = await resolve(store, name)
            return debate_id, (await store.sessions())[debate_id].title

    async def erase(debate_id: str) -> None:
        async with open_store(settings) as store:
            await store.delete(debate_id)

    debate_id, topic = asyncio.run(find())
    if not yes and not at_terminal():
        raise BadInput("sessions.needs_yes", id=debate_id)
    if yes or _confirm(tr("sessions.ask_delete", id=debate_id, topic=topic)):
        asyncio.run(erase(debate_id))
        cli.diagnostics.say(tr("sessions.deleted", id=debate_id))
    else:
        cli.diagnostics.say(tr("sessions.kept"))


def _confirm(question: str) -> bool:
    return (ask(question, "y/N") or "").lower() in ("y", "yes")


def _json_row(
    debate_id: str, info: SessionInfo, outcome: OutcomeDecided | None
) -> dict[str, object]:
    return {
        "id": debate_id,
        "topic": info.title,
        "agents": info.agents,
        "status": info.phase,
        "reason": info.reason,
        "turns": info.turns,
        "platform": info.platform or "terminal",
        "createdAt": timestamp(info.created_at),
        "updatedAt": timestamp(info.updated_at),
        "outcome": outcome and outcome_json(outcome),
    }


def _table_row(debate_id: str, info: SessionInfo) -> list[Text]:
    updated = info.updated_at.astimezone().strftime("%Y-%m-%d %H:%M")
    cells = debate_id, tr(f"phase.{info.phase}"), str(info.turns), updated, info.title
    return [plain(cell) for cell in cells]
