"""The answer as people read it: in the record, a thread's short posts, an export and a plan."""

import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bcrew.export.digest import digest, first_sentence, headline
from bcrew.export.json_export import as_json
from bcrew.export.json_import import read_session
from bcrew.export.markdown import as_markdown
from bcrew.i18n import in_language
from bcrew.presenter import Presenter
from bcrew_engine.answer import record
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.builder.planning import request_from
from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import replay
from bcrew_engine.text import one_line
from bcrew_engine.types import Fault, Mode
from standins.debates import AGENTS, after, debate_of, read, speech
from standins.decisions import decision_of

ANSWER = "**Buy a van.** It reaches every street."
IDEAS = Mode(id="ideas", answer="List them.", has_matrix=False, collects_ideas=True)
TIMEOUT = Fault(cause="timeout", model="m", waited_s=30)
WRITTEN = {
    "outlook": record.Outlook(
        risks=[record.Risk(risk="Fuel", probability="low", impact="high", mitigation="Hedge.")],
        next_steps=["Rent one first."],
    ),
    "challenge": record.Challenge(name="Devil", failure="Rust.", test="Look.", faults=["No sum."]),
}
OBJECTIONS = [
    record.OpenObjection(name="Tech Lead", text="Vans break.", against=["Buy a van"]),
    record.OpenObjection(name="Tech Lead", text="Pilots drag.", against=["Pilot one street"]),
]
AGREES = decision_of(follows_answer=True, **WRITTEN)
DEPARTS = decision_of(
    follows_answer=True, written_for=1, departure="It rains.", objections=OBJECTIONS, **WRITTEN
)
NO_MATRIX = record.Gap(cause="no_matrix", **WRITTEN)


def answer(text, heard):
    started = e.SpeechStarted(speaker="facilitator", kind="answer", heard=heard)
    return [started, e.SpeechFinished(text=text)]


def answered(outcome, text=ANSWER, **options):
    return debate_of(
        "pm",
        e.QuestionsAsked(questions=["How far?"]),
        e.NotesWritten(agent="facilitator", name="Facilitator", text="Sums.", ideas=["Drones."]),
        e.NotesWritten(agent="pm", name="Product Manager", text="# Mine", ideas=["Lockers."]),
        speech("facilitator", "It leaned to bikes.", kind="summary"),
        answer(text, 2),
        e.DecisionRecorded.of(outcome),
        **options,
    )


def weighed(debate, weights):
    return after(debate, e.DecisionWeighed(weights=read_weights(weights, debate.decision)))


def chapters(debate):
    parts = (part.partition("\n\n") for part in as_markdown(debate).split("\n\n## ")[1:])
    return {heading: body for heading, _, body in parts}


def test_the_record_opens_with_the_answer_and_keeps_everything_behind_it():
    found = chapters(answered(AGREES))
    assert list(found) == [
        *("Answer", "Summary", "Options", "Matrix", "Dissent", "Risks", "Next steps"),
        *("Every idea", "The agents' notes", "The facilitator's first questions", "Transcript"),
    ]
    assert found["Answer"] == f"> {ANSWER}"
    assert found["Matrix"].startswith("The answer's choice, “Pilot one street”, has the highest")
    assert found["Every idea"] == "1. Drones. (The generalist)\n2. Lockers. (Product Manager)"
    assert "### Product Manager\n\n> # Mine" in found["The agents' notes"]
    assert "attack the answer's first draft (not a vote): Rust." in found["Dissent"]


def test_an_answer_that_departs_from_the_matrix_is_flagged_and_gets_its_own_dissent():
    debate = answered(DEPARTS)
    flag = "chooses “Buy a van” (6.75 of 10), but “Pilot one street” has the highest total."
    assert digest(debate, debate.verdict).endswith(f"{flag} It rains.")
    found = chapters(debate)
    assert all(it in found["Matrix"] for it in (flag, "It rains."))
    assert "scoring it 7.75 and the answer's choice 6.75" in found["Dissent"]
    assert ("Vans break." in found["Dissent"], "Pilots drag." in found["Dissent"]) == (True, False)
    assert "Recommendation" not in as_markdown(debate) + headline(debate, debate.verdict)
    exported = as_json(debate)["decision"]
    assert (exported["recommended"], exported["writtenFor"]) == ("Pilot one street", "Buy a van")


@pytest.mark.parametrize(
    ("weights", "says", "planned"),
    [
        ("cost=26", "It rains.", "Buy a van"),
        ("reach=80", "“Buy a van”, has the highest total", "Buy a van"),
        ("risk=80", "A human's new weights put it first.", None),
    ],
)
def test_after_weighing_the_record_and_the_plan_follow_only_a_new_winner(weights, says, planned):
    debate = weighed(answered(DEPARTS), weights)
    document, request = as_markdown(debate), request_from(debate)
    assert says in document
    assert ("It rains." in document) == (says == "It rains.")
    assert request.startswith(f"Carry out this decision: {planned or 'Do nothing'}\n")
    assert (ANSWER in request, "Rent one first." in request) == (bool(planned),) * 2
    assert ("Recommendation: Do nothing" in headline(debate, debate.verdict)) == (not planned)
    assert "█" in digest(debate, debate.verdict)


