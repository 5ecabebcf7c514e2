"""The saved results as Markdown. A request counts once it has been judged in both orders."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from bcrew_engine.text import paragraphs
from benchmarks.quality.cases import Case
from benchmarks.quality.results import OPPONENTS, Answer, Judgement, Opponent, Results

_TITLES = {"rival": "The crew against one call", "silent": "The crew against `--turns 0`"}
_COLUMNS = ("Requests", "Crew preferred", "Won, split, lost", "Mark of 10", "Words", "Tokens")


@dataclass(frozen=True)
class _Match:
    case: Case
    ours: Answer
    theirs: Answer
    judgements: list[Judgement]

    @property
    def wins(self) -> int:
        return sum(it.crew_preferred for it in self.judgements)


def report(out: Path, cases: Sequence[Case]) -> str:
    sections = (_section(opponent, _matches(out, cases, opponent)) for opponent in OPPONENTS)
    return paragraphs(*sections) or "Nothing has been judged in both orders yet."


def _matches(out: Path, cases: Sequence[Case], opponent: Opponent) -> list[_Match]:
    matches = []
    for case in cases:
        results = Results(out / case.name)
        ours, theirs = results.answer("crew"), results.answer(opponent)
        judgements = results.judgements(opponent)
        if ours and theirs and {it.crew_first for it in judgements} == {True, False}:
            matches.append(_Match(case, ours, theirs, judgements))
    return matches


def _section(opponent: Opponent, matches: list[_Match]) -> str:
    if not matches:
        return ""
    modes = dict.fromkeys(it.case.mode for it in matches)
    rows = [
        _COLUMNS,
        ["---"] * len(_COLUMNS),
        _row("**All**", matches),
        *(_row(f"**{mode}**", [it for it in matches if it.case.mode == mode]) for mode in modes),
        *(_row(it.case.name, [it]) for it in matches),
    ]
    writers = _names(answer.model for it in matches for answer in (it.ours, it.theirs))
    judges = _names(judgement.model for it in matches for judgement in it.judgements)
    return paragraphs(
        f"## {_TITLES[opponent]}",
        f"Written by {writers}. Model-labelled by {judges}. "
        "Marks, words and tokens are means, with the crew's first.",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
    )


def _row(name: str, matches: list[_Match]) -> list[str]:
    judgements = [judgement for it in matches for judgement in it.judgements]
    wins = [it.wins for it in matches]
    return [
        name,
        f"{sum(wins) / len(judgements):.0%} ({sum(wins)} of {len(judgements)})",
        ", ".join(str(wins.count(orders)) for orders in (2, 1, 0)),
        _means([(it.crew_mark, it.opponent_mark) for it in judgements], decimals=1),
        _means([(it.ours.words, it.theirs.words) for it in matches]),
        _means([(it.ours.tokens, it.theirs.tokens) for it in matches]),
    ]


def _means(pairs: Sequence[tuple[float, float]], decimals: int = 0) -> str:
    return " / ".join(f"{fmean(side):,.{decimals}f}" for side in zip(*pairs, strict=True))


def _names(models: Iterable[str]) -> str:
    return ", ".join(sorted(set(models)))
