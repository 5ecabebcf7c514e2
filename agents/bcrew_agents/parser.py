"""Reads an agent from a Markdown file. Only the text is required; every field has a fallback."""

import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sys import getsizeof
from typing import Literal

from bcrew_agents.avatar import color_for, find_emoji, pick_emoji, without_emoji
from bcrew_agents.importers import display_name, title_case
from bcrew_agents.markdown import (
    MAX_ALIASES,
    MAX_DEPTH,
    MarkdownOutline,
    YamlTooComplex,
    bmad_fields,
    settings,
    split_front_matter,
)
from bcrew_agents.names import MAX_NAME_CHARS
from bcrew_agents.role_inference import infer_interests, infer_role
from bcrew_engine.cache import Cache, fingerprint
from bcrew_engine.errors import BadInput
from bcrew_engine.text import decode, one_line, printable
from bcrew_engine.types import Agent

MAX_FILE_KB = 256
FileKind = Literal["agents", "modes"]
"""Chooses the wording of an error about a file."""

_MAX_FIELD_CHARS = 2_000
_MODEL_KEYS = ("provider", "model")
_WITH_PROVIDER = re.compile(r"[A-Za-z][\w.-]*:\S.*")
# Every `/brainstorm` reads the whole registry.
_agents: Cache[Agent] = Cache(64, lambda agent: 2 * getsizeof(agent.text), keep_s=None)


def read_bytes(path: Path, file: str, *, kind: FileKind = "agents") -> bytes:
    """`file` is the name to show in an error."""
    try:
        # Opening a pipe would wait for a writer, and a device has no end.
        if not stat.S_ISREG(path.stat().st_mode):
            raise BadInput(f"{kind}.not_a_file", file=file)
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_KB * 1024 + 1)
    except OSError as error:
        raise BadInput("input.unreadable", file=file, detail=error.strerror) from None
    if len(data) > MAX_FILE_KB * 1024:
        raise BadInput(f"{kind}.too_big", file=file, limit=MAX_FILE_KB)
    return data


def text_of(data: bytes, file: str, *, kind: FileKind = "agents") -> str:
    try:
        text = decode(data)
    except UnicodeDecodeError:
        raise BadInput("input.not_utf8", file=file) from None
    if "\0" in text:
        raise BadInput("input.not_utf8", file=file)
    if not (text := printable(text).strip()):
        raise BadInput(f"{kind}.empty", file=file)
    return text


@contextmanager
def reporting_complex_yaml(file: str) -> Iterator[None]:
    try:
        yield
    except YamlTooComplex:
        raise BadInput("agents.tangled", file=file, depth=MAX_DEPTH, aliases=MAX_ALIASES) from None


def agent_from_bytes(data: bytes, agent_id: str, file: str) -> Agent:
    text = text_of(data, file)
    with reporting_complex_yaml(file):
        return _agents.get((agent_id, fingerprint(text)), lambda: parse_agent(agent_id, text))


def parse_agent(agent_id: str, text: str) -> Agent:
    """May raise `YamlTooComplex`."""
    text = printable(text).strip()
    front, body = split_front_matter(text)
    outline = MarkdownOutline.of(body)
    bmad = bmad_fields(body, outline.fences)
    fields = (front | bmad) if bmad or front.keys() & {"name", "description"} else {}
    # A foreign file was written for another tool, whose headings do not mean what ours do.
    foreign = bool(fields) and not outline.under("metadata|interest criteria")
    own = _own_settings(front, outline, foreign=foreign)
    name = _name(fields, outline, body, foreign=foreign or bool(bmad))
    name = name or title_case(agent_id, body) or agent_id
    role = (not foreign and outline.under("role")) or infer_role(fields, outline) or name
    icons = (own.get("emoji", ""), (front | bmad).get("icon", ""), outline.title)
    emoji = next(filter(None, (find_emoji(one_line(icon, 200)) for icon in icons)), "")
    interests = outline.under("interest criteria") or infer_interests(fields, outline)
    return Agent(
        id=agent_id,
        name=one_line(name, MAX_NAME_CHARS),
        emoji=emoji or pick_emoji(agent_id, name, agent_id, role[:100]),
        color=color_for(agent_id, own.get("color", "")),
        text=text,
        role=role[:_MAX_FIELD_CHARS],
        interests=interests[:_MAX_FIELD_CHARS],
        provider=own.get("provider", "").lower() or None,
        model=own.get("model") or None,
    )


def _name(fields: dict[str, str], outline: MarkdownOutline, body: str, *, foreign: bool) -> str:
    title = without_emoji(one_line(outline.title, 200)).strip("*_: ")
    if title and not foreign:
        return title
    declared = fields.get("name") or fields.get("title", "")
    return display_name(one_line(declared, 200), title, body)


def _own_settings(
    front: dict[str, str], outline: MarkdownOutline, *, foreign: bool
) -> dict[str, str]:
    front = dict(front)
    # Other tools use `model:` for aliases such as `inherit`, or for a list of display names.
    if not front.get("provider") and not _WITH_PROVIDER.fullmatch(front.get("model", "")):
        front.pop("model", None)
    loose = settings(outline.preamble)
    if foreign:
        loose = {key: value for key, value in loose.items() if key not in _MODEL_KEYS}
    return front | loose | settings(outline.under("metadata"))
