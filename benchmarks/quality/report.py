"""The table that the benchmark prints."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum

from bcrew_engine.types import Usage
from benchmarks.quality.metrics import Ratio, words

_MEAN, _WHOLE, _SHARE = "{value:.1f}", "{value:,.0f}", "{value:.0%} ({part:.0f}/{whole:.0f})"


class Row(Enum):
    """Its label, its goal and how it is written."""

    FINISHED = "Runs that ended in a choice", "", _SHARE
    KEPT = "Distinct options in the final answer", "", _MEAN
    REPEATS = "Turns that mostly repeat", "under 10%", _SHARE
    ON_TOPIC = "Nearness to the topic, last third over first", "above 0.7", "{value:.2f}"
    LARGEST = "Largest speaker's share", "under 40%", _SHARE
    ANSWERED = "Addressee speaks next", "100%", _SHARE
    CONSTRAINT = "Constraint is in the final answer", "100%", _SHARE
    TAKEN_UP = "Constraint is in the model's own words", "", _SHARE
    WORDS = "Words of argument", "matched", _WHOLE
    CALLS = "Calls", "", _MEAN
    INPUT = "Input tokens", "", _WHOLE
    OUTPUT = "Output tokens", "", _WHOLE


Tally = dict[Row, Ratio]


def costs(texts: Iterable[str], calls: Sequence[Usage]) -> Tally:
    return {
        Row.WORDS: Ratio(sum(len(words(text)) for text in texts), 1),
        Row.CALLS: Ratio(len(calls), 1),
        Row.INPUT: Ratio(sum(call.input_tokens for call in calls), 1),
        Row.OUTPUT: Ratio(sum(call.output_tokens for call in calls), 1),
    }


def table(crew: Sequence[Tally], rival: Sequence[Tally]) -> str:
    """Shares are pooled over the runs, and counts are the mean of a run."""
    rows = [("Metric", "Crew", "One call", "Goal"), ("---",) * 4]
    rows += [(row.value[0], _cell(row, crew), _cell(row, rival), row.value[1]) for row in Row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _cell(row: Row, tallies: Sequence[Mapping[Row, Ratio]]) -> str:
    pooled = sum((tally.get(row, Ratio()) for tally in tallies), Ratio())
    if pooled.value is None:
        return "n/a"
    return row.value[2].format(value=pooled.value, part=pooled.part, whole=pooled.whole)
