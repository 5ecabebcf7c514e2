"""The humans' decision in the record, the first post, an export and a plan."""

import json
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bcrew.builder.planning import age_warning
from bcrew.export.digest import headline
from bcrew.export.json_export import as_json
from bcrew.export.json_import import read_session
from bcrew.export.markdown import as_markdown
from bcrew.i18n import in_language
from bcrew_adapters.store.sqlite import open_sqlite
from bcrew_engine.answer.record import Gap, Outlook
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.builder.planning import request_from
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import load
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Document, PastDecision, Person
from standins.debates import AGENTS, after, debate_of, read, reply, speech
from standins.decisions import decision_of

ANSWER = "Pilot one street. It is cheap."
DECISION = decision_of(follows_answer=True, outlook=Outlook(next_steps=["Borrow a bicycle."]))
DECIDED = e.OutcomeDecided(choice="Buy a van", by="Ana", owner="Ben", review_on=date(2027, 3, 1))
EDITED = e.ReplyErased(message_id="gone", edited=True)
PAST = PastDecision(
    id="a", topic="Prices?", day="2026-01-02", result="Raise them", decided=True,
    turned_out="Nobody left.", link="https://example.com/a",
)  # fmt: skip


def answer(text=ANSWER, heard=1):
    started = e.SpeechStarted(speaker="facilitator", kind="answer", heard=heard)
    return [started, e.SpeechFinished(text=text)]


def answered(text=ANSWER):
    return debate_of("pm", answer(text), e.DecisionRecorded.of(DECISION))


def lived(text="The van paid off.", past=PAST):
    """A joined thread with a vote, a decision and its review."""
    file = Document(name="rent.md", text="Rent is 900.")
    debate = debate_of(
        reply("Vans cost too much.", manner="earlier"),
        "pm",
        answer(heard=2),
        e.DecisionRecorded.of(DECISION),
        e.VoteOpened(options=["Pilot one street", "Buy a van"]),
        documents=[file],
    )
    debate = replace(debate, opened=debate.opened.model_copy(update={"past": (past,)}))
    ballots = [
        e.VoteCast(vote=debate.vote.position, voter=Person(id=key, name=name), option=1)
        for key, name in (("1", "Kim"), ("2", "Kim"))
    ]
    return after(debate, *ballots, DECIDED, reply(text, manner="review"))


async def imported(session):
    Path("session.json").write_text(json.dumps(session))
    found = read_session(Path("session.json"), AGENTS, e.Rules(), {})
    async with open_sqlite(Path("sessions.db")) as store:
        return await load(store, await store.create(found.log, found.id))


def test_the_json_has_the_outcome_with_exactly_its_four_keys():
    assert as_json(answered())["outcome"] is None
    bare = as_json(debate_of(e.OutcomeDecided(choice="Walk", by="Ana")))
    assert bare["outcome"] == {"choice": "Walk", "by": "Ana", "owner": None, "reviewOn": None}
    full = as_json(lived())
    assert (full["outcome"]["owner"], full["outcome"]["reviewOn"]) == ("Ben", "2027-03-01")
    assert (full["turnedOut"], full["sources"]) == ("The van paid off.", [{"name": "rent.md"}])
    assert full["vote"][1] == {"option": "Buy a van", "votes": 2, "voters": ["Kim", "Kim"]}
    assert full["pastDecisions"][0]["turnedOut"] == "Nobody left."
    assert [it["kind"] for it in full["messages"]] == ["earlier", "turn", "review"]


@pytest.mark.parametrize(
    "debate",
    [
        lived(),
        after(lived(), "tech"),
        after(lived(), e.OutcomeDecided(choice="Sell the van", by="Ana")),
        after(lived(), EDITED),
        debate_of(DECIDED),
    ],
)
async def test_all_of_it_survives_export_and_import(debate):
    again = await imported(as_json(debate))
    assert (as_json(again), as_markdown(again)) == (as_json(debate), as_markdown(debate))
    assert again.at_rest


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"outcome": "Buy a van"}, "bad_field.*outcome"),
        ({"outcome": {"choice": " "}}, "bad_field.*outcome.choice"),
        ({"outcome": {"choice": "A", "reviewOn": "soon"}}, "bad_field.*outcome.reviewOn"),
        ({"vote": [{"option": "A", "votes": 3}]}, "bad_field.*vote.0"),
        ({"pastDecisions": [{"topic": "A"}]}, "bad_field.*pastDecisions.0.result"),
        ({"messages": []}, "no_review"),
    ],
)
async def test_a_bad_part_of_a_file_is_named(changes, error):
    with pytest.raises(BadInput, match=error):
        await imported(as_json(lived()) | changes)


