"""The work of `bcrew agents`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from bcrew import agent_files
from bcrew.agent_files import Importer, save
from bcrew.cli.editor import open_in_editor
from bcrew.cli.invocation import Invocation
from bcrew.cli.printing import print_json, print_table
from bcrew.i18n import error_text, tr
from bcrew.presenter import fault_text
from bcrew.settings import Settings
from bcrew.wiring import load_roster, open_services
from bcrew_adapters.terminal.text_screen import label, plain
from bcrew_agents.generator import check_description, generate_agent
from bcrew_agents.names import distinct
from bcrew_agents.parser import parse_agent
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.debate.calls import Caller
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent, Fault

_LISTED = {"id", "name", "emoji", "color", "role", "provider", "model"}


def show_all(run: Invocation, *, as_json: bool) -> None:
    roster = load_roster(run.settings())
    for error in roster.broken.values():
        run.diagnostics.say(error_text(error), "yellow")
    if as_json:
        print_json([_described(agent, roster, _LISTED) for agent in roster.agents.values()])
    else:
        rows = (
            [plain(a.id), label(a), plain(one_line(a.role, 120))] for a in roster.agents.values()
        )
        print_table(tr("agents.columns"), rows)


def show(run: Invocation, name: str, *, as_json: bool) -> None:
    roster = load_roster(run.settings())
    agent = roster.get(name)
    if as_json:
        print_json(_described(agent, roster, _LISTED | {"interests", "text"}))
        return
    card = tr(
        "agents.card",
        label=agent.label,
        id=agent.id,
        source=roster.files[agent.id] if agent.id in roster.own else tr("agents.built_in"),
        role=one_line(agent.role, 300),
        interests=one_line(agent.interests.removeprefix("- ").replace("\n- ", " · "), 400) or "-",
    )
    run.diagnostics.say(card, "dim")
    _print(agent.text)


def edit(run: Invocation, name: str) -> None:
    codes: list[int] = []
    result = agent_files.edit(
        _folder(run.settings()), name, lambda it: codes.append(open_in_editor(it))
    )
    if isinstance(result, agent_files.Undone):
        raise BadInput("agents.edit_undone", cause=error_text(result.error), path=result.kept_in)
    if any(codes):
        raise Unavailable("agents.editor_failed", code=codes[0], path=result.path)
    code = "agents.edited" if result.changed else "agents.unchanged"
    _print(tr(code, label=result.agent.label, path=result.path))


def create(run: Invocation, settings: Settings, description: str) -> None:
    check_description(description)
    draft = asyncio.run(_draft(run, settings, description))
    if isinstance(draft, Fault):
        kind = BadInput if draft.lasting and draft.cause != "cannot_load" else Unavailable
        raise kind("agents.not_drafted", cause=fault_text(draft))
    roster = load_roster(settings)
    agent = distinct(draft, roster.agents.values())
    path = save(_folder(settings), agent.id, f"{agent.text}\n".encode(), taken=roster.files)
    _print(tr("agents.created", label=agent.label, id=path.stem, path=path))
    run.diagnostics.say(tr("agents.next_steps", id=path.stem), "dim")


def import_files(run: Invocation, files: Sequence[Path]) -> int:
    importer = Importer(_folder(run.settings()))
    exit_code = 0
    for file in files:
        try:
            agent, is_new = importer.add(file)
        except BadInput as error:
            run.diagnostics.say(error_text(error), "red")
            exit_code = 2
        else:
            code = "agents.imported" if is_new else "agents.already_imported"
            _print(tr(code, file=one_line(str(file), 500), id=agent.id, label=agent.label))
    return exit_code


async def _draft(run: Invocation, settings: Settings, description: str) -> Agent | Fault:
    # An agent with no model of its own is cast as the default model.
    author = parse_agent("author", "Drafts agents.")
    async with open_services(settings) as services:
        run.diagnostics.say(tr("agents.drafting", model=services.cast(author).name), "dim")
        caller = Caller(services.cast)
        return await generate_agent(caller, author, description, settings.language)


def _described(agent: Agent, roster: AgentRegistry, fields: set[str]) -> dict[str, object]:
    return agent.model_dump(include=fields) | {"builtIn": agent.id not in roster.own}


def _folder(settings: Settings) -> Path:
    return settings.home / "agents"


def _print(text: str) -> None:
    print(printable(text), flush=True)
