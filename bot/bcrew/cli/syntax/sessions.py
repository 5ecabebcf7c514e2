"""`bcrew sessions`."""

from enum import StrEnum
from typing import Annotated

from typer import Context, Exit, Option, Typer

from bcrew.cli.syntax.options import Array, Events, Id, Model, Pace

app = Typer(no_args_is_help=True, help="Debates that are stored.")


class Format(StrEnum):
    md = "md"
    json = "json"


@app.command("list", epilog="Example: bcrew sessions list --json")
def list_sessions(context: Context, as_json: Array = False) -> None:
    """List the sessions, newest first."""
    from bcrew.cli import sessions

    sessions.show_all(context.obj, as_json=as_json)


@app.command(epilog="Example: bcrew sessions resume last")
def resume(
    context: Context, name: Id, model: Model = None, pace: Pace = None, as_json: Events = False
) -> None:
    """Go on with a debate, for as many turns again."""
    from bcrew.cli import debates

    settings = context.obj.settings(BCREW_MODEL=model, BCREW_PACE=pace)
    raise Exit(debates.resume(context.obj, settings, name, as_json=as_json))


@app.command(epilog="Example: bcrew sessions export last > debate.md")
def export(
    context: Context,
    name: Id,
    form: Annotated[
        Format, Option("--format", case_sensitive=False, help="What to print.")
    ] = Format.md,
) -> None:
    """Print a session's summary and transcript."""
    from bcrew.cli import sessions

    sessions.export(context.obj, name, as_json=form is Format.json)
