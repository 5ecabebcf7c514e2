"""A model reports what each speech adds to the ledger, and code checks and files that."""

import asyncio
import re
from random import Random

import pytest

from bcrew.export.markdown import as_markdown
from bcrew_engine.answer.schemas import FrameReply
from bcrew_engine.debate import events as e
from bcrew_engine.debate.ledger import MAX_OPTIONS, Findings
from bcrew_engine.debate.prompts import SpeechPrompt, bid_prompt
from bcrew_engine.debate.schemas import AgentBid, LedgerReply, RecapReply
from bcrew_engine.debate.speaker_selection import Grant, Pause, give_floor
from bcrew_engine.llm import Profile
from bcrew_engine.types import Bid
from standins.debates import (
    AGENTS,
    after,
    bids,
    debate_of,
    fresh,
    read,
    reply,
    sensibly,
    speech,
    text_of,
    typed,
    until,
)
from standins.replies import frame

SEEDS = e.OptionsSeeded(options=("Hire a courier", "Rent cargo bikes", "Do nothing"))
MELTS = "Ice melts in the post."


def filed(debate, speaker, text=None, update=None, **notes):
    """The debate after a speech, and after the model's `notes` on it."""
    first = debate.ledger.through + 1
    debate = after(debate, speech(speaker, text))
    number = len(debate.messages)
    answer = LedgerReply(speeches=[{"number": number, **notes}], **update or {})
    return after(debate, answer.to_event(debate, range(first, number + 1)))


def prompts(debate, agent="devil"):
    """The texts of a speech's request and of a bid's."""
    speaking = SpeechPrompt(debate, Grant(AGENTS[agent], "speak"), lambda *_: ())
    return [text_of(it(Profile(8_000))) for it in (speaking, bid_prompt(debate, AGENTS[agent]))]


def new_numbers(call):
    first, last = re.search(r"Messages (\d+) to (\d+) are new", call.text).groups()
    return range(int(first), int(last) + 1)


def keeps_ledger(stage, notes):
    """`notes(call)` is what the model reports of every new speech."""
    stage.model.fills = lambda call: (
        {"speeches": [{"number": number, **notes(call)} for number in new_numbers(call)]}
        if call.asks_for(LedgerReply)
        else sensibly(call)
    )


async def test_openings_see_no_ledger_and_later_speeches_do(stage):
    keeps_ledger(stage, lambda call: {"favours": "Hire a courier"})
    await stage.run(opening=True, max_turns=8)
    assert not any("<ledger>" in call.text for call in stage.model.asked("open"))
    assert "Hire a courier (backed by" in stage.model.asked("speak")[-1].text


async def test_ledger_calls_that_never_answer_hold_nobody_up(stage):
    stage.model.fills = lambda call: asyncio.Event().wait()
    assert ((await stage.run(max_turns=5)).turns_taken, stage.model.running) == (5, 0)


async def test_each_speech_is_filed_once_and_all_of_them_before_the_decision(stage):
    await stage.run(opening=True, max_turns=9)
    await stage.then(e.EndRequested())
    numbers = [number for call in stage.model.given(LedgerReply) for number in new_numbers(call)]
    assert numbers == list(range(1, 10))


def test_options_objections_and_questions_are_in_prompts_long_after():
    debate = filed(debate_of(SEEDS), "pm", favours="Sell subscriptions")
    debate = filed(debate, "devil", MELTS, objection=MELTS, objection_to="rent cargo bikes")
    debate = filed(debate, "tech", "How far? It matters.", question_to_humans="How far?")
    for text in prompts(after(debate, *["tech", "pm"] * 60), "tech"):
        assert "- Rent cargo bikes\n- Sell subscriptions (backed by Product Manager)\n" in text
        assert "- Hire a courier (not yet argued)" in text
        assert f"Devil's Advocate, against Rent cargo bikes: {MELTS}" in text
        assert "Tech Lead: How far?" in text


