import pytest

from bcrew_engine.debate.addressing import (
    Question,
    closing_question,
    explicit_addressee,
    likely_addressee,
)
from bcrew_engine.text import count_words
from standins.debates import AGENTS, CREW


@pytest.mark.parametrize(
    ("text", "agent"),
    [
        ("@tech how long?", "tech"),
        ("tech, how long?", "tech"),
        ("Tech Lead: how long?", "tech"),
        ("  TECH LEAD, hm", "tech"),
        ("Devil’s Advocate: really?", "devil"),
        ("ok, pm, your call", "pm"),
        ("what do you think, PM?", "pm"),
        ("I'd like @devil to look", "devil"),
        ("@tech는 어떻게 생각해요?", "tech"),
        ("Good point. tech, how long?", "tech"),
        ("Thanks!\ntech, how long?", "tech"),
        ("Tech Lead 님, 얼마나 걸려요?", "tech"),
        ("It needs sales, tech, and luck", None),
        ("tech debt worries me", None),
        ("@technical no", None),
        ("write to me@pm.example", None),
        ("The devil, as ever, is in the details", None),
        ("we close at 5 pm, sharp", None),
    ],
)
def test_whom_a_human_is_taken_to_address_if_no_model_reads_the_message(text, agent):
    assert likely_addressee(text, CREW) == agent


@pytest.mark.parametrize(
    ("text", "agent"),
    [
        ("@tech how long?", "tech"),
        ("I'd like @devil to look", "devil"),
        ("Tech Lead: how long?", "tech"),
        ("tech, how long?", "tech"),
        ("Tech, legal and sales all signed off. What now?", None),
        ("Tech Lead what do you think?", None),
        ("write to me@pm.example", None),
    ],
)
def test_only_an_at_sign_or_a_leading_name_settles_the_addressee(text, agent):
    assert explicit_addressee(text, CREW) == agent


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PM, is a week fine?", Question("PM, is a week fine?", "pm")),
        ("**Tech Lead**, why? I doubt it.", Question("**Tech Lead**, why?", "tech")),
        ("Tech Lead, that is wrong. What if it rains?", Question("What if it rains?", "tech")),
        ("Tech, no. Mina, what is the budget?", Question("Mina, what is the budget?", None)),
        ("I need a fact. How far is it?", Question("How far is it?", None)),
        ("好。Tech Lead，要多久？", Question("Tech Lead，要多久？", "tech")),
        (
            "And then, Tech Lead, if it rains?",
            Question("And then, Tech Lead, if it rains?", "tech"),
        ),
        ("That is weak, Tech Lead. How long?", Question("How long?", "tech")),
        ("I'd ask Tech Lead: how long?", Question("I'd ask Tech Lead: how long?", "tech")),
        ("It takes cash, tech, and time. How much?", Question("How much?", None)),
        ("Why does it fail? Because it rains.", None),
        ("Tech Lead, you are wrong.", None),
    ],
)
def test_whom_a_speech_asks(text, expected):
    assert closing_question(text, AGENTS["devil"], CREW, ["Mina"]) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Try it - now.", 4),
        ("자전거로 배달할까요?", 2),
        ("自転車で配達。", 6),
        ("用 Python 写", 3),
        ("", 0),
    ],
)
def test_words_are_counted_as_a_reader_meets_them(text, words):
    assert count_words(text) == words
