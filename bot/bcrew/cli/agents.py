"""`bcrew agents`."""

import asyncio
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from bcrew import agent_files
from bcrew.agent_files import Importer, save
from bcrew.cli.console import print_json, print_table
from bcrew.cli.context import CliContext
from bcrew.cli.options import Array, Model, agent_ids
from bcrew.i18n import error_text, tr
from bcrew.presenter import fault_text
from bcrew.settings import Settings
from bcrew.wiring import load_agents, open_services
from bcrew_adapters.stdin import at_terminal
from bcrew_adapters.terminal.text_screen import label, plain
from bcrew_agents.generator import check_description, generate_agent
from bcrew_agents.names import distinct
from bcrew_agents.parser import parse_agent
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.calls import Caller
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent, Fault

_LISTED = {"id", "name", "emoji", "color", "role", "provider", "model"}
_USUAL_EDITORS = ("editor", "nano", "vi", "notepad")

app = Typer(rich_markup_mode=None)

Name = Annotated[
    str, Argument(metavar="NAME", help="An agent's id or name.", autocompletion=agent_ids)
]


@app.command("list", epilog="Example: bcrew agents list --json")
def list_agents(context: Context, as_json: Array = False) -> None:
    """List the built-in agents and your own."""
    cli: CliContext = context.obj
    registry = load_agents(cli.settings())
    for error in registry.broken.values():
        cli.diagnostics.say(error_text(error), "yellow")
    if as_json:
        print_json([_described(agent, registry, _LISTED) for agent in registry.agents.values()])
    else:
        rows = (
            [plain(a.id), label(a), plain(one_line(a.role, 120))] for a in registry.agents.values()
        )
        print_table(tr("agents.columns"), rows)


@app.command(epilog="Example: bcrew agents show devil")
def show(
    context: Context,
    name: Name,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object.")] = False,
) -> None:
    """Print an agent's file, and what was read from it."""
    cli: CliContext = context.obj
    registry = load_agents(cli.settings())
    agent = registry.get(name)
    if as_json:
        print_json(_described(agent, registry, _LISTED | {"interests", "text"}))
        return
    card = tr(
        "agents.card",
        label=agent.label,
        id=agent.id,
        source=registry.files[agent.id] if agent.id in registry.own else tr("agents.built_in"),
        role=one_line(agent.role, 300),
        interests=one_line(agent.interests.removeprefix("- ").replace("\n- ", " · "), 400) or "-",
    )
    cli.diagnostics.say(card, "dim")
    _print(agent.text)


@app.command(epilog='Example: bcrew agents create "a stingy CFO"')
def create(
    context: Context,
    words: Annotated[list[str], Argument(metavar="DESCRIPTION", help="Who it should be.")],
    model: Model = None,
) -> None:
    """Have the model draft an agent, and save it."""
    cli: CliContext = context.obj
    settings, description = cli.settings(BCREW_MODEL=model), " ".join(words)
    check_description(description)
    draft = asyncio.run(_draft(cli, settings, description))
    if isinstance(draft, Fault):
        kind = BadInput if draft.lasting and draft.cause != "cannot_load" else Unavailable
        raise kind("agents.not_drafted", cause=fault_text(draft))
    registry = load_agents(settings)
    agent = distinct(draft, registry.agents.values())
    path = save(_folder(settings), agent.id, f"{agent.text}\n".encode(), taken=registry.files)
    _print(tr("agents.created", label=agent.label, id=path.stem, path=path))
    cli.diagnostics.say(tr("agents.next_steps", id=path.stem), "dim")


@app.command(epilog='Example: EDITOR="code --wait" bcrew agents edit devil')
def edit(context: Context, name: Name) -> None:
    """Open an agent in $VISUAL or $EDITOR. A built-in one is copied first."""
    cli: CliContext = context.obj
    codes: list[int] = []
    result = agent_files.edit(
        _folder(cli.settings()), name, lambda it: codes.append(_open_in_editor(it))
    )
    if isinstance(result, agent_files.Undone):
        raise BadInput("agents.edit_undone", cause=error_text(result.error), path=result.kept_in)
    if any(codes):
        raise Unavailable("agents.editor_failed", code=codes[0], path=result.path)
    code = "agents.edited" if result.changed else "agents.unchanged"
    _print(tr(code, label=result.agent.label, path=result.path))


@app.command("import", epilog="Example: bcrew agents import ~/.claude/agents/*.md")
def import_files(
    context: Context,
    files: Annotated[
        # Not checked by Typer, or one unreadable file would stop them all.
        list[Path],
        Argument(metavar="FILE", help="Persona files.", readable=False),
    ],
) -> None:
    """Copy in personas, such as character cards or files for Claude Code, Copilot or BMAD."""
    cli: CliContext = context.obj
    importer = Importer(_folder(cli.settings()))
    exit_code = 0
    for file in files:
        try:
            agent, is_new = importer.add(file)
        except BadInput as error:
            cli.diagnostics.say(error_text(error), "red")
            exit_code = 2
        else:
            code = "agents.imported" if is_new else "agents.already_imported"
            _print(tr(code, file=one_line(str(file), 500), id=agent.id, label=agent.label))
    raise Exit(exit_code)


async def _draft(cli: CliContext, settings: Settings, description: str) -> Agent | Fault:
    # An agent with no model of its own is cast as the default model.
    author = parse_agent("author", "Drafts agents.")
    async with open_services(settings) as services:
        cli.diagnostics.say(tr("agents.drafting", model=services.models(author).main.name), "dim")
        caller = Caller(services.models)
        return await generate_agent(caller, author, description, settings.language)


def _described(agent: Agent, registry: AgentRegistry, fields: set[str]) -> dict[str, object]:
    return agent.model_dump(include=fields) | {"builtIn": agent.id not in registry.own}


def _folder(settings: Settings) -> Path:
    return settings.home / "agents"


def _print(text: str) -> None:
    print(printable(text), flush=True)


def _open_in_editor(path: Path) -> int:
    """Wait for the editor, and give its exit code. No shell reads the command."""
    editor = _choose_editor()
    try:
        return subprocess.call([*_split_command(editor), str(path.absolute())])
    except (OSError, ValueError) as error:
        detail = getattr(error, "strerror", None) or str(error)
        raise BadInput("agents.bad_editor", editor=editor, detail=detail) from None


def _choose_editor() -> str:
    named = (os.environ.get(name, "").strip() for name in ("VISUAL", "EDITOR"))
    # Without a terminal, a default editor would wait forever.
    usual = map(shutil.which, _USUAL_EDITORS if at_terminal() else ())
    if editor := next(filter(None, (*named, *usual)), None):
        return editor
    raise BadInput("agents.no_editor")


def _split_command(editor: str) -> list[str]:
    if shutil.which(editor):
        return [editor]
    # On Windows a backslash is part of a path, not an escape.
    program, *arguments = shlex.split(editor.replace("\\", "\\\\") if os.name == "nt" else editor)
    return [shutil.which(Path(program).expanduser()) or program, *arguments]
