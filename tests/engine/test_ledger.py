"""What the ledger takes in, and the rules on changing one's mind."""

import asyncio
from random import Random

import pytest

from bcrew_engine.debate import events as e
from bcrew_engine.debate.cues import cue_for
from bcrew_engine.debate.evidence import constraints, figures, is_opinion
from bcrew_engine.debate.prompts import bid_prompt, speech_prompt
from bcrew_engine.debate.speaker_selection import give_floor
from bcrew_engine.debate.upkeep import Recapping, Seeding
from bcrew_engine.ledger import LETTERS
from bcrew_engine.types import Bid
from standins.debates import AGENTS, after, bids, debate_of, fresh, reply, sensibly, speech

SEEDS = e.OptionsSeeded(options=("Hire a courier", "Rent cargo bikes", "Do nothing"))
MELTS = "Ice melts in the post"


def turn(speaker, text=None, others=(), **bid):
    hands = (Bid(agent=speaker, score=50, **bid), *others)
    started = e.SpeechStarted(speaker=speaker, kind="turn", bids=hands)
    return [started, e.SpeechFinished(text=text or fresh())]


def devil_bids(**fields):
    return turn("tech", others=[Bid(agent="devil", score=5, **fields)])


def tail(debate, agent="devil"):
    return speech_prompt(cue_for(debate, AGENTS[agent], "speak"), 8_000).tail


def test_seeds_are_merged_and_keep_an_unlikely_one_and_doing_nothing():
    odds = {"Hire a courier": 0.2, "hire couriers": 0.2, "Bikes": 0.3, "Van": 0.1, "Lockers": 0.09}
    odds |= {"Carts": 0.05, "Boats": 0.04, "Drones": 0.01}
    approaches = [{"approach": text, "probability": it} for text, it in odds.items()]
    seeds = Seeding(None).read({"approaches": approaches, "do_nothing": "Stay put"})
    assert seeds == ("Hire a courier", "Bikes", "Van", "Lockers", "Drones", "Stay put")


async def test_the_options_are_seeded_once_and_openings_see_none(stage):
    await stage.run(opening=True, max_turns=8)
    await stage.then(e.ContinueRequested())
    assert len(stage.model.given(Seeding)) == 1
    assert not any(cue.ledger.options for cue in stage.model.asked("open"))
    assert stage.model.asked("speak")[-1].ledger.options


async def test_seeds_that_never_come_hold_nobody_up(stage):
    stage.model.fills = lambda form: asyncio.Event().wait()
    assert ((await stage.run(max_turns=5)).turns_taken, stage.model.running) == (5, 0)


def test_proposals_and_objections_are_pinned_in_every_prompt_long_after():
    debate = debate_of(
        SEEDS,
        turn("pm", point="Sell subscriptions", move="propose"),
        turn("tech", point="rent a cargo bike", move="propose"),
        turn("devil", point=MELTS, move="object"),
        *["tech", "pm"] * 60,
    )
    for prompt in (bid_prompt, speech_prompt):
        pinned = prompt(cue_for(debate, AGENTS["tech"], "speak"), 8_000).tail
        assert "A. Hire a courier (not yet argued)\nB. Rent cargo bikes\n" in pinned
        assert f"D. Sell subscriptions\nOpen objections:\n- Devil's Advocate: {MELTS}" in pinned


def test_a_full_ledger_keeps_the_letters_of_the_options_that_stay():
    debate = debate_of(SEEDS, *(turn("pm", point=fresh(), move="propose") for _ in range(30)))
    assert len(debate.ledger.options) == len(LETTERS)
    assert [idea.text for idea in debate.ledger.options[:3]] == list(SEEDS.options)


def test_a_stalled_debate_gets_each_unused_option_and_then_an_untested_figure():
    debate, raised = debate_of(SEEDS, speech("tech", "A bike costs 900 euros.")), []
    for _ in range(5):
        debate = after(debate, *(speech(it, "Bread sells on wheels.") for it in ["pm", "tech"] * 2))
        grant = give_floor(debate, bids(devil=90), Random(0))
        raised.append(grant.point)
        started = e.SpeechStarted(speaker="facilitator", kind="turn", brings_up=grant.point)
        debate = after(debate, [started, e.SpeechFinished(text=fresh())])
    assert raised == [*SEEDS.options, "A bike costs 900 euros.", ""]


