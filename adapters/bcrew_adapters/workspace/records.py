"""Saves, loads and searches a build's state, snapshots and contracts in `.bcrew/`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from bcrew_adapters.search import search
from bcrew_adapters.workspace.layout import Layout
from bcrew_adapters.workspace.storage import DamagedFile, Lock, Storage
from bcrew_engine.builder.contracts import (
    DesignBrief,
    FailedAttempts,
    Knowledge,
    RunResult,
    StoredFile,
)
from bcrew_engine.builder.ports import D
from bcrew_engine.builder.state import Build, IdPath, Status
from bcrew_engine.documents import Passage
from bcrew_engine.errors import BcrewError
from bcrew_engine.text import one_line

KEPT_SNAPSHOTS = 10
_GITIGNORE = b"""\
# Only the knowledge and the contracts are worth committing.
*
!/knowledge.yaml
!/contracts/
!/contracts/**/
!/contracts/**/*.yaml
"""

Warn = Callable[[BcrewError], None]

_SEARCHED: tuple[type[StoredFile], ...] = (DesignBrief, FailedAttempts, RunResult)
_NEWEST = 200
"""How many files of each kind of contract are searched."""
_OUTPUT_CHARS = 300
_MAX_RECALLED = 6


class SessionFile(StoredFile):
    """A short summary of `state.json`, for other programs to read."""

    kind = "session"
    request: str
    status: Status
    branch: str
    started: datetime
    updated: datetime


@dataclass(frozen=True)
class Records:
    storage: Storage
    warn: Warn

    @property
    def layout(self) -> Layout:
        return self.storage.layout

    def load(self) -> Build | None:
        """Falls back to the newest readable snapshot if `state.json` is damaged or missing."""
        layout, damage = self.layout, None
        self._session()
        for file in (layout.state, *reversed(layout.snapshots())):
            try:
                build = self.storage.load(file, Build)
            except DamagedFile as error:
                damage = damage or error
                continue
            if build and file != layout.state:
                self.warn(BcrewError("build.from_snapshot", file=layout.state, snapshot=file.name))
                self._restore_state(build)
            if build:
                return build
        if damage:
            raise DamagedFile("build.all_damaged", **damage.facts)
        return None

    def save(self, build: Build) -> None:
        layout, snapshots = self.layout, self.layout.snapshots()
        self.storage.save(layout.state, build)
        self.storage.save(layout.snapshot(int(snapshots[-1].stem) + 1 if snapshots else 1), build)
        for old in snapshots[: 1 - KEPT_SNAPSHOTS]:
            old.unlink()
        now, before = datetime.now(UTC), self._session()
        session = SessionFile(
            request=build.id,
            status=build.status,
            branch=build.branch,
            started=before.started if before and before.request == build.id else now,
            updated=now,
        )
        self.storage.save(layout.session, session)

    def asked_to_stop(self) -> bool:
        """Whether `bcrew build stop` was run. Raises if another process has taken the lock."""
        assert self.storage.may_write
        self.storage.may_write()
        return self.layout.stop_request.exists()

    def forget(self) -> None:
        """Deletes the build's state, but keeps the knowledge and the contracts."""
        for file in (*self.layout.snapshots(), self.layout.session, self.layout.state):
            self.storage.without_links(file).unlink(missing_ok=True)

    def next_id(self, last: Build | None) -> str:
        names = [folder.name for folder in self.layout.contracts.glob("R*")]
        names += [last.id] if last else []
        numbers = (int(name[1:]) for name in names if re.fullmatch(r"R[0-9]{1,9}", name))
        return f"R{max(numbers, default=0) + 1}"

    def write(self, id_path: IdPath, contract: StoredFile) -> None:
        self.storage.save(self.layout.contract(id_path, contract.kind), contract)

    def read(self, id_path: IdPath, kind: type[D]) -> D | None:
        with suppress(DamagedFile):
            return self.storage.load(self.layout.contract(id_path, kind.kind), kind)
        return None

    def recall(self, query: str, excluding: IdPath) -> tuple[list[str], list[BcrewError]]:
        return _search_past_work(self.storage, query, excluding)

    def _session(self) -> SessionFile | None:
        with suppress(DamagedFile):
            return self.storage.load(self.layout.session, SessionFile)
        return None

    def _restore_state(self, build: Build) -> None:
        state = self.layout.state
        if self.storage.may_write:
            with suppress(FileNotFoundError):
                state.replace(self.layout.backup(state, "damaged"))
            self.storage.save(state, build)


def reading(layout: Layout, warn: Warn) -> Records:
    return Records(Storage(layout), warn)


@contextmanager
def writing(layout: Layout, holder: str, warn: Warn) -> Iterator[Records]:
    lock = Lock(layout, holder)
    with lock.held():
        storage = Storage(layout, lock.check)
        if not layout.gitignore.exists():
            storage.put(layout.gitignore, _GITIGNORE)
        yield Records(storage, warn)


def _search_past_work(
    storage: Storage, query: str, excluding: IdPath
) -> tuple[list[str], list[BcrewError]]:
    """Returns the best matches, and an error for each file that could not be read."""
    layout, own = storage.layout, storage.layout.contract(excluding, "").parent
    files: list[tuple[Path, type[StoredFile]]] = [(layout.knowledge, Knowledge)]
    for kind in _SEARCHED:
        others = (file for file in layout.contracts_of(kind.kind) if file.parent != own)
        files += [(file, kind) for file in sorted(others, key=_age)[:_NEWEST]]
    texts, errors = [], []
    for file, kind in files:
        try:
            texts += [one_line(text, 800) for text in _texts(storage.load(file, kind))]
        except BcrewError as error:
            errors.append(error)
    passages = tuple(Passage(n, "", text) for n, text in enumerate(dict.fromkeys(texts)))
    return [it.text for it in search(passages, query)[:_MAX_RECALLED]], errors


def _age(file: Path) -> float:
    return -file.lstat().st_mtime


def _texts(document: StoredFile | None) -> Iterator[str]:
    match document:
        case Knowledge():
            yield from (f"Decision: {lesson.text}" for lesson in document.decisions)
            yield from (f"Pitfall: {lesson.text}" for lesson in document.pitfalls)
        case DesignBrief():
            yield from (f"Designed: {it}" for it in (document.approach, *document.decisions))
        case FailedAttempts():
            for it in document.setbacks:
                yield f'"{document.subtask}" was sent back. {it.why} {it.output[-_OUTPUT_CHARS:]}'
        case RunResult() if document.new_tests:
            yield "Tested: " + ", ".join(f"{name} {it}" for name, it in document.new_tests.items())
