"""Counts each team's debates and tokens by month. Deleting a debate does not change the counts."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from bcrew_engine.debate.events import (
    DebateOpened,
    Event,
    HumanInquired,
    TokensSpent,
    TranscriptImported,
)
from bcrew_engine.ports import COPIES, Spending, team_of
from bcrew_engine.types import Usage

Counts = Counter[tuple[str, str]]
"""By month and field. A field is a team, a model and what is counted, with tabs between them."""

_KINDS = ("input_tokens", "output_tokens", "cached_tokens", "searches", "estimated")
_UNCOUNTED = re.compile(r'\{"v": ?[123],')
"""The versions that wrote these formats kept no counts."""


def month_of(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%Y-%m")


def counts_of(team: str, events: Iterable[Event]) -> Counts:
    counts: Counts = Counter()
    for event in events:
        if isinstance(event, DebateOpened):
            counts[month_of(event.at), f"{team}\t\tdebates"] += 1
        elif isinstance(event, TokensSpent | HumanInquired):
            for call in event.calls:
                for kind in _KINDS:
                    field = f"{team}\t{call.model}\t{kind}"
                    counts[month_of(event.at), field] += getattr(call, kind)
    return +counts


def counts_of_log(log: Sequence[Event], records: Sequence[str] | None = None) -> Counts:
    """For a new log or, given its `records`, for the part that an older version wrote.

    A copy or an import repeats a debate that was held and paid for elsewhere.
    """
    assert isinstance(log[0], DebateOpened)
    team = team_of(log[0])
    if team == COPIES or any(isinstance(event, TranscriptImported) for event in log):
        return Counter()
    if records is not None:
        log = [event for event, it in zip(log, records, strict=True) if _UNCOUNTED.match(it)]
    return counts_of(team, log)


def spending_in(fields: Mapping[str, int | str], team: str | None) -> Spending:
    models: dict[str, Counter[str]] = {}
    for field, amount in fields.items():
        owner, _, rest = field.partition("\t")
        model, _, kind = rest.rpartition("\t")
        if team in (None, owner):
            models.setdefault(model, Counter())[kind] += int(amount)
    debates = models.pop("", Counter())["debates"]
    calls = (
        Usage(
            model=model,
            input_tokens=it["input_tokens"],
            output_tokens=it["output_tokens"],
            cached_tokens=it["cached_tokens"],
            searches=it["searches"],
            estimated=bool(it["estimated"]),
        )
        for model, it in sorted(models.items())
    )
    return Spending(debates, tuple(calls))
