"""What a terminal can be asked to show. Texts arrive translated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from bcrew_engine.types import Agent


@dataclass(frozen=True)
class Ranking:
    """What `weigh` shows, in that order."""

    title: str
    bars: Sequence[str]
    table: Sequence[Sequence[str]]
    """The headings first and the totals last."""
    remark: str


class Screen(Protocol):
    def opened(
        self, debate_id: str, topic: str, crew: Sequence[Agent], mode: str, mode_line: str
    ) -> None: ...

    def recall(self, agent: Agent | None, heading: str, text: str) -> None:
        """A message from before this run. `heading` is an agent's caption, or a human's name."""

    def hands(self, scores: Sequence[tuple[Agent, int]]) -> None: ...

    def begin(self, agent: Agent, caption: str, *, answer: bool) -> None:
        """The `answer` is Markdown. It goes on like any speech, with `delta` and `finish`."""

    def delta(self, agent: Agent, text: str) -> None: ...

    def finish(self, agent: Agent, text: str, *, turn: bool, cut_note: str = "") -> None: ...

    def retract(self, agent: Agent, note: str) -> None: ...

    def human(self, name: str, text: str) -> None: ...

    def notice(self, text: str) -> None: ...

    def progress(self, stage: str, text: str) -> None:
        """What the crew is doing until the answer comes."""

    def paused(self, reason: str, text: str) -> None: ...

    def decision(
        self, caveats: Sequence[str], ranking: Ranking | None, fields: Mapping[str, object]
    ) -> None:
        """`fields` is the whole decision, for a program."""

    def ended(self, reason: str, summary: str, answer: str, text: str) -> None: ...
