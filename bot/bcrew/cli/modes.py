"""`bcrew modes`."""

from typer import Context, Typer

from bcrew.cli.console import print_json, print_table
from bcrew.cli.context import CliContext
from bcrew.cli.options import Array
from bcrew.i18n import error_text, tr
from bcrew.wiring import load_modes
from bcrew_adapters.terminal.text_screen import plain
from bcrew_agents.mode_files import ModeFile

app = Typer(rich_markup_mode=None)


@app.command("list", epilog="Example: bcrew modes list --json")
def list_modes(context: Context, as_json: Array = False) -> None:
    """List the built-in modes and your own."""
    cli: CliContext = context.obj
    registry = load_modes(cli.settings())
    for error in registry.broken.values():
        cli.diagnostics.say(error_text(error), "yellow")
    files = registry.modes.values()
    if as_json:
        print_json([_described(it, built_in=it.mode.id not in registry.own) for it in files])
    else:
        rows = ([plain(it.mode.id), plain(it.when_to_use)] for it in files)
        print_table(tr("modes.columns"), rows)


def _described(file: ModeFile, *, built_in: bool) -> dict[str, object]:
    return {
        "id": file.mode.id,
        "whenToUse": file.when_to_use,
        "matrix": file.mode.has_matrix,
        "ideas": file.mode.collects_ideas,
        "joins": file.joins,
        "builtIn": built_in,
    }
