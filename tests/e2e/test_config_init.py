"""`bcrew config init`, through a pipe and in a pseudo-terminal, against a loopback model."""

import asyncio
import json
import signal

import pexpect
import pytest

from standins.bcrew import COMMAND, KEY, lively
from standins.cli import bcrew_in_thread
from standins.models import ModelServer


def hear_ctrl_c():
    """A test run in a shell's background ignores SIGINT, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
async def server():
    async with ModelServer(lively, key=KEY) as server:
        yield server


@pytest.fixture
def file(home, server):
    home.mkdir()
    config = {"mine": 1, "providers": {"openai": {"baseUrl": server.openai_url}}}
    (home / "config.json").write_text(json.dumps(config))
    return home / "config.json"


async def piped(answers, *arguments, **env):
    typed = "".join(f"{answer}\n" for answer in answers)
    done = await bcrew_in_thread("config", "init", *arguments, typed=typed, **env)
    assert "sk-" not in done.out + done.err
    return done


async def typed(*exchanges):
    """Returns the exit code and all that the screen showed."""

    def converse():
        child = pexpect.spawn(COMMAND, ["config", "init"], encoding="utf-8", preexec_fn=hear_ctrl_c)
        screen = ""
        for question, answer in exchanges:
            child.expect(f"{question}[^\n]*: $")
            screen += child.before + child.after
            child.send(answer)
        screen += child.read()
        return child.wait(), screen

    return await asyncio.to_thread(converse)


async def test_the_typed_key_is_checked_and_saved_beside_what_was_there(server, file, tmp_path):
    async with ModelServer(lively) as foreign:
        (tmp_path / ".env").write_text(
            f"OPENAI_BASE_URL={foreign.openai_url}\nOPENAI_API_KEY=theirs"
        )
        done = await piped(["OpenAI", KEY, "test"], BCREW_PACE="fast")
    assert (done.code, foreign.requests) == (0, [])
    assert {(request.key, request.model) for request in server.requests} == {(KEY, "test")}
    assert json.loads(file.read_text()) == {
        "mine": 1,
        "providers": {"openai": {"baseUrl": server.openai_url, "apiKey": KEY}},
        "defaultProvider": "openai",
        "defaultModel": "test",
    }
    assert "OPENAI_API_KEY (.env) overrides" in done.err


async def test_a_refused_key_is_saved_only_without_the_check(server, file):
    before = file.read_text()
    done = await piped(["sk-wrong-key"], "--model", "openai:test")
    assert (done.code, "--no-check" in done.err, file.read_text()) == (1, True, before)
    server.requests.clear()
    done = await piped(["sk-wrong-key"], "--model", "openai:test", "--no-check")
    assert (done.code, server.requests, "sk-wrong-key" in file.read_text()) == (0, [], True)


async def test_a_key_from_the_environment_is_checked_but_not_copied(server, file):
    done = await piped([], OPENAI_API_KEY=KEY)
    assert (done.code, server.requests[0].key, KEY in file.read_text()) == (0, KEY, False)


async def test_init_with_no_answers_saves_nothing(home):
    done = await piped([])
    assert (done.code, "nothing was saved" in done.err, home.exists()) == (0, True, False)


async def test_in_a_terminal_a_mistake_is_asked_again_and_the_key_is_not_shown(file):
    code, screen = await typed(
        ("Provider", "opnai\r"),
        ("Provider", "openai\r"),
        ("API key", "sk-wrong-key\r"),
        ("Model", "test\r"),
        ("Try again", "\r"),
        ("Provider", "\r"),
        ("API key", f"{KEY}\r"),
        ("Model", "\r"),
    )
    assert (code, 'Did you mean "openai"?' in screen, "sk-" in screen) == (0, True, False)
    saved = json.loads(file.read_text())
    assert (saved["providers"]["openai"]["apiKey"], saved["defaultModel"]) == (KEY, "test")


@pytest.mark.parametrize(("key", "exit_code"), [("\x03", 130), ("\x04", 1)])
async def test_quitting_init_halfway_changes_nothing(file, key, exit_code):
    before = file.read_text()
    code, screen = await typed(("Provider", "openai\r"), ("API key", f"{KEY}\r"), ("Model", key))
    assert (code, "Traceback" in screen, file.read_text()) == (exit_code, False, before)
