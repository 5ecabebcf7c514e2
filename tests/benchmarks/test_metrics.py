"""The benchmark's measures, on inputs whose answers can be worked out by hand."""

import pytest
from benchmarks.quality import metrics
from benchmarks.quality.metrics import Ratio, Turn
from benchmarks.quality.report import Row, table
from benchmarks.quality.topics import TOPICS

from bcrew_agents.registry import AgentRegistry
from bcrew_engine.debate.addressing import likely_addressee


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ([], 0),
        (["…", "Buy a van"], 1),
        (["Buy a van", "Buy vans", "buy the van!"], 1),
        (["Buy a van", "Buy an oven", "Hire a courier"], 3),
        (["Rent a cargo bike", "Close on Mondays", "Rent an electric cargo bike"], 2),
    ],
)
def test_options_in_nearly_the_same_words_count_once(options, count):
    assert metrics.distinct(options) == count


def test_a_turn_repeats_when_over_half_of_its_trigrams_are_old():
    assert metrics.repeats(["a b c d e f", "a b c d x y"]) == Ratio(0, 2)
    assert metrics.repeats(["a b c d e f", "A, b c d e y"]) == Ratio(1, 2)
    assert metrics.repeats(["a b c d", "c d e f", "a b c d e f"]) == Ratio(1, 3)
    assert metrics.repeats(["自行车送面包", "用自行车送面包"]) == Ratio(1, 2)


def test_drift_compares_the_last_third_with_the_first():
    assert metrics.on_topic("bread", ["bread", "cats", "bread"]).value == pytest.approx(1)
    assert metrics.on_topic("bread", ["bread", "bread", "cats"]).value == 0
    texts = ["bread", "bread", "cats", "cats", "bread", "cats"]
    assert metrics.on_topic("bread", texts).value == pytest.approx(0.5)
    assert metrics.on_topic("bread", ["bread", "bread"]).value is None


def test_largest_share_counts_the_most_frequent_speaker():
    assert metrics.largest_share(["a", "b", "a", "c", "a"]) == Ratio(3, 5)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([Turn("Bo", "A week.")], Ratio(1, 1)),
        ([Turn("Chair", "Focus."), Turn("Bo", "A week.")], Ratio(1, 1)),
        ([Turn("Cy", "Hm."), Turn("Bo", "A week.")], Ratio(0, 1)),
        ([Turn("Mina", "Stop.", human=True), Turn("Cy", "Hm.")], Ratio()),
        ([], Ratio()),
    ],
)
def test_a_question_is_answered_if_its_addressee_is_next(later, expected):
    turns = [Turn("Al", "Cy is wrong. Bo, how long?"), *later]
    assert metrics.answered(turns, ["Al", "Bo", "Cy", "Chair"], "Chair") == expected


def test_a_figure_is_found_only_whole():
    assert metrics.has_figure("At most €8,400.", "8400")
    assert not metrics.has_figure("7300, 1,730 or 730.5", "730")


def test_runs_are_pooled_and_what_does_not_apply_is_marked():
    text = table([{Row.REPEATS: Ratio(1, 2)}, {Row.REPEATS: Ratio(0, 6)}], [{}])
    (row,) = [line for line in text.splitlines() if "repeat" in line]
    assert [cell.strip() for cell in row.split("|")[2:4]] == ["12% (1/8)", "n/a"]


def test_each_of_a_dozen_topics_plants_a_new_figure_and_addresses_an_agent(home):
    assert len({topic.name for topic in TOPICS}) == 12
    for topic in TOPICS:
        assert metrics.has_figure(topic.constraint, topic.figure)
        assert not metrics.has_figure(topic.question, topic.figure)
        assert likely_addressee(topic.asked, AgentRegistry.load(home).crew())
