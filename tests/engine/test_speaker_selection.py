from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcrew_engine.debate import events as e
from bcrew_engine.debate.speaker_selection import (
    Grant,
    Pause,
    Quiet,
    addressed,
    bidders,
    give_floor,
)
from bcrew_engine.types import Bid
from standins.debates import AGENTS, after, bids, debate_of, reply, speech


def verdict(debate, offered, seed=0):
    return give_floor(debate, offered, Random(seed))


def winner(debate, seed=0, **scores):
    given_to = verdict(debate, bids(**scores), seed)
    return given_to.agent.id if isinstance(given_to, Grant) else None


def test_the_highest_bid_wins():
    assert winner(debate_of(), facilitator=10, devil=55, tech=70, pm=69) == "tech"


@pytest.mark.parametrize(("score", "expected"), [(79, "devil"), (80, "facilitator")])
def test_the_facilitator_steps_in_from_80(score, expected):
    assert winner(debate_of("pm"), facilitator=score, devil=100) == expected


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        (["facilitator"], "devil"),
        (["facilitator", "pm"], "devil"),
        (["facilitator", "tech", "pm"], "facilitator"),
    ],
)
def test_the_facilitator_does_not_step_in_within_two_speeches_of_its_own(history, expected):
    assert winner(debate_of(*history), facilitator=85, devil=90) == expected


@pytest.mark.parametrize(("score", "expected"), [(20, None), (21, "devil")])
def test_a_bid_must_be_above_20(score, expected):
    assert winner(debate_of(), devil=score, tech=0) == expected


def test_the_last_speaker_is_left_out_until_a_human_writes():
    assert winner(debate_of("devil"), devil=99, pm=30) == "pm"
    assert winner(debate_of("devil", reply()), devil=99, pm=30) == "devil"
    assert winner(debate_of("devil", reply("// fyi", manner="aside")), devil=99, pm=30) == "pm"


def test_ties_are_drawn_at_random():
    wins = Counter(winner(debate_of(), seed, devil=70, tech=70, pm=70) for seed in range(300))
    assert all(70 < wins[agent] < 130 for agent in ("devil", "tech", "pm"))


def test_addressed_agents_answer_in_order_and_once():
    debate = debate_of(reply(addressee="pm"), reply(addressee="tech"), reply())
    assert addressed(debate).id == "pm"
    assert addressed(after(debate, "pm")).id == "tech"
    assert addressed(after(debate, "pm", "tech")) is None


def test_an_agent_asked_by_name_beats_a_higher_bid_but_not_the_facilitator():
    debate = debate_of(speech("devil", "It rains here. Tech Lead, what then?"))
    assert winner(debate, facilitator=79, tech=0, pm=95) == "tech"
    assert winner(debate, facilitator=80, tech=0, pm=95) == "facilitator"


def test_two_agents_keep_the_floor_for_three_turns_at_most():
    asks = speech("devil", "Tech, are you sure?")
    assert winner(debate_of("devil", "tech", asks), tech=30, pm=40) == "pm"
    assert winner(debate_of("pm", "tech", asks), tech=30, pm=40) == "tech"


def test_a_repeated_point_is_discounted_before_the_thresholds():
    point = "Rain ruins the bread"
    debate = debate_of(speech("devil", point=point), "pm")
    again = Bid(agent="tech", score=40, point="rain ruins the bread!")
    assert verdict(debate, [again]) == Quiet()
    chair = Bid(agent="facilitator", score=100, point=point)
    assert verdict(debate, [chair, *bids(tech=60)]).agent.id == "tech"


def test_a_point_with_a_new_figure_is_no_repeat():
    debate = debate_of(
        speech("devil", point="Each cargo bike ride across town costs about 4 euros")
    )
    bid = Bid(agent="tech", score=40, point="Each cargo bike ride across town costs about 9 euros")
    assert verdict(debate, [bid]).agent.id == "tech"


