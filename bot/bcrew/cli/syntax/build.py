"""`bcrew build`, and `bcrew plan`, which leads to it."""

from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from bcrew.cli.syntax.completion import session_ids
from bcrew.cli.syntax.options import Id, Model

app = Typer(no_args_is_help=True, help="Carry a request to a tested branch of this repository.")

Setup = Annotated[
    str | None,
    Option(
        "--setup-command",
        metavar="CMD",
        help='Prepares the new worktree; "" for nothing.',
        show_default="detected",
    ),
]
Test = Annotated[
    str | None,
    Option("--test-command", metavar="CMD", help="Runs all the tests.", show_default="detected"),
]
Attempts = Annotated[
    int | None, Option("--attempts", metavar="N", min=1, help="For one subtask.", show_default="5")
]
Tokens = Annotated[
    int | None,
    Option("--tokens", metavar="N", min=1, help="For the whole request.", show_default="2000000"),
]
Timeout = Annotated[
    int | None,
    Option(
        "--timeout", metavar="S", min=1, max=86_400, help="For one command.", show_default="600"
    ),
]
Sandbox = Annotated[
    bool | None,
    Option("--sandbox/--no-sandbox", help="Use bubblewrap where it works.", show_default="on"),
]
Network = Annotated[
    bool | None,
    Option("--network/--no-network", help="Let sandboxed tests go online.", show_default="off"),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Agree to the plan without being asked.")]


def plan(context: Context, name: Id, model: Model = None) -> None:
    """Break a debate's decision into tasks and subtasks."""
    from bcrew.cli.plan import run

    run(context.obj, name, model)


@app.command(epilog='Example: bcrew build run "Add a --csv option to the report command"')
def run(
    context: Context,
    request: Annotated[list[str] | None, Argument(metavar="REQUEST", help="What to build.")] = None,
    source: Annotated[
        str | None,
        Option(
            "--from",
            metavar="ID",
            help="Build this session's decision.",
            autocompletion=session_ids,
        ),
    ] = None,
    setup_command: Setup = None,
    test_command: Test = None,
    yes: Yes = False,
    model: Model = None,
    attempts: Attempts = None,
    tokens: Tokens = None,
    timeout_s: Timeout = None,
    sandbox: Sandbox = None,
    network: Network = None,
) -> None:
    """Plan a request and build it, test first. This runs code that a model wrote."""
    from bcrew.cli import build

    project = build.project_here(context.obj, model, yes=yes)
    raise Exit(build.run(project, " ".join(request or ()), source, context.params))


@app.command(epilog="Example: bcrew build status --watch")
def status(
    context: Context,
    in_json: Annotated[bool, Option("--json", help="Print a JSON object.")] = False,
    watch: Annotated[bool, Option("--watch", help="Follow a running build until it ends.")] = False,
) -> None:
    """Show the board. This writes nothing."""
    from bcrew.cli import build_state

    build_state.status(context.obj, in_json=in_json, watch=watch)


@app.command(epilog="Example: bcrew build resume --tokens 4000000")
def resume(
    context: Context,
    setup_command: Setup = None,
    test_command: Test = None,
    yes: Yes = False,
    model: Model = None,
    attempts: Attempts = None,
    tokens: Tokens = None,
    timeout_s: Timeout = None,
    sandbox: Sandbox = None,
    network: Network = None,
) -> None:
    """Go on with a stopped or failed build. An option left out stays as it was."""
    from bcrew.cli import build

    raise Exit(build.resume(build.project_here(context.obj, model, yes=yes), context.params))


@app.command(epilog="Example: bcrew build stop")
def stop(context: Context) -> None:
    """Stop the running build, so that it can be resumed."""
    from bcrew.cli import build_state

    build_state.stop(context.obj)


@app.command(epilog="Example: bcrew build reset --yes")
def reset(
    context: Context, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False
) -> None:
    """Forget the build and remove its worktree. Commits, contracts and knowledge stay."""
    from bcrew.cli import build_state

    raise Exit(build_state.reset(context.obj, yes=yes))


@app.command(epilog="Example: bcrew build learn")
def learn(context: Context, model: Model = None) -> None:
    """Add the last build's decisions and pitfalls to .bcrew/knowledge.yaml."""
    from bcrew.cli import build

    build.learn(build.project_here(context.obj, model))
