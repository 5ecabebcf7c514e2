"""Keeping only an agent's own words, from a reply that is still arriving.

Models begin with their reasoning, repeat the prompt, label their own lines, and go on to write
other people's. Whatever may yet turn out to be one of those is held back, so the filtered text
only ever grows and what was shown while streaming is what is stored. The one exception is
reasoning that only its closing tag gives away, which `Draft` deals with.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from bcrew_engine.debate.addressing import HUMAN_LABELS, is_question, spellings
from bcrew_engine.debate.state import Debate
from bcrew_engine.text import REASONING_TAGS, answer_in, count_words, printable, sentences
from bcrew_engine.types import Agent

_PROMPT_TAGS = ("topic", "agents", "transcript", "document", "ledger", "notes", "findings")
_PROMPT_TAG = "|".join(_PROMPT_TAGS)
_ECHO = re.compile(rf"(?:\s*<({_PROMPT_TAG})>.*?(?:</\1>|\Z))+", re.DOTALL)
_ECHO_START = re.compile(rf"\s*<(?:{_PROMPT_TAG})>")
_LATER_ECHO = re.compile(rf"\s*</?(?:{_PROMPT_TAG})>")
_TAGS = [f"<{slash}{tag}>" for tag in (*REASONING_TAGS, *_PROMPT_TAGS) for slash in ("", "/")]

# Emphasis, brackets, heading marks and emoji. Not a dash, which makes a list, nor an @.
_DECORATION = r"(?:[^\w@:：,-]|_){0,12}"
_AFTER_NAME = rf"(?: ?\([^()]{{0,40}}\))?{_DECORATION}"
_BOLD_ITEM = r"(?:- (?=\*))?"
_BEFORE_NAME = re.compile(rf"\s*(?:- ?$|{_BOLD_ITEM}{_DECORATION})")
_UNDECIDED = re.compile(rf"(?: ?\([^()]{{0,40}}|{_AFTER_NAME})")
_AROUND_HEADING = re.compile(r"^[^\w@:：,-]{1,12}|[#* ]{1,12}$")
_SENTENCE_END = re.compile(r"(?<=[.!?]) +")
_PLACE_TO_STOP = re.compile(r"(?:(?<=[^\d][.!?])|(?<=[.!?][\"”])|(?<=\w)(?=\n))\s+\S")
_LONGEST_LABEL = 130
_MAX_SPEECH_LINES = 5_000
MAX_SPEECH_CHARS = 40_000
"""Far more than any call asks for. It stops a server that ignores the limit on tokens."""


class Filtered(NamedTuple):
    text: str
    over: bool
    """The agent's own part has ended, so the rest of the reply need not be read."""


