"""What a debate has come to, in words for a prompt: the answer, the scores and the humans' say."""

from bcrew_engine.answer.matrix import ranking
from bcrew_engine.answer.record import Decision
from bcrew_engine.debate.context_window import levelled, tagged
from bcrew_engine.debate.state import Debate


def results(debate: Debate, tokens: int, *, compact: bool) -> str:
    """Empty if there are none yet. Small models copy tags, so they get none."""
    parts = [
        f"The crew's answer:\n{debate.answer.text}" if debate.answer else "",
        _scores(debate.decision) if debate.decision else "",
        _vote(debate),
        _outcome(debate),
        "A human has edited a message since that answer." if debate.record_is_outdated else "",
    ]
    text = "\n".join(levelled(list(filter(None, parts)), tokens - 8))
    return tagged("results", text) if text and not compact else text


def _scores(decision: Decision) -> str:
    names = [it.name for it in decision.criteria]
    weights = ", ".join(f"{it.name} {it.weight:g}%" for it in decision.criteria)
    lines = [f"The crew's blind scores, out of 10. The weights: {weights}."]
    for it in ranking(decision):
        scores = (f"{name} {score:g}" for name, score in zip(names, it.scores, strict=True))
        lines.append(f"- {it.name}: {it.total:g} in all ({', '.join(scores)})")
    return "\n".join([*lines, decision.departure]).strip()


def _vote(debate: Debate) -> str:
    if not debate.vote:
        return ""
    tally = "; ".join(f"{option}: {len(voters)}" for option, voters in debate.vote.tally)
    return f"The humans' votes so far: {tally}"


def _outcome(debate: Debate) -> str:
    if not debate.outcome:
        return ""
    decided = debate.outcome.decided
    lines = [
        f"The humans have decided, as {decided.by} recorded: {decided.choice}",
        decided.owner and f"Its owner: {decided.owner}",
        f"To be reviewed on {decided.review_on}" if decided.review_on else "",
        f"How it turned out: {debate.review.text}" if debate.review else "",
    ]
    return "\n".join(filter(None, lines))
