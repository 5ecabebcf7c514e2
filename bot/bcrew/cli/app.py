"""The commands and their options. Each imports its work when it runs, to keep `--help` quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from bcrew.cli.invocation import Invocation
from bcrew.cli.syntax import agents as agent_commands
from bcrew.cli.syntax import build as build_commands
from bcrew.cli.syntax import config as config_commands
from bcrew.cli.syntax import sessions as session_commands
from bcrew.cli.syntax.completion import crews
from bcrew.cli.syntax.options import Events, Model, Pace

app = Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.add_typer(session_commands.app, name="sessions", epilog="Example: bcrew sessions resume last")
app.add_typer(agent_commands.app, name="agents", epilog="Example: bcrew agents list")
app.add_typer(config_commands.app, name="config", epilog="Example: bcrew config set maxTurns 8")
app.add_typer(build_commands.app, name="build", epilog='Example: bcrew build run "Add --csv"')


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
    context.obj = Invocation(context.obj, env_file)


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
    turns: Annotated[
        int | None, Option(metavar="N", help="Speeches before it asks to go on.", show_default="10")
    ] = None,
    model: Model = None,
    pace: Pace = None,
    documents: Annotated[
        list[Path] | None,
        Option("--context", metavar="FILE", help="A text file to argue from; repeat for more."),
    ] = None,
    as_json: Events = False,
) -> None:
    """Hold a debate here. Type to join in; q has the facilitator sum up."""
    from bcrew.cli import debates

    settings = context.obj.settings(BCREW_MODEL=model, BCREW_MAX_TURNS=turns, BCREW_PACE=pace)
    question = " ".join(topic)
    raise Exit(
        debates.start(
            context.obj, settings, question, agents, as_json=as_json, documents=documents or ()
        )
    )


@app.command(epilog="Example: bcrew serve --env-file production.env")
def serve(context: Context) -> None:
    """Run the bot on every platform that has a token."""
    from bcrew.cli import debates

    debates.serve_chats(context.obj)


@app.command(epilog="Example: bcrew doctor --env-file production.env")
def doctor(context: Context) -> None:
    """Check keys, models, Redis, tokens and permissions. Says how to fix each."""
    from bcrew.cli.doctor import run

    raise Exit(run(context.obj))


app.command(epilog="Example: bcrew plan last")(build_commands.plan)