@pytest.mark.parametrize(
    ("then", "because", "moved"),
    [
        (reply("We have dry ice and overnight shipping."), 2, True),
        (reply("The freezer holds 400 blocks."), 2, True),
        (speech("pm", "Insulated boxes keep for two days."), 2, True),
        (reply("You are being negative."), 2, False),
        (reply("I prefer the cargo bikes. Brilliant, right?"), 2, False),
        (reply("너무 부정적이네요."), 2, False),
        (speech("pm", "Great point, I agree!"), 2, False),
        (speech("devil", "Insulated boxes keep for two days."), 2, False),
        (reply("We have dry ice and overnight shipping."), 0, False),
        (reply("We have dry ice and overnight shipping."), 1, False),
        (reply("We have dry ice and overnight shipping."), 99, False),
    ],
)
def test_a_change_of_mind_must_cite_a_new_fact_or_argument(then, because, moved):
    debate = debate_of(SEEDS, turn("devil", point=MELTS, move="object", favours="C"))
    debate = after(debate, then)
    debate = after(debate, devil_bids(favours="B", concedes=True, because=because))
    assert debate.ledger.stances["devil"].option == SEEDS.options[1 if moved else 2]
    assert (f"You objected: {MELTS}" not in tail(debate)) is moved


async def test_the_devils_objection_outlasts_pressure_and_reaches_the_record(stage):
    stage.model.says = lambda cue: f"{MELTS}." if cue.job == "open" else fresh()
    stage.model.scores = lambda cue: Bid(agent=cue.agent.id, score=60, concedes=True, because=2)
    await stage.run(crew=(AGENTS["facilitator"], AGENTS["devil"]), opening=True, max_turns=1)
    await stage.then(reply("You are being negative.", addressee="devil"))
    pressed = speech_prompt(stage.model.asked("answer")[0], 8_000).tail
    assert f"no new fact or argument, so keep to this.\nYou objected: {MELTS}" in pressed
    await stage.then(e.ContinueRequested())
    [objection] = (await stage.then(e.EndRequested())).decision.objections
    assert (objection.name, objection.text) == ("Devil's Advocate", f"{MELTS}.")


def test_figures_that_no_human_gave_are_labelled_and_asked_about():
    said = "Your 14 services fail 3% of calls. With 1,500 euros, say 20 a day."
    debate = debate_of(reply("We have 1.5k euros."), speech("tech", said))
    assert debate.messages[-1].invented == "Your 14 services fail 3% of calls."
    assert "no human gave these figures: 14, 3%, 20. Ask for the real ones" in tail(debate)
    assert list(after(debate, reply("It is 3 per cent.")).ledger.guesses) == ["14", "20"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("$1,200.50, 1.200 euros or 12k", ["1200.5", "1200", "12000"]),
        ("50 thousand, 2.5 million, 300만 원", ["50000", "2500000", "3000000"]),
        ("Option 2 in 2027 costs 730. then rest", ["730"]),
        ("3 % of 40 percent", ["3%", "40%"]),
        ("예산은 730유로, 약３배", ["730", "3"]),
        ("B2B on S3 with GPT-4 and v1.2.3, see #12", []),
        ("1. Ask\n2) Count to 9. Then stop.", ["9"]),
    ],
)
def test_what_is_a_figure(text, found):
    assert figures(text) == found


@pytest.mark.parametrize(
    "text",
    [
        "Wait, this has to work offline.",
        "No cars.",
        "OK, don't use AWS.",
        "That's wrong, it's illegal.",
        "Wrong, we are B2B.",
        "Great, AWS it is.",
        "좋아요, AWS는 빼고",
        "Great, but only 2 weeks.",
        "I like it, but my landlord forbids deliveries.",
        "Good, but no loans.",
        "Right: weekends are impossible.",
        "좋아요, 하지만 오프라인에서도 돌아가야 해요.",
    ],
)
def test_a_constraint_is_never_taken_for_mere_opinion(text):
    assert not is_opinion(text, frozenset({"use", "aws"}))
    assert constraints(text) == (text,)


