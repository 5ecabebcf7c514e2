"""Reads the files that people attach to a message."""

import asyncio
from collections.abc import Sequence

from bcrew.documents import MAX_FILE_BYTES, check_count, check_size, document
from bcrew.i18n import tr
from bcrew.presenter import Presenter
from bcrew_adapters.chat.platform import Upload
from bcrew_engine.errors import BcrewError
from bcrew_engine.ports import Store
from bcrew_engine.types import Document

_POLLS, _POLL_S = 80, 0.25


async def read_uploads(
    uploads: Sequence[Upload], files_so_far: int
) -> tuple[tuple[Document, ...], str]:
    """Return the files that can be read, and a warning that names the others."""
    documents: list[Document] = []
    problems: dict[str, None] = {}
    for upload in uploads:
        try:
            check_count(files_so_far + len(documents) + 1)
            check_size(upload.name, upload.size)
            data = await upload.fetch(MAX_FILE_BYTES + 1)
            documents.append(await asyncio.to_thread(document, upload.name, data))
        except BcrewError as error:
            problems[Presenter("chat").error(error)] = None
    return tuple(documents), tr("input.unread", problems=" ".join(problems)) if problems else ""


async def stored_by_another_replica(store: Store, debate_id: str, message_id: str) -> bool:
    """A message may reach every replica. The first downloads its files, and the rest wait."""
    first = not await store.tally({}, {f"download:{message_id}": 1}, 1)
    for _ in range(_POLLS):
        if (stored := message_id in await store.keys(debate_id)) or first:
            return stored
        await asyncio.sleep(_POLL_S)
    return False
