"""Writes to the user's agents folder: adds an agent, or edits one and undoes an unreadable edit."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from bcrew_adapters.files import write_atomically, write_new
from bcrew_agents.character_cards import card_as_markdown
from bcrew_agents.importers import id_for
from bcrew_agents.names import numbered_ids, slug
from bcrew_agents.parser import agent_from_bytes, read_bytes
from bcrew_agents.registry import AgentRegistry, read_agent
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line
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


class Importer:
    def __init__(self, folder: Path) -> None:
        registry = AgentRegistry.load(folder)
        self._folder = folder
        self._ids = set(registry.files)
        self._by_text = {agent.text: agent for agent in registry.agents.values()}

    def add(self, source: Path) -> tuple[Agent, bool]:
        """The agent, and whether it is new. Any file but JSON is copied byte for byte."""
        file = one_line(str(source), 500)
        data = read_bytes(source, file)
        if card := card_as_markdown(data, file, is_json=source.suffix.lower() == ".json"):
            data = card.encode()
        agent = agent_from_bytes(data, "", file)
        if known := self._by_text.get(agent.text):
            return known, False
        agent_id = (card and slug(agent.name)) or id_for(source, agent)
        path = save(self._folder, agent_id, data, taken=self._ids)
        self._by_text[agent.text] = added = agent_from_bytes(data, path.stem, file)
        return added, True


def save(folder: Path, agent_id: str, data: bytes, *, taken: Collection[str]) -> Path:
    """Under `agent_id`, or the first numbered form of it that is free."""
    free = (f"{it}.md" for it in numbered_ids(agent_id) if it not in taken)
    return _write_new(folder, free, data)


def edit(folder: Path, name: str, change: Callable[[Path], None]) -> Saved | Undone:
    """Have `change` work on the user's own file, which is first copied if the agent is built in."""
    registry = AgentRegistry.load(folder)
    agent_id = registry.id_of(name)
    path = registry.files[agent_id]
    if error := registry.broken.get(agent_id):
        if not path.is_file():
            raise error
        change(path)
        return Saved(read_agent(agent_id, path), path, changed=True)
    before = path.read_bytes()
    if agent_id in registry.own:
        change(path)
    else:
        path = _write_new(folder, [path.name], before)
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
    kept_in = _write_new(path.parent, names, path.read_bytes() if path.is_file() else b"")
    # Follow a symbolic link, which may lead to the user's dotfiles.
    target = path.resolve()
    with _writing_to(target.parent):
        write_atomically(target, before)
    return Undone(error, kept_in)


def _write_new(folder: Path, names: Iterable[str], data: bytes) -> Path:
    with _writing_to(folder):
        return write_new(folder, names, data)


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise Unavailable("agents.unwritable", folder=folder, detail=error.strerror) from None
