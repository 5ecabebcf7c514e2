"""The locale files and the code agree, so no error fails while it is being worded."""

import ast
import tomllib
from pathlib import Path
from string import Formatter
from typing import get_args

from bcrew_engine.debate.events import Reason
from bcrew_engine.debate.state import Phase
from bcrew_engine.values import Cause

ROOT = Path(__file__).parents[2]
SENTENCES = {
    f"{file.stem}.{name}": text
    for file in (ROOT / "bot/bcrew/locales/en").glob("*.toml")
    for name, text in tomllib.loads(file.read_text("utf-8")).items()
}


def worded_calls():
    for root in ("bot", "adapters", "agents", "engine"):
        for file in (ROOT / root).rglob("*.py"):
            for call in ast.walk(ast.parse(file.read_text("utf-8"))):
                if (
                    isinstance(call, ast.Call)
                    and call.args
                    and isinstance(call.args[0], ast.Constant)
                ):
                    name = ast.unparse(call.func).split(".")[-1]
                    if name in ("word", "_word", "BadInput", "Unavailable"):
                        yield call.args[0].value, {keyword.arg for keyword in call.keywords}


def test_every_code_has_a_sentence_and_is_given_its_facts():
    calls = list(worded_calls())
    assert len(calls) > 50
    for code, facts in calls:
        needed = {field for _, field, _, _ in Formatter().parse(SENTENCES[code]) if field}
        assert None in facts or needed <= facts, code


def test_every_cause_reason_and_phase_has_a_sentence():
    codes = {f"fault.{cause}" for cause in get_args(Cause)}
    codes |= {f"paused.{reason}" for reason in get_args(Reason) if reason != "quiet"}
    codes |= {f"phase.{phase}" for phase in get_args(Phase)}
    assert codes <= set(SENTENCES)
