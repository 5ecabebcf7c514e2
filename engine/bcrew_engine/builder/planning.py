"""Turns the answer of a debate into a request that can be planned or built."""

from collections.abc import Iterable

from bcrew_engine.answer.matrix import is_overruled, ranking
from bcrew_engine.answer.record import Decision, Outlook
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.text import paragraphs


def request_from(debate: Debate) -> str:
    """The decision and the constraints come first, because a prompt may cut off the end."""
    summary, answer, verdict = debate.summary, debate.answer, debate.verdict
    constraints = bullets(
        (it for reply in debate.human_replies for it in reply.constraints),
        "The humans' constraints:",
    )
    # A human may have cut in after the answer. Then the stored record is an earlier answer's.
    outcome = verdict.outcome if verdict and answer and verdict.heard >= answer.heard else None
    decision = outcome if isinstance(outcome, Decision) else None
    if answer and not (decision and is_overruled(decision)):
        chosen = decision and decision.options[decision.written_for].name
        return paragraphs(
            f"Carry out this decision: {chosen}" if chosen else "",
            f"The question: {debate.opened.topic}",
            constraints,
            f"The answer, which is to be carried out:\n{answer.text}",
            _outlook(outcome.outlook) if outcome and outcome.outlook else "",
        )
    if not debate.decision and (not summary or summary.by_code or not summary.text):
        raise BadInput("plan.undecided", id=debate.id)
    choice, outlook = _choice(debate.decision) if debate.decision else ("", "")
    return paragraphs(
        choice,
        f"The question: {debate.opened.topic}",
        constraints,
        outlook,
        f"The debate's summary:\n{summary.text}" if summary else "",
    )


def bullets(texts: Iterable[str], heading: str = "") -> str:
    lines = [f"- {text}" for text in texts]
    return "\n".join([heading, *lines]).strip() if lines else ""


def _choice(decision: Decision) -> tuple[str, str]:
    winner = ranking(decision)[0]
    chosen = f"Carry out this decision: {winner.name}"
    # New weights may have put first an option that the outlook is not about.
    outlook = decision.outlook if decision.written_for == winner.option else None
    if not outlook:
        return chosen, paragraphs(
            bullets(decision.options[winner.option].pros, "For it:"),
            "Where the summary favours another option, the decision stands.",
        )
    return chosen, _outlook(outlook)


def _outlook(outlook: Outlook) -> str:
    return paragraphs(
        bullets(outlook.next_steps, "Next steps:"),
        bullets(outlook.assumptions, "It assumes:"),
        bullets((it.what for it in outlook.deferred), "Left for later:"),
        bullets((f"{it.risk} ({it.mitigation})" for it in outlook.risks), "Risks:"),
    )
