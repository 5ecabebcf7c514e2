"""A debate as people read it. The `Output` decides how the text reaches the terminal."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bcrew_adapters.terminal.screen import Report
from bcrew_engine.debate.speaker_selection import QUIET_SCORE
from bcrew_engine.text import printable
from bcrew_engine.types import Agent

_WIDEST_TABLE = 90


class Output(Protocol):
    def block(self, heading: Text, body: Text | None = None) -> None: ...

    def status(self, text: Text) -> None:
        """A line from the program, which is not part of the transcript."""

    def begin(self, heading: Text) -> None: ...

    def write(self, text: Text) -> None: ...

    def end(self, note: Text, *, keep: bool) -> None: ...


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def label(agent: Agent) -> Text:
    return plain(agent.label, f"bold {agent.color}")


def _captioned(agent: Agent, caption: str) -> Text:
    return Text.assemble(label(agent), plain(caption and f" · {caption}", "dim"))


def _table(rows: Sequence[Sequence[str]]) -> Text:
    """As lines of text, which is all that an `Output` takes."""
    (first, *headings), *body, totals = ([plain(cell) for cell in row] for row in rows)
    figures = (Column(heading, justify="right", no_wrap=True) for heading in headings)
    table = Table(Column(first, overflow="fold"), *figures, box=box.HORIZONTALS, show_edge=False)
    for row in body:
        table.add_row(*row)
    table.add_section()
    table.add_row(*totals, style="bold")
    console = Console(width=min(Console().width - 1, _WIDEST_TABLE))
    segments = console.render(table)
    text = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
    text.rstrip()
    return text


class TextScreen:
    def __init__(self, output: Output) -> None:
        self._output = output

    def opened(
        self, debate_id: str, topic: str, crew: Sequence[Agent], mode: str, mode_line: str
    ) -> None:
        named = [plain(mode_line, "dim")] if mode_line else []
        body = Text("\n").join([Text("  ").join(map(label, crew)), *named])
        self._output.block(plain(topic, "bold"), body)

    def recall(self, agent: Agent | None, heading: str, text: str) -> None:
        title = _captioned(agent, heading) if agent else plain(heading, "bold")
        self._output.block(title, plain(text, "dim"))

    def hands(self, scores: Sequence[tuple[Agent, int]]) -> None:
        ranked = sorted(scores, key=lambda scored: -scored[1])
        hands = (
            plain(f"{agent.name} {score}", agent.color if score > QUIET_SCORE else "dim")
            for agent, score in ranked
        )
        self._output.block(Text.assemble("✋ ", plain(" · ", "dim").join(hands)))

    def begin(self, agent: Agent, caption: str) -> None:
        self._output.begin(_captioned(agent, caption))

    def delta(self, agent: Agent, text: str) -> None:
        self._output.write(plain(text, agent.color))

    def finish(self, agent: Agent, text: str, *, turn: bool, cut_note: str = "") -> None:
        self._output.end(plain(cut_note and f" {cut_note}", "dim"), keep=True)

    def retract(self, agent: Agent, note: str) -> None:
        self._output.end(plain(f" {note}", "dim"), keep=False)

    def human(self, name: str, text: str) -> None:
        self._output.block(plain(name, "bold"), plain(text))

    def notice(self, text: str) -> None:
        self._output.status(plain(text, "yellow"))

    def progress(self, stage: str, text: str) -> None:
        self._output.status(plain(f"… {text}", "dim"))

    def paused(self, reason: str, text: str) -> None:
        self._output.status(plain(text, "bold"))

    def decision(self, report: Report, fields: Mapping[str, object]) -> None:
        for caveat in report.caveats:
            self._output.block(plain(caveat, "yellow"))
        self._output.block(plain(report.title, "bold"), plain("\n".join(report.bars)))
        self._output.block(_table(report.table))
        self._output.block(plain(report.remark))
        for heading, lines in report.sections.items():
            self._output.block(plain(heading, "bold"), plain("\n".join(lines)))

    def ended(self, reason: str, summary: str, text: str) -> None:
        self._output.status(plain(text, "dim"))


class StreamOutput:
    """Writes text as it comes, never wrapped or taken back: for pipes, and when nobody types."""

    def __init__(self) -> None:
        self._out = Console(soft_wrap=True)
        self._err = Console(soft_wrap=True, stderr=True)

    def block(self, heading: Text, body: Text | None = None) -> None:
        self._out.print(Text("\n").join(filter(None, (heading, body))), end="\n\n")

    def status(self, text: Text) -> None:
        self._err.print(text)

    def begin(self, heading: Text) -> None:
        self._out.print(heading)

    def write(self, text: Text) -> None:
        self._out.print(text, end="")

    def end(self, note: Text, *, keep: bool) -> None:
        self._out.print(note, end="\n\n")
