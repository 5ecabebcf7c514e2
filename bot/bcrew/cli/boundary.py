"""The one place where a command's errors become words and exit codes."""

import io
import os
import sys
import traceback
from collections.abc import Sequence
from difflib import get_close_matches

from typer import Abort
from typer._click.exceptions import ClickException, NoSuchOption

from bcrew.cli.app import app
from bcrew.logs import Diagnostics


def run() -> None:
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
        # The reader has had enough. Python would complain when it flushes at exit.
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
    """Typer's own guess leaves out the global options, and is not worded as it is for commands."""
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
