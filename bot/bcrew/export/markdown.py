"""A session as a Markdown file to keep: the decision, the summary and the transcript."""

import re
from collections.abc import Iterable, Sequence

from markdown_it import MarkdownIt

from bcrew.export.decision_text import (
    DecisionText,
    figure,
    humans_constraints,
    open_objections,
    why_none,
)
from bcrew.i18n import tr
from bcrew.presenter import caption, speech_text
from bcrew.presenter import escape_markdown as escaped
from bcrew_engine.answer.matrix import first_weight, totals_of
from bcrew_engine.answer.record import Gap, Option, Quote
from bcrew_engine.debate.state import Debate, Message, Speech
from bcrew_engine.text import one_line

_LIVE_MARKUP = re.compile(r"(\\.)|(<(?=[A-Za-z/!?])|!(?=\[))")


def as_markdown(debate: Debate) -> str:
    topic, summary = debate.opened.topic, debate.summary
    title = one_line(topic, 200)
    crew = ", ".join(agent.label for agent in debate.crew)
    parts = [f"# {escaped(title)}"]
    parts += _caveats(debate)
    if title != topic:
        parts.append(_quoted(topic))
    day = debate.opened.at.date().isoformat()
    names = {"id": escaped(debate.id), "crew": escaped(crew)}
    parts += [tr("sessions.byline", day=day, **names), *_sources(debate), *_recommendation(debate)]
    if summary:
        parts += [f"## {tr('sessions.summary')}", _quoted(speech_text(summary))]
    parts += _details(debate)
    parts.append(f"## {tr('sessions.transcript')}")
    for said in debate.transcript:
        if said is not summary:
            text = speech_text(said) if isinstance(said, Speech) else said.text
            parts += [_heading(said), _quoted(text)]
    return "\n\n".join(parts)


def file_name(debate: Debate) -> str:
    return f"{'decision' if debate.decision else 'debate'}-{debate.id}.md"


def _heading(said: Message) -> str:
    if not isinstance(said, Speech):
        return f"**💬 {escaped(said.author.name)}**"
    notes = filter(None, (caption(said), tr("debate.interrupted") if said.interrupted else ""))
    return " · ".join([f"**{escaped(said.agent.label)}**", *notes])


def _quoted(text: str) -> str:
    """In a quotation, no heading or open fence can pass for the document's own.

    HTML and images are escaped too, since a viewer would run or fetch them.
    """
    if _has_live_markup(text):
        # Inside code too, where the backslash shows: better that than to misjudge where code ends.
        text = _LIVE_MARKUP.sub(lambda match: match[1] or f"\\{match[2]}", text)
    return "\n".join(f"> {line}".rstrip() for line in text.expandtabs(4).split("\n"))


def _has_live_markup(text: str) -> bool:
    blocks = MarkdownIt().enable("table").parse(text)
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    # An image may also get its address from a definition in another message.
    return "![" in text or any(token.type.startswith("html") for token in tokens)


def _caveats(debate: Debate) -> list[str]:
    if not debate.verdict:
        return []
    outcome = debate.verdict.outcome
    notes = [why_none(outcome)] if isinstance(outcome, Gap) else DecisionText(outcome).caveats()
    if any(message.text for message in debate.messages[debate.verdict.heard :]):
        notes.append(tr("record.outdated"))
    return [f"> ⚠️ {escaped(note)}" for note in notes]


def _sources(debate: Debate) -> list[str]:
    named = {"models": list(debate.spent), "documents": [it.name for it in debate.documents]}
    return [
        tr(f"record.{kind}", names=escaped(", ".join(names)))
        for kind, names in named.items()
        if names
    ]


def _recommendation(debate: Debate) -> list[str]:
    if not debate.decision:
        return []
    found = DecisionText(debate.decision)
    return [
        f"## {escaped(found.title())}",
        escaped(f"{found.closeness()} {found.flips()[0]}"),
        *_list(found.reasons()),
    ]


def _details(debate: Debate) -> list[str]:
    """The constraints, objections and guesses are given even where there is no matrix."""
    if not debate.verdict:
        return []
    constraints = _chapter("constraints", _list(map(_quote, humans_constraints(debate))))
    figures = _list(map(_quote, debate.verdict.outcome.guesses))
    figures = [tr("record.unsourced"), *figures] if figures else []
    if not debate.decision:
        dissent = _chapter("dissent", _list(open_objections(debate.verdict.outcome)))
        return [*constraints, *dissent, *_chapter("assumptions", figures)]
    found = DecisionText(debate.decision)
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


def _matrix(found: DecisionText) -> list[str]:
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


def _spreads(found: DecisionText) -> list[tuple[float, float]]:
    return [standing.spread for standing in found.ranking]


def _risks(found: DecisionText) -> list[str]:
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
