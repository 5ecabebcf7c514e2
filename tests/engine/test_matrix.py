from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcrew_engine.answer import matrix
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.errors import BadInput
from standins.decisions import decision_of
from standins.replies import WEIGHTS


def totals(decision):
    return {standing.name: standing.total for standing in matrix.ranking(decision)}


def weighed(decision, text):
    return matrix.with_weights(decision, list(read_weights(text, decision).values()))


def test_a_total_is_the_weighted_mean_and_the_highest_leads():
    assert list(totals(decision_of()).items()) == [
        ("Pilot one street", 7.75),
        ("Buy a van", 6.75),
        ("Do nothing", 5.3),
    ]


def test_scores_are_averaged_over_those_who_gave_them():
    sheets = {"A": [9, 1], "B": [5, 5]}, {"A": [8, 0], "B": [5, 5]}, {"A": [8, 10], "B": [5, 5]}
    first, second = matrix.ranking(decision_of({"X": 50, "Y": 50}, *sheets))
    assert (first.scores, first.total, first.spread) == ((8.33, 3.67), 6, (4, 9))
    assert (second.total, second.spread) == (5, (5, 5))


def test_a_half_is_rounded_up_as_a_reader_would():
    assert matrix.total([50, 50], [1.01, 1.0]) == 1.01


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([1, 1, 1], [33.34, 33.33, 33.33]),
        ([0.5, 0.25, 0.25], [50, 25, 25]),
        ([300, -4, 100], [75, 0, 25]),
        ([0, 0], [50, 50]),
    ],
)
def test_any_weights_are_made_to_add_up_to_100(weights, expected):
    assert matrix.normalised(weights) == expected


def test_named_weights_are_set_and_the_others_share_the_rest_in_proportion():
    assert list(read_weights("cost=40", decision_of()).values()) == [40, 20, 16, 12, 8, 4]


@pytest.mark.parametrize(
    "text",
    [
        "Cost=40 Time to market=10",
        ' "time to market"=10,  COST = 40% ',
        "time_to_market=10.0; co=40",
        "'market=10' cost＝40,0",
    ],
)
def test_weights_are_read_as_people_type_them(text):
    weights = read_weights(text, decision_of())
    assert (weights["Cost"], weights["Time to market"], weights["Reach"]) == (40, 10, 19.23)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "usage"),
        ("cost", "usage"),
        ("cost=high", "usage"),
        ("cost=nan", "usage"),
        ("cost=40 speed", "usage"),
        ("=40", "unknown"),
        ("colour=40", "unknown"),
        ("cots=40", "misspelt"),
        ("r=40", "ambiguous"),
        ("cost=101", "out_of_range"),
        ("cost=-1", "out_of_range"),
        ("cost=40 Cost=30", "twice"),
        ("cost=60 reach=50", "too_much"),
        (" ".join(f"{name}=1" for name in WEIGHTS), "not_whole"),
    ],
)
def test_weights_that_cannot_be_meant_are_refused(text, code):
    with pytest.raises(BadInput, match=f"weigh.{code}"):
        read_weights(text, decision_of())


def test_criteria_that_were_all_weighed_to_nothing_can_come_back():
    back = weighed(weighed(decision_of(), "cost=100"), "cost=25")
    assert [criterion.weight for criterion in back.criteria] == list(WEIGHTS.values())


def test_a_winner_that_a_fifth_of_one_weight_unseats_is_fragile():
    sheet = {"A": [10, 0], "B": [0, 10]}
    assert matrix.is_fragile(decision_of({"X": 55, "Y": 45}, sheet))
    assert not matrix.is_fragile(decision_of({"X": 70, "Y": 30}, sheet))


@st.composite
def decisions(draw):
    weights = matrix.normalised(draw(st.lists(st.integers(0, 100), min_size=2, max_size=4)))
    row = st.lists(st.integers(0, 10), min_size=len(weights), max_size=len(weights))
    sheet = st.fixed_dictionaries(dict.fromkeys("ABC", row)).map(
        lambda it: dict(sorted(it.items()))
    )
    sheets = draw(st.lists(sheet, min_size=1, max_size=3))
    return decision_of(dict(zip("wxyz", weights, strict=False)), *sheets)


@given(decisions())
def test_a_reader_gets_each_total_from_the_printed_figures(decision):
    weights = [Fraction(str(criterion.weight)) for criterion in decision.criteria]
    assert sum(weights) == 100
    for standing in matrix.ranking(decision):
        exact = sum(w * Fraction(str(s)) for w, s in zip(weights, standing.scores, strict=True))
        assert abs(exact / 100 - Fraction(str(standing.total))) <= Fraction(1, 200)


@given(decisions())
def test_weighing_as_a_flip_says_makes_its_option_win(decision):
    leader = matrix.ranking(decision)[0].name
    for flip in matrix.flips(decision):
        changed = weighed(decision, f"{flip.criterion.name}={flip.weight}")
        assert matrix.ranking(changed)[0].name == flip.winner != leader
