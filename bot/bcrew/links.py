"""Reads the links that a human has just written.

This is a step that a front asks for. Opening a debate or storing a reply fetches nothing, since a
model may have written the text. Prompts name the links that no document came from.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from bcrew.documents import MAX_FILES, Evidence, evidence_in
from bcrew.settings import Settings
from bcrew_adapters.sources.kinds import MAX_FILE_BYTES
from bcrew_adapters.sources.reading import Content, read
from bcrew_engine.calls import Caller
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.links import link_name, links_in
from bcrew_engine.tasks import together
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent, Document

LINKS_PER_MESSAGE = 5
_TIME_LIMIT_S = 45
"""For the download and the parsing together."""


@dataclass(frozen=True)
class LinkReader:
    settings: Settings
    crew: Sequence[Agent]
    caller: Caller
    """For looking at an image."""
    read_message: Callable[[str], Awaitable[Document | None]] | None = None
    """In a chat. It returns None unless the link leads into the platform."""

    async def read(self, text: str, known: Sequence[Document], files_so_far: int) -> Evidence:
        """What the links that are not yet `known` hold. Each that is not read has a notice."""
        links = new_links(text, known)
        if links and not self.settings.links:
            return Evidence(notices=(BadInput("links.off"),))
        room = max(0, MAX_FILES - files_so_far)
        most = min(room, LINKS_PER_MESSAGE)
        evidence = sum(await together(map(self._read_one, links[:most])), Evidence())
        if left := links[most:]:
            code, limit = ("links.many", most) if most < room else ("links.full", MAX_FILES)
            evidence += Evidence(notices=(BadInput(code, links=listed(left), limit=limit),))
        return evidence

    async def _read_one(self, link: str) -> Evidence:
        try:
            async with _in_time(link):
                if self.read_message and (message := await self.read_message(link)):
                    return Evidence((message,))
            content = await read_page(link, self.settings)
            found = await evidence_in(link_name(link), content, self.crew, self.caller)
        except BcrewError as error:
            return Evidence(notices=(error,))
        return from_link(link, found)


async def read_page(link: str, settings: Settings) -> Content:
    """Raises `BcrewError` with the cause and the fix."""
    if not settings.links:
        raise BadInput("links.off")
    from bcrew_adapters.sources.fetch import fetch  # Most debates have no link.

    async with _in_time(link):
        download = await fetch(link, MAX_FILE_BYTES, settings.link_hosts)
        try:
            return await read(link_name(link), download.data, download.media_type)
        except BadInput as error:
            if error.code in ("files.no_text", "input.empty_file"):
                raise BadInput("links.no_text", link=link_name(link)) from None
            raise


def from_link(link: str, evidence: Evidence) -> Evidence:
    """Named by the whole address, since two pages may have one title or differ in their queries."""
    source = {"name": one_line(link.partition("://")[2].rstrip("/"), 120), "url": link}
    documents = (
        it.model_copy(update=source | {"kind": "image" if it.kind == "image" else "page"})
        for it in evidence.documents
    )
    return replace(evidence, documents=tuple(documents))


def new_links(text: str, known: Sequence[Document]) -> list[str]:
    read_before = {it.url for it in known}
    return [it for it in links_in(printable(text)) if it not in read_before]


def listed(links: Sequence[str]) -> str:
    return one_line(", ".join(map(link_name, links[:20])), 300)


@asynccontextmanager
async def _in_time(link: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_TIME_LIMIT_S):
            yield
    except TimeoutError:
        raise Unavailable("links.slow", link=link_name(link), seconds=_TIME_LIMIT_S) from None
