"""Reads what `--context` names, and the topic's links. A bad `--context` stops the command."""

from collections.abc import Sequence
from pathlib import Path

from bcrew.documents import Evidence, check_count, evidence_in, file_name
from bcrew.links import LinkReader, from_link, read_page
from bcrew.settings import Settings
from bcrew.wiring import Services
from bcrew_adapters.files import read_start
from bcrew_adapters.sources.kinds import MAX_FILE_BYTES
from bcrew_adapters.sources.reading import Content, read
from bcrew_engine.debate.events import TokensSpent
from bcrew_engine.links import link_name
from bcrew_engine.types import Agent


async def read_context(
    values: Sequence[str], crew: Sequence[Agent], services: Services, typed_topic: str = ""
) -> tuple[Evidence, tuple[TokensSpent, ...]]:
    """The links in `typed_topic` are read, so it must be a human's own words."""
    values = _each_once(values)
    check_count(len(values))
    # All are read before any is looked at, so that a bad one costs no tokens.
    contents = [await _read(value, values, services.settings) for value in values]
    evidence = Evidence()
    async with services.caller(None) as (caller, calls):
        for value, (name, content) in zip(values, contents, strict=True):
            found = await evidence_in(name, content, crew, caller)
            evidence += from_link(link, found) if (link := _link(value)) else found
        links = LinkReader(services.settings, crew, caller)
        evidence += await links.read(typed_topic, evidence.documents, len(values))
    return evidence, TokensSpent.if_any(calls)


def _each_once(values: Sequence[str]) -> list[str]:
    return list({_link(value) or Path(value).resolve(): value for value in values}.values())


def _link(value: str) -> str:
    """Empty unless the value is one."""
    return value.partition("#")[0] if value.lower().startswith(("http://", "https://")) else ""


async def _read(value: str, values: Sequence[str], settings: Settings) -> tuple[str, Content]:
    """The one place that tells what kind of thing a value names."""
    if link := _link(value):
        return link_name(link), await read_page(link, settings)
    return await _read_file(Path(value), values)


async def _read_file(path: Path, values: Sequence[str]) -> tuple[str, Content]:
    """It is named by its file name, or by its path if two have the same file name."""
    has_twin = sum(Path(it).name == path.name for it in values) > 1
    name = file_name(str(path) if has_twin else path.name)
    return name, await read(name, read_start(path, MAX_FILE_BYTES + 1))
