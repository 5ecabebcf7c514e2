"""The real `bcrew` command as a child process, with a model server that plays every agent."""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from standins.debates import fresh, until
from standins.forkserver import can_fork, fork_bcrew
from standins.models import bid
from standins.replies import sensible, written

COMMAND = str(Path(sys.executable).with_name("bcrew"))
RECAP = "So far, bicycles lead."
KEY = "sk-test-0123456789abcdef"


def speaker_of(request):
    return re.findall(r"You are ([A-Z][\w' ]+?)[.,]", request.text)[-1]


def is_summary(request):
    return "Write the summary." in request.text


def lively(request):
    if request.is_form:
        return sensible(request)
    if text := written(request.text):
        return text
    if "Catch them up." in request.text:
        return RECAP
    if request.is_bid:
        return bid({"Facilitator": 5, "Tech Lead": 80}.get(speaker_of(request), 60), fresh())
    return "In short, try it." if is_summary(request) else f"{speaker_of(request)} says {fresh()}"


def model_env(server):
    return {
        "OPENAI_API_KEY": KEY,
        "OPENAI_BASE_URL": server.openai_url,
        "BCREW_MODEL": "openai:test",
        "BCREW_LINKS": "false",  # Or a link in a test's text would be looked up and fetched.
    }


class Process:
    def __init__(self, child):
        self.child = child
        self.out = self.err = ""
        self._readers = asyncio.gather(self._read("out"), self._read("err"))

    @property
    def events(self):
        return [json.loads(line) for line in self.out.split("\n")[:-1]]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    async def sees(self, kind, within_s=30):
        await until(lambda: self.of(kind) or self._readers.done(), within_s)
        assert self.of(kind), self.err
        return self.of(kind)[0]

    def type(self, line):
        self.child.stdin.write(f"{line}\n".encode())

    async def finish(self):
        await self._readers
        self.code = await self.child.wait()
        return self.code

    async def _read(self, name):
        async for line in getattr(self.child, f"std{name}"):
            setattr(self, name, getattr(self, name) + line.decode())


@asynccontextmanager
async def running(*arguments, cold=False, **env):
    """Start `bcrew`. With `cold`, run the installed command instead of forking a loaded copy."""
    pipe = asyncio.subprocess.PIPE
    # Slack's SDK would send even loopback traffic through a proxy.
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()} | env
    if can_fork(env) and not cold:
        child = await fork_bcrew(arguments, env, limit=2**22)
    else:
        child = await asyncio.create_subprocess_exec(
            COMMAND, *arguments, stdin=pipe, stdout=pipe, stderr=pipe, env=env, limit=2**22
        )
    process = Process(child)
    try:
        yield process
    finally:
        if child.returncode is None:
            child.kill()
        await process.finish()
        print(process.err)


async def run(*arguments, **env):
    """Run to the end with nobody at the keyboard."""
    async with running(*arguments, **env) as process:
        process.child.stdin.close()
        await process.finish()
    return process
