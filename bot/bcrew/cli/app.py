"""The root of the command line: global options, the top-level commands and error reporting.

`bcrew --help` must be quick, so a command's module is imported only when that command is used.
"""

import io
import os
import sys
import traceback
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Abort, Argument, Context, Exit, Option, Typer, _click
from typer._click.exceptions import ClickException, NoSuchOption
from typer.core import TyperGroup
from typer.main import get_group

from bcrew.cli.context import CliContext
from bcrew.cli.options import Events, Id, Model, Pace, Search, crews, mode_ids
from bcrew.logs import Diagnostics

GROUPS = {
    "sessions": ("Debates that are stored.", "bcrew sessions resume last"),
    "agents": ("The agents that a crew can be picked from.", "bcrew agents list"),
    "modes": ("The kinds of help that a debate can give.", "bcrew modes list"),
    "config": ("The settings, and config.json in the home folder.", "bcrew config set maxTurns 8"),
    "build": (
        "Carry a request to a tested branch of this repository.",
        'bcrew build run "Add --csv"',
    ),
}
"""The help and the example of each group. Its commands are the `app` of `bcrew.cli.<name>`."""


class RootGroup(TyperGroup):
    """Starts with empty groups, and imports a group's commands when it is named."""

    def resolve_command(
        self, ctx: _click.Context, args: list[str]
    ) -> tuple[str | None, _click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name and isinstance(command, TyperGroup):
            command.commands = get_group(import_module(f"bcrew.cli.{name}").app).commands
        return name, command, rest


app = Typer(
    cls=RootGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for group, (summary, example) in GROUPS.items():
    app.add_typer(
        Typer(no_args_is_help=True), name=group, help=summary, epilog=f"Example: {example}"
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bcrew {version('brainstorm-crew')}")
        raise Exit


@app.callback(epilog='Example: bcrew start "Should a bakery deliver by bicycle?"')
def root(
    context: Context,
    env_file: Annotated[
        Path | None, Option(metavar="FILE", help="Read this file in place of ./.env.")
    ] = None,
    debug: Annotated[bool, Option("--debug", help="Show logs and tracebacks.")] = False,
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A crew of AI agents argues your idea out with you."""
    context.obj = CliContext(context.obj, env_file)


@app.command(epilog='Example: bcrew start "Open on Sundays?" --agents devil,pm --turns 6')
def start(
    context: Context,
    topic: Annotated[list[str], Argument(metavar="TOPIC", help="What to debate.")],
    agents: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Who joins the facilitator; auto has it pick a crew for the topic.",
            show_default="devil,tech,pm",
            autocompletion=crews,
        ),
    ] = None,
    mode: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The kind of help: decide, ideas, review, premortem or one of your own; "
            "auto picks one for the topic.",
            autocompletion=mode_ids,
        ),
    ] = "auto",
    turns: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Speeches before it asks to go on; 0 gives only the answer.",
            show_default="10",
        ),
    ] = None,
    model: Model = None,
    pace: Pace = None,
    documents: Annotated[
        list[str] | None,
        Option(
            "--context",
            metavar="FILE",
            help="What to argue from: text, PDF, Word, Excel, PowerPoint, HTML, an image, a "
            "folder or a URL; repeat for more.",
        ),
    ] = None,
    search: Search = None,
    as_json: Events = False,
) -> None:
    """Hold a debate here. Type to join in; q has the facilitator sum up."""
    from bcrew.cli import debates
    from bcrew.opening import DebateRequest

    settings = context.obj.settings(
        BCREW_MODEL=model, BCREW_MAX_TURNS=turns, BCREW_PACE=pace, BCREW_SEARCH=search
    )
    request = DebateRequest(" ".join(topic), agents, mode=mode)
    raise Exit(
        debates.start(context.obj, settings, request, as_json=as_json, context=documents or ())
    )


@app.command(epilog="Example: bcrew serve --env-file production.env")
def serve(context: Context) -> None:
    """Run the bot on every platform that has a token."""
    from bcrew.cli import debates

    debates.serve_chats(context.obj)


@app.command(epilog="Example: bcrew mcp --env-file crew.env")
def mcp(context: Context) -> None:
    """Give a coding agent the crew as MCP tools, on standard input and output."""
    from bcrew.cli import debates

    debates.serve_mcp(context.obj)


@app.command(epilog="Example: bcrew doctor --env-file production.env")
def doctor(context: Context) -> None:
    """Check keys, models, Redis, tokens and permissions. Says how to fix each."""
    from bcrew.cli.doctor import print_report

    raise Exit(print_report(context.obj))


@app.command(epilog="Example: bcrew plan last")
def plan(context: Context, name: Id, model: Model = None) -> None:
    """Break a debate's decision into tasks and subtasks."""
    from bcrew.cli.plan import run

    run(context.obj, name, model)


@app.command(epilog='Example: bcrew profile "We are four bakers with one shop."')
def profile(
    context: Context,
    text: Annotated[
        list[str] | None,
        Argument(metavar="TEXT", help="The new profile; or clear, or undo for the earlier text."),
    ] = None,
) -> None:
    """Show or set what every debate here should know about you."""
    from bcrew.cli import memory

    memory.profile(context.obj, " ".join(text or ()))


@app.command(epilog="Example: bcrew usage --json")
def usage(
    context: Context,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object.")] = False,
) -> None:
    """Show this month's debates, tokens and cost."""
    from bcrew.cli import memory

    memory.usage(context.obj, as_json=as_json)


def run() -> None:
    """Run a command. This is the one place where errors become messages and exit codes."""
    arguments = _global_options_first(sys.argv[1:])
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    diagnostics = Diagnostics(debug="--debug" in arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        sys.exit(app(arguments, prog_name="bcrew", obj=diagnostics, standalone_mode=False) or 0)
    except ClickException as error:
        if isinstance(error, NoSuchOption):
            _suggest_option(error)
        error.show()
        sys.exit(error.exit_code)
    except BrokenPipeError:
        # The reader closed the pipe. Python would report that again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        sys.exit(_report(error, diagnostics))


def _report(error: Exception, diagnostics: Diagnostics) -> int:
    from bcrew.i18n import error_text, tr
    from bcrew_engine.errors import BadInput, BcrewError

    if isinstance(error, Abort) and isinstance(error.__context__, KeyboardInterrupt):
        return 130
    if diagnostics.debug:
        diagnostics.say(traceback.format_exc())
    if isinstance(error, BcrewError):
        diagnostics.say(error_text(error), "red")
    elif isinstance(error, Abort):
        diagnostics.say(tr("cli.aborted"))
    elif isinstance(error, OSError) and error.strerror:
        diagnostics.say(tr("cli.system", detail=error.strerror), "red")
    else:
        diagnostics.say(tr("cli.crashed", error=repr(error)), "red")
    return 2 if isinstance(error, BadInput) else 1


def _suggest_option(error: NoSuchOption) -> None:
    """Typer's own suggestion omits the global options, and is worded unlike that for commands."""
    contexts = [error.ctx, error.ctx.find_root()] if error.ctx else []
    options = (option for it in contexts for p in it.command.get_params(it) for option in p.opts)
    known = {option.lstrip("-"): option for option in options if option.startswith("--")}
    error.possibilities = None
    for name in get_close_matches(error.option_name.lstrip("-").lower(), known, n=1):
        if known[name] != error.option_name:
            error.message += f". Did you mean '{known[name]}'?"


def _global_options_first(arguments: Sequence[str]) -> list[str]:
    """People put `--debug` and `--env-file` last, where a subcommand would refuse them."""
    first: list[str] = []
    rest: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            rest += [argument, *remaining]
        elif argument == "--debug" or argument.startswith("--env-file="):
            first.append(argument)
        elif argument == "--env-file" and (path := next(remaining, None)):
            first += [argument, path]
        else:
            rest.append(argument)
    return first + rest
