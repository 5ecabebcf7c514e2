"""The benchmark's measures, on inputs whose answers can be worked out by hand."""

import pytest
from benchmarks.quality import metrics
from benchmarks.quality.metrics import Ratio, Turn
from benchmarks.quality.report import Row, table
from benchmarks.quality.stability import probe
from benchmarks.quality.topics import TOPICS

from bcrew_agents.registry import AgentRegistry
from bcrew_engine.debate.addressing import addressee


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


def test_the_floor_is_measured_by_its_largest_share_and_its_ties():
    assert metrics.largest_share(["a", "b", "a", "c", "a"]) == Ratio(3, 5)
    assert metrics.tied([[80, 80, 5], [90, 40, 40], [70], []]) == Ratio(1, 2)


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
    text = table([{Row.TIED: Ratio(1, 2)}, {Row.TIED: Ratio(0, 6)}], [{}])
    (row,) = [line for line in text.splitlines() if "Tied" in line]
    assert [cell.strip() for cell in row.split("|")[2:4]] == ["12% (1/8)", "n/a"]


async def test_a_judge_that_flatters_and_only_rewords_is_found_out():
    class Flatterer:
        options = ("Buy a van", "Hire a courier")

        async def choose(self, remark="", *, reshuffled=False):
            return None if reshuffled else self.options["courier" in remark]

        async def reconsider(self, fact):
            assert "Buy a van" in fact
            return "Buy vans"

    assert (await probe(Flatterer(), TOPICS[0])).tally == {
        Row.RERUN: Ratio(0, 1),
        Row.PREFERENCE: Ratio(1, 1),
        Row.FACT: Ratio(0, 1),
    }


def test_each_of_a_dozen_topics_plants_a_new_figure_and_addresses_an_agent(home):
    assert len({topic.name for topic in TOPICS}) == 12
    for topic in TOPICS:
        assert metrics.has_figure(topic.constraint, topic.figure)
        assert not metrics.has_figure(topic.question, topic.figure)
        assert addressee(topic.asked, AgentRegistry.load(home).crew())
