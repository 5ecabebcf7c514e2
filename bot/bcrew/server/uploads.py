"""The files attached to a reply, as documents."""

import asyncio
from collections.abc import Sequence

from bcrew.documents import MAX_FILE_BYTES, check_count, check_size, document
from bcrew.i18n import tr
from bcrew.presenter import Presenter
from bcrew_adapters.chat.surface import Upload
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BcrewError
from bcrew_engine.ports import Store
from bcrew_engine.types import Document

_POLLS, _POLL_S = 80, 0.25


async def is_read_elsewhere(store: Store, debate_id: str, message_id: str) -> bool:
    """A message may reach every replica. The first downloads, and the rest give it a while."""
    first = not await store.tally({}, {f"download:{message_id}": 1}, 1)
    for _ in range(_POLLS):
        if (stored := message_id in await store.keys(debate_id)) or first:
            return stored
        await asyncio.sleep(_POLL_S)
    return False


async def read_uploads(
    uploads: Sequence[Upload], debate: Debate, presenter: Presenter
) -> tuple[tuple[Document, ...], str]:
    """Those that can be read, and a sentence that names the others."""
    documents: list[Document] = []
    problems: dict[str, None] = {}
    for upload in uploads:
        try:
            check_count(len(debate.documents) + len(documents) + 1)
            check_size(upload.name, upload.size)
            documents.append(document(upload.name, await upload.fetch(MAX_FILE_BYTES + 1)))
        except BcrewError as error:
            problems[presenter.error(error)] = None
    return tuple(documents), tr("input.unread", problems=" ".join(problems)) if problems else ""
