"""Splits an agent's or a mode's file into sections and `key: value` fields.

Fields come from front matter, BMAD's blocks and loose lines. Much front matter is not valid YAML,
and YAML reads `#FF5733` as a comment. So a block is split into its entries, and only a quoted or
folded value goes through YAML. Aliases are never expanded.
"""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from textwrap import dedent
from typing import Self

import yaml
from markdown_it import MarkdownIt

from bcrew_engine.text import printable

_BLOCKS = MarkdownIt("zero").enable(["heading", "lheading", "fence"]).disable("inline")
_HTML_COMMENT = re.compile(r"^<!--[^<]*?-->", re.MULTILINE)

MAX_DEPTH = 20
MAX_ALIASES = 20
_LINES_OUTLINED = 2_500
"""Any further lines belong to the last section, whatever headings they have."""
_MAX_KEYS = 200
_MAX_VALUE_CHARS = 16_000


def field_pattern(keys: str) -> re.Pattern[str]:
    """Matches a line such as `- **Key:** value`, for the keys that are joined by `|`."""
    return re.compile(rf"^[-*+_` \t]*({keys})[*_`]*[ \t]*[:：](?:\*\*|__)?(.*)$", re.I | re.M)


def field_value(written: str) -> str:
    """Without its quotes, its emphasis or a comment after it."""
    return written.partition(" # ")[0].strip(" \t\xa0`'\"*")


SETTING = field_pattern("emoji|colou?r|provider|model")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_LEADING_COMMENTS = re.compile(r"(?:<!--.*?-->\s*)*", re.DOTALL)
_KEY = re.compile(r"^[\"']?(\w[\w-]*)[\"']?[ \t]*:(?!//)", re.MULTILINE)
_YAML_COMMENT = re.compile(r"^#.*", re.MULTILINE)
_BMAD_GROUPS = ("agent", "metadata", "persona")
_XML_AGENT = re.compile(r"^\s?<agent\s([^<>]{1,2000})>", re.MULTILINE)
_XML_ATTRIBUTE = re.compile(r'\b(name|title|icon|capabilities)="([^"]*)"')
_XML_ELEMENT = re.compile(r"<(role|identity)>([^<]*)</")
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


@dataclass
class Section:
    heading: str
    """In lower case, without emoji or punctuation."""
    level: int
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class MarkdownOutline:
    title: str
    """The first `#` heading, unless a section comes before it."""
    sections: list[Section]
    """The first has no heading, and holds the opening text. Code blocks are left out."""
    fences: list[str]

    @classmethod
    def of(cls, text: str, *, verbatim: bool = False) -> Self:
        """`verbatim` leaves code blocks in their sections, and makes the title a section too."""
        text = _HTML_COMMENT.sub("", text)
        lines = [line.rstrip() for line in text.split("\n")]
        title, sections, fences, start = "", [Section("", 6)], [], 0
        tokens = _BLOCKS.parse("\n".join(text.split("\n")[:_LINES_OUTLINED]))
        for token, following in pairwise([*tokens, *tokens[-1:]]):
            # Dashes under a paragraph are usually meant as a horizontal rule, not as a heading.
            if not token.map or token.type not in ("heading_open", "fence") or token.markup == "-":
                continue
            if verbatim and token.type == "fence":
                continue
            sections[-1].lines += lines[start : token.map[0]]
            start = token.map[1]
            if token.type == "fence":
                fences.append(token.content)
            elif (
                token.tag == "h1"
                and not (title or verbatim)
                and all(it.level > 2 for it in sections)
            ):
                title = following.content
            else:
                heading = " ".join(re.findall(r"[^\W_]+", following.content.lower()))
                sections.append(Section(heading, int(token.tag[1]), [lines[token.map[0]]]))
        sections[-1].lines += lines[start:]
        return cls(title, sections, fences)

    @property
    def preamble(self) -> str:
        return "\n".join(self.sections[0].lines).strip()

    @property
    def prose(self) -> list[str]:
        """The text of each section, without its subsections."""
        return [self.preamble, *("\n".join(it.lines[1:]).strip() for it in self.sections[1:])]

    def under(self, heading: str) -> str:
        """Returns the first section whose heading matches the pattern, with its subsections."""
        for index, section in enumerate(self.sections):
            if index and re.fullmatch(heading, section.heading):
                lines = section.lines[1:]
                for later in self.sections[index + 1 :]:
                    if later.level <= max(section.level, 2):
                        break
                    lines += later.lines
                return "\n".join(lines).strip()
        return ""