def test_constraints_outlive_the_chatter_of_many_replies():
    chatter = [reply(f"Some musings, {fresh() * 12}") for _ in range(200)]
    first = reply(f"{fresh() * 60} Budget is 730 euros. {fresh() * 60}")
    debate = debate_of(first, *chatter[:100], reply("It must work offline."), *chatter[100:], "pm")
    for build, job in ((speech_prompt, "speak"), (bid_prompt, "bid")):
        prompt = build(cue_for(debate, AGENTS["devil"], job), 4_000)
        assert prompt.tokens <= 4_000
        assert "Budget is 730 euros." in prompt.shared
        assert "It must work offline." in prompt.shared


async def test_old_talk_is_recapped_and_the_recent_speeches_stay_whole(stage):
    stage.model.fills = lambda form: (
        {"recap": f"Recap {len(stage.model.given(Recapping))}."}
        if isinstance(form, Recapping)
        else sensibly(form)
    )
    debate = await stage.run(reply("Budget is 730 euros"), max_turns=45)
    shared = speech_prompt(stage.model.asked("speak")[-1], 8_000).shared
    assert "Recap 2." in stage.model.given(Recapping)[2].prompt(8_000).shared
    assert all(needed in shared for needed in ("Recap 3.", "730 euros"))
    assert all(message.text in shared for message in debate.messages[-11:-1])
    assert debate.messages[1].text not in shared


async def test_a_trimmed_file_is_disclosed_once(stage):
    stage.model.trims = lambda cue: cue.agent.id == "devil"
    await stage.run(max_turns=9)
    assert [news.name for news in stage.sink.of(e.FileTrimmed)] == ["Devil's Advocate"]


@pytest.mark.parametrize(
    ("said", "invented"),
    [
        ("You lose 30 orders a day.", True),
        ("Call your 10 best customers.", False),
        ("Your 2 options differ.", False),
        ("Your 50,000 users and your 40 vans wait.", False),
        ("If your margin is 20%, stop.", False),
    ],
)
def test_only_a_claim_about_the_humans_is_questioned_in_public(said, invented):
    debate = debate_of(reply("We have 50 thousand users and forty vans."), speech("pm", said))
    assert debate.messages[-1].invented == (said if invented else "")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Use Postgres instead of Mongo", "Use Mongo instead of Postgres"),
        (
            "Raise the basic monthly price for new users",
            "Lower the basic monthly price for new users",
        ),
    ],
)
def test_the_opposite_proposal_is_another_option(first, second):
    turns = (turn("pm", point=point, move="propose") for point in (first, second, first))
    assert [idea.text for idea in debate_of(*turns).ledger.options] == [first, second]


def test_the_devils_first_speech_is_an_objection_even_as_an_answer():
    debate = debate_of(reply(addressee="devil"), speech("devil", MELTS), speech("devil", "Fair."))
    assert [objection.text for objection in debate.ledger.objections] == [MELTS]


@pytest.mark.parametrize("budget", [2_000, 8_000])
def test_a_huge_agent_file_never_costs_the_topic_or_a_reply(budget):
    topic = f"{'We bake bread in Lugo. ' * 9}Budget is 730 euros."
    replies = [reply("Our data must stay in the EU, for the GDPR."), reply(fresh() * 5), reply()]
    huge = AGENTS["devil"].model_copy(update={"text": "I doubt it. " * 3_000})
    for said in ([], replies):
        prompt = speech_prompt(cue_for(debate_of(*said, topic=topic), huge, "speak"), budget)
        assert all(text in prompt.shared for text in (topic, *(it.text for it in said)))
        assert prompt.tokens <= budget


def test_a_bid_has_the_longest_topic_whole_and_short_objections_unclipped():
    crowded = [turn("pm", point=fresh() * 3, move="propose") for _ in range(12)]
    topic = "자전거 " * 999 + "끝"
    debate = debate_of(
        *crowded, turn("devil", point=MELTS, move="object"), *["pm", "tech"] * 4, topic=topic
    )
    prompt = bid_prompt(cue_for(debate, AGENTS["tech"], "bid"), 8_000)
    assert (topic in prompt.shared, MELTS in prompt.tail) == (True, True)
