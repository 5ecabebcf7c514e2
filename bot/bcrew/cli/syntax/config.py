"""`bcrew config`."""

from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from bcrew.cli.syntax.completion import config_keys
from bcrew.cli.syntax.options import Array, Model

app = Typer(no_args_is_help=True, help="The settings, and config.json in the home folder.")

Key = Annotated[
    str,
    Argument(
        metavar="KEY", help="A key of config.json, or its variable.", autocompletion=config_keys
    ),
]


@app.command(epilog="Example: bcrew config init --model anthropic < key.txt")
def init(
    context: Context,
    model: Model = None,
    no_check: Annotated[bool, Option("--no-check", help="Save without calling the model.")] = False,
) -> None:
    """Choose a provider, key and model, and check them.

    Without a terminal, each answer is a line of standard input. With --model, the only question is
    the key, or Ollama's address.
    """
    from bcrew.cli import config_init

    raise Exit(config_init.init(context.obj, model, check=not no_check))


@app.command(epilog="Example: bcrew config show --env-file production.env")
def show(context: Context, as_json: Array = False) -> None:
    """List each setting and where it comes from. Secrets are masked."""
    from bcrew.cli import config_show

    raise Exit(config_show.show(context.obj, as_json=as_json))


@app.command(
    "set",
    epilog="Example: bcrew config set maxTurns 8",
    # A value may begin with a dash, and the complaint about an unknown option would quote it.
    context_settings={"ignore_unknown_options": True},
)
def set_value(
    context: Context,
    key: Key,
    value: Annotated[
        list[str] | None,
        Argument(metavar="VALUE", help="Leave it out to be asked, as is best for a secret."),
    ] = None,
) -> None:
    """Check a value and save it in config.json."""
    from bcrew.cli import config

    config.set_value(context.obj, key, " ".join(value) if value else None)


@app.command(epilog="Example: bcrew config unset maxTurns")
def unset(context: Context, key: Key) -> None:
    """Remove a setting from config.json."""
    from bcrew.cli import config

    config.unset(context.obj, key)
