"""The locale files and the code agree, so no message fails to be formatted."""

import ast
import re
import tomllib
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest

from bcrew.i18n import in_language, tr
from bcrew_engine.answer.record import GapCause, Level
from bcrew_engine.debate.events import AnswerStage, Reason
from bcrew_engine.debate.state import Phase
from bcrew_engine.types import Cause

ROOT = Path(__file__).parents[2]


def sentences_in(locale):
    return {
        f"{file.stem}.{name}": text
        for file in (ROOT / "bot/bcrew/locales" / locale).glob("*.toml")
        for name, text in tomllib.loads(file.read_text("utf-8")).items()
    }


SENTENCES = sentences_in("en")


def calls_with_a_code():
    for root in ("bot", "adapters", "agents", "engine"):
        for file in (ROOT / root).rglob("*.py"):
            for call in ast.walk(ast.parse(file.read_text("utf-8"))):
                if (
                    isinstance(call, ast.Call)
                    and call.args
                    and isinstance(call.args[0], ast.Constant)
                ):
                    name = ast.unparse(call.func).split(".")[-1]
                    if name in ("tr", "_tr", "BadInput", "Unavailable"):
                        yield call.args[0].value, {keyword.arg for keyword in call.keywords}


def test_every_code_has_a_sentence_and_is_given_its_facts():
    calls = list(calls_with_a_code())
    assert len(calls) > 50
    for code, facts in calls:
        assert None in facts or fields(SENTENCES[code]) <= facts, code


def test_every_cause_reason_and_phase_has_a_sentence():
    codes = {f"fault.{cause}" for cause in get_args(Cause)}
    codes |= {f"paused.{reason}" for reason in get_args(Reason) if reason != "quiet"}
    codes |= {f"phase.{phase}" for phase in get_args(Phase)}
    codes |= {f"record.{name}" for name in (*get_args(GapCause), *get_args(Level))}
    codes -= {"record.no_matrix"}  # A mode without a matrix lacks nothing, so nothing is said.
    codes |= {f"answer.{it}_{name}" for it in ("stage", "failed") for name in get_args(AnswerStage)}
    assert codes <= set(SENTENCES)


def fields(text):
    return {field for _, field, _, _ in Formatter().parse(text) if field}


def test_korean_has_every_sentence_with_the_same_facts():
    korean = sentences_in("ko")
    assert {code: fields(text) for code, text in korean.items()} == {
        code: fields(text) for code, text in SENTENCES.items()
    }
    copied = [
        code
        for code, text in korean.items()
        if text == SENTENCES[code] and len(re.findall(r"(?<![{\w])[a-z]{3,} ", text)) > 1
    ]
    assert copied == []


@pytest.mark.parametrize(
    ("topic", "setting", "paused"),
    [
        ("자전거로 배달할까요?", None, "일시 정지"),
        ("Kubernetes 도입 Redis 대신?", None, "일시 정지"),
        ("Should we call the shop 김치 or not?", None, "paused"),
        ("¿Abro una panadería?", None, "paused"),
        ("Bikes?", "ko_KR.UTF-8", "일시 정지"),
        ("Bikes?", "한국어", "일시 정지"),
        ("자전거로 배달할까요?", "English", "paused"),
        ("Bikes?", "Konkani", "paused"),
    ],
)
def test_the_language_setting_or_else_the_topic_chooses_the_locale(topic, setting, paused):
    with in_language(topic, setting):
        assert tr("phase.paused") == paused
    assert tr("phase.paused") == "paused"
