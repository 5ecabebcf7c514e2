"""Keeping only what an agent says itself, from a reply that is still arriving.

Models leak private reasoning, label their own lines, and go on to write other people's. As a reply
grows its cleaned text only ever grows too, since whatever may yet turn out to be a tag or a label
is held back. So what was shown while streaming is what is stored. The one exception is reasoning
that only its closing tag gives away, which `Draft` deals with.
"""

import re
from collections.abc import Iterable

from bcrew_engine.debate.addressing import HUMAN_LABELS, is_question, spellings
from bcrew_engine.model import Cue
from bcrew_engine.text import REASONING_TAGS, answer_in, printable, sentences

# Emphasis, brackets, heading marks and emoji. Not a dash, which makes a list, nor an @.
_DECORATION = r"(?:[^\w@:：,-]|_){0,12}"
_AFTER_NAME = rf"(?: ?\([^()]{{0,40}}\))?{_DECORATION}"
_BOLD_ITEM = r"(?:- (?=\*))?"
_LEADING = re.compile(rf"\s*(?:- ?$|{_BOLD_ITEM}{_DECORATION})")
_HEADINGS = frozenset(("security", "finance", "legal", "marketing", "design", "sales", "product"))
"""As ids these are too often a heading of the agent's own."""
_NOT_NAME = re.compile(r"^\W{1,12}|[#* ]{1,12}$")
_SENTENCE_END = re.compile(r"(?<=[.!?]) +")
_LONGEST_LABEL = 130
_YOU = re.compile(r"\byour?\b", re.IGNORECASE)
_UNDECIDED = re.compile(rf"(?: ?\([^()]{{0,40}}|{_AFTER_NAME})")


class Cleaner:
    def __init__(self, cue: Cue) -> None:
        own = spellings(cue.agent) | {"assistant"}
        humans = {*HUMAN_LABELS, *(line.speaker for line in cue.lines if line.human)}
        others = {name.lower() for name in humans}.union(*map(spellings, cue.crew)) - own
        others -= _HEADINGS - {agent.name.lower() for agent in cue.crew}
        # A summary reports what others said, often under their names.
        self._others = None if cue.job == "sum_up" else _label(others)
        self._own = _label(own)
        self._names = own | others

    def clean(self, reply: str, *, whole: bool) -> tuple[str, bool]:
        """Return what can be shown, and whether the agent's own part is known to be over."""
        text = answer_in(printable(reply))
        lines = (text if whole else _without_partial_tag(text)).split("\n")
        kept: list[str] = []
        fenced = over = False
        for index, line in enumerate(lines):
            growing = not whole and index == len(lines) - 1
            if not fenced:
                line = self._unlabelled(line if growing else self._titled(line))
                first = not any(map(str.strip, kept))
                own = self._is_own(line, first=first, growing=growing)
                if not own:
                    over = own is False
                    break
                if cut := self._turn_in(line, growing=growing):
                    kept.append(line[: cut[0]])
                    over = cut[1]
                    break
            fenced ^= line.lstrip().startswith("```")
            kept.append(line)
        return "\n".join(kept).strip(), over

    def _titled(self, line: str) -> str:
        """A name in bold or as a heading, alone on its line, is a label without the colon."""
        name = _NOT_NAME.sub("", line) if line.lstrip().startswith(("#", "**")) else ""
        return f"{name}:" if name.lower() in self._names else line

    def _turn_in(self, line: str, *, growing: bool) -> tuple[int, bool] | None:
        """Where in mid-line someone else's part may begin, and whether that is certain."""
        start = 0 if ":" in line or "：" in line else max(0, len(line) - _LONGEST_LABEL)
        for end in _SENTENCE_END.finditer(line, start) if self._others else ():
            if not (own := self._is_own(line[end.end() :], first=True, growing=growing)):
                return end.start(), own is False
        return None

    def _unlabelled(self, line: str) -> str:
        while label := self._own.match(line):
            line = line[label.end() :]
        return line

    def _is_own(self, line: str, *, first: bool, growing: bool) -> bool | None:
        """None while it is too early to tell."""
        label = self._others and self._others.match(line)
        if not label:
            return None if growing and self._may_become_label(line) else True
        if not first:
            return False
        # "PM: is a week enough?" and "PM: your trial is too small" open by addressing.
        parts = sentences(line[label.end() :])
        if growing and len(parts) < 2:
            return None
        return bool(parts) and (is_question(parts[0]) or bool(_YOU.search(parts[0])))

    def _may_become_label(self, line: str) -> bool:
        lead = _LEADING.match(line)
        rest = line[lead.end() if lead else 0 :].lower()
        return any(
            name.startswith(rest)
            or (rest.startswith(name) and _UNDECIDED.fullmatch(rest, len(name)))
            for name in self._names
        )


def _label(names: Iterable[str]) -> re.Pattern[str]:
    name = "|".join(map(re.escape, names))
    return re.compile(
        rf"\s*{_BOLD_ITEM}{_DECORATION}(?:{name}){_AFTER_NAME}[:：][*_]*\s*", re.IGNORECASE
    )


def _without_partial_tag(text: str) -> str:
    while True:
        before, mark, rest = text.rpartition("<")
        if not mark or not any(
            tag.startswith(rest.lower().removeprefix("/")) for tag in REASONING_TAGS
        ):
            return text
        text = before
