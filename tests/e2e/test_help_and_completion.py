"""What people expect of any command: help, suggestions, completion and NO_COLOR."""

import asyncio
import os
import re
import shlex
import subprocess
from pathlib import Path

import pexpect
import pytest
from typer.main import get_group

from bcrew.cli.app import app
from bcrew.cli.reference import REGENERATE, contexts, reference
from bcrew_adapters.store.sqlite import open_sqlite
from standins.bcrew import COMMAND
from standins.cli import bcrew
from standins.debates import opened

TREE = {context.command_path: context for context in contexts(get_group(app))}


def test_the_reference_page_matches_the_help():
    page = (Path(__file__).parents[2] / "docs/reference.md").read_text("utf-8")
    assert page == reference(), f"docs/reference.md is out of date. Run: {REGENERATE}"


@pytest.mark.parametrize("path", TREE)
def test_every_help_has_an_example_of_its_own_command(path):
    context = TREE[path]
    example = re.search(r"Example: (.*)", context.get_help())
    assert example
    assert path in example[1]
    params = [*context.command.params, *TREE["bcrew"].command.params]
    used = {word for word in shlex.split(context.command.epilog) if word.startswith("--")}
    assert used <= {option for param in params for option in param.opts}


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["--version"], 0, r"^bcrew \d+\.\d+"),
        (["config", "set", "-h"], 0, "Usage: bcrew config set"),
        (["help", "sessions"], 0, "Usage: bcrew sessions"),
        (["config", "shwo"], 2, r"Did you mean 'show'\?"),
        (["start", "x", "--trns", "3"], 2, r"Did you mean '--turns'\?"),
        (["sessions", "list", "--debgu"], 2, r"Did you mean '--debug'\?"),
    ],
)
def test_help_version_and_misspelt_commands_print_what_is_expected(arguments, code, text):
    done = bcrew(*arguments)
    assert done.code == code
    assert re.search(text, done.err if code else done.out)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color_is_obeyed(no_color, coloured):
    env = os.environ | {"NO_COLOR": no_color, "TERM": "xterm-256color"}
    screen = pexpect.run(f"{COMMAND} config set pace fast", env=env, encoding="utf-8")
    assert ("whole number" in screen, "\x1b[31m" in screen) == (True, coloured)


def offers(*lines):
    """What bash's Tab offers after each line, by the script of `--show-completion`."""
    script = """
        eval "$(bcrew --show-completion)"
        for line; do
            IFS=' ' read -ra COMP_WORDS <<<"bcrew $line"
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _bcrew_completion bcrew
            echo "${COMPREPLY[*]}"
        done"""
    env = os.environ | {"PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "--norc", "-c", script, "bash", *lines]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout.splitlines()


async def test_bash_completes_commands_agents_keys_and_sessions(home):
    (home / "agents").mkdir(parents=True)
    for name in ("teller", "te;echo x"):
        (home / "agents" / f"{name}.md").write_text("You count the money.")
    async with open_sqlite(home / "sessions.db") as store:
        session = await store.create([opened()])
    expected = {
        "conf": "config",
        "start x --agents tech,te": "tech,teller",
        "start x --model anth": "anthropic",
        "start x --mode pre": "premortem",
        "config set maxT": "maxTurns",
        "sessions resume 2": session,
    }
    assert await asyncio.to_thread(offers, *expected) == list(expected.values())


def test_completion_prints_no_error_and_creates_no_file(home, monkeypatch):
    assert (offers("sessions export l"), home.exists()) == ([""], False)
    monkeypatch.setenv("REDIS_URL", "redis://127.0.0.1:1")
    assert offers("sessions export l") == [""]