def test_options_with_the_same_words_in_another_order_stay_apart():
    names = ["Migrate from Postgres to MongoDB", "Migrate from MongoDB to Postgres"]
    debate = filed(filed(debate_of(), "pm", favours=names[0]), "tech", favours=names[1])
    assert list(debate.ledger.options) == names


def test_a_full_ledger_keeps_the_options_that_agents_back():
    debate = filed(debate_of(SEEDS), "tech", favours="Hire a courier")
    for _ in range(30):
        debate = filed(debate, "pm", favours=fresh())
    assert len(debate.ledger.options) == MAX_OPTIONS
    assert set(debate.ledger.stances.values()) < set(debate.ledger.options)


def test_words_that_the_speech_does_not_have_are_never_filed_as_said():
    made_up = {"objection": "It is illegal.", "question_to_humans": "Why?", "guesses": ["9 vans"]}
    ledger = filed(debate_of(), "devil", MELTS, **made_up).ledger
    assert (ledger.objections, ledger.questions, ledger.guesses) == ((), (), ())


def test_a_bid_withdraws_the_objection_that_it_names_and_only_its_own():
    debate = filed(debate_of(), "devil", MELTS, objection=MELTS)
    debate = filed(debate, "devil", "Nobody pays.", objection="Nobody pays.")
    for agent, still_open in (("pm", [MELTS, "Nobody pays."]), ("devil", ["Nobody pays."])):
        bid = AgentBid(score=5, withdraws=1).to_bid(AGENTS[agent], debate)
        ledger = after(debate, e.TalkRanOut(bids=[bid])).ledger
        assert [it.text for it in ledger.open_objections] == still_open


@pytest.mark.parametrize(("speaker", "status"), [("devil", "withdrawn"), ("pm", "open")])
def test_only_its_authors_own_speech_withdraws_an_objection(speaker, status):
    debate = filed(debate_of(), "devil", MELTS, objection=MELTS)
    debate = filed(debate, speaker, update={"withdrawn_objections": [1, 99, -1]})
    assert [it.status for it in debate.ledger.objections] == [status]


def test_only_a_humans_reply_settles_a_question_or_a_guess():
    said, settled = (
        "Say four to eight months. How far?",
        {"answered_questions": [1], "corrected_guesses": ["four to eight"]},
    )
    debate = filed(debate_of(), "tech", said, question_to_humans="How far?", guesses=[said[:25]])
    unanswered = filed(debate, "pm", update=settled).ledger
    answered = filed(after(debate, reply("Two km, and one month.")), "pm", update=settled).ledger
    assert (len(unanswered.questions), len(unanswered.guesses)) == (1, 1)
    assert (answered.questions, answered.guesses) == ((), ())


def test_correcting_one_guess_leaves_the_others_of_its_speech():
    guesses = ["Riders get $18.", "They do six drops."]
    debate = after(filed(debate_of(), "tech", " ".join(guesses), guesses=guesses), reply("$14."))
    ledger = filed(debate, "pm", update={"corrected_guesses": guesses[:1]}).ledger
    assert [it.text for it in ledger.guesses] == guesses[1:]


async def test_an_agent_is_not_held_to_an_objection_that_its_winning_bid_withdrew(stage):
    stage.model.scores = lambda call: Bid(
        agent="", score=60 * (call.agent.id == "devil"), withdraws=1
    )
    found = Findings(number=1, agent="devil", name="Devil's Advocate", objection=MELTS)
    filing = e.LedgerUpdated(through=1, speeches=[found])
    await stage.run(*speech("devil", MELTS), filing, reply("We have dry ice."), max_turns=1)
    assert "You objected" not in stage.model.asked("speak")[0].text


def test_a_question_in_the_middle_of_a_speech_holds_up_a_quiet_ending():
    debate = filed(debate_of(), "tech", "How far? It matters.", question_to_humans="How far?")
    assert give_floor(debate, bids(pm=0), Random(0)) == Pause("question", "How far?")