def test_a_mode_without_a_matrix_lacks_nothing_and_can_be_planned():
    debate = answered(NO_MATRIX, mode=IDEAS)
    assert digest(debate, debate.verdict) == "📎 The whole record is in the file below."
    assert "⚠️" not in as_markdown(debate)
    assert chapters(debate)["Next steps"] == "1. Rent one first."
    assert all(it in request_from(debate) for it in (ANSWER, "Rent one first.", "Fuel"))


def test_a_failure_says_what_is_missing_and_what_stands():
    def said(debate):
        return digest(debate, debate.verdict)

    no_options = said(answered(record.Gap(cause="no_options", fault=TIMEOUT)))
    assert "⚠️ The record has no decision matrix. The model gave no valid options." in no_options
    assert "could not write the risks" in said(answered(record.Gap(cause="no_matrix")))
    assert "⚠️" not in said(answered(AGREES.model_copy(update={"challenge": None})))
    for gap in (record.Gap(cause="no_answer", fault=TIMEOUT), record.Gap(cause="budget")):
        failed = e.DecisionRecorded.of(gap)
        assert said(debate_of("pm", failed, mode=IDEAS)).startswith("There is no answer. The ")
        assert "the earlier one stands" in said(after(answered(NO_MATRIX), "tech", failed))


def test_a_record_that_is_older_than_the_answer_is_flagged_and_not_planned_from():
    debate = after(answered(AGREES), "tech", answer("Walk.", 3))
    assert "are from an earlier ending" in as_markdown(debate)
    assert ("Walk." in request_from(debate), "Pilot" in request_from(debate)) == (True, False)


@pytest.mark.parametrize(
    ("outcome", "mode"), [(DEPARTS, Mode()), (NO_MATRIX, IDEAS), (AGREES, Mode(id="theirs"))]
)
def test_an_answered_session_is_the_same_after_export_and_import(outcome, mode):
    debate = after(answered(outcome, mode=mode), read("And in winter?"))
    exported = json.loads(json.dumps(as_json(debate)))
    assert (exported["mode"], exported["answer"]) == (mode.id, ANSWER)
    assert (exported["ideas"], exported["answeredAfter"]) == (["Drones.", "Lockers."], 2)
    Path("session.json").write_text(json.dumps(exported))
    session = read_session(Path("session.json"), AGENTS, e.Rules(), {"ideas": IDEAS})
    imported = replay(session.id, session.log)
    assert json.loads(json.dumps(as_json(imported))) == exported
    assert (imported.opened.mode, imported.at_rest) == (mode, True)
    assert chapters(imported).keys() == chapters(debate).keys()


def test_no_words_of_a_model_become_markup_outside_a_quotation():
    text = "<img src=x> ![i](x) [a](x) *b*"
    asked = e.QuestionsAsked(questions=[text])
    notes = e.NotesWritten(agent="pm", name=text, text="Sums.", ideas=[text])
    debate = after(answered(DEPARTS.model_copy(update={"departure": text})), asked, notes)
    for markdown in (
        as_markdown(debate),
        digest(debate, debate.verdict),
        Presenter("chat").questions(debate, asked),
        headline(answered(AGREES, f"`{text}`")),
    ):
        assert "&lt;img src=x&gt; ![i](x) [a](x) *b*" in MarkdownIt().render(markdown)


def test_a_korean_record_with_an_answer_has_no_english_of_ours():
    with in_language("자전거?", None):
        document = as_markdown(answered(DEPARTS))
    assert "## 답변" in document
    assert not any(it in document for it in ("nswer", "idea", "notes", "generalist", "highest"))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (ANSWER, "Buy a van."),
        ("## Verdict\n\n1. Spend approx. 900\neuros. Then wait.", "Spend approx. 900 euros."),
        ('**"자전거"**로 배달하세요. 싸기 때문입니다.', '"자전거"로 배달하세요.'),
        ("# Only a heading", "# Only a heading"),
    ],
)
def test_the_first_sentence_of_an_answer_is_plain_text(text, first):
    assert first_sentence(text) == first


@pytest.mark.parametrize(
    ("text", "limit", "clipped"),
    [
        ("Deliver by bicycle", 18, "Deliver by bicycle"),
        ("Deliver by bicycle", 17, "Deliver by…"),
        ("Deliver by bicycle", 11, "Deliver by…"),
        ("Deliver by bicycle", 10, "Deliver…"),
        ("자전거로 배달할까요 지금", 9, "자전거로…"),
        ("Redis 是一个很好的选择", 11, "Redis 是一个很…"),
        ("Bicycles", 5, "Bicy…"),
    ],
)
def test_a_line_is_clipped_between_words_where_there_are_any(text, limit, clipped):
    assert one_line(text, limit) == clipped
