"""A session as a Markdown file to keep: the answer, what is behind it, and the transcript."""

import re
from collections.abc import Iterable, Sequence
from itertools import starmap

from markdown_it import MarkdownIt

from bcrew.export.decision_text import (
    DecisionText,
    caveats,
    disagreements,
    figure,
    humans_constraints,
)
from bcrew.i18n import tr
from bcrew.presenter import caption, speech_text
from bcrew.presenter import escape_markdown as escaped
from bcrew_engine.answer.matrix import first_weight, is_overruled, totals_of
from bcrew_engine.answer.record import Option, Outlook, Quote
from bcrew_engine.debate.state import Debate, Idea, Message, Speech
from bcrew_engine.text import has_too_much_markup, one_line
from bcrew_engine.types import FACILITATOR, Citation, Document, PastDecision

_LIVE_MARKUP = re.compile(r"(\\.)|(<(?=[A-Za-z/!?])|!(?=\[))")
_WEB_ADDRESS = re.compile(r"https?://[^\s<>\\]+")


def as_markdown(debate: Debate) -> str:
    topic, summary = debate.opened.topic, debate.summary
    title = one_line(topic, 200)
    crew = ", ".join(agent.label for agent in debate.crew)
    parts = [f"# {escaped(title)}"]
    parts += _warnings(debate)
    if title != topic:
        parts.append(_quoted(topic))
    day = debate.opened.at.date().isoformat()
    names = {"id": escaped(debate.id), "crew": escaped(crew)}
    parts.append(tr("sessions.byline", day=day, **names))
    parts += [] if debate.answer else _sources(debate)
    parts += _chapter("outcome", _outcome(debate))
    parts += _chapter("vote", _tally(debate))
    if debate.answer:
        heading = "crews_answer" if debate.outcome else "answer"
        parts += _chapter(heading, [_quoted(debate.answer.text)])
    parts += _recommendation(debate)
    if summary:
        parts += [f"## {tr('sessions.summary')}", _quoted(speech_text(summary))]
    parts += _details(debate)
    parts += _chapter("ideas", _list(map(_idea, debate.ideas), numbered=True))
    parts += _chapter("notes", _notes(debate))
    parts += _chapter("past", _past_decisions(debate.opened.past))
    parts += _chapter("sources", _sources(debate) if debate.answer else [])
    parts += _chapter("questions", _list(debate.asked or (), numbered=True))
    if debate.transcript or not debate.answer:
        parts.append(f"## {tr('sessions.transcript')}")
    for said in debate.transcript:
        if said is not summary:
            text = speech_text(said) if isinstance(said, Speech) else said.text
            parts += [_heading(said), _quoted(text)]
    return "\n\n".join(parts)


def file_name(debate: Debate) -> str:
    return f"{'decision' if debate.decision or debate.outcome else 'debate'}-{debate.id}.md"


def _heading(said: Message) -> str:
    if not isinstance(said, Speech):
        name = f"**💬 {escaped(said.author.name)}**"
        has_caption = said.manner in ("earlier", "review")
        return f"{name} · {tr(f'record.said_{said.manner}')}" if has_caption else name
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
    # An image may also get its address from a definition in another message.
    if "![" in text:
        return True
    if "<" not in text:
        return False
    if has_too_much_markup(text):
        return True
    blocks = MarkdownIt().enable("table").parse(text)
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    return any(token.type.startswith("html") for token in tokens)


def _warnings(debate: Debate) -> list[str]:
    edited = [tr("record.edited")] if debate.record_is_outdated else []
    return [f"> ⚠️ {escaped(note)}" for note in (*edited, *_caveats(debate))]


def _caveats(debate: Debate) -> list[str]:
    if not debate.verdict:
        return []
    notes = caveats(debate, debate.verdict)
    if debate.answer and debate.answer.heard > debate.verdict.heard:
        notes.insert(0, tr("answer.record_is_older"))
    elif any(
        said.text and (isinstance(said, Speech) or said.manner != "review")
        for said in debate.messages[debate.verdict.heard :]
    ):
        notes.append(tr("record.outdated"))
    return notes


def _outcome(debate: Debate) -> list[str]:
    if not debate.outcome:
        return []
    decided, review = debate.outcome.decided, debate.review
    facts = (
        tr("record.decided_by", name=decided.by) if decided.by else "",
        tr("record.decided_on", day=str(decided.at.date())),
        tr("record.owner", name=decided.owner) if decided.owner else "",
        tr("record.review_on", day=str(decided.review_on)) if decided.review_on else "",
    )
    blocks = [_quoted(decided.choice), *_list(filter(None, facts))]
    if review:
        told = {"name": escaped(review.author.name), "day": str(review.at.date())}
        blocks += [tr("record.turned_out", **told), _quoted(review.text)]
    return [*blocks, tr("record.rest_is_advice")] if debate.answer or debate.decision else blocks


def _tally(debate: Debate) -> list[str]:
    if not debate.vote:
        return []
    tally = sorted(debate.vote.tally, key=lambda row: -len(row[1]))
    rows = ([one_line(it, 300), ", ".join(names), str(len(names))] for it, names in tally)
    return [_table([tr("record.vote_columns").split("|"), *rows], text_columns=2)]


def _past_decisions(past: Sequence[PastDecision]) -> list[str]:
    lines = []
    for it in past:
        topic = escaped(one_line(it.topic, 200))
        topic = f"[{topic}](<{it.link}>)" if _WEB_ADDRESS.fullmatch(it.link) else topic
        facts = (
            tr("record.past_decided" if it.decided else "record.past_advised", text=it.result),
            tr("record.past_turned_out", text=it.turned_out) if it.turned_out else "",
        )
        lines.append(f"- {topic} ({escaped(it.day)})" if it.day else f"- {topic}")
        lines += (f"  - {escaped(one_line(fact, 1_000))}" for fact in facts if fact)
    return ["\n".join(lines)] if lines else []


