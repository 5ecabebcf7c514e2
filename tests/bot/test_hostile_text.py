from random import Random

import pytest
from benchmarks.fuzz.targets import TARGETS, WORDS

from bcrew.export.markdown import _explained
from bcrew.opening import DebateRequest
from bcrew_adapters.discord.formatting import from_markdown
from bcrew_adapters.slack.formatting import sections, to_mrkdwn
from bcrew_agents.mode_files import parse_mode
from bcrew_engine.errors import BadInput

FOUND = [
    f'<agent name="a">\n<persona><role>&#{"1" * 5_000};</role>',
    " **:Product Manager",
    "Yes.\n**@Tech Lead**\nWhy?",
]
"""Inputs that once broke a parser."""


@pytest.mark.parametrize("target", TARGETS)
def test_each_parser_keeps_its_promises_on_jumbled_syntax(target):
    rng = Random(1)
    jumbles = ("".join(rng.choices(WORDS, k=rng.randrange(15))) for _ in range(150))
    for text in (*FOUND, *jumbles):
        TARGETS[target](text)


def test_a_long_topic_is_refused_before_its_options_are_read():
    with pytest.raises(BadInput) as refusal:
        DebateRequest.parse(f"a{' ' * 20_000}b --turns many")
    assert refusal.value.code == "input.long_topic"


def test_options_do_not_count_towards_the_length_of_a_topic():
    assert DebateRequest.parse(f"{'a' * 4_000} --turns 3") == DebateRequest("a" * 4_000, turns=3)


def test_a_speech_with_thousands_of_marks_is_shown_as_it_is():
    text = "**a** <!here> " + "![" * 1_000
    assert sections(text, to_mrkdwn) == [text.replace("<!here>", "&lt;!here&gt;")]
    assert from_markdown(text).startswith(r"\*\*a\*\*")


def test_a_long_answer_with_tables_is_still_styled():
    part = "## Step\n\n- **Do** this [now](https://a.example).\n\n|a|b|\n|-|-|\n" + "|1|2|\n" * 6
    assert "**" not in "".join(sections(f"{part}\n" * 20, to_mrkdwn))


def test_a_huge_table_head_is_not_repeated_in_every_row():
    table = f"|{'a' * 5_000}|b|\n|-|-|\n" + "|1|2|\n" * 200
    assert len(from_markdown(table)) <= len(table)


def test_a_huge_introduction_is_not_repeated_in_every_technique():
    text = "## Techniques\n" + "word " * 10_000 + "\n- a" * 1_000
    assert sum(map(len, parse_mode("own", text, "own.md").mode.techniques)) < 250_000


@pytest.mark.parametrize(("what", "line"), [("Move.", "Move. Costly."), ("Move", "Move: Costly.")])
def test_what_is_deferred_has_one_mark_before_its_reason(what, line):
    assert _explained(what, "Costly.") == line