def test_the_facilitator_unsticks_three_turns_with_nothing_new():
    same = [speech(agent, "Bikes beat vans in town.") for agent in ("pm", "tech", "devil", "pm")]
    assert winner(debate_of(*same[:3]), facilitator=0, pm=90) == "pm"
    stuck = verdict(debate_of(*same), bids(facilitator=0, tech=90))
    assert stuck == Grant(AGENTS["facilitator"], "unstick")


@pytest.mark.parametrize("seed", range(10))
def test_a_steady_65_beside_two_90s_gets_one_turn_in_six(seed):
    debate, turns = debate_of(max_turns=99), []
    for turn in range(36):
        turns.append(winner(debate, seed * 99 + turn, facilitator=5, devil=90, tech=90, pm=65))
        debate = after(debate, turns[-1])
    assert all("pm" in turns[start : start + 6] for start in range(31))
    assert turns.count("pm") < turns.count("devil")


def test_silence_lifts_no_bid_over_20():
    assert winner(debate_of(*["devil", "tech"] * 6), devil=0, pm=20) is None


def test_only_a_question_that_no_human_answered_holds_up_a_quiet_ending():
    asked = debate_of(speech("tech", "Mina aside, I lack a number. How many orders a day?"), "pm")
    assert verdict(asked, bids(devil=5)) == Pause("question", "How many orders a day?")
    assert verdict(after(asked, reply("Forty."), "tech"), bids(devil=5)) == Quiet()
    waved_on = after(asked, e.DebatePaused(reason="question"), e.ContinueRequested())
    assert verdict(waved_on, bids(devil=5)) == Quiet()


def test_the_facilitator_told_to_go_on_waits_before_it_proposes_again():
    offered = [Bid(agent="facilitator", score=90, point="Settled.", move="conclude"), *bids(pm=40)]
    assert verdict(debate_of("devil"), offered) == Pause("facilitator", "Settled.")
    told = debate_of("devil", e.DebatePaused(reason="facilitator"), e.ContinueRequested())
    assert verdict(told, offered).agent.id == "pm"
    assert verdict(after(told, "pm", "tech", "devil"), offered).reason == "facilitator"


histories = st.lists(st.sampled_from([*AGENTS, "user"]), max_size=8)
rounds = st.fixed_dictionaries({agent: st.integers(0, 100) for agent in AGENTS})


@given(histories, rounds, st.integers(0, 99))
def test_the_floor_follows_its_order_whatever_came_before(history, scores, seed):
    debate = debate_of(*(reply() if who == "user" else who for who in history))
    spoken = [who for who in history if who != "user"]
    eligible = {agent: score for agent, score in scores.items() if [agent] != history[-1:]}
    raised = {agent: score for agent, score in eligible.items() if score > 20}
    won = winner(debate, seed, **scores)

    assert {agent.id for agent in bidders(debate)} == set(eligible)
    if scores["facilitator"] >= 80 and "facilitator" not in spoken[-2:]:
        assert won == "facilitator"
    elif not raised:
        assert won is None
    else:
        long_silent = len(spoken) >= 4 and won not in spoken[-4:]
        assert won in raised
        assert raised[won] == max(raised.values()) or long_silent


@given(histories, rounds)
def test_the_order_in_which_bids_arrive_changes_nothing(history, scores):
    debate = debate_of(*(reply() if who == "user" else who for who in history))
    assert verdict(debate, bids(**scores)) == verdict(debate, bids(**scores)[::-1])


@pytest.mark.parametrize("point", ["We should not deliver by bicycle", "Don't deliver by bicycle"])
def test_an_objection_is_no_repeat_of_the_point_that_it_opposes(point):
    debate = debate_of(speech("pm", point="We should deliver by bicycle"))
    assert verdict(debate, [Bid(agent="devil", score=40, point=point)]).agent.id == "devil"


def test_a_facilitator_that_is_asked_a_question_answers_it_rather_than_concluding():
    debate = debate_of(speech("pm", "Facilitator, what is left?"))
    offered = [Bid(agent="facilitator", score=5, point="Done.", move="conclude"), *bids(tech=70)]
    assert verdict(debate, offered) == Grant(AGENTS["facilitator"], "speak")
