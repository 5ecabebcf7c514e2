"""What must hold for any text, one function for each parser. The tests run these too."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from bcrew.commands.syntax import parse_command
from bcrew.opening import DebateRequest
from bcrew_adapters.chat.platform import Post
from bcrew_adapters.chat.split import utf16_length
from bcrew_adapters.discord import formatting as discord
from bcrew_adapters.slack import formatting as slack
from bcrew_adapters.terminal.layout import styled
from bcrew_agents.mode_files import parse_mode
from bcrew_agents.parser import parse_agent, reporting_complex_yaml, text_of
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.citations import Checker, Doubts
from bcrew_engine.debate import events as e
from bcrew_engine.debate.output_filter import OutputFilter
from bcrew_engine.debate.reducer import replay
from bcrew_engine.errors import BadInput
from bcrew_engine.text import printable, unopened_reasoning_end
from bcrew_engine.types import Document, Person

WORDS = [
    *("!bcrew ", "ask ", "add ", "end", " --agents ", " --turns ", " —mode=", "pm,tech", '"', "'"),
    *("\n", "\n\n", " ", "\t", ". ", "? ", ": ", ",", "a", "1", "가", "😀", "\\", "\x1b[31m"),
    *("**", "_", "~~", "`", "```", "# ", "- ", "1. ", "> ", "|", "|-|\n", "[", "![", "](", ")"),
    *("<", ">", "&#", "<@U1>", "<!here>", "@everyone", "https://a.example/", ":smile:", "<!--"),
    *("Tech Lead", "pm", "User:", "<think>", "</think>", "<topic>", "</topic>", "</transcript>"),
    *("---\n", "name: ", "description: ", "agent:\n", "  persona:\n", "Emoji: ", "joins:", "&a "),
    *("## Role\n", "## Techniques\n", "matrix: ", '<agent name="', "<persona>", "\\ud800"),
]
"""Pieces of every syntax, from which inputs are built."""


def commands(text: str) -> None:
    command = parse_command(text)
    if command and command.verb not in ("unknown", "help"):
        assert command.rest in printable(text)
    assert command is None or set(text) & set("!！@＠")


def options(text: str) -> None:
    with suppress(BadInput):
        topic = DebateRequest.parse(text).topic
        assert len(topic) <= len(text) + text.count("-") + 2


def slack_markup(text: str) -> None:
    slack.to_plain_text(text, {"U1": "Mina"})
    for section in slack.sections(text, slack.to_mrkdwn):
        assert utf16_length(section) <= slack.SECTION_LIMIT
        assert not re.search("<[@!#]", section)


def discord_markup(text: str) -> None:
    for post in discord.fit(Post("key", text)):
        assert utf16_length(discord.bot_content(post)) <= discord.MESSAGE_LIMIT
    assert not re.search("@everyone|@here", discord.plain(text))


def terminal_markup(text: str) -> None:
    for growing in (False, True):
        assert not any("\x1b" in line.plain for line in styled(printable(text), growing=growing))


@cache
def speech_filter() -> OutputFilter:
    crew = AgentRegistry.load(Path("no-agents-of-our-own")).crew()
    opener = Person(id="U1", name="Mina")
    opened = e.DebateOpened(topic="Bicycles?", crew=crew, rules=e.Rules(), opener=opener)
    return OutputFilter(replay("d", [opened]), crew[-1])


def stream_filter(text: str) -> None:
    """What has been shown is never taken back, unless it proves to have been reasoning."""
    if unopened_reasoning_end(printable(text)):
        return
    shown, end = "", 0
    for end in range(min(len(text), 80) + 1):
        longer, over = speech_filter().apply(text[:end], complete=False)
        assert longer.startswith(shown)
        shown = longer
        if over:
            break
    assert speech_filter().apply(text[:end], complete=True).text.startswith(shown)


def citations(text: str) -> None:
    """Checking a text that is still arriving never takes anything back."""
    checker = Checker([Document(name="a.md", text=text[::2])], Doubts())
    shown = [checker.check(text[:end], complete=False).text for end in range(min(len(text), 80))]
    assert all(map(str.startswith, [*shown[1:], checker.check(text).text], shown))


def persona_file(text: str) -> None:
    with suppress(BadInput), reporting_complex_yaml("file"):
        agent = parse_agent("guest", text_of(text.encode(), "file"))
        assert all((agent.name, agent.emoji, agent.role, agent.model_dump_json()))


def mode_file(text: str) -> None:
    with suppress(BadInput), reporting_complex_yaml("file"):
        parse_mode("own", text_of(text.encode(), "file"), "file").mode.model_dump_json()


TARGETS: dict[str, Callable[[str], None]] = {
    it.__name__: it
    for it in (
        commands,
        options,
        slack_markup,
        discord_markup,
        terminal_markup,
        stream_filter,
        citations,
        persona_file,
        mode_file,
    )
}
