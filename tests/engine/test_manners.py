"""Questions get one answer, a joined thread stays people's own, and an edit counts."""

import asyncio
import json

import pytest

from bcrew_adapters.store.serialization import decode_events
from bcrew_engine.budget import Allowance
from bcrew_engine.debate import events as e
from bcrew_engine.debate.addressing import explicit_addressee
from bcrew_engine.debate.outcome import DecisionOffer
from bcrew_engine.debate.schemas import ReadingReply, SharedReading
from bcrew_engine.debate.state import AgentFailure, RecordOutdated, Speech, Verdict
from bcrew_engine.llm import Profile
from bcrew_engine.types import Bid
from standins.debates import (
    CREW,
    MINA,
    after,
    debate_of,
    failure,
    fresh,
    reply,
    sensibly,
    speakers,
    typed,
    until,
)
from standins.replies import ANSWER, plainly, reading

STOPS = {"limit": e.HumanInquired, "pause": e.PauseRequested, "end": e.EndRequested}
MEANINGS = {
    "Why?": {"intent": "question"},
    "@pm why?": {"intent": "question"},
    "lol": {"intent": "chatter"},
    "Catch me up": {"intent": "recap", "constraints": ["Catch me up"]},
    "What did we decide?": {"intent": "recall"},
    "We are going with the van.": {"intent": "decision", "choice": "The Van"},
}


@pytest.fixture(autouse=True)
def _readings(stage):
    def fills(call):
        if not call.asks_for((ReadingReply, SharedReading)):
            return sensibly(call)
        return reading(call.text, lambda text: MEANINGS.get(text) or plainly(text))

    stage.model.fills = fills


def to_pm(text="@pm why?", **fields):
    return reply(text, addressee="pm", read="later", **fields)


async def stopped(stage, how, **options):
    await stage.run(**{"max_turns": 2} | options)
    debate = await stage.then(STOPS[how]())
    stage.publisher.news.clear()
    return debate


async def edit(stage, said, text):
    await stage.store.erase(stage.id, said.message_id, text)
    return await stage.resume()


def shown(stage):
    return [type(it) for it in stage.publisher.news if not isinstance(it, e.HumanReplied)]


@pytest.mark.parametrize("how", STOPS)
@pytest.mark.parametrize("question", [to_pm, lambda: typed("Why?", to_bot=True)])
async def test_a_question_gets_one_answer_and_leaves_a_stopped_debate_as_it_was(
    stage, how, question
):
    before = await stopped(stage, how)
    stage.model.scores = lambda call: 5 if call.agent.id == "pm" else 0
    debate = await stage.then(question())
    assert (shown(stage), speakers(debate)[-2:]) == ([Speech], ["user", "pm"])
    assert (debate.phase, debate.reason, debate.turns_left) == (before.phase, before.reason, 0)
    assert len(stage.model.asked("answer")) == 1


@pytest.mark.parametrize("question", [to_pm, lambda: typed("Why?")])
async def test_a_running_debate_answers_a_question_next_and_gains_no_turns(stage, question):
    scripts = iter([fresh(), fresh(), ["Bikes are", asyncio.Event()]])
    stage.model.says = lambda call: next(scripts, None) or fresh()
    running = await stage.start(max_turns=3)
    await until(lambda: "Bikes are" in stage.publisher.frames)
    await stage.human(question())
    debate = await running
    assert (speakers(debate)[-2], debate.turns_taken, debate.reason) == ("user", 3, "turn_limit")


async def test_a_fact_for_an_agent_still_wakes_a_debate_that_ran_out_of_turns(stage):
    await stopped(stage, "limit")
    debate = await stage.then(to_pm("@pm we sold the van."))
    assert (speakers(debate)[2:4], debate.turns_taken) == (["user", "pm"], 4)


async def test_questions_that_come_together_get_one_answer_for_each_agent(stage):
    await stopped(stage, "pause")
    for question in (to_pm(), reply("@tech and?", addressee="tech", read="later"), to_pm()):
        await stage.human(question)
    assert speakers(await stage.resume())[-3:] == ["user", "pm", "tech"]


@pytest.mark.parametrize("how", ["pause", "end"])
async def test_after_a_humans_own_stop_only_an_agent_or_the_bot_is_worth_a_call(stage, how):
    await stopped(stage, how)
    calls = stage.model.calls
    await stage.then(typed("Why?"))
    assert stage.model.calls == calls
    await stage.then(to_pm("@pm we sold the van."))
    assert stage.model.calls == calls + 1
    await stage.then(typed("lol", to_bot=True))
    debate = await stage.then(typed("We sold a bike.", to_bot=True))
    assert (shown(stage), debate.reason) == ([Speech, Speech], "user")


