"""The decision in short: for a thread, which has no tables, and for a terminal."""

from bcrew.export.decision_text import DecisionText, bar, figure, why_none
from bcrew.i18n import tr
from bcrew.presenter import escape_markdown as escaped
from bcrew_adapters.terminal.screen import Report
from bcrew_engine.answer.record import Decision, Gap
from bcrew_engine.debate.state import Verdict
from bcrew_engine.text import one_line

_HEADLINE_CHARS = 280
_LINE_CHARS = 200


def headline(verdict: Verdict) -> str:
    """Markdown for the thread's first post."""
    outcome = verdict.standing or verdict.outcome
    if isinstance(outcome, Gap):
        return tr("record.summed_up")
    found = DecisionText(outcome)
    partial = tr("record.partial") if found.decision.missing else ""
    closeness = escaped(one_line(f"{partial} {found.closeness()}", _HEADLINE_CHARS))
    return f"{_recommended(found)}\n{closeness}"


def digest(verdict: Verdict) -> str:
    """Markdown for a post. What is clipped here is whole in the file that goes with it."""
    if isinstance(verdict.outcome, Gap):
        return escaped(why_none(verdict.outcome, earlier_stands=bool(verdict.standing)))
    found = DecisionText(verdict.outcome)
    bars = (f"`{bar(it.total)} {it.total:5.2f}` {escaped(it.name)}" for it in found.ranking)
    weights = " · ".join(f"{it.name} {figure(it.weight)}%" for it in found.decision.criteria)
    parts = [
        *(f"⚠️ {escaped(caveat)}" for caveat in found.caveats()),
        _recommended(found),
        "\n".join(bars),
        escaped(f"{found.closeness()} {found.flips()[0]}"),
        *([tr("record.file_is_old")] if verdict.weighed else _highlights(found)),
        tr("record.weights", weights=escaped(weights)),
    ]
    return "\n\n".join(filter(None, parts))


def report(decision: Decision, *, brief: bool) -> Report:
    found = DecisionText(decision)
    places = [f"#{place}" for place in range(1, len(found.ranking) + 1)]
    steps = [f"{n}. {step}" for n, step in enumerate(found.outlook.next_steps, 1)]
    sections = {
        tr("record.reasons"): [f"• {reason}" for reason in found.reasons()],
        tr("record.dissent"): [f"• {line}" for line in found.disagreements()],
        tr("record.risks"): [f"• {risk}" for risk in found.risks()],
        tr("record.assumptions"): [f"• {it}" for it in found.outlook.assumptions],
        tr("record.next_steps"): steps,
    }
    return Report(
        caveats=found.caveats(),
        title=f"🏆 {found.title()}",
        bars=[
            f"{place} {bar(it.total)} {it.total:5.2f}  {it.name}"
            for place, it in zip(places, found.ranking, strict=True)
        ],
        table=found.table(places),
        remark=f"{found.closeness()} {found.flips()[0]}",
        sections={} if brief else {heading: lines for heading, lines in sections.items() if lines},
    )


def _recommended(found: DecisionText) -> str:
    return f"🏆 **{escaped(found.title())}**"


def _highlights(found: DecisionText) -> list[str]:
    return [
        _bullets("reasons", found.reasons()[:2]),
        _bullets("dissent", found.disagreements(brief=True)),
        _bullets("first_risk", found.risks()[:1]),
        _bullets("first_step", list(found.outlook.next_steps[:1])),
    ]


def _bullets(heading: str, lines: list[str]) -> str:
    bullets = (f"- {escaped(one_line(line, _LINE_CHARS))}" for line in lines)
    return "\n".join([f"**{tr(f'record.{heading}')}**", *bullets]) if lines else ""
