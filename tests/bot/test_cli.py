"""Commands that need no model, run in this process."""

import json
import logging
import subprocess
import sys

import pytest

from bcrew.logs import Diagnostics
from standins.cli import bcrew
from standins.stores import free_port

NOWHERE = "http://127.0.0.1:1"
SLACK = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1", "SLACK_API_URL": NOWHERE}


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["start", " \u200b "], {}, "The topic is empty"),
        (["start", "x" * 4_001], {}, "the limit is 4,000"),
        (["start", "Bikes", "or", "vans?", "--agents", "devl"], {}, 'Did you mean "devil"?'),
        (["start", "Bikes?", "--turns", "-1"], {}, "--turns"),
        (["start", "Bikes?"], {"BCREW_PACE": "-1"}, "BCREW_PACE"),
        (["start", "Bikes?", "--env-file", "none"], {}, "none cannot be read"),
        (["sessions", "export", "../x"], {}, "bcrew sessions list"),
        (["sessions", "resume", "last"], {}, "bcrew sessions list"),
        (["serve"], {}, "set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, or DISCORD_BOT_TOKEN"),
        (["serve"], {"SLACK_BOT_TOKEN": "xoxb-1"}, "SLACK_APP_TOKEN is missing"),
        (["serve"], SLACK, "BCREW_MODEL=local"),
    ],
)
def test_bad_input_gets_one_line_with_the_fix(arguments, env, message):
    code, out, err = bcrew(*arguments, **env)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_model_without_its_key_opens_no_session():
    code, _, err = bcrew("start", "Bikes?", "--model", "anthropic")
    assert (code, "set ANTHROPIC_API_KEY" in err) == (2, True)
    assert bcrew("sessions", "list", "--json")[1] == "[]\n"


@pytest.mark.parametrize("arguments", [["serve"], ["start", "Bikes?"], ["sessions", "list"]])
def test_redis_down_at_the_start_is_one_line_and_a_failure(arguments):
    url = f"redis://:hunter22@127.0.0.1:{free_port()}"
    env = SLACK | {"REDIS_URL": url, "BCREW_MODEL": "openai:x", "OPENAI_BASE_URL": NOWHERE}
    code, _, err = bcrew(*arguments, **env)
    assert (code, err.count("\n"), "does not answer: start it" in err) == (1, 1, True)
    err = bcrew(*arguments, "--debug", **env).err
    assert "Traceback" in err
    assert "hunter22" not in err


def test_a_sessions_file_that_is_not_a_database_is_named_and_left_alone(home):
    home.mkdir()
    (home / "sessions.db").write_text("precious " * 100)
    code, _, err = bcrew("sessions", "list")
    assert (code, "sessions.db cannot be used" in err) == (1, True)
    assert (home / "sessions.db").read_text() == "precious " * 100


def test_agents_are_listed_and_a_broken_one_is_named(home):
    (home / "agents").mkdir(parents=True)
    (home / "agents" / "blank.md").touch()
    code, out, err = bcrew("agents", "list", "--json")
    assert (code, "agents/blank.md is empty" in err) == (0, True)
    listed = {agent["id"]: (agent["name"], agent["emoji"]) for agent in json.loads(out)}
    assert listed["devil"] == ("Devil's Advocate", "😈")


def test_help_loads_no_heavy_library():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "import bcrew.cli as c; c.main()",
        "--help",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"openai", "anthropic", "discord", "slack_bolt", "redis", "pydantic"}


def test_a_log_line_holds_no_key_and_no_traceback():
    diagnostics = Diagnostics(debug=False)
    diagnostics.hide(["sk-secret"])
    error = ValueError("sent sk-secret")
    record = logging.makeLogRecord({"msg": "sk-secret", "exc_info": (ValueError, error, None)})
    assert diagnostics.format(record).endswith("[hidden]\nValueError: sent [hidden]")
