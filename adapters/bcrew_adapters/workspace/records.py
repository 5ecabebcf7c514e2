"""A build's state, its snapshots and its contracts, in `.bcrew/`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from bcrew_adapters.workspace.documents import Damaged, Documents
from bcrew_adapters.workspace.layout import Layout
from bcrew_adapters.workspace.lock import Lock
from bcrew_adapters.workspace.search import search
from bcrew_engine.builder.contracts import Document
from bcrew_engine.builder.ports import D
from bcrew_engine.builder.state import Build, Place, Status
from bcrew_engine.errors import BcrewError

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


class Session(Document):
    """Which request is in hand, for whoever wants no more. It is derived from the state."""

    kind = "session"
    request: str
    status: Status
    branch: str
    started: datetime
    updated: datetime


@dataclass(frozen=True)
class Records:
    documents: Documents
    warn: Warn

    @property
    def layout(self) -> Layout:
        return self.documents.layout

    def load(self) -> Build | None:
        """A state that is damaged or gone is replaced by the newest snapshot that is sound."""
        layout, damage = self.layout, None
        self._session()
        for file in (layout.state, *reversed(layout.snapshots())):
            try:
                build = self.documents.load(file, Build)
            except Damaged as error:
                damage = damage or error
                continue
            if build and file != layout.state:
                self.warn(BcrewError("build.from_snapshot", file=layout.state, snapshot=file.name))
                self._mend(build)
            if build:
                return build
        if damage:
            raise Damaged("build.all_damaged", **damage.facts)
        return None

    def save(self, build: Build) -> None:
        layout, snapshots = self.layout, self.layout.snapshots()
        self.documents.save(layout.state, build)
        self.documents.save(layout.snapshot(int(snapshots[-1].stem) + 1 if snapshots else 1), build)
        for old in snapshots[: 1 - KEPT_SNAPSHOTS]:
            old.unlink()
        now, before = datetime.now(UTC), self._session()
        session = Session(
            request=build.id,
            status=build.status,
            branch=build.branch,
            started=before.started if before and before.request == build.id else now,
            updated=now,
        )
        self.documents.save(layout.session, session)

    def asked_to_stop(self) -> bool:
        """Raises if the lock has been lost, which is a reason to stop too."""
        assert self.documents.may_write
        self.documents.may_write()
        return self.layout.stop_request.exists()

    def forget(self) -> None:
        """The knowledge and the contracts stay."""
        for file in (*self.layout.snapshots(), self.layout.session, self.layout.state):
            self.documents.unlinked(file).unlink(missing_ok=True)

    def next_id(self, last: Build | None) -> str:
        names = [folder.name for folder in self.layout.contracts.glob("R*")]
        names += [last.id] if last else []
        numbers = (int(name[1:]) for name in names if re.fullmatch(r"R[0-9]{1,9}", name))
        return f"R{max(numbers, default=0) + 1}"

    def write(self, place: Place, contract: Document) -> None:
        self.documents.save(self.layout.contract(place, contract.kind), contract)

    def read(self, place: Place, kind: type[D]) -> D | None:
        with suppress(Damaged):
            return self.documents.load(self.layout.contract(place, kind.kind), kind)
        return None

    def recall(self, query: str, but_not: Place) -> tuple[list[str], list[BcrewError]]:
        return search(self.documents, query, but_not)

    def _session(self) -> Session | None:
        with suppress(Damaged):
            return self.documents.load(self.layout.session, Session)
        return None

    def _mend(self, build: Build) -> None:
        state = self.layout.state
        if self.documents.may_write:
            with suppress(FileNotFoundError):
                state.replace(self.layout.set_aside(state, "damaged"))
            self.documents.save(state, build)


def reading(layout: Layout, warn: Warn) -> Records:
    return Records(Documents(layout), warn)


@contextmanager
def writing(layout: Layout, holder: str, warn: Warn) -> Iterator[Records]:
    lock = Lock(layout, holder)
    with lock.held():
        documents = Documents(layout, lock.check)
        if not layout.gitignore.exists():
            documents.put(layout.gitignore, _GITIGNORE)
        yield Records(documents, warn)
