"""Reads modes from Markdown files: the built-in ones, and the user's own.

Every part of a file is optional. Text that is under none of our headings guides the speeches, the
notes and the answer alike, so plain prose is a mode too.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Self

from bcrew_agents.markdown import MarkdownOutline, field_pattern, field_value, split_front_matter
from bcrew_agents.names import AUTO
from bcrew_agents.parser import read_bytes, reporting_complex_yaml, text_of
from bcrew_agents.registry import markdown_files, normalize, some_ids
from bcrew_engine.cache import Cache, fingerprint
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line, paragraphs
from bcrew_engine.types import DEFAULT_MODE, Mode

_BUILT_IN = Path(__file__).parent / "modes"
_HEADINGS = ("metadata", "when to use", "aim", "debate", "notes", "answer", "techniques")
_GENERAL = ""
"""Stands for the heading of the text that is under none of ours."""
_UNDERLINED = re.compile(rf"^({'|'.join(_HEADINGS)})[ \t]*\n--+[ \t]*$", re.I | re.M)
"""A heading with dashes under it, which the outline would take for a horizontal rule."""
_JOINS_LIST = re.compile(r"^joins:[ \t]*(?:\n[ \t]*- .*)+", re.I | re.M)
_FIELD = field_pattern("matrix|ideas|joins")
_SWITCHES = ("matrix", "ideas")
_YES, _NO = ("yes", "true", "on", "1"), ("no", "false", "off", "0", "")
_LIST_ITEM = re.compile(r"^(?:[-*+]|\d+[.)])[ \t]+", re.MULTILINE)
_MAX_LINE_CHARS = 400
_MAX_TECHNIQUES = 100


@dataclass(frozen=True)
class ModeFile:
    """A mode, and the parts of its file that matter only until a debate has opened."""

    mode: Mode
    name: str
    """The file's name for an error. It has no full path, as the error may be shown in a chat."""
    when_to_use: str
    joins: tuple[str, ...]
    """The agents that are added to the default crew."""


# Every `/brainstorm` reads the whole registry.
_modes: Cache[ModeFile] = Cache(16, lambda file: 2 * len(repr(file)), keep_s=None)


