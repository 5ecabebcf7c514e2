"""What the local model is asked, and what is made of its answers."""

from dataclasses import replace
from typing import get_args

import pytest

from bcrew_adapters.llm.local import prompts, speeches
from bcrew_adapters.llm.local.bids import score
from bcrew_adapters.llm.local.call import Reply
from bcrew_adapters.llm.local.occasions import occasion
from bcrew_agents.parser import parse_agent
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.documents import Passage
from bcrew_engine.ledger import Guess, Ledger, Objection
from bcrew_engine.model import Job, Line
from bcrew_engine.text import estimate_tokens
from standins.local_cues import CHAIR, CREW, DEVIL, LAWYER, TECH, ScriptedCall, agent, cue, human

CONTEXT = 1_200
DOUBT = Line(DEVIL.name, "Rain will soak every loaf before noon.")
FIX = Line(TECH.name, "A sealed cargo box keeps bread dry.")


async def written(write, cue, *replies):
    return "".join([piece async for piece in write(ScriptedCall(*replies), cue, CONTEXT)])


def long_debate(turns):
    return [Line(TECH.name, f"Point {n}: " + "wheels and ovens " * 8) for n in range(turns)]


@pytest.mark.parametrize("job", get_args(Job))
@pytest.mark.parametrize("context", [400, CONTEXT, 8_000])
def test_every_prompt_fits_whatever_it_is_given(job, context):
    wordy = agent("wordy", "Wordy " * 50, "role " * 9_000, "interest " * 9_000)
    lines = [*long_debate(200), human("자전거 " * 9_000)]
    passages = (Passage(0, "a.md", "fact " * 200),)
    asked = cue(job, wordy, *lines, topic="topic " * 700, passages=passages)
    for prompt in (
        prompts.speech(asked, context).prompt,
        prompts.bid_prompt(asked, context),
        prompts.verdict_prompt(asked, context),
        prompts.next_step_prompt(asked, context),
        prompts.position_prompt(asked, TECH.name, context),
    ):
        assert estimate_tokens(prompt.system + prompt.user + prompt.opener) <= context


def test_an_early_constraint_outlasts_old_speeches():
    asked = cue("speak", DEVIL, human("We have $500."), *long_debate(200))
    text = prompts.speech(asked, CONTEXT).prompt.user
    assert "Mina: We have $500." in text
    assert "Point 199:" in text
    assert "Point 0:" not in text


def test_agents_share_the_start_of_a_prompt():
    texts = [prompts.speech(cue("speak", a, DOUBT, FIX), CONTEXT).prompt.user for a in CREW]
    starts = {text.partition("You are the")[0] for text in texts}
    assert len(starts) == 1
    assert FIX.text in starts.pop()


def test_a_users_own_agent_is_played_from_its_role_and_interests():
    text = prompts.speech(cue("open", LAWYER), CONTEXT).prompt.user
    assert LAWYER.role in text
    assert LAWYER.interests in text


def test_a_speech_answers_the_last_speaker_by_name():
    assert prompts.speech(cue("speak", TECH, DOUBT), CONTEXT).prompt.opener.startswith(DEVIL.name)


def test_a_human_comes_before_the_speech_that_they_cut_into():
    cut = Line(DEVIL.name, "Rain will", state="interrupted")
    assert occasion(cue("speak", TECH, human("Hills!"), cut), 100).about == "Hills!"


@pytest.mark.parametrize("write", [prompts.bid_prompt, prompts.verdict_prompt])
def test_a_bid_and_a_verdict_are_not_swayed_by_names(write):
    line = Line(DEVIL.name, "Tech Lead, the Lawyer is wrong.")
    text = write(cue("bid", TECH, line), CONTEXT).user
    assert not any(member.name in text for member in CREW)


def test_a_bid_rises_with_the_models_lift_and_with_silence():
    asked = cue("bid", TECH, FIX, DOUBT)
    assert 0 <= score(asked, -900) < 20 < score(asked, 0) < score(asked, 3) < score(asked, 900)
    assert score(asked, 900) == 100
    assert score(cue("bid", TECH, FIX, DOUBT, DOUBT), 0) > score(asked, 0)


def test_the_facilitator_needs_a_strong_call_to_take_the_floor():
    asked = cue("bid", CHAIR, *long_debate(9))
    assert score(asked, 4) < 80 <= score(asked, 8)


def test_a_human_is_never_met_with_silence():
    assert score(cue("bid", TECH, FIX, human("Nice weather.")), -900) > 20


@pytest.mark.parametrize(
    "bad",
    [
        Reply(" rent a van and then.", cut_off=True),
        " do these things:\n",
        " ask Dr. ",
        ' tell them "no. ',
        " say that as an AI I cannot. ",
        " note that rain will soak every loaf. ",
        " consider the potential challenges. ",
        " ask the Tech Lead. ",
    ],
)
async def test_a_bad_sentence_is_drawn_again(bad):
    text = await written(speeches.speak, cue("speak", TECH, DOUBT), bad, " cover the basket. ")
    assert text.endswith(" cover the basket.")
    assert text.count(".") == 1


