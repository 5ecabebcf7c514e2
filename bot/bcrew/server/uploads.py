"""Reads the files that people attach to a message."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from posixpath import splitext

from bcrew.documents import Evidence, check_count, evidence_in, file_name
from bcrew.i18n import tr
from bcrew.presenter import Presenter
from bcrew.server.holds import holding
from bcrew.settings import Settings
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import IncomingMessage, Upload
from bcrew_adapters.sources.kinds import most_bytes
from bcrew_adapters.sources.reading import check_size, read
from bcrew_engine.calls import Caller
from bcrew_engine.errors import BcrewError
from bcrew_engine.links import has_link
from bcrew_engine.text import paragraphs
from bcrew_engine.types import Agent, Document

_READING_S = 20
_PRESENTER = Presenter("chat")


async def read_uploads(
    uploads: Sequence[Upload],
    files_so_far: int,
    crew: Sequence[Agent],
    caller: Caller,
    known: Sequence[Document] = (),
) -> tuple[tuple[Document, ...], str]:
    """Return the files that can be read, and a warning that names what was not."""
    evidence, count = Evidence(), files_so_far
    problems: dict[str, None] = {}
    for upload in uploads:
        name = file_name(upload.name)
        try:
            check_count(count + 1)
            check_size(name, upload.size, most_bytes(name))
            content = await read(name, await upload.fetch(most_bytes(name) + 1))
            found = await evidence_in(name, content, crew, caller)
            evidence += found.named(_unused(name, (*known, *evidence.documents)))
            count += 1
        except BcrewError as error:
            problems[_PRESENTER.error(error)] = None
    unread = tr("input.unread", problems=" ".join(problems)) if problems else ""
    return evidence.documents, paragraphs(unread, *map(_PRESENTER.error, evidence.notices))


def _unused(name: str, known: Sequence[Document]) -> str:
    """A second `image.png` is `image (2).png`, so that prompts and citations tell them apart."""
    taken = {it.name for it in known}
    stem, suffix = splitext(name)
    names = (name, *(f"{stem} ({n}){suffix}" for n in range(2, len(taken) + 2)))
    return next(it for it in names if it not in taken)


def needs_fetching(settings: Settings, message: IncomingMessage) -> bool:
    return bool(message.uploads) or (settings.links and has_link(message.text))


@asynccontextmanager
async def only_reader(
    services: Services, debate_id: str, message: IncomingMessage
) -> AsyncIterator[bool]:
    """A message may reach every replica. One fetches for it, and the rest wait and get False."""
    store = services.store
    if not needs_fetching(services.settings, message):
        yield True
        return
    async with holding(store, f"reading:{debate_id}:{message.id}", _READING_S, most=1):
        yield message.id not in await store.keys(debate_id)
