"""An ending in short: for a thread, which has no tables, and for a terminal."""

from itertools import pairwise, takewhile

from markdown_it import MarkdownIt

from bcrew.export.decision_text import DecisionText, bar, caveats, figure
from bcrew.i18n import tr
from bcrew.presenter import escape_markdown as escaped
from bcrew_adapters.terminal.screen import Ranking
from bcrew_engine.answer.matrix import is_overruled
from bcrew_engine.answer.record import Decision, Gap
from bcrew_engine.debate.events import OutcomeDecided
from bcrew_engine.debate.state import Debate, Verdict
from bcrew_engine.text import has_too_much_markup, one_line, paragraphs, sentences

_HEADLINE_CHARS = 280
_TITLE_CHARS = 150
_NAME_CHARS = 50
_OPENING_CHARS = 4_000


def first_sentence(markdown: str) -> str:
    """As plain text. A heading before it is skipped."""
    markdown = markdown[:_OPENING_CHARS]
    tokens = [] if has_too_much_markup(markdown) else MarkdownIt("js-default").parse(markdown)
    blocks = pairwise(tokens)
    inline = next((it.children for tag, it in blocks if tag.type == "paragraph_open"), None)
    text = "".join(" " if it.tag == "br" else it.content for it in inline or ()) or markdown
    first, *rest = sentences(text.replace("**", "")) or [""]
    # What follows an abbreviation's full stop does not begin with a capital.
    more = takewhile(lambda part: part[0].islower() or part[0].isdigit(), rest)
    return one_line(" ".join([first, *more]), _HEADLINE_CHARS)


def headline(debate: Debate, verdict: Verdict | None = None) -> str:
    """Markdown for the thread's first post, of at most 600 characters."""
    verdict = verdict or _current_verdict(debate)
    text = _decided(debate.outcome.decided) if debate.outcome else _advised(debate, verdict)
    return f"{text}\n⚠️ {tr('record.edited_headline')}" if debate.record_is_outdated else text


def _current_verdict(debate: Debate) -> Verdict | None:
    """A new answer is shown before its record is made."""
    verdict, answer = debate.verdict, debate.answer
    return None if verdict and answer and verdict.heard < answer.heard else verdict


def _decided(decided: OutcomeDecided) -> str:
    facts = (
        tr("record.decided_by", name=_fitted(decided.by, _NAME_CHARS)) if decided.by else "",
        tr("record.owner", name=_fitted(decided.owner, _NAME_CHARS)) if decided.owner else "",
        tr("record.review_on", day=str(decided.review_on)) if decided.review_on else "",
    )
    choice = tr("record.decided_headline", choice=_fitted(decided.choice, _HEADLINE_CHARS))
    return f"{choice}\n{' · '.join(filter(None, facts))}".strip()


def _fitted(text: str, limit: int) -> str:
    """As one line of Markdown that is within `limit` with its escapes."""
    lines = (escaped(one_line(text, length)) for length in range(limit, 0, -10))
    return next(line for line in lines if len(line) <= limit)


def _advised(debate: Debate, verdict: Verdict | None) -> str:
    outcome = verdict and (verdict.standing or verdict.outcome)
    if debate.answer:
        sentence = _fitted(first_sentence(debate.answer.text), _HEADLINE_CHARS)
        answer = tr("answer.headline", sentence=sentence)
        if isinstance(outcome, Decision) and is_overruled(outcome):
            return f"{answer}\n{tr('answer.reweighed')} {_recommended(DecisionText(outcome))}"
        return answer
    if not isinstance(outcome, Decision):
        return tr("record.summed_up" if debate.summary else "answer.none")
    found = DecisionText(outcome)
    partial = tr("record.partial") if found.decision.missing else ""
    closeness = _fitted(f"{partial} {found.closeness()}", _HEADLINE_CHARS)
    return f"{_recommended(found)}\n{closeness}"


def shows_ranking(verdict: Verdict) -> bool:
    """After `weigh`, and for a decision that an older version made without an answer."""
    outcome = verdict.outcome
    return isinstance(outcome, Decision) and (verdict.weighed or not outcome.follows_answer)


def digest(debate: Debate, verdict: Verdict) -> str:
    """Markdown for a post: the line above the record's file, or the ranking."""
    notes = [escaped(caveat) for caveat in caveats(debate, verdict)]
    if not debate.answer and isinstance(verdict.outcome, Gap):
        return " ".join(notes)
    warnings = [f"⚠️ {note}" for note in notes]
    if isinstance(verdict.outcome, Gap) or not shows_ranking(verdict):
        return " ".join([tr("answer.attached"), *warnings])
    found = DecisionText(verdict.outcome)
    bars = (f"`{bar(it.total)} {it.total:5.2f}` {escaped(it.name)}" for it in found.ranking)
    weights = " · ".join(f"{it.name} {figure(it.weight)}%" for it in found.decision.criteria)
    return paragraphs(
        *warnings,
        _recommended(found),
        "\n".join(bars),
        escaped(f"{found.closeness()} {found.flips()[0]}"),
        tr("record.file_is_old") if verdict.weighed else "",
        tr("record.weights", weights=escaped(weights)),
    )


def terminal_ranking(decision: Decision) -> Ranking:
    found = DecisionText(decision)
    places = [f"#{place}" for place in range(1, len(found.ranking) + 1)]
    return Ranking(
        title=f"🏆 {found.title()}",
        bars=[
            f"{place} {bar(it.total)} {it.total:5.2f}  {it.name}"
            for place, it in zip(places, found.ranking, strict=True)
        ],
        table=found.table(places),
        remark=f"{found.closeness()} {found.flips()[0]}",
    )


def _recommended(found: DecisionText) -> str:
    return f"🏆 **{_fitted(found.title(), _TITLE_CHARS)}**"