def test_the_record_leads_with_the_humans_decision():
    head, decided, vote, advice, *_ = (document := as_markdown(lived())).split("\n\n## ")
    assert "⚠️" not in head
    assert decided.startswith("What the team decided\n\n> Buy a van\n\n- Decided by: Ana")
    assert all(it in decided for it in ("Owner: Ben", "on: 2027-03-01", "> The van paid off."))
    assert vote.endswith("| Buy a van | Kim, Kim | 2 |\n| Pilot one street |  | 0 |")
    assert advice == f"The crew's answer\n\n> {ANSWER}"
    assert "[Prices?](<https://example.com/a>) (2026-01-02)\n  - The team decided: R" in document


def test_peoples_words_stay_text():
    text = "<img src=x>\n# ![i](x)"
    past = PastDecision(id="", topic=text, day="", result=text, link="javascript:alert(1)")
    decided = e.OutcomeDecided(choice=text, by="<img src=x>", owner="[a](x)")
    debate = after(lived(text, past), e.VoteOpened(options=[text]))
    for markdown in (
        as_markdown(debate),
        *(f(after(debate, decided)) for f in (as_markdown, headline)),
    ):
        html = MarkdownIt().render(markdown)
        assert not any(it in html for it in ("<img", ">a</a>", "javascript"))


def test_a_short_reply_keeps_the_question_before_it():
    long = "We also have to keep the two drivers that we have now."
    asking = speech("pm", "Prices matter. What is an average order?")
    said = (asking, reply("About $14"), reply(long), speech("pm", "Good."), reply("No vans"))
    document = as_markdown(debate_of(*said, e.DecisionRecorded.of(DECISION)))
    assert "“About $14” (after Product Manager asked: “What is an average order?”)" in document
    assert document.count("asked:") == 1


def test_the_first_post_has_the_decision_in_place_of_the_advice():
    expected = "✅ **Decided:** Buy a van\nDecided by: Ana · Owner: Ben · Review on: 2027-03-01"
    assert headline(lived()) == headline(debate_of(DECIDED)) == expected


def test_the_first_post_uses_the_debates_own_record_unless_the_answer_is_newer():
    debate = after(answered(), e.DecisionWeighed(weights=read_weights("reach=90", DECISION)))
    assert "Recommendation: Buy a van" in headline(debate)
    assert headline(after(debate, "tech", answer("Walk.", 2))) == "💡 **Answer:** Walk."


@pytest.mark.parametrize("topic", ["Bikes?", "자전거?"])
@pytest.mark.parametrize("text", ["[" * 5_000, "<a> " * 900, "가" * 5_000])
def test_the_first_post_fits(topic, text):
    decided = DECIDED.model_copy(update=dict.fromkeys(("choice", "by", "owner"), text))
    weighed = e.DecisionWeighed(weights=read_weights("reach=90", DECISION))
    with in_language(topic, None):
        for event in (decided, weighed):
            assert 250 < len(headline(after(answered(text), event, EDITED))) <= 600


def test_a_plan_follows_the_humans_against_the_answer_or_without_one():
    request = request_from(lived())
    for it in (request, request_from(debate_of(DECIDED))):
        assert it.startswith("Carry out this decision, which the humans made: Buy a van\n")
    assert "background only" in request
    assert not any(it in request for it in ("Borrow a bicycle.", "The van paid off."))
    agreed = after(answered(), e.OutcomeDecided(choice="pilot one street", by="Ana"))
    assert "Borrow a bicycle." in request_from(agreed)


def test_a_plan_says_when_a_failed_ending_leaves_it_an_older_answer():
    failure = e.DecisionRecorded.of(Gap(cause="no_answer"))
    failed = after(answered(), read("We must sell the bicycle."), "tech", failure)
    assert "follows an older answer" in age_warning(failed)
    for debate in (answered(), after(failed, DECIDED), after(failed, answer(heard=3))):
        assert not age_warning(debate)


def test_an_edit_marks_the_answer_as_out_of_date_until_there_is_a_new_one():
    edited = after(answered(), EDITED)
    for debate, marked in ((edited, True), (after(edited, answer()), False)):
        assert as_json(debate).get("outdated", False) == marked
        for show in (as_markdown, headline, age_warning):
            assert ("out of date" in show(debate)) == marked
