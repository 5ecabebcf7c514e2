"""Decisions for tests, with the figures of `forms`."""

from bcrew_engine.answer.record import Criterion, Decision, Option, Sheet
from bcrew_engine.debate import events as e
from standins.debates import debate_of, speech
from standins.replies import SCORES, WEIGHTS


def decision_of(weights=WEIGHTS, *sheets, **fields):
    """Each sheet is a dict of an option's name to its scores."""
    sheets = sheets or (SCORES,)
    return Decision(
        criteria=[Criterion(name=name, weight=weight) for name, weight in weights.items()],
        options=[Option(name=name) for name in sheets[0]],
        sheets=[
            Sheet(agent=f"agent{n}", name=f"Agent {n}", scores=list(scores.values()))
            for n, scores in enumerate(sheets, 1)
        ],
        **fields,
    )


def decided(outcome, *steps, **options):
    summary = speech("facilitator", "Try it.", kind="summary")
    return debate_of("pm", *steps, summary, e.DecisionRecorded.of(outcome), **options)
