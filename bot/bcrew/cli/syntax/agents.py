"""`bcrew agents`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from bcrew.cli.syntax.completion import agent_ids
from bcrew.cli.syntax.options import Array, Model

app = Typer(
    no_args_is_help=True,
    help="The agents that a crew can be picked from.",
    epilog='Example: bcrew agents create "a stingy CFO"',
)

Name = Annotated[
    str, Argument(metavar="NAME", help="An agent's id or name.", autocompletion=agent_ids)
]


@app.command("list", epilog="Example: bcrew agents list --json")
def list_agents(context: Context, as_json: Array = False) -> None:
    """List the built-in agents and your own."""
    from bcrew.cli import agents

    agents.show_all(context.obj, as_json=as_json)


@app.command(epilog="Example: bcrew agents show devil")
def show(
    context: Context,
    name: Name,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object.")] = False,
) -> None:
    """Print an agent's file, and what was read from it."""
    from bcrew.cli import agents

    agents.show(context.obj, name, as_json=as_json)


@app.command(epilog='Example: bcrew agents create "a stingy CFO"')
def create(
    context: Context,
    description: Annotated[list[str], Argument(metavar="DESCRIPTION", help="Who it should be.")],
    model: Model = None,
) -> None:
    """Have the model draft an agent, and save it."""
    from bcrew.cli import agents

    agents.create(context.obj, context.obj.settings(BCREW_MODEL=model), " ".join(description))


@app.command(epilog='Example: EDITOR="code --wait" bcrew agents edit devil')
def edit(context: Context, name: Name) -> None:
    """Open an agent in $VISUAL or $EDITOR. A built-in one is copied first."""
    from bcrew.cli import agents

    agents.edit(context.obj, name)


@app.command("import", epilog="Example: bcrew agents import ~/.claude/agents/*.md")
def import_files(
    context: Context,
    files: Annotated[
        # Unchecked here, or one unreadable file would stop them all.
        list[Path],
        Argument(metavar="FILE", help="Persona files.", readable=False),
    ],
) -> None:
    """Copy in personas, such as those for Claude Code, Copilot or BMAD."""
    from bcrew.cli import agents

    raise Exit(agents.import_files(context.obj, files))