def test_three_paraphrased_repeats_bring_in_the_facilitator():
    debate = debate_of()
    for speaker in ("pm", "tech", "devil"):
        debate = filed(debate, speaker, only_repeats=True)
    assert give_floor(debate, bids(pm=90), Random(0)) == Grant(AGENTS["facilitator"], "unstick")


def test_an_agent_that_is_only_pressed_is_told_to_keep_to_its_objection():
    debate = filed(debate_of(), "devil", MELTS, objection=MELTS)
    pressure = read("You are being negative.", preferences=["You are being negative."])
    keep = f"no new fact or argument, so keep to this.\nYou objected: {MELTS}"
    assert keep in prompts(after(debate, pressure))[0]
    assert keep not in prompts(after(debate, read("We have dry ice.", "We have dry ice.")))[0]


@pytest.mark.parametrize(("target", "is_dissent"), [("first", True), ("second", False)])
async def test_an_objection_is_dissent_only_if_it_is_to_the_winner(stage, target, is_dissent):
    stage.model.says = lambda call: MELTS
    keeps_ledger(stage, lambda call: {"objection": MELTS, "guesses": ["Ice melts"]})
    framed, others = frame(), stage.model.fills
    framed["options"][target]["objections"] = [1]
    stage.model.fills = lambda call: framed if call.asks_for(FrameReply) else others(call)
    await stage.run(opening=True, max_turns=1)
    record = as_markdown(await stage.then(e.EndRequested()))
    assert (f"has not withdrawn this objection: {MELTS}" in record) is is_dissent
    assert "- Devil's Advocate: “Ice melts”" in record


async def test_old_talk_is_recapped_and_the_recent_speeches_stay_whole(stage):
    stage.model.fills = lambda call: (
        {"recap": f"Recap {len(stage.model.given(RecapReply))}."}
        if call.asks_for(RecapReply)
        else sensibly(call)
    )
    debate = await stage.run(reply("Budget is 730 euros"), max_turns=45)
    text = stage.model.asked("speak")[-1].text
    assert "Recap 2." in stage.model.given(RecapReply)[2].text
    assert all(needed in text for needed in ("The earlier talk, in short: Recap", "730 euros"))
    assert all(message.text in text for message in debate.messages[-11:-1])
    assert debate.messages[1].text not in text


async def test_a_ledger_that_is_behind_does_not_hold_up_an_overdue_recap(stage):
    talk = (event for number in range(25) for event in speech(("pm", "tech")[number % 2]))
    await stage.run(*talk, max_turns=28)
    calls = stage.model.other_calls
    first = next(it for it in calls if it.asks_for(RecapReply) or it.asks_for(LedgerReply))
    assert first.asks_for(RecapReply)


@pytest.mark.parametrize("while_speaking", [False, True])
async def test_a_deleted_reply_takes_with_it_whatever_was_drawn_from_it(stage, while_speaking):
    def drawn(call):
        return "Use code zebra" if "zebra" in call.text else "Hire a courier"

    held = asyncio.Event()
    keeps_ledger(stage, lambda call: {"favours": drawn(call)})
    stage.model.scores = lambda call: Bid(agent="", score=60, point=f"{drawn(call)} {fresh()}")
    await stage.run(max_turns=6)
    secret = typed("The code is zebra.")
    await stage.store.add(stage.id, secret, key=secret.message_id)
    assert "Use code zebra" in (await stage.resume()).ledger.options

    stage.model.says = lambda call: [fresh() * 5, held]
    stage.publisher.frames.clear()
    await stage.human(e.ContinueRequested())
    running = asyncio.create_task(stage.resume()) if while_speaking else None
    await until(lambda: not running or stage.publisher.frames)
    await stage.store.erase(stage.id, secret.message_id)
    await until(lambda: not running or stage.event_log.debate.erasures)
    del stage.model.turn_calls[:], stage.model.other_calls[:]
    held.set()
    debate = await (running or stage.resume())

    later = f"{stage.model.turn_calls} {stage.model.other_calls}"
    assert "zebra" not in f"{await stage.store.read(stage.id)} {debate} {later}"
    assert debate == await stage.stored()
    assert debate.ledger.through > 10
