"""The commands and their options. Each imports its work when it runs, to keep `--help` quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from bcrew.cli.invocation import Invocation

app = Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
sessions_app = Typer(no_args_is_help=True, help="Debates that are stored.")
agents_app = Typer(no_args_is_help=True, help="The agents that a crew can be picked from.")
app.add_typer(sessions_app, name="sessions")
app.add_typer(agents_app, name="agents")

Id = Annotated[str, Argument(metavar="ID", help="A session's id, or last.")]
Model = Annotated[
    str | None, Option("--model", metavar="P:M", help="A provider and model, as in ollama:gemma4.")
]
Pace = Annotated[
    int | None, Option("--pace", metavar="WPM", help="Reading speed; 0 never waits for the reader.")
]
Events = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Array = Annotated[bool, Option("--json", help="Print a JSON array.")]


class Format(StrEnum):
    md = "md"
    json = "json"


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bcrew {version('brainstorm-crew')}")
        raise Exit


@app.callback(epilog='Example: bcrew start "Should a bakery deliver by bicycle?"')
def root(
    context: Context,
    env_file: Annotated[Path | None, Option(help="Read this file in place of ./.env.")] = None,
    debug: Annotated[bool, Option("--debug", help="Show logs and tracebacks.")] = False,
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A crew of AI agents argues your idea out with you."""
    context.obj = Invocation(context.obj, env_file)


@app.command(epilog='Example: bcrew start "Open on Sundays?" --agents devil,pm --turns 6')
def start(
    context: Context,
    topic: Annotated[list[str], Argument(metavar="TOPIC", help="What to debate.")],
    agents: Annotated[
        str | None,
        Option(metavar="A,B", help="Who joins the facilitator.", show_default="devil,tech,pm"),
    ] = None,
    turns: Annotated[
        int | None, Option(metavar="N", help="Speeches before it asks to go on.", show_default="10")
    ] = None,
    model: Model = None,
    pace: Pace = None,
    as_json: Events = False,
) -> None:
    """Hold a debate here. Type to join in; q has the facilitator sum up."""
    from bcrew.cli import debates

    settings = context.obj.settings(BCREW_MODEL=model, BCREW_MAX_TURNS=turns, BCREW_PACE=pace)
    raise Exit(debates.start(context.obj, settings, " ".join(topic), agents, as_json=as_json))


@app.command(epilog="Example: bcrew serve --env-file production.env")
def serve(context: Context) -> None:
    """Run the bot on every platform that has a token."""
    from bcrew.cli import debates

    debates.serve_chats(context.obj)


@sessions_app.command("list", epilog="Example: bcrew sessions list --json")
def list_sessions(context: Context, as_json: Array = False) -> None:
    """List the sessions, newest first."""
    from bcrew.cli import listings

    listings.sessions(context.obj, as_json=as_json)


@sessions_app.command(epilog="Example: bcrew sessions resume last")
def resume(
    context: Context, name: Id, model: Model = None, pace: Pace = None, as_json: Events = False
) -> None:
    """Go on with a debate, for as many turns again."""
    from bcrew.cli import debates

    settings = context.obj.settings(BCREW_MODEL=model, BCREW_PACE=pace)
    raise Exit(debates.resume(context.obj, settings, name, as_json=as_json))


@sessions_app.command(epilog="Example: bcrew sessions export last > debate.md")
def export(
    context: Context,
    name: Id,
    form: Annotated[
        Format, Option("--format", case_sensitive=False, help="What to print.")
    ] = Format.md,
) -> None:
    """Print a session's summary and transcript."""
    from bcrew.cli import listings

    listings.export(context.obj, name, as_json=form is Format.json)


@agents_app.command("list", epilog="Example: bcrew agents list --json")
def list_agents(context: Context, as_json: Array = False) -> None:
    """List the built-in agents and your own."""
    from bcrew.cli import listings

    listings.agents(context.obj, as_json=as_json)