@dataclass(frozen=True)
class ModeRegistry:
    modes: dict[str, ModeFile]
    """By id, with the default first. A broken file does not remove the built-in mode of its id."""
    own: frozenset[str]
    """The ids of the modes that were read from the user's folder."""
    broken: dict[str, BadInput]
    """The error of each unreadable file, by id. It stops only a debate that names that mode."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        built_in = {it: _read_mode(it, path) for it, path in markdown_files(_BUILT_IN).items()}
        own, broken = {}, {}
        for mode_id, path in markdown_files(folder).items():
            try:
                own[mode_id] = _read_mode(mode_id, path)
            except BadInput as error:
                broken[mode_id] = error
        return cls({DEFAULT_MODE: built_in[DEFAULT_MODE]} | built_in | own, frozenset(own), broken)

    def get(self, name: str) -> ModeFile:
        wanted = normalize(name)
        if error := self.broken.get(wanted):
            raise error
        if found := self.modes.get(wanted):
            return found
        known = [AUTO, *self.modes]
        facts = {"name": one_line(name, 60), "known": some_ids(known)}
        if close := get_close_matches(wanted, [*known, *self.broken], n=1):
            raise BadInput("modes.misspelt", close=close[0], **facts)
        raise BadInput("modes.unknown", **facts)


def _read_mode(mode_id: str, path: Path) -> ModeFile:
    file = f"modes/{one_line(path.name, 255)}"
    if mode_id == AUTO:
        raise BadInput("agents.reserved", file=file, id=mode_id)
    text = text_of(read_bytes(path, file, kind="modes"), file, kind="modes")
    with reporting_complex_yaml(file):
        return _modes.get((file, fingerprint(text)), lambda: parse_mode(mode_id, text, file))


def parse_mode(mode_id: str, text: str, file: str) -> ModeFile:
    """May raise `BadInput` or `YamlTooComplex`."""
    front, body = split_front_matter(text)
    body = _UNDERLINED.sub(r"## \1", body)
    title, parts = _by_heading(mode_id, body)
    loose, prose = _take_fields(parts[_GENERAL], in_prose=True)
    listed, remarks = _take_fields(parts["metadata"], in_prose=False)
    fields = front | loose | listed
    general = paragraphs(prose, remarks)
    if not general and not any(parts[heading] for heading in _HEADINGS):
        general = front.get("description") or title
        if not general and not fields:
            raise BadInput("modes.empty", file=file)
    mode = Mode(
        id=mode_id,
        aim=parts["aim"],
        debate=paragraphs(parts["debate"], general),
        notes=paragraphs(parts["notes"], general),
        answer=paragraphs(parts["answer"], general),
        has_matrix=_is_on(fields, "matrix", file),
        collects_ideas=_is_on(fields, "ideas", file),
        techniques=_items(parts["techniques"]),
    )
    when = parts["when to use"] or front.get("description") or mode.aim or mode.answer or title
    names = (name.strip("- []'\"`") for name in re.split(r"[,\n]", fields.get("joins", "")))
    joins = tuple(name for name in names if name.lower() not in (*_NO, "none"))
    return ModeFile(mode, file, one_line(when, _MAX_LINE_CHARS), joins)


def _by_heading(mode_id: str, body: str) -> tuple[str, defaultdict[str, str]]:
    """Returns the title, and the text under each of our headings with its subsections."""
    preamble, *sections = MarkdownOutline.of(body, verbatim=True).sections
    lines = defaultdict(list, {_GENERAL: preamble.lines})
    title, current, level = "", _GENERAL, 6
    for section in sections:
        ours = section.heading in _HEADINGS
        may_be_title = section is sections[0] and section.level == 1
        if may_be_title and (not ours or section.heading == mode_id):
            title = section.lines[0].strip("# ")
            lines[_GENERAL] += section.lines[1:]
        elif ours and section.level <= max(level, 2):
            current, level = section.heading, section.level
            lines[current] += section.lines[1:]
        else:
            if section.level <= level:
                current, level = _GENERAL, 6
            lines[current] += section.lines
    return title, defaultdict(str, {key: "\n".join(it).strip() for key, it in lines.items()})


def _take_fields(text: str, *, in_prose: bool) -> tuple[dict[str, str], str]:
    """Returns the `key: value` lines, of which the first of a key wins, and the other text."""
    fields: dict[str, str] = {}

    def take(line: re.Match[str]) -> str:
        key, value = line[1].lower(), field_value(line[2])
        # In prose, "Ideas: the bolder the better" is a sentence and not a setting.
        if in_prose and (not value or (key in _SWITCHES and value.lower() not in _YES + _NO)):
            return line[0]
        fields.setdefault(key, value)
        return ""

    text = _JOINS_LIST.sub(lambda lines: lines[0].replace("\n", ","), text)
    return fields, _FIELD.sub(take, text).strip()


def _is_on(fields: dict[str, str], key: str, file: str) -> bool:
    value = fields.get(key, "")
    if value.lower() not in _YES + _NO:
        raise BadInput("modes.not_yes_or_no", file=file, key=key, value=one_line(value, 40))
    return value.lower() in _YES


def _items(text: str) -> tuple[str, ...]:
    """The items of a list, each with any text that introduces the list. Or else the paragraphs."""
    lead, *items = _LIST_ITEM.split(text)
    lead = one_line(lead, 5 * _MAX_LINE_CHARS)
    found = (f"{lead} {item}" for item in items) if items else text.split("\n\n")
    return tuple(islice(filter(None, (" ".join(item.split()) for item in found)), _MAX_TECHNIQUES))
