"""Changing an agent's file in place, with a way back if the result cannot be read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from bcrew_agents.files import overwrite, write_new
from bcrew_agents.roster import Roster, read_agent
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Agent


@dataclass(frozen=True)
class Saved:
    agent: Agent
    path: Path
    changed: bool


@dataclass(frozen=True)
class Undone:
    error: BadInput
    kept_in: Path


def edit(folder: Path, name: str, change: Callable[[Path], None]) -> Saved | Undone:
    """Have `change` work on the user's own file, which is first copied if the agent is built in."""
    roster = Roster.load(folder)
    agent_id = roster.id_of(name)
    path = roster.files[agent_id]
    if error := roster.broken.get(agent_id):
        if not path.is_file():
            raise error
        change(path)
        return Saved(read_agent(agent_id, path), path, changed=True)
    before = path.read_bytes()
    if agent_id in roster.own:
        change(path)
    else:
        path = write_new(folder, [path.name], before)
        _change_copy(path, before, change)
    try:
        return Saved(read_agent(agent_id, path), path, changed=path.read_bytes() != before)
    except BadInput as error:
        return _undo(path, before, error)


def _change_copy(path: Path, original: bytes, change: Callable[[Path], None]) -> None:
    try:
        change(path)
    except BadInput:
        # No editor ran, and a needless copy would hide later changes to the built-in agent.
        with suppress(OSError):
            if path.read_bytes() == original:
                path.unlink()
        raise


def _undo(path: Path, before: bytes, error: BadInput) -> Undone:
    names = (f"{path.name}.rejected-{number}" for number in count(1))
    kept_in = write_new(path.parent, names, path.read_bytes() if path.is_file() else b"")
    overwrite(path, before)
    return Undone(error, kept_in)
