"""A Markdown text, cut at its headings."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from markdown_it import MarkdownIt

_BLOCKS = MarkdownIt("zero").enable(["heading", "lheading", "fence"]).disable("inline")
_COMMENT = re.compile(r"^<!--[^<]*?-->", re.MULTILINE)


@dataclass
class Section:
    heading: str
    """In lower case, without emoji or punctuation."""
    level: int
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outline:
    title: str
    """The first `#` heading, unless a section comes before it."""
    sections: list[Section]
    """The first holds what comes before any other, and has no heading. Code is left out."""
    fences: list[str]

    @classmethod
    def of(cls, text: str) -> Self:
        text = _COMMENT.sub("", text)
        lines = [line.rstrip() for line in text.split("\n")]
        title, sections, fences, start = "", [Section("", 6)], [], 0
        tokens = _BLOCKS.parse(text)
        for token, following in pairwise([*tokens, *tokens[-1:]]):
            # Dashes under a paragraph are more often meant as a rule than as a heading.
            if not token.map or token.type not in ("heading_open", "fence") or token.markup == "-":
                continue
            sections[-1].lines += lines[start : token.map[0]]
            start = token.map[1]
            if token.type == "fence":
                fences.append(token.content)
            elif token.tag == "h1" and not title and all(it.level > 2 for it in sections):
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
        """The first section whose heading is matched by this pattern, with its subsections."""
        for index, section in enumerate(self.sections):
            if index and re.fullmatch(heading, section.heading):
                lines = section.lines[1:]
                for later in self.sections[index + 1 :]:
                    if later.level <= max(section.level, 2):
                        break
                    lines += later.lines
                return "\n".join(lines).strip()
        return ""
