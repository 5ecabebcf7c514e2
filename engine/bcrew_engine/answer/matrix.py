"""All the arithmetic of a decision.

Weights and mean scores are rounded to hundredths before they are multiplied, so that a reader who
works from the printed figures gets the printed total.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from bcrew_engine.answer.record import Criterion, Decision, Sheet

WHOLE = 100
_SMALL_CHANGE = 0.2
"""A winner that this share of one weight can unseat is fragile."""
_HUNDREDTH = Decimal("0.01")


@dataclass(frozen=True)
class Standing:
    option: int
    name: str
    scores: tuple[float, ...]
    """By criterion: the mean of the agents that scored."""
    total: float
    spread: tuple[float, float]
    """The lowest and the highest total that one agent gave."""


@dataclass(frozen=True)
class Flip:
    criterion: Criterion
    weight: int
    """The nearest whole weight at which another option wins, the others sharing the rest."""
    winner: str


def ranking(decision: Decision) -> list[Standing]:
    """The highest total first. Of equals, the one that was listed first."""
    weights, standings = _weights(decision), []
    for index, scores in enumerate(_means(decision)):
        own = [total(weights, sheet.scores[index]) for sheet in decision.sheets]
        name, spread = decision.options[index].name, (min(own), max(own))
        standings.append(Standing(index, name, scores, total(weights, scores), spread))
    return sorted(standings, key=lambda standing: -standing.total)


def total(weights: Sequence[float], scores: Sequence[float]) -> float:
    products = (_exact(w) * _exact(score) for w, score in zip(weights, scores, strict=True))
    return _rounded(sum(products, Decimal()) / WHOLE)


def totals_of(sheet: Sheet, decision: Decision) -> list[float]:
    """By option, as one agent would have it."""
    return [total(_weights(decision), scores) for scores in sheet.scores]


def leads(decision: Decision, first: Standing, second: Standing) -> list[int]:
    """The criteria on which `first` is ahead, the one that adds most to its total first."""
    weights = _weights(decision)
    gains = [w * (a - b) for w, a, b in zip(weights, first.scores, second.scores, strict=True)]
    return sorted((n for n, gain in enumerate(gains) if gain > 0), key=lambda n: -gains[n])


def normalised(weights: Sequence[float], whole: float = WHOLE, *, steps: int = 100) -> list[float]:
    """In proportion, adding up to exactly `whole`, in `steps` to the point. Equal, if all are 0."""
    parts = [_exact(max(0, weight)) for weight in weights]
    parts = parts if any(parts) else [Decimal(1)] * len(parts)
    units, all_parts = round(whole * steps), sum(parts)
    shares = [part * units / all_parts for part in parts]
    given = [int(share) for share in shares]
    by_remainder = sorted(range(len(parts)), key=lambda n: given[n] - shares[n])
    for index in by_remainder[: units - sum(given)]:
        given[index] += 1
    return [count / steps for count in given]


def reweighed(criteria: Sequence[Criterion], named: Mapping[int, float]) -> list[float]:
    """Set the weights that are `named`. The others share the rest in proportion.

    If they have all been weighed to nothing, it is in their first proportions.
    """
    others = {index: it for index, it in enumerate(criteria) if index not in named}
    weights = [it.weight for it in others.values()]
    shares = weights if any(weights) else [first_weight(it) for it in others.values()]
    rest = normalised(shares, WHOLE - sum(named.values()))
    found = {**named, **dict(zip(others, rest, strict=True))}
    return [found[index] for index in range(len(criteria))]


def with_weights(decision: Decision, weights: Sequence[float]) -> Decision:
    pairs = zip(decision.criteria, weights, strict=True)
    criteria = tuple(
        it.model_copy(update={"weight": w, "first_weight": first_weight(it)}) for it, w in pairs
    )
    return decision.model_copy(update={"criteria": criteria})


def first_weight(criterion: Criterion) -> float:
    return criterion.weight if criterion.first_weight is None else criterion.first_weight


def first_leader(decision: Decision) -> int:
    """The option that had the highest total before any human weighed again."""
    weights = [first_weight(criterion) for criterion in decision.criteria]
    return ranking(with_weights(decision, weights))[0].option


def is_overruled(decision: Decision) -> bool:
    """Whether a human's weights have made a new winner, which is not the answer's choice."""
    return ranking(decision)[0].option not in (first_leader(decision), decision.written_for)


def flips(decision: Decision) -> list[Flip]:
    """For each weight that alone can change the winner; the least change for its size first."""
    rival, found = _Rivalry(decision), []
    for index, criterion in enumerate(decision.criteria):
        nearest = sorted(range(WHOLE + 1), key=lambda weight: abs(weight - criterion.weight))
        winners = ((weight, rival.at(index, weight)) for weight in nearest)
        if flip := next((Flip(criterion, w, name) for w, name in winners if name), None):
            found.append(flip)
    return sorted(found, key=lambda flip: abs(flip.weight / (flip.criterion.weight or 0.01) - 1))


def is_fragile(decision: Decision) -> bool:
    rival = _Rivalry(decision)
    return any(
        rival.at(index, min(WHOLE, round(criterion.weight * (1 + change), 2)))
        for index, criterion in enumerate(decision.criteria)
        for change in (-_SMALL_CHANGE, _SMALL_CHANGE)
    )


class _Rivalry:
    def __init__(self, decision: Decision) -> None:
        self._criteria = decision.criteria
        self._leader, *self._others = ranking(decision)

    def at(self, criterion: int, weight: float) -> str | None:
        """The option that would win outright in place of the leader, if any."""
        if len(self._criteria) < 2 or not self._others:
            return None
        weights = reweighed(self._criteria, {criterion: weight})
        best = max(self._others, key=lambda it: (total(weights, it.scores), -it.option))
        beats = total(weights, best.scores) > total(weights, self._leader.scores)
        return best.name if beats else None


def _weights(decision: Decision) -> list[float]:
    return [criterion.weight for criterion in decision.criteria]


def _means(decision: Decision) -> list[tuple[float, ...]]:
    by_option = zip(*(sheet.scores for sheet in decision.sheets), strict=True)
    return [tuple(map(_mean, zip(*rows, strict=True))) for rows in by_option]


def _mean(scores: Iterable[float]) -> float:
    exact = [_exact(score) for score in scores]
    return _rounded(sum(exact, Decimal()) / len(exact))


def _exact(number: float) -> Decimal:
    return Decimal(str(number))


def _rounded(number: Decimal) -> float:
    return float(number.quantize(_HUNDREDTH, ROUND_HALF_UP))
