"""One writer at a time. The lock lasts five seconds unless it is renewed, so none is left stuck."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import psutil
from pydantic import AwareDatetime

from bcrew_adapters.workspace.documents import Damaged, Documents
from bcrew_adapters.workspace.layout import Layout
from bcrew_engine.builder.contracts import Document
from bcrew_engine.errors import BadInput, Unavailable

LIFETIME = timedelta(seconds=5)
_RENEWAL_S = 1


class Claim(Document):
    kind = "lock"
    pid: int
    holder: str
    host: str
    token: str
    expires: AwareDatetime

    @property
    def stale(self) -> bool:
        left = self.expires - datetime.now(UTC)
        # One that ends too far ahead was written by a clock that has since been put back.
        if not timedelta(0) < left <= 2 * LIFETIME:
            return True
        try:
            here = self.host == socket.gethostname()
            return here and psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except (psutil.NoSuchProcess, ValueError):
            return True


def holder_of(layout: Layout) -> Claim | None:
    claim = _claim(layout)
    return claim if claim and not claim.stale else None


class Lock:
    def __init__(self, layout: Layout, holder: str) -> None:
        self._layout = layout
        self._holder = holder
        self._token = uuid4().hex
        self._documents = Documents(layout, lambda: None)
        self._released = threading.Event()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._documents.unlinked(self._layout.folder).mkdir(exist_ok=True)
        with self._alone():
            if other := holder_of(self._layout):
                raise Unavailable("build.locked", holder=other.holder, pid=other.pid)
            self._layout.stop_request.unlink(missing_ok=True)
            self._write()
        # A thread, since git and the user's answers keep the event loop waiting.
        renewing = threading.Thread(target=self._renew, daemon=True)
        renewing.start()
        try:
            yield
        finally:
            self._released.set()
            renewing.join()
            with suppress(OSError), self._alone():
                if self._is_ours():
                    self._layout.stop_request.unlink(missing_ok=True)
                    self._layout.lock.unlink()

    def check(self) -> None:
        """A process that was suspended may wake to find that another has taken over."""
        if not self._is_ours():
            raise Unavailable("build.lock_lost")

    def _is_ours(self) -> bool:
        claim = _claim(self._layout)
        return bool(claim and claim.token == self._token)

    def _renew(self) -> None:
        while not self._released.wait(_RENEWAL_S):
            with suppress(OSError), self._alone():
                if self._is_ours():
                    self._write()

    def _write(self) -> None:
        claim = Claim(
            pid=os.getpid(),
            holder=self._holder,
            host=socket.gethostname(),
            token=self._token,
            expires=datetime.now(UTC) + LIFETIME,
        )
        self._documents.save(self._layout.lock, claim)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Two processes that both find the lock stale must not both take it."""
        if os.name != "posix":
            raise BadInput("build.not_posix")
        import fcntl

        descriptor = os.open(self._layout.folder, os.O_RDONLY)
        try:
            # Some network file systems cannot lock a folder. `check` still stops the loser.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _claim(layout: Layout) -> Claim | None:
    try:
        return Documents(layout).load(layout.lock, Claim)
    except Damaged:
        return None
