"""Reads what `--context` names. Anything that cannot be read stops the command."""

from collections.abc import Sequence
from pathlib import Path

from bcrew.documents import Evidence, check_count, evidence_in, file_name
from bcrew.wiring import Services
from bcrew_adapters.files import read_start
from bcrew_adapters.sources.kinds import MAX_FILE_BYTES
from bcrew_adapters.sources.reading import Content, read
from bcrew_engine.debate.events import TokensSpent
from bcrew_engine.types import Agent


async def read_context(
    values: Sequence[str], crew: Sequence[Agent], services: Services
) -> tuple[Evidence, tuple[TokensSpent, ...]]:
    values = _each_once(values)
    check_count(len(values))
    # All are read before any is looked at, so that a bad one costs no tokens.
    contents = [await _read(value, values) for value in values]
    evidence = Evidence()
    async with services.caller(None) as (caller, calls):
        for name, content in contents:
            evidence += await evidence_in(name, content, crew, caller)
    return evidence, (TokensSpent(calls=tuple(calls)),) if calls else ()


def _each_once(values: Sequence[str]) -> list[str]:
    return list({Path(value).resolve(): value for value in values}.values())


async def _read(value: str, values: Sequence[str]) -> tuple[str, Content]:
    """The one place that tells what kind of thing a value names."""
    return await _read_file(Path(value), values)


async def _read_file(path: Path, values: Sequence[str]) -> tuple[str, Content]:
    """It is named by its file name, or by its path if two have the same file name."""
    has_twin = sum(Path(it).name == path.name for it in values) > 1
    name = file_name(str(path) if has_twin else path.name)
    return name, await read(name, read_start(path, MAX_FILE_BYTES + 1))
