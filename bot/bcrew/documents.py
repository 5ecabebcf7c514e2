"""Turns what was read from a file or a page into documents. A model looks at its images."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from bcrew.i18n import error_text
from bcrew.presenter import fault_text
from bcrew.wiring import worded_budget_errors
from bcrew_adapters.sources.formats import MAX_IMAGES, MAX_TEXT_BYTES
from bcrew_adapters.sources.reading import Content
from bcrew_engine.calls import Caller
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.images import describe
from bcrew_engine.llm import Image
from bcrew_engine.text import one_line
from bcrew_engine.types import Agent, Document, Section

MAX_FILES = 20


@dataclass(frozen=True)
class Evidence:
    documents: tuple[Document, ...] = ()
    notices: tuple[BcrewError, ...] = ()
    """What was left out of them. These are shown, not raised."""

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.documents + other.documents, self.notices + other.notices)

    def named(self, name: str) -> "Evidence":
        documents = tuple(it.model_copy(update={"name": name}) for it in self.documents)
        return Evidence(documents, self.notices)


def file_name(name: str) -> str:
    """Short enough to show, with the ending that tells its kind."""
    name = one_line(name, len(name))
    return name if len(name) <= 120 else f"{name[:109]}…{name[-10:]}"


def check_count(count: int) -> None:
    if count > MAX_FILES:
        raise BadInput("input.many_files", limit=MAX_FILES)


async def evidence_in(
    name: str, content: Content, crew: Sequence[Agent], caller: Caller
) -> Evidence:
    """Its text, and a description of its images. Raises `BcrewError` if there is neither."""
    documents = [content.document] if content.document else []
    notices: list[BcrewError] = []
    if content.is_cut:
        notices.append(BadInput("files.cut", file=name, limit=MAX_TEXT_BYTES // 2**20))
    if count := content.images_left_out:
        notices.append(BadInput("files.many_scans", file=name, limit=MAX_IMAGES, count=count))
    seen, unseen = await _look(content.images, crew, caller)
    if seen:
        starts = accumulate((len(text) + len("\n\n") for text in seen.values()), initial=0)
        sections = (Section(start=at, label=it) for it, at in zip(seen, starts, strict=False) if it)
        text = "\n\n".join(seen.values())
        documents.append(Document(name=name, text=text, kind="image", sections=tuple(sections)))
    if unseen:
        cause = next(iter(unseen.values()))
        if not documents:
            raise BadInput("files.unseen", file=name, cause=cause)
        pages = ", ".join(unseen)
        notices.append(BadInput("files.partly_unseen", file=name, pages=pages, cause=cause))
    return Evidence(tuple(documents), tuple(notices))


async def _look(
    images: Sequence[tuple[str, Image]], crew: Sequence[Agent], caller: Caller
) -> tuple[dict[str, str], dict[str, str]]:
    """By label: the descriptions, and for the images that have none, the cause."""
    seen: dict[str, str] = {}
    unseen: dict[str, str] = {}

    async def look(label: str, image: Image) -> None:
        try:
            with worded_budget_errors():
                found = await describe(image, crew, caller)
        except BcrewError as error:
            unseen[label] = error_text(error)
        else:
            if isinstance(found, str):
                seen[label] = found
            else:
                unseen[label] = fault_text(found)

    # The first goes alone, so that a model that cannot see is not sent the others.
    for first in images[:1]:
        await look(*first)
    if unseen:
        return {}, dict.fromkeys(dict(images), unseen[images[0][0]])
    await asyncio.gather(*(look(*it) for it in images[1:]))
    return (
        {it: seen[it] for it, _ in images if it in seen},
        {it: unseen[it] for it, _ in images if it in unseen},
    )