async def test_after_the_end_the_agent_sees_the_results_and_the_record_stands(stage):
    debate = await stopped(stage, "end")
    await stage.human(e.VoteOpened(options=("Van", "Bike")))
    await stage.human(e.VoteCast(vote=debate.position + 1, voter=MINA, option=1))
    await stage.human(e.OutcomeDecided(choice="Hire a courier", by="Mina"))
    first = debate.messages[0]
    await stage.then(to_pm(about=first.position))
    [call] = stage.model.asked("answer")
    for known in (ANSWER, "Buy a van: 6.75 in all (Cost 3,", "Van: 0; Bike: 1", "Hire a courier"):
        assert known in call.text
    assert f"said earlier: {first.text}\nMina replies to that: @pm why?" in call.text
    stage.publisher.news.clear()
    await stage.then(e.EndRequested())
    assert shown(stage) == [e.DebateEnded]


async def test_a_question_during_the_ending_is_answered_after_it(stage):
    await stage.run(max_turns=1)
    await stage.human(e.EndRequested())
    await stage.then(to_pm())
    assert shown(stage)[-2:] == [e.DebateEnded, Speech]
    assert ANSWER in stage.model.asked("answer")[0].text


@pytest.mark.parametrize("cause", ["timeout", "bad_key", "budget"])
@pytest.mark.parametrize("question", [to_pm, lambda: typed("Why?", to_bot=True)])
async def test_a_question_that_cannot_be_answered_gets_a_notice_and_lifts_no_pause(
    stage, cause, question
):
    debate = await stopped(stage, "pause")
    if cause == "budget":
        stage.options["allowance"] = Allowance(debate.tokens)
    else:
        stage.model.says = stage.model.scores = lambda call: failure(cause)
    debate = await stage.then(question())
    assert shown(stage) in ([AgentFailure], [e.DebatePaused])
    assert (debate.at_rest, debate.reason) == (True, "user")


@pytest.mark.parametrize(
    ("text", "verb"), [("Catch me up", "recap"), ("What did we decide?", "recall")]
)
@pytest.mark.parametrize("how", STOPS)
async def test_a_recap_or_recall_is_a_command_and_no_input(stage, text, verb, how):
    async def carry_out(debate, command, caller):
        return f"{command.verb}: {debate.reply(command.message_id).text}"

    stage.options["carry_out"] = carry_out
    await stopped(stage, how)
    debate = await stage.then(said := typed(text, to_bot=how != "limit"))
    assert shown(stage) == [e.CommandAnswered]
    assert stage.publisher.news[-1].text == f"{verb}: {text}"
    said = debate.reply(said.message_id)
    assert (said.constraints, said.is_news, said.evidence) == ([], False, "")


async def test_a_decision_is_offered_in_the_humans_own_words_and_starts_nothing(stage):
    await stopped(stage, "limit")
    debate = await stage.then(typed("We are going with the van."))
    assert (shown(stage), debate.human_replies[0].choice) == ([DecisionOffer], "the van.")


@pytest.mark.parametrize("text", ["Why?", "Catch me up", "We are going with the van."])
async def test_a_piped_line_is_input_whatever_it_asks(stage, text):
    await stopped(stage, "limit")
    debate = await stage.then(typed(text, piped=True))
    assert shown(stage) == [Speech, Speech, e.DebatePaused]
    assert debate.human_replies[0].is_news


@pytest.mark.parametrize("text", ["＠tech 納期は間に合いますか？", "納期は＠tech、どうですか"])
def test_a_full_width_at_sign_addresses_an_agent(text):
    assert explicit_addressee(text, CREW) == "tech"


def test_replies_of_older_versions_do_what_they_did_then():
    def old(said):
        fields = said.model_dump(mode="json", exclude={"always_steers"})
        return decode_events("d", [json.dumps({"v": 3} | fields)])

    question, paused = typed("Why?"), debate_of("pm", e.DebatePaused(reason="turn_limit"))
    read = e.ReplyRead(message_id=question.message_id, reading=e.Reading(intent="question"))
    assert after(paused, old(question), read).phase == "running"
    assert after(paused, old(to_pm())).phase == "running"
    assert after(paused, e.PauseRequested(), old(to_pm())).at_rest


def earlier(text):
    return reply(text, manner="earlier")


@pytest.mark.parametrize(
    ("reason", "bid"),
    [
        ("turn_limit", {"score": 60}),
        ("facilitator", {"score": 90, "move": "conclude"}),
        ("question", {"score": 0}),
    ],
)
async def test_in_a_joined_thread_the_crew_never_waits(stage, reason, bid):
    stage.model.scores = lambda call: Bid(agent=call.agent.id, **bid)
    stage.model.says = lambda call: f"{fresh()} Mina, how many?"
    turns = 3 if reason == "turn_limit" else 5
    debate = await stage.run(earlier("Hm."), joined=True, opening=True, max_turns=turns)
    assert (debate.has_left, debate.reason, debate.answer.text) == (True, reason, ANSWER)
    assert not stage.publisher.of(e.DebatePaused)
    assert not any(
        "questions" in it.schema.model_fields for it in stage.model.other_calls if it.schema
    )


