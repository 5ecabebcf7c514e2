"""The decision as people read it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bcrew.export.digest import digest, headline
from bcrew.export.markdown import as_markdown
from bcrew.i18n import in_language
from bcrew_engine.answer import record
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.debate import events as e
from bcrew_engine.types import Fault
from standins.debates import after, read
from standins.decisions import decided, decision_of
from standins.replies import SCORES, WEIGHTS

WRITTEN = {
    "outlook": record.Outlook(reasons=["Cheap to undo."], next_steps=["Borrow a bicycle."]),
    "challenge": record.Challenge(name="Devil", failure="Rain.", test="Ride in it."),
}


def test_a_decision_without_an_answer_has_bars_the_margin_the_flip_and_dissent_by_name():
    keen = SCORES | {"Buy a van": [8, 10, 9, 6, 6, 4]}
    debate = decided(decision_of(WEIGHTS, SCORES, keen, **WRITTEN))
    text = digest(debate, debate.verdict)
    assert text.startswith(
        "🏆 **Recommendation: Pilot one street**\n\n`████████░░  7.75` Pilot one"
    )
    assert "A close call: it scores 7.75 of 10, only 0.37 ahead of “Buy a van”." in text
    assert "“Buy a van” would win if Cost weighed 15% instead of 25%." in text
    document = as_markdown(debate)
    assert "- Agent 2: would choose “Buy a van”, scoring it 8.00 and the winner 7.75." in document
    assert "Devil, assigned to argue against it (not a vote): Rain." in document


def test_a_record_opens_with_who_is_missing():
    timeout = Fault(cause="timeout", model="m", waited_s=30)
    missing = [record.Absence(name=name, fault=timeout) for name in ("Ann", "Bo", "Cy")]
    debate = decided(decision_of(missing=missing, **WRITTEN))
    warning = "⚠️ No scores from Ann, Bo, Cy: this ranking rests on 1 of 4 agents"
    assert digest(debate, debate.verdict).startswith(warning)
    assert as_markdown(debate).split("\n\n")[1].startswith(f"> {warning}")
    assert "Not every agent scored." in headline(debate, debate.verdict)


def test_a_tie_is_called_one():
    tied = decided(decision_of({"X": 100}, {"A": [5], "B": [5]}, **WRITTEN))
    assert "in a tie: A**\nA tie" in headline(tied, tied.verdict)


def test_after_weighing_the_old_winners_reasons_are_not_lent_to_the_new_one():
    debate = decided(decision_of(**WRITTEN))
    weights = read_weights("reach=80", debate.decision)
    document = as_markdown(after(debate, e.DecisionWeighed(weights=weights)))
    assert "## Recommendation: Buy a van" in document
    assert "were written for “Pilot one street”" in document
    assert "Cheap to undo" not in document


GUESSES = [record.Quote(name="Tech Lead", text="Your 14 services fail 3% of calls.")]


@pytest.mark.parametrize(
    "outcome", [decision_of(guesses=GUESSES), record.Gap(cause="no_choice", guesses=GUESSES)]
)
def test_constraints_are_quoted_and_guesses_listed_with_or_without_a_matrix(outcome):
    said = [read("Well. Budget is 730 euros", "Budget is 730 euros"), read("Brilliant!")]
    kept = as_markdown(decided(outcome, *said)).partition("## Transcript")[0]
    assert (
        "## Constraints and context from the humans\n\n- Mina: “Budget is 730 euros”\n\n##" in kept
    )
    assert "gave:\n\n- Tech Lead: “Your 14 services fail 3% of calls.”\n\n" in kept


def test_a_korean_record_has_no_english_of_ours():
    with in_language("자전거?", None):
        document = as_markdown(decided(decision_of(**WRITTEN)))
    assert "## 추천: Pilot one street" in document
    assert not any(english in document for english in ("Weight", "would win", "Dissent", "Summary"))


PIECES = ["<img src=x>", "![i](x)", "[a](x)", "`", "|", "\\", "# ", "*", "&lt;", "a", "- "]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
def test_nothing_that_a_model_wrote_becomes_markup(text):
    risk = record.Risk(risk=text, probability="low", impact="low", mitigation=text)
    outlook = record.Outlook(reasons=[text], risks=[risk], next_steps=[text])
    sheet = {f"x{text}x": [9, 1], "B": [1, 2]}
    debate = decided(decision_of({f"y{text}y": 50, "C": 50}, sheet, outlook=outlook))
    for markdown in (
        as_markdown(debate),
        *(it(debate, debate.verdict) for it in (digest, headline)),
    ):
        blocks = MarkdownIt().enable("table").parse(markdown)
        inline = [token for block in blocks for token in block.children or ()]
        assert not {"html_inline", "image", "link_open", "em_open"} & {it.type for it in inline}
        assert any(f"x{text}x" in token.content for token in inline)