async def test_the_first_sentence_takes_up_what_a_human_wrote():
    asked = cue("speak", TECH, DOUBT, human("Our town is hilly."))
    text = await written(speeches.speak, asked, " bread sells. ", " it is hilly. ", " add a motor.")
    assert text == "Since you say that it is hilly. So I would add a motor."


async def test_a_summary_credits_each_speaker_and_quotes_the_human():
    replies = [" rain.", " one route.", " it rains.", " lids do."]
    asked = cue("sum_up", CHAIR, DOUBT, human("We have $500."), FIX)
    assert await written(speeches.sum_up, asked, *replies) == (
        "The main point of debate was rain.\n\n"
        "- Devil's Advocate argued that it rains.\n"
        "- Tech Lead argued that lids do.\n"
        "- Mina said: “We have $500.”\n\n"
        "As a next step, I suggest that we try one route."
    )


async def test_a_summary_of_nothing_reports_no_debate():
    text = await written(speeches.sum_up, cue("sum_up", CHAIR), " one route.")
    assert text == "As a next step, I suggest that we try one route."


async def test_pressure_gets_the_objection_again_and_does_not_file_it_twice():
    ledger = Ledger(objections=(Objection(DEVIL.id, DEVIL.name, f"{DOUBT.text} Sad.", 1),))
    asked = cue("speak", DEVIL, DOUBT, human("You are negative.", opinion=True), ledger=ledger)
    text = await written(speeches.speak, asked, " lids hold. ")
    assert f"my objection stands: “{DOUBT.text}” I will drop it if" in text
    assert score(asked, -900) > score(replace(asked, agent=TECH), 3)
    assert occasion(asked, 100).move == "build"
    for later, holds in ((FIX, True), (DOUBT, False), (human("We own lids."), False)):
        assert (score(replace(asked, lines=(*asked.lines, later)), 0) == 100) == holds


def test_a_bid_objects_if_its_speech_will():
    moves = [occasion(cue("bid", it, FIX, DOUBT, FIX), 100).move for it in (DEVIL, TECH)]
    assert moves == ["object", "build"]
    assert occasion(cue("bid", LAWYER, Line(LAWYER.name, "Hm."), FIX), 100).move == "object"


@pytest.mark.parametrize(
    ("point", "start"),
    [
        ("Hire a courier", "Nobody has argued for this: “Hire a courier.” It could work because"),
        ("It takes 9 days.", "Nobody has checked this: “It takes 9 days.” We could find out by"),
        ("", "Instead, we could"),
    ],
)
def test_a_stalled_debate_is_given_what_the_ledger_has_left(point, start):
    ledger = Ledger(guesses={"9": Guess(TECH.name, "It takes 9 days.")})
    asked = cue("unstick", CHAIR, FIX, point=point, ledger=ledger)
    assert prompts.speech(asked, CONTEXT).prompt.opener == start


async def test_the_last_to_open_asks_for_a_fact_if_none_was_given():
    text = await written(speeches.speak, cue("open", LAWYER), " fines. ", " loaves. ", " homes? ")
    assert text.endswith("can you tell us how many homes?")
    assert not occasion(cue("open", TECH), 100).asks
    assert not occasion(cue("open", LAWYER, topic="Deliver 40 loaves?"), 100).asks


async def test_a_figure_about_the_humans_has_to_be_theirs():
    replies = " sell one of your 14 vans. ", " sell one of your 3 vans. "
    asked = cue("speak", TECH, human("We own 3 vans."), DOUBT)
    text = await written(speeches.speak, asked, *replies)
    assert "your 3 vans" in text
    assert "14" not in text


def test_a_speech_sees_the_passage_that_matters_most():
    passages = (Passage(4, "a.md", "Rent is 900."), Passage(0, "a.md", "Contents"))
    text = prompts.speech(cue("open", TECH, passages=passages), CONTEXT).prompt.user
    assert "Rent is 900." in text


def test_only_a_file_that_says_more_than_is_shown_counts_as_trimmed(home):
    short = "# Cook\n## Metadata\nemoji: 🍳\n## Role\nFeeds us.\n## Interest Criteria\n- Salt"
    assert not prompts.trims_file(parse_agent("cook", short), CONTEXT)
    for more in ("\n## Personality\nGrumpy.", " and pepper" * 200 + " too"):
        assert prompts.trims_file(parse_agent("cook", short + more), CONTEXT)
    assert not any(
        prompts.trims_file(it, CONTEXT) for it in AgentRegistry.load(home).agents.values()
    )


def test_a_humans_question_is_the_last_thing_read():
    asked = cue("answer", TECH, DOUBT, human("Tech Lead, how long? Be honest."))
    assert prompts.speech(asked, CONTEXT).prompt.user.endswith("Answer this: how long?")