class OutputFilter:
    """Another's name and a colon may begin their lines, or the agent may be addressing them.

    It is addressing if a question follows, or if it is the speech's only such label, is bare and
    names an agent. Anything else reads as a script, and the speech is cut there.
    """

    def __init__(
        self, debate: Debate, agent: Agent, *, summary: bool = False, max_words: int = 0
    ) -> None:
        """With `max_words`, the speech ends with the sentence that reaches that length."""
        own = spellings(agent) | {"assistant"}
        humans = {*HUMAN_LABELS, *(reply.author.name for reply in debate.human_replies)}
        self._agents = {name for it in debate.crew for name in _labels_of(it)} - own
        # A summary reports what others said, often under their names.
        others = set() if summary else ({name.lower() for name in humans} - {""} | self._agents)
        self._own, self._others = _label(own), _label(others - own)
        self._names = own | others
        self._summary = summary
        self._max_words = max_words

    def apply(self, reply: str, *, complete: bool) -> Filtered:
        text = _without_echo(answer_in(printable(reply)), complete=complete)
        start = "\n".join(text[:MAX_SPEECH_CHARS].split("\n")[:_MAX_SPEECH_LINES])
        if start != text:
            return Filtered(self._own_part(start, complete=True).text, over=True)
        return self._own_part(text, complete=complete)

    def _own_part(self, text: str, *, complete: bool) -> Filtered:
        lines = (text if complete else _without_partial_tag(text)).split("\n")
        kept, in_code = "", False
        doubtful: int | None = None  # Where a label begins that may yet prove to be a script's.
        for index, line in enumerate(lines):
            growing = not complete and index == len(lines) - 1
            if line and not in_code:
                if _LATER_ECHO.match(line):
                    return self._result(kept, over=True)
                line = line if growing else self._heading_as_label(line)
                if doubtful is not None and self._own.match(line):
                    return self._result(kept[:doubtful], over=True)
                while label := self._own.match(line):
                    line = line[label.end() :]
                for start in [0] if self._summary else _sentence_starts(line):
                    here = len(kept) + start if doubtful is None else doubtful
                    match self._classify(line[start:], growing=growing):
                        case "unknown":
                            return self._result((kept + line)[:here], over=False)
                        case "doubtful" if doubtful is None:
                            doubtful = here
                        case "doubtful" | "script":
                            return self._result((kept + line)[:here], over=True)
            in_code ^= line.lstrip().startswith("```")
            kept += f"{line}\n"
        return self._result(kept if complete else kept[:doubtful], over=False)

    def _classify(self, rest: str, *, growing: bool) -> str:
        """What `rest` of a line is: "own", "script", "doubtful", or "unknown" until more comes."""
        label = self._others.match(rest)
        if not label:
            return "unknown" if growing and self._may_become_label(rest) else "own"
        following = sentences(rest[label.end() :], breaks=2)
        if growing and len(following) < 2:
            return "unknown"
        if following and is_question(following[0]):
            return "own"
        bare = label[0].strip().lower().rstrip(":：") in self._agents
        return "doubtful" if bare and following else "script"

    def _may_become_label(self, text: str) -> bool:
        before = _BEFORE_NAME.match(text)
        start = before.end() if before else 0
        if len(text) - start > 2 * _LONGEST_LABEL:
            return False
        rest = text[start:].lower()
        return any(
            name.startswith(rest)
            or (rest.startswith(name) and _UNDECIDED.fullmatch(rest, len(name)))
            for name in self._names
        )

    def _heading_as_label(self, line: str) -> str:
        """A name in bold or as a heading, alone on its line, is a label without the colon."""
        name = _AROUND_HEADING.sub("", line) if line.lstrip().startswith(("#", "**")) else ""
        return f"{name}:" if name.lower() in self._names else line

    def _result(self, text: str, *, over: bool) -> Filtered:
        ends = _PLACE_TO_STOP.finditer(text) if self._max_words else ()
        for end in ends:
            if count_words(text[: end.start()]) >= self._max_words:
                return Filtered(text[: end.start()].strip(), over=True)
        return Filtered(text.strip(), over)


def _labels_of(agent: Agent) -> set[str]:
    """Not an id that merely begins the name: "Security:" is as likely to be a heading."""
    name = agent.name.lower()
    return spellings(agent) - ({agent.id} if name.startswith(f"{agent.id} ") else set())


def _label(names: Iterable[str]) -> re.Pattern[str]:
    name = "|".join(map(re.escape, names)) or "(?!)"
    return re.compile(
        rf"\s*+{_BOLD_ITEM}{_DECORATION}(?:{name}){_AFTER_NAME}[:：][*_]*\s*", re.IGNORECASE
    )


def _sentence_starts(line: str) -> list[int]:
    """Those where a label could be. Without a colon, only an unfinished one at the end can."""
    first = 0 if ":" in line or "：" in line else max(0, len(line) - _LONGEST_LABEL)
    return [0, *(end.end() for end in _SENTENCE_END.finditer(line, first))]


def _without_echo(text: str, *, complete: bool) -> str:
    """Without the copy of the prompt that it begins with, if any."""
    start, closing = 0, "</transcript>"
    while _ECHO_START.match(text, start) and (end := text.find(closing, start)) >= 0:
        start = end + len(closing)
    if echo := _ECHO.match(text, start):
        return text[echo.end() :] if complete else ""
    return text[start:]


def _without_partial_tag(text: str) -> str:
    before, mark, rest = text.rpartition("<")
    partial = mark and any(tag.startswith(f"<{rest.lower()}") for tag in _TAGS)
    return before if partial and not rest.endswith(">") else text
