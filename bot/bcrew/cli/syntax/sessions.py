"""`bcrew sessions`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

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
    """Print a session's decision record, summary and transcript."""
    from bcrew.cli import sessions

    sessions.export(context.obj, name, as_json=form is Format.json)


@app.command("import", epilog="Example: bcrew sessions import debate.json")
def import_file(
    context: Context,
    file: Annotated[Path, Argument(metavar="FILE", help="A session as JSON.")],
) -> None:
    """Store an exported session, and print its id."""
    from bcrew.cli import sessions

    sessions.import_file(context.obj, file)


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
    from bcrew.cli import sessions

    sessions.weigh(context.obj, name, " ".join(weights))


@app.command(epilog="Example: bcrew sessions delete 2026-12-25-001 --yes")
def delete(
    context: Context,
    name: Id,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Erase a session."""
    from bcrew.cli import sessions

    sessions.delete(context.obj, name, confirmed=yes)
