"""The decision record's part of the Markdown file, as blocks."""

from collections.abc import Iterable, Sequence

from bcrew.export.findings import (
    Findings,
    figure,
    humans_constraints,
    open_objections,
    why_none,
)
from bcrew.i18n import tr
from bcrew.presenter import escape_markdown as escaped
from bcrew_engine.answer.matrix import first_weight, totals_of
from bcrew_engine.answer.record import Gap, Option, Quote
from bcrew_engine.debate.state import Debate


def caveats(debate: Debate) -> list[str]:
    if not debate.verdict:
        return []
    outcome = debate.verdict.outcome
    notes = [why_none(outcome)] if isinstance(outcome, Gap) else Findings(outcome).caveats()
    if any(message.text for message in debate.messages[debate.verdict.heard :]):
        notes.append(tr("record.outdated"))
    return [f"> ⚠️ {escaped(note)}" for note in notes]


def sources(debate: Debate) -> list[str]:
    named = {"models": list(debate.spent), "documents": [it.name for it in debate.documents]}
    return [
        tr(f"record.{kind}", names=escaped(", ".join(names)))
        for kind, names in named.items()
        if names
    ]


def recommendation(debate: Debate) -> list[str]:
    if not debate.decision:
        return []
    found = Findings(debate.decision)
    return [
        f"## {escaped(found.title())}",
        escaped(f"{found.closeness()} {found.flips()[0]}"),
        *_list(found.reasons()),
    ]


def details(debate: Debate) -> list[str]:
    """What code finds in the debate stands without a matrix too."""
    if not debate.verdict:
        return []
    constraints = _chapter("constraints", _list(map(_quote, humans_constraints(debate))))
    figures = _list(map(_quote, debate.verdict.outcome.guesses))
    figures = [tr("record.unsourced"), *figures] if figures else []
    if not debate.decision:
        dissent = _chapter("dissent", _list(open_objections(debate.verdict.outcome)))
        return [*constraints, *dissent, *_chapter("assumptions", figures)]
    found = Findings(debate.decision)
    outlook, options = found.outlook, [debate.decision.options[it.option] for it in found.ranking]
    deferred = (f"{it.what}: {it.why}" if it.why else it.what for it in outlook.deferred)
    return [
        *constraints,
        *_chapter("options", [block for option in options for block in _option(option)]),
        *_chapter("matrix", _matrix(found)),
        *_chapter("dissent", _list(found.disagreements())),
        *_chapter("risks", _risks(found)),
        *_chapter("assumptions", [*_list(outlook.assumptions), *figures]),
        *_chapter("deferred", _list(deferred)),
        *_chapter("next_steps", _list(outlook.next_steps, numbered=True)),
    ]


def _option(option: Option) -> list[str]:
    pros = (tr("record.pro", text=text) for text in option.pros)
    cons = (tr("record.con", text=text) for text in option.cons)
    return [f"### {escaped(option.name)}", *_list([*pros, *cons])]


def _matrix(found: Findings) -> list[str]:
    decision, names = found.decision, [standing.name for standing in found.ranking]
    meanings = (f"{it.name}: {it.best}" for it in decision.criteria if it.best)
    blocks = [_table(found.table(names), text_columns=1), tr("record.method"), *_list(meanings)]
    if any(first_weight(it) != it.weight for it in decision.criteria):
        first = ", ".join(f"{it.name} {figure(first_weight(it))}%" for it in decision.criteria)
        blocks.append(tr("record.reweighed", weights=escaped(first)))
    if others := _list(found.flips()[1:]):
        blocks += [tr("record.other_flips"), *others]
    if any(sheet.agent for sheet in decision.sheets):
        rows = [
            [sheet.name, *(f"{totals_of(sheet, decision)[it.option]:.2f}" for it in found.ranking)]
            for sheet in decision.sheets
        ]
        spread = [tr("record.spread"), *(figure(b - a) for a, b in _spreads(found))]
        blocks.append(_table([[tr("record.by_agent"), *names], *rows, spread], text_columns=1))
    return blocks


def _spreads(found: Findings) -> list[tuple[float, float]]:
    return [standing.spread for standing in found.ranking]


def _risks(found: Findings) -> list[str]:
    rows = [
        [it.risk, tr(f"record.{it.probability}"), tr(f"record.{it.impact}"), it.mitigation]
        for it in found.outlook.risks
    ]
    return [_table([tr("record.risk_columns").split("|"), *rows], text_columns=4)] if rows else []


def _chapter(heading: str, blocks: Sequence[str]) -> list[str]:
    return [f"## {tr(f'record.{heading}')}", *blocks] if blocks else []


def _quote(quote: Quote) -> str:
    return tr("record.quote", name=quote.name, text=f"“{quote.text}”")


def _list(items: Iterable[str], *, numbered: bool = False) -> list[str]:
    lines = [f"{f'{n}.' if numbered else '-'} {escaped(it)}" for n, it in enumerate(items, 1)]
    return ["\n".join(lines)] if lines else []


def _table(rows: Sequence[Sequence[str]], *, text_columns: int) -> str:
    head, *body = ([escaped(cell) for cell in row] for row in rows)
    rule = ["---" if column < text_columns else "---:" for column in range(len(head))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
