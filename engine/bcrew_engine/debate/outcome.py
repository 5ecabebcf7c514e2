"""What the humans make of a debate: their vote, their decision, and how it turned out."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time
from typing import Self

from bcrew_engine.debate.events import OutcomeDecided, VoteCast

_REVIEW_TIME = time(12, tzinfo=UTC)
"""It is then the same date almost everywhere."""


@dataclass(frozen=True)
class Vote:
    position: int
    options: tuple[str, ...]
    ballots: dict[str, VoteCast] = field(default_factory=dict)
    """By voter."""

    def with_ballot(self, ballot: VoteCast) -> Self:
        if ballot.vote != self.position:
            return self
        return replace(self, ballots=self.ballots | {ballot.voter.id: ballot})

    @property
    def tally(self) -> list[tuple[str, list[str]]]:
        """Each option, with the names of those who voted for it."""
        return [
            (option, [it.voter.name for it in self.ballots.values() if it.option == index])
            for index, option in enumerate(self.options)
        ]


@dataclass(frozen=True)
class Outcome:
    position: int
    decided: OutcomeDecided
    asked_at: datetime | None = None
    """When the thread was asked how it turned out."""
    reply_id: str = ""
    """The reply that told."""

    @property
    def review_at(self) -> datetime | None:
        """When to ask, unless that has been done or was never wanted."""
        day, decided_at = self.decided.review_on, self.decided.at
        if not day or self.asked_at:
            return None
        return decided_at if day <= decided_at.date() else datetime.combine(day, _REVIEW_TIME)


@dataclass(frozen=True)
class DecisionOffer:
    """A human seems to have announced a decision, so the bot offers to record it."""

    message_id: str
