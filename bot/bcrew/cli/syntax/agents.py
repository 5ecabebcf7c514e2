"""`bcrew agents`."""

from typer import Context, Typer

from bcrew.cli.syntax.options import Array

app = Typer(no_args_is_help=True, help="The agents that a crew can be picked from.")


@app.command("list", epilog="Example: bcrew agents list --json")
def list_agents(context: Context, as_json: Array = False) -> None:
    """List the built-in agents and your own."""
    from bcrew.cli import agents

    agents.show_all(context.obj, as_json=as_json)
