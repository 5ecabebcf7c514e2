"""Reads an agent's file, within limits."""

import stat
from pathlib import Path

from bcrew_agents.fields import MAX_ALIASES, MAX_DEPTH, TooTangled
from bcrew_agents.parsing import parse_agent
from bcrew_engine.errors import BadInput
from bcrew_engine.text import decode, printable
from bcrew_engine.types import Agent

MAX_FILE_KB = 256


def read_bytes(path: Path, file: str) -> bytes:
    """`file` is what an error calls it."""
    try:
        # Opening a pipe would wait for a writer, and a device has no end.
        if not stat.S_ISREG(path.stat().st_mode):
            raise BadInput("agents.not_a_file", file=file)
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_KB * 1024 + 1)
    except OSError as error:
        raise BadInput("input.unreadable", file=file, detail=error.strerror) from None
    if len(data) > MAX_FILE_KB * 1024:
        raise BadInput("agents.too_big", file=file, limit=MAX_FILE_KB)
    return data


def agent_in(data: bytes, agent_id: str, file: str) -> Agent:
    try:
        text = decode(data)
    except UnicodeDecodeError:
        raise BadInput("input.not_utf8", file=file) from None
    if "\0" in text:
        raise BadInput("input.not_utf8", file=file)
    if not printable(text).strip():
        raise BadInput("agents.empty", file=file)
    try:
        return parse_agent(agent_id, text)
    except TooTangled:
        raise BadInput("agents.tangled", file=file, depth=MAX_DEPTH, aliases=MAX_ALIASES) from None