class YamlTooComplex(ValueError):
    """The YAML has so many levels or aliases that reading it could exhaust memory."""


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """Returns the fields of the front matter, and the rest of the file."""
    text = _LEADING_COMMENTS.sub("", text, count=1)
    front = _FRONT_MATTER.match(text)
    # Two `---` lines with no fields between them are horizontal rules, not front matter.
    if not front or not (fields := settings(front[1]) | _scalars(front[1])):
        return {}, text
    return fields, text[front.end() :]


def bmad_fields(body: str, fences: list[str]) -> dict[str, str]:
    """Reads BMAD's `agent:` block, fenced or as the whole file, or its `<agent>` element."""
    for block in (*fences, body):
        if re.search(r"^agent:[ \t]*$", block, re.M) and re.search(r"^ *persona:", block, re.M):
            return dict(_flattened(block))
    if (tag := _XML_AGENT.search(body)) and "<persona>" in body:
        found = _XML_ATTRIBUTE.findall(tag[1]) + _XML_ELEMENT.findall(body)
        # `unescape` raises on a number of over 4,300 digits.
        return {key: printable(html.unescape(it[:4_000])).strip() for key, it in reversed(found)}
    return {}


def settings(text: str) -> dict[str, str]:
    """Reads lines such as `- **Emoji:** 💰`. If a key is repeated, the first one wins."""
    return {
        key.lower().replace("ou", "o"): field_value(value)
        for key, value in reversed(SETTING.findall(text))
    }


def _scalars(block: str) -> dict[str, str]:
    return {key: _scalar(value) for key, value in _entries(block).items()}


def _flattened(block: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    for key, value in _entries(block).items():
        if key in _BMAD_GROUPS and depth < len(_BMAD_GROUPS):
            yield from _flattened(value, depth + 1)
        elif depth:
            yield key, _scalar(value)


def _entries(block: str) -> dict[str, str]:
    before, *parts = _KEY.split(dedent(_YAML_COMMENT.sub("", block)))
    keys = parts[::2][:_MAX_KEYS]
    values = [value[:_MAX_VALUE_CHARS] for value in parts[1::2][:_MAX_KEYS]]
    # Check each entry alone, so that a syntax error in one cannot hide the aliases of the next.
    if (
        _check(before[:_MAX_VALUE_CHARS]) + sum(_check(f"key:{value}") for value in values)
        > MAX_ALIASES
    ):
        raise YamlTooComplex
    return {key.lower(): value for key, value in reversed(list(zip(keys, values, strict=True)))}


def _check(source: str) -> int:
    """Returns the number of aliases. Raises `YamlTooComplex` beyond the limits."""
    # Count brackets first: on a long run of them, the YAML parser fails before its first event.
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", source))
    if max(accumulate(steps), default=0) > MAX_DEPTH:
        raise YamlTooComplex
    depth = aliases = 0
    with suppress(yaml.YAMLError):
        for event in yaml.parse(source, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MAX_DEPTH or aliases > MAX_ALIASES:
                raise YamlTooComplex
    return aliases


def _scalar(raw: str) -> str:
    value = raw.strip()
    if value.startswith(("'", '"', "|", ">")):
        with suppress(yaml.YAMLError):
            parsed = yaml.load(f"key: {raw}", _LOADER)["key"]
            if isinstance(parsed, str):
                # YAML has just turned escapes such as "\e" into control characters.
                return printable(parsed).strip()
    lines = (line.partition(" # ")[0].strip() for line in value.split("\n"))
    value = "\n".join(line for line in lines if line and not line.startswith("# ")).strip("'\"")
    return "" if value in ("null", "~") else value
