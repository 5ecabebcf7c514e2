"""A debate as people read it. The `Output` decides how the text reaches the terminal."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bcrew_adapters.terminal.layout import ends_in_code, styled, text_width, wrapped
from bcrew_adapters.terminal.screen import Ranking
from bcrew_engine.debate.speaker_selection import QUIET_SCORE
from bcrew_engine.text import printable
from bcrew_engine.types import Agent

_WIDEST_TABLE = 90


class Output(Protocol):
    def block(self, heading: Text, body: Text | None = None) -> None: ...

    def status(self, text: Text) -> None:
        """A line from the program, which is not part of the transcript."""

    def progress(self, text: Text) -> None:
        """What the crew is doing. Empty text means that it has stopped doing that."""

    def begin(self, heading: Text, *, markdown: bool) -> None: ...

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
        self._in_answer = False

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

    def begin(self, agent: Agent, caption: str, *, answer: bool) -> None:
        self._in_answer = answer
        self._output.begin(_captioned(agent, caption), markdown=answer)

    def delta(self, agent: Agent, text: str) -> None:
        self._output.write(plain(text, "" if self._in_answer else agent.color))

    def finish(self, agent: Agent, text: str, *, turn: bool, cut_note: str = "") -> None:
        self._output.end(plain(cut_note and f" {cut_note}", "dim"), keep=True)

    def retract(self, agent: Agent, note: str) -> None:
        self._output.end(plain(f" {note}", "dim"), keep=False)

    def human(self, name: str, text: str) -> None:
        self._output.progress(Text())
        self._output.block(plain(name, "bold"), plain(text))

    def notice(self, text: str) -> None:
        self._output.status(plain(text, "yellow"))

    def progress(self, stage: str, text: str) -> None:
        self._output.progress(plain(f"… {text}", "dim"))

    def paused(self, reason: str, text: str) -> None:
        self._output.status(plain(text, "bold"))

    def decision(
        self, caveats: Sequence[str], ranking: Ranking | None, fields: Mapping[str, object]
    ) -> None:
        for caveat in caveats:
            self._output.block(plain(caveat, "yellow"))
        if ranking:
            self._output.block(plain(ranking.title, "bold"), plain("\n".join(ranking.bars)))
            self._output.block(_table(ranking.table))
            self._output.block(plain(ranking.remark))

    def ended(self, reason: str, summary: str, answer: str, text: str) -> None:
        self._output.status(plain(text, "dim"))


class StreamOutput:
    """Writes text as it comes, and never takes it back: for pipes, and when nobody types.

    A pipe gets the answer as it was written. A terminal gets it styled, a line at a time.
    """

    def __init__(self) -> None:
        self._out = Console(soft_wrap=True)
        self._err = Console(soft_wrap=True, stderr=True)
        self._markdown: str | None = None
        """What is not printed yet, after a fence if it is inside a code block."""

    def block(self, heading: Text, body: Text | None = None) -> None:
        self._out.print(Text("\n").join(filter(None, (heading, body))), end="\n\n")

    def status(self, text: Text) -> None:
        self._err.print(text)

    def progress(self, text: Text) -> None:
        if text:
            self._err.print(text)

    def begin(self, heading: Text, *, markdown: bool) -> None:
        self._out.print(heading)
        self._markdown = "" if markdown and self._out.file.isatty() else None

    def write(self, text: Text) -> None:
        if self._markdown is None:
            self._out.print(text, end="")
            return
        self._markdown += text.plain
        if "\n" in text.plain:
            whole, _, rest = self._markdown.rpartition("\n")
            self._print_styled(whole)
            self._markdown = "```\n" * ends_in_code(whole) + rest

    def end(self, note: Text, *, keep: bool) -> None:
        if self._markdown is None:
            self._out.print(note, end="\n\n")
        else:
            self._print_styled(self._markdown + note.plain)
            self._out.print()

    def _print_styled(self, markdown: str) -> None:
        for line in styled(markdown):
            self._out.print(*wrapped(line, self._out, text_width(self._out)), sep="\n")