async def test_a_long_history_is_fitted_and_searched_but_never_read_or_a_constraint(stage):
    history = [earlier(f"Message {n}. " + "We talked of this and that. " * 12) for n in range(200)]
    history[20] = earlier("A bicycle was stolen in May.")
    debate = await stage.run(*history, joined=True, max_turns=1)
    [speech], calls = stage.model.asked("speak"), stage.model.other_calls
    notes = [it for it in calls if "Write your notes" in it.text]
    for call in (speech, notes[0], *stage.model.drafts):
        assert "Mina (human, before the crew was called): Message 199." in call.text
        assert "Mina: A bicycle was stolen in May." in call.text
    assert max(it.request.input_tokens for it in (*calls, speech)) <= 8_000
    assert not stage.model.given((ReadingReply, SharedReading))
    assert not any(it.constraints for it in debate.human_replies)


@pytest.mark.parametrize("how", ["limit", "end"])
@pytest.mark.parametrize(("score", "turns"), [(60, 2), (0, 0)])
async def test_a_crew_that_has_left_comes_back_only_when_called(stage, how, score, turns):
    stage.model.scores = lambda call: 0 if call.agent.facilitates else score
    await stopped(stage, how, joined=True)
    calls = stage.model.calls
    await stage.then(typed("We sold a bike."))
    assert stage.model.calls == calls
    await stage.human(earlier("Rain is forecast."))
    before = await stage.then(typed("Why?", to_bot=True))
    assert (shown(stage), before.has_left) == ([Speech], True)
    debate = await stage.then(typed("We sold the van.", to_bot=True))
    assert (debate.has_left, debate.turns_taken - before.turns_taken) == (True, turns)
    assert len(stage.publisher.of(Verdict)) == 1
    assert "Rain is forecast." in stage.model.drafts[-1].text


async def test_a_review_is_no_news_and_no_constraint(stage):
    await stopped(stage, "end")
    await stage.then(said := reply("It went badly.", manner="review"))
    await stage.then(e.EndRequested())
    assert (shown(stage), said.constraints) == ([e.DebateEnded], [])


@pytest.mark.parametrize("turns", [0, 2])
async def test_an_edit_after_the_end_costs_nothing_and_the_next_end_redoes_all(stage, turns):
    await stage.open(said := typed("We have 3 drivers."), max_turns=turns)
    await stage.resume()
    await stage.then(e.EndRequested())
    stage.publisher.news.clear()
    stage.model.turn_calls.clear(), stage.model.other_calls.clear()
    await edit(stage, said, "We have 12 drivers.")
    debate = await edit(stage, said, "We have 13 drivers.")
    assert (shown(stage), stage.model.calls) == ([RecordOutdated], 0)
    assert debate.record_is_outdated
    debate = await stage.then(e.EndRequested())
    assert [it.kind for it in stage.publisher.of(Speech)] == ["summary"] * bool(turns) + ["answer"]
    assert (len(stage.publisher.of(Verdict)), len(debate.notes)) == (1, len(CREW))
    assert not debate.record_is_outdated
    assert debate.human_replies[0].reading.constraints == ((0, 19),)
    assert not any("have 3 drivers" in it.text for it in stage.model.other_calls)


async def test_edited_chatter_outdates_nothing_until_it_proves_to_be_a_fact(stage):
    await stage.run(said := typed("lol"), max_turns=1)
    await stage.then(e.EndRequested())
    stage.publisher.news.clear()
    debate = await edit(stage, said, "We sold the van.")
    assert (shown(stage), debate.human_replies[0].constraints) == ([], [])
    [now] = (await stage.then(e.EndRequested())).human_replies
    assert (now.manner, now.constraints) == ("reply", ["We sold the van."])
    assert [it.kind for it in stage.publisher.of(Speech)] == ["summary", "answer"]


@pytest.mark.parametrize("said", [to_pm, lambda: reply("// hm", manner="aside", read="later")])
async def test_editing_what_the_record_never_drew_on_leaves_it_standing(stage, said):
    await stopped(stage, "end")
    await stage.then(said := said())
    assert not (await edit(stage, said, "Something else")).record_is_outdated
    assert RecordOutdated not in shown(stage)


async def test_a_reading_of_the_text_before_an_edit_is_not_applied(stage):
    async def fills(call):
        await until(lambda: stage.event_log.debate.erasures)
        return {"intent": "pause"} if "<message>\nstop" in call.text else sensibly(call)

    stage.model.fills = fills
    await stage.open(said := typed("stop"), max_turns=1)
    running = asyncio.create_task(stage.resume())
    await until(lambda: stage.model.given(ReadingReply))
    await stage.store.erase(stage.id, said.message_id, "Stop at the mill too.")
    debate = await running
    assert debate.reason == "turn_limit"
    assert debate.human_replies[0].reading.constraints == ((0, 21),)


async def test_a_small_model_answers_once_after_the_end_with_the_answer_in_view(stage):
    stage.model.profile = Profile(1_200, compact=True, parallel=False)
    await stopped(stage, "end")
    await stage.then(to_pm())
    call = stage.model.turn_calls[-1]
    assert (shown(stage), ANSWER in call.text, "<" in call.text) == ([Speech], True, False)