def _sources(debate: Debate) -> list[str]:
    """Those that the answer cites are listed with their words. The others are only named."""
    cited = [_cited(*source) for source in debate.sources if source[1]]
    others = [_source_name(document) for document, citations in debate.sources if not citations]
    named = {"also_read" if cited else "documents": others, "models": [*map(escaped, debate.spent)]}
    return [
        *([tr("record.cited"), "\n".join(cited)] if cited else []),
        *(tr(f"record.{kind}", names=", ".join(names)) for kind, names in named.items() if names),
    ]


def _cited(document: Document, citations: Sequence[Citation]) -> str:
    lines = [f"- {_source_name(document)}"]
    for it in citations:
        place = tr("record.line", number=it.line) if it.line else it.place
        lines.append(f"  - {escaped(f'{place}: ' if place else '')}“{escaped(it.quote)}”")
    return "\n".join(lines)


def _source_name(document: Document) -> str:
    notes = [document.url, tr("record.described") if document.kind == "image" else ""]
    about = ", ".join(it for it in notes if it and it != document.name)
    return escaped(f"{document.name} ({about})" if about else document.name)


def _recommendation(debate: Debate) -> list[str]:
    """The answer is the recommendation, unless there is none or a human's weights overrule it."""
    decision = debate.decision
    if not decision or (decision.follows_answer and not is_overruled(decision)):
        return []
    found = DecisionText(decision)
    return [
        f"## {escaped(found.title())}",
        escaped(f"{found.closeness()} {found.flips()[0]}"),
        *_list(found.reasons()),
    ]


def _details(debate: Debate) -> list[str]:
    if not debate.verdict:
        return []
    outcome = debate.verdict.outcome
    outlook = outcome.outlook or Outlook()
    figures = _list(map(_quote, outcome.guesses))
    figures = [tr("record.unsourced"), *figures] if figures else []
    return [
        *_chapter("constraints", _list(starmap(_constraint, humans_constraints(debate).items()))),
        *(_choice(DecisionText(debate.decision)) if debate.decision else []),
        *_chapter("dissent", _list(disagreements(outcome, has_answer=bool(debate.answer)))),
        *_chapter("risks", _risks(outlook)),
        *_chapter("assumptions", [*_list(outlook.assumptions), *figures]),
        *_chapter("deferred", _list(_explained(it.what, it.why) for it in outlook.deferred)),
        *_chapter("next_steps", _list(outlook.next_steps, numbered=True)),
    ]


def _explained(what: str, why: str) -> str:
    """A model may have written `what` as a whole sentence."""
    if not why:
        return what
    return f"{what} {why}" if what.endswith(tuple(".!?…:。！？：")) else f"{what}: {why}"


def _choice(found: DecisionText) -> list[str]:
    options = [found.decision.options[it.option] for it in found.ranking]
    result = [f"{found.agreement()} {found.closeness()} {found.flips()[0]}", found.departure()]
    opening = [escaped(it) for it in result if it and found.decision.follows_answer]
    return [
        *_chapter("options", [block for option in options for block in _option(option)]),
        *_chapter("matrix", [*opening, *_matrix(found)]),
    ]


def _idea(idea: Idea) -> str:
    return f"{idea.text} ({_author(idea.agent, idea.name)})" if idea.name else idea.text


def _notes(debate: Debate) -> list[str]:
    written = (it for it in debate.notes.values() if it.text)
    blocks = ((f"### {escaped(_author(it.agent, it.name))}", _quoted(it.text)) for it in written)
    return [block for pair in blocks for block in pair]


def _author(agent_id: str, name: str) -> str:
    return tr("answer.generalist") if agent_id == FACILITATOR else name


def _option(option: Option) -> list[str]:
    pros = (tr("record.pro", text=text) for text in option.pros)
    cons = (tr("record.con", text=text) for text in option.cons)
    return [f"### {escaped(option.name)}", *_list([*pros, *cons])]


def _matrix(found: DecisionText) -> list[str]:
    decision, names = found.decision, [standing.name for standing in found.ranking]
    meanings = (_explained(it.name, it.best) for it in decision.criteria if it.best)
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


def _risks(outlook: Outlook) -> list[str]:
    rows = [
        [it.risk, tr(f"record.{it.probability}"), tr(f"record.{it.impact}"), it.mitigation]
        for it in outlook.risks
    ]
    return [_table([tr("record.risk_columns").split("|"), *rows], text_columns=4)] if rows else []


def _chapter(heading: str, blocks: Sequence[str]) -> list[str]:
    return [f"## {tr(f'record.{heading}')}", *blocks] if blocks else []


def _quote(quote: Quote) -> str:
    return tr("record.quote", name=quote.name, text=f"“{quote.text}”")


def _constraint(quote: Quote, question: Quote | None) -> str:
    after = tr("record.after_question", name=question.name, text=question.text) if question else ""
    return f"{_quote(quote)} {after}".strip()


def _list(items: Iterable[str], *, numbered: bool = False) -> list[str]:
    lines = [f"{f'{n}.' if numbered else '-'} {escaped(it)}" for n, it in enumerate(items, 1)]
    return ["\n".join(lines)] if lines else []


def _table(rows: Sequence[Sequence[str]], *, text_columns: int) -> str:
    head, *body = ([escaped(cell) for cell in row] for row in rows)
    rule = ["---" if column < text_columns else "---:" for column in range(len(head))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
