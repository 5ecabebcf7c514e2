"""Turns the answer of a debate into a request that can be planned or built."""

from collections.abc import Iterable

from bcrew_engine.answer.matrix import is_overruled, ranking
from bcrew_engine.answer.record import Decision, Outlook
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.errors import BadInput
from bcrew_engine.text import paragraphs


def request_from(debate: Debate) -> str:
    """The decision and the constraints come first, because a prompt may cut off the end."""
    summary, answer, verdict = debate.summary, debate.answer, debate.verdict
    constraints = bullets(
        (it for said in debate.human_replies if said.manner != "review" for it in said.constraints),
        "The humans' constraints:",
    )
    # A human may have cut in after the answer. Then the stored record is an earlier answer's.
    outcome = verdict.outcome if verdict and answer and verdict.heard >= answer.heard else None
    decision = outcome if isinstance(outcome, Decision) else None
    if debate.outcome:
        choice = debate.outcome.decided.choice
        return paragraphs(
            f"Carry out this decision, which the humans made: {choice}",
            f"The question: {debate.opened.topic}",
            constraints,
            _background(debate, choice, decision),
        )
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


def went_on(debate: Debate, start: int, end: int | None = None) -> bool:
    """Whether anything in those messages could change an answer that was written before them."""
    return any(
        said.kind != "summary" and not said.on_the_side
        if isinstance(said, Speech)
        else said.is_news and said.manner != "review"
        for said in debate.messages[start:end]
    )


def bullets(texts: Iterable[str], heading: str = "") -> str:
    lines = [f"- {text}" for text in texts]
    return "\n".join([heading, *lines]).strip() if lines else ""


def _background(debate: Debate, choice: str, decision: Decision | None) -> str:
    """The humans may have chosen against the crew, and only a model can tell from the words."""
    advice = debate.answer or debate.summary
    if not advice or not advice.text:
        return ""
    if decision and decision.options[decision.written_for].name.casefold() == choice.casefold():
        outlook = _outlook(decision.outlook) if decision.outlook else ""
        return paragraphs(f"The crew's answer, which chose the same:\n{advice.text}", outlook)
    return (
        "What the crew advised, as background only. Where it differs from the humans' decision, "
        f"the decision stands, and nothing is to be planned from the advice:\n{advice.text}"
    )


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
