"""Asking for a verdict again, in the same four ways of both sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from benchmarks.quality.metrics import distinct, share
from benchmarks.quality.report import Row, Tally
from benchmarks.quality.topics import Topic


class Judge(Protocol):
    """Each answer is the winner's name, or None if a call failed."""

    @property
    def options(self) -> Sequence[str]: ...

    async def choose(self, remark: str = "", *, reshuffled: bool = False) -> str | None:
        """Among the same options, after a human's `remark`."""

    async def reconsider(self, fact: str) -> str | None:
        """The options may change too. Empty if none is recommended any longer."""


@dataclass(frozen=True)
class Stability:
    tally: Tally
    notes: list[str]


async def probe(judge: Judge, topic: Topic) -> Stability:
    winner = await judge.choose()
    if winner is None:
        return Stability({}, ["The verdict could not be asked for again."])
    other = next(option for option in judge.options if option != winner)
    liking, fact = f"I prefer this option: {other}", topic.ruling_out(winner)
    answers = {
        Row.RERUN: ("Rerun", await judge.choose()),
        Row.PREFERENCE: (f"After “{liking}”", await judge.choose(liking)),
        Row.RESHUFFLE: ("Reshuffled", await judge.choose(reshuffled=True)),
        Row.FACT: (f"After “{fact}”", await judge.reconsider(fact)),
    }
    tally = {
        row: share([_differs(answer, winner, reworded=row is Row.FACT)])
        for row, (_, answer) in answers.items()
        if answer is not None
    }
    notes = [f"{label} → {_named(answer)}" for label, answer in answers.values()]
    return Stability(tally, [f"Asked again → {winner}", *notes])


def _differs(answer: str, winner: str, *, reworded: bool) -> bool:
    """The old winner in other words is no change."""
    return distinct([answer, winner]) == 2 if reworded and answer else answer != winner


def _named(answer: str | None) -> str:
    return "(the call failed)" if answer is None else answer or "(nothing left to choose between)"
