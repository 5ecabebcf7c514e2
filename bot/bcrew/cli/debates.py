"""The commands that hold debates: `start`, `sessions resume`, `serve` and `mcp`."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from bcrew.cli.context import CliContext
from bcrew.cli.evidence import read_context
from bcrew.cli.lookup import resolve
from bcrew.i18n import error_text, in_language, tr
from bcrew.memory import Asker
from bcrew.opening import DebateRequest, first_events, prepare_models
from bcrew.presenter import fault_text
from bcrew.repl.app import USER, Deleted, Repl
from bcrew.settings import Settings, read_settings
from bcrew.wiring import Services, load_agents, load_modes, open_services, platforms
from bcrew_adapters.llm.pricing import load_prices
from bcrew_adapters.stdin import at_terminal
from bcrew_adapters.workspace.layout import Layout
from bcrew_engine.answer.notes import Research
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.events import ContinueRequested, ThreadReopened, now
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.ports import Store
from bcrew_engine.types import Document


def start(
    cli: CliContext,
    settings: Settings,
    request: DebateRequest,
    *,
    context: Sequence[str],
    as_json: bool,
) -> int:
    asked = request.open(USER, settings)
    if request.picks_mode:
        for error in load_modes(settings).broken.values():
            cli.diagnostics.say(error_text(error), "yellow")
    # Unlike a Path, this does not take an empty value for the current folder.
    folders = [Path(it) for it in context if os.path.isdir(it)]  # noqa: PTH112
    context = [it for it in context if not it or Path(it) not in folders]
    research: tuple[Research, ...] = ()
    if folders:
        from bcrew.folders import add_folders

        with in_language(asked.topic, settings.language):
            asked, research = add_folders(asked, folders, cli.diagnostics.say)

    async def hold() -> int:
        async with open_services(settings) as services:
            evidence, spent = await read_context(context, asked.crew, services, asked.topic)
            for notice in evidence.notices:
                cli.diagnostics.say(error_text(notice), "yellow")
            documents = (*evidence.documents, *_knowledge(cli), *asked.documents)
            given = asked.model_copy(update={"documents": documents})
            await prepare_models(services, asked.crew, cli.diagnostics.say)
            opened, more = await first_events(request, given, services, Asker(USER))
            debate_id = await services.store.create([opened, *spent, *more])
            return await _sit(cli, services, debate_id, research, as_json=as_json)

    with in_language(asked.topic, settings.language):
        return asyncio.run(hold())


def resume(cli: CliContext, settings: Settings, name: str, *, as_json: bool) -> int:
    async def hold() -> int:
        async with open_services(settings) as services:
            store = services.store
            debate = await load(store, await resolve(store, name))
            await prepare_models(services, debate.crew, cli.diagnostics.say)
            debate_id = debate.id
            research: tuple[Research, ...] = ()
            if debate.opened.thread:
                debate_id = await _copy_out_of_thread(store, debate)
                cli.diagnostics.say(tr("sessions.copied", id=debate.id, copy=debate_id), "dim")
            elif debate.opened.folders:
                from bcrew.folders import reopen_folders

                folders, say = debate.opened.folders, cli.diagnostics.say
                research = await asyncio.to_thread(reopen_folders, folders, say)
            await store.add(debate_id, ContinueRequested(), key=uuid4().hex)
            with in_language(debate.opened.topic, debate.opened.rules.language):
                return await _sit(cli, services, debate_id, research, as_json=as_json)

    return asyncio.run(hold())


def serve_chats(cli: CliContext) -> None:
    from bcrew.server.app import serve

    sources = cli.sources(serving=True)
    settings, connections = read_settings(sources), platforms(sources)
    cli.print_warnings(sources)
    if not connections:
        raise BadInput("cli.no_token")
    if settings.model_is_fallback:
        raise BadInput("cli.no_model")

    async def hold() -> None:
        async with open_services(settings) as services:
            agents = list(load_agents(settings).agents.values())
            await prepare_models(services, agents, cli.diagnostics.say)
            load_prices(services.models(agent).main.name for agent in agents)
            await serve(services, connections)

    asyncio.run(hold())


def serve_mcp(cli: CliContext) -> None:
    from bcrew.mcp.server import serve

    settings = cli.without_dotenv().settings()
    if at_terminal():
        cli.diagnostics.say(tr("mcp.at_keyboard"), "dim")
    asyncio.run(serve(settings, cli.diagnostics))


def _knowledge(cli: CliContext) -> list[Document]:
    """What builds have learnt in the repository around the current folder, if anything."""
    layout = Layout.around(Path.cwd())
    if not layout or not layout.knowledge.is_file():
        return []
    from bcrew.builder.knowledge import for_debate

    try:
        text = for_debate(layout.checkout)
    except BcrewError as error:
        cli.diagnostics.say(error_text(error), "yellow")
        return []
    if text:
        cli.diagnostics.say(tr("cli.knowledge", file=layout.knowledge), "dim")
    return [Document(name=layout.knowledge.name, text=text)] if text else []


async def _sit(
    cli: CliContext,
    services: Services,
    debate_id: str,
    research: Sequence[Research],
    *,
    as_json: bool,
) -> int:
    try:
        debate = await Repl(services, debate_id, research, as_json=as_json).run()
    except (Unavailable, OSError):
        cli.diagnostics.say(tr("sessions.saved", id=debate_id))
        raise
    except Deleted:
        return 0
    if debate and debate.phase == "ended":
        # With no turns there is no summary either, so nothing at all has come of it.
        return 1 if debate.is_silent and not debate.answer else 0
    if debate and debate.fault and as_json:
        cli.diagnostics.say(fault_text(debate.fault), "red")
    cli.diagnostics.say(tr("sessions.saved", id=debate_id))
    return 1 if debate else 130


async def _copy_out_of_thread(store: Store, debate: Debate) -> str:
    """Going on with the original would leave its thread without these turns."""
    opened = debate.opened.model_copy(
        update={"thread": None, "bot": "", "folders": (), "at": now()}
    )
    return await store.create([opened, *await store.read(debate.id, 1), ThreadReopened()])
