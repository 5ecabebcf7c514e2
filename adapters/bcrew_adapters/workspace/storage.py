"""Reads and writes the files of `.bcrew/`, with a lock that allows one writer at a time.

Files are versioned, validated and written atomically. A cloned repository may come with a
stranger's `.bcrew/`, so symbolic links in it are never followed.
"""

import json
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
import yaml
from pydantic import AwareDatetime

from bcrew_adapters.files import write_atomically
from bcrew_adapters.workspace.layout import Layout
from bcrew_engine.builder.contracts import StoredFile
from bcrew_engine.builder.ports import D
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.text import decode, one_line

VERSION = 1
_MAX_BYTES = 64 * 2**20
Fields = dict[str, Any]

LIFETIME = timedelta(seconds=5)
_RENEWAL_S = 1


class DamagedFile(BcrewError):
    """A file in `.bcrew/` cannot be read, or does not match its schema."""


def _from_unversioned(kind: str, fields: Fields) -> Fields:
    """Migrates version 0: a file written by hand, in which a lesson may be a plain string."""
    if kind != "knowledge":
        return fields
    return fields | {
        key: [{"text": it} if isinstance(it, str) else it for it in fields.get(key) or ()]
        for key in ("decisions", "pitfalls")
    }


_MIGRATIONS: tuple[Callable[[str, Fields], Fields], ...] = (_from_unversioned,)
"""The function at index N migrates a file from version N to N + 1. Only append to this."""


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few nested aliases can expand to more data than fits in memory.
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases are not allowed")
        return super().compose_node(parent, index)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


@dataclass(frozen=True)
class Storage:
    layout: Layout
    may_write: Callable[[], None] | None = None
    """Raises unless this process still holds the lock. None for a reader, which never writes."""

    def load(self, path: Path, kind: type[D]) -> D | None:
        """Returns None if there is no such file. A writer migrates an old one, keeping a backup."""
        try:
            with self.without_links(path).open("rb") as file:
                data = file.read(_MAX_BYTES)
            fields, version = _parsed(data, path, kind.kind)
            for migrate in _MIGRATIONS[version:]:
                fields = migrate(kind.kind, fields)
            document = kind.model_validate(fields)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
            raise DamagedFile(
                "build.damaged", file=path, detail=one_line(str(error), 160)
            ) from None
        if version < VERSION and self.may_write:
            self.put(self.layout.backup(path, f"v{version}"), data)
            self.save(path, document)
        return document

    def save(self, path: Path, document: StoredFile) -> None:
        fields = {"_schema": f"bcrew-{document.kind}", "_version": VERSION}
        fields |= document.model_dump(mode="json")
        if path.suffix == ".yaml":
            text = yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        else:
            text = json.dumps(fields, ensure_ascii=False, indent=1) + "\n"
        self.put(path, text.encode(errors="replace"))

    def put(self, path: Path, data: bytes) -> None:
        assert self.may_write
        self.may_write()
        self.without_links(path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)

    def without_links(self, path: Path) -> Path:
        """Returns `path`, unless it or one of its folders in `.bcrew/` is a symbolic link."""
        depth = len(path.parts) - len(self.layout.folder.parts)
        for part in (path, *path.parents[:depth]):
            if part.is_symlink():
                raise BadInput("build.linked", file=part)
        return path


def _parsed(data: bytes, path: Path, kind: str) -> tuple[Fields, int]:
    text = decode(data)
    fields = (yaml.load(text, _Loader) or {}) if path.suffix == ".yaml" else json.loads(text)
    if not isinstance(fields, dict):
        raise ValueError("it holds no fields")
    version = fields.get("_version", 0)
    if type(version) is not int or version < 0:
        raise ValueError("_version is not a whole number")
    if version > VERSION:
        raise BadInput("build.newer", file=path, version=version, known=VERSION)
    if fields.get("_schema", f"bcrew-{kind}") != f"bcrew-{kind}":
        raise ValueError(f"_schema is not bcrew-{kind}")
    return fields, version


class LockFile(StoredFile):
    kind = "lock"
    pid: int
    holder: str
    host: str
    token: str
    expires: AwareDatetime

    @property
    def stale(self) -> bool:
        left = self.expires - datetime.now(UTC)
        # An expiry too far in the future means that the clock has been set back since.
        if not timedelta(0) < left <= 2 * LIFETIME:
            return True
        try:
            here = self.host == socket.gethostname()
            return here and psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except (psutil.NoSuchProcess, ValueError):
            return True


def lock_holder(layout: Layout) -> LockFile | None:
    lock_file = _read_lock_file(layout)
    return lock_file if lock_file and not lock_file.stale else None


class Lock:
    """Lasts five seconds unless it is renewed, so a killed process cannot leave it stuck."""

    def __init__(self, layout: Layout, holder: str) -> None:
        self._layout = layout
        self._holder = holder
        self._token = uuid4().hex
        self._storage = Storage(layout, lambda: None)
        self._released = threading.Event()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._storage.without_links(self._layout.folder).mkdir(exist_ok=True)
        with self._exclusively():
            if other := lock_holder(self._layout):
                raise Unavailable("build.locked", holder=other.holder, pid=other.pid)
            self._layout.stop_request.unlink(missing_ok=True)
            self._write()
        # Renew from a thread, because git and the user's answers can block the event loop.
        renewing = threading.Thread(target=self._renew, daemon=True)
        renewing.start()
        try:
            yield
        finally:
            self._released.set()
            renewing.join()
            with suppress(OSError), self._exclusively():
                if self._is_ours():
                    self._layout.stop_request.unlink(missing_ok=True)
                    self._layout.lock.unlink()

    def check(self) -> None:
        """Raises if another process took the lock, which can happen while this one is suspended."""
        if not self._is_ours():
            raise Unavailable("build.lock_lost")

    def _is_ours(self) -> bool:
        lock_file = _read_lock_file(self._layout)
        return bool(lock_file and lock_file.token == self._token)

    def _renew(self) -> None:
        while not self._released.wait(_RENEWAL_S):
            with suppress(OSError), self._exclusively():
                if self._is_ours():
                    self._write()

    def _write(self) -> None:
        lock_file = LockFile(
            pid=os.getpid(),
            holder=self._holder,
            host=socket.gethostname(),
            token=self._token,
            expires=datetime.now(UTC) + LIFETIME,
        )
        self._storage.save(self._layout.lock, lock_file)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Keeps two processes that both find the lock stale from both taking it."""
        if os.name != "posix":
            raise BadInput("build.not_posix")
        import fcntl

        descriptor = os.open(self._layout.folder, os.O_RDONLY)
        try:
            # Some network file systems cannot lock a folder. `check` then stops the second writer.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _read_lock_file(layout: Layout) -> LockFile | None:
    try:
        return Storage(layout).load(layout.lock, LockFile)
    except DamagedFile:
        return None
