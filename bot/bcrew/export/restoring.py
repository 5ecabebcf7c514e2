"""A session file's decision as a record. Its weights and scores are trusted, never its sums."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from bcrew.export import session_file as saved
from bcrew_engine.answer.matrix import normalised, ranking
from bcrew_engine.answer.record import Decision, Gap, Outlook, Sheet
from bcrew_engine.errors import BadInput

T = TypeVar("T")


def restored(session: saved.Session, file: Path) -> Decision | Gap | None:
    if session.decision:
        return _decision(session.decision, file)
    return Gap.model_validate(session.no_decision.model_dump()) if session.no_decision else None


def _decision(given: saved.Decision, file: Path) -> Decision:
    criteria, options = ([it.name for it in each] for each in (given.criteria, given.options))
    for names in (criteria, options):
        name, count = Counter(map(str.casefold, names)).most_common(1)[0]
        if count > 1:
            raise BadInput("sessions.named_twice", file=file, name=name)
    means = tuple(_pick(it.scores, criteria, file, it.name) for it in given.options)
    fields = given.model_dump()
    weights = normalised([criterion.weight for criterion in given.criteria])
    for criterion, weight in zip(fields["criteria"], weights, strict=True):
        criterion["weight"] = weight
    has_outlook = given.model_fields_set & Outlook.model_fields.keys()
    fields |= {"outlook": fields.copy() if has_outlook else None, "written_for": 0}
    fields["guesses"] = fields["unsourced_figures"]
    decision = Decision.model_validate(
        fields | {"sheets": [Sheet(agent="", name="", scores=means)]}
    )
    if sheets := tuple(_sheet(scorer, options, criteria, file) for scorer in given.scorers):
        by_agent = decision.model_copy(update={"sheets": sheets})
        # If they disagree, someone has corrected an option's scores by hand.
        if [it.scores for it in ranking(by_agent)] == [it.scores for it in ranking(decision)]:
            decision = by_agent
    leader = given.written_for if given.written_for in options else ranking(decision)[0].name
    return decision.model_copy(update={"written_for": options.index(leader)})


def _sheet(scorer: saved.Scorer, options: list[str], criteria: list[str], file: Path) -> Sheet:
    rows = _pick(scorer.scores, options, file, scorer.name)
    return Sheet(
        agent=scorer.agent,
        name=scorer.name,
        scores=tuple(_pick(row, criteria, file, scorer.name) for row in rows),
        remarks=tuple(scorer.remarks.get(name, "") for name in options) if scorer.remarks else (),
    )


def _pick(scores: Mapping[str, T], names: Sequence[str], file: Path, whose: str) -> tuple[T, ...]:
    by_name = {name.casefold(): score for name, score in scores.items()}
    if lacking := next((name for name in names if name.casefold() not in by_name), None):
        raise BadInput("sessions.no_score", file=file, whose=whose, name=lacking)
    return tuple(by_name[name.casefold()] for name in names)
