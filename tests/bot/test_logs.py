"""The log of `serve`. Each case runs in a process of its own, as logging is process-wide."""

import json
import subprocess
import sys
from datetime import datetime

import pexpect
import pytest

PRIVATE = "the merger with Initech"
START = """
import asyncio, logging, sys, warnings
from pydantic import TypeAdapter
from bcrew import logs
from bcrew_engine.errors import BadInput

text = sys.argv[1]
diagnostics = logs.Diagnostics(debug="--debug" in sys.argv)
diagnostics.start_logging(serving=True)
diagnostics.hide(['sk-"0123456789'])
log, library = logging.getLogger("bcrew.program"), logging.getLogger("library")
"""
LEAKS = """
try:
    TypeAdapter(int).validate_python(text)
except ValueError as error:
    log.exception("Failed.")
    log.warning("Failed: %r", error)
    log.warning(error)
    log.warning("Failed: %s", [error])
    log.warning("Failed: %(why)s", {"why": error})
    log.warning("Failed: %d", error)
    log.warning("Failed.", exc_info=ExceptionGroup(text, [error, OSError(2, text, text)]))
    library.error("Failed.", exc_info=True, stack_info=True)
log.warning("Refused: %s", BadInput("agents.unknown", name=text))
library.warning("Dropped %s after %d tries", text, 3)
library.warning(f"Dropped {text}")
library.warning(f"Dropped {text} after %d tries", 3)
logging.getLogger("bcrew_adapters.slack.sdk").warning(f"Dropped {text}")
warnings.warn(text)

class Untidy:
    def __del__(self):
        raise ValueError(text)
Untidy()

async def fail():
    raise KeyError(text)
async def forget():
    asyncio.create_task(fail())
    await asyncio.sleep(0)
asyncio.run(forget())
"""


@pytest.fixture
def command(tmp_path):
    def write(program):
        (tmp_path / "program.py").write_text(START + program)
        return [sys.executable, "program.py", PRIVATE]

    return write


def logged(command):
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stderr.splitlines()]


@pytest.mark.parametrize("options", [[], ["--debug"]])
def test_no_error_or_library_can_quote_a_message(command, options):
    entries = logged(command(LEAKS) + options)
    assert len(entries) == 16
    assert "Initech" not in str(entries)
    assert (entries[0]["error"], entries[0]["level"]) == ("ValidationError", "ERROR")
    assert "validate_python" in entries[0]["stack"]
    assert entries[6]["error"] == "ExceptionGroup(ValidationError, FileNotFoundError(errno 2))"
    assert entries[8]["message"] == "Refused: BadInput(agents.unknown)"
    assert entries[9]["message"] == "Dropped … after 3 tries"
    assert (entries[-1]["logger"], entries[-1]["error"]) == ("asyncio", "KeyError")


def test_debates_that_run_together_each_log_their_own_id(command):
    program = """
async def speak(name):
    await asyncio.sleep(0)
    log.info("%s", name)
async def drive(name):
    with logs.about(name):
        await asyncio.create_task(speak(name))
    log.info("Done.")
async def both():
    await asyncio.gather(drive("a"), drive("b"))
asyncio.run(both())
"""
    entries = [(entry["message"], entry.get("debate")) for entry in logged(command(program))]
    assert entries == [("a", "a"), ("b", "b"), ("Done.", None), ("Done.", None)]


def test_messages_for_the_user_are_logged_as_json_without_secrets(command):
    program = r"""
diagnostics.say('Bad key sk-"0123456789\nTry again.', "red")
log.info("Using %s", 'sk-"0123456789')
"""
    said, info = logged(command(program))
    assert (said["level"], said["message"]) == ("ERROR", "Bad key [hidden]\nTry again.")
    assert info["message"] == "Using [hidden]"
    assert datetime.fromisoformat(info["time"]).tzinfo


def test_a_terminal_gets_plain_log_lines_that_quote_no_message(command):
    python, *arguments = command(f"with logs.about('d1'): log.info('Ready on slack.')\n{LEAKS}")
    with pexpect.spawn(python, arguments, encoding="utf-8") as child:
        shown = child.read()
    assert "INFO bcrew.program: Ready on slack. [debate: d1]" in shown
    assert "Initech" not in shown
