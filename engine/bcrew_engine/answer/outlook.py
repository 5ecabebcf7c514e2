"""What is written once the scores are in: what follows from the winner, and the case against it."""

from dataclasses import dataclass
from typing import get_args

from bcrew_engine import forms as f
from bcrew_engine.answer.matrix import ranking
from bcrew_engine.answer.record import Challenge, Decision, Deferral, Level, Option, Outlook, Risk
from bcrew_engine.answer.scoring import described
from bcrew_engine.debate.scene import form_prompt
from bcrew_engine.errors import InvalidReply
from bcrew_engine.model import Cue
from bcrew_engine.prompt import Prompt
from bcrew_engine.text import clip_tokens, paragraphs

_MOST = 6
_LEVELS: dict[str, Level] = {level: level for level in get_args(Level)}

_OUTLOOK_RULES = """\
You chair a debate that has ended, and the crew has scored its options. Write what a team needs in \
order to act on the winner. Keep to what was argued, one short sentence an entry, with no scores \
and no figures of your own. Leave a list empty rather than pad it.
reasons: up to three arguments that carried it.
risks: up to four ways in which it could go wrong, the worst first, each with a concrete mitigation.
assumptions: what was taken as true that no human confirmed, worded so that it can be checked.
deferred: what was raised and put off or ruled out, and why.
next_steps: two to five actions in order, each beginning with a verb. The first can start tomorrow.\
"""
_LEVEL, _TEXTS = f.one_of(_LEVELS), f.array_of(f.STRING)
_OUTLOOK = f.object_of(
    reasons=_TEXTS,
    risks=f.array_of(
        f.object_of(risk=f.STRING, probability=_LEVEL, impact=_LEVEL, mitigation=f.STRING)
    ),
    assumptions=_TEXTS,
    deferred=f.array_of(f.object_of(what=f.STRING, why=f.STRING)),
    next_steps=_TEXTS,
)

_CHALLENGE_RULES = """\
The debate is over and one option leads. Whatever you think of it, it is your duty to argue \
against it for the record.
failure: the likeliest way in which it fails, specific to this case, in at most two sentences.
test: the cheapest check that would show beforehand whether you are right, in one sentence.\
"""
_CHALLENGE = f.object_of(failure=f.STRING, test=f.STRING)


@dataclass(frozen=True)
class _AfterScores:
    cue: Cue
    decision: Decision

    @property
    def winner(self) -> Option:
        return self.decision.options[self.decision.written_for]

    def _result(self, context_tokens: int) -> str:
        others = "; ".join(standing.name for standing in ranking(self.decision)[1:])
        return paragraphs(
            clip_tokens(f"The leading option: {described(self.winner)}", context_tokens // 8),
            clip_tokens(f"Behind it, in order: {others}", context_tokens // 16),
        )


class Foreseeing(_AfterScores, f.Form[Outlook]):
    def prompt(self, context_tokens: int) -> Prompt:
        task = paragraphs(self._result(context_tokens), "Write what follows from it.")
        return form_prompt(self.cue, _OUTLOOK_RULES, task, _OUTLOOK, context_tokens, 2_500)

    def read(self, fields: f.Fields) -> Outlook:
        if not fields.keys() & _OUTLOOK["properties"].keys():
            raise InvalidReply("the reply has none of the fields that were asked for")
        risks = map(_risk, map(f.fields_of, f.items(fields.get("risks"))))
        deferred = (
            Deferral(what=f.line(entry.get("what")), why=f.line(entry.get("why")))
            for entry in map(f.fields_of, f.items(fields.get("deferred")))
        )
        return Outlook(
            reasons=f.lines(fields.get("reasons"), _MOST),
            risks=tuple(filter(None, risks))[:_MOST],
            assumptions=f.lines(fields.get("assumptions"), _MOST),
            deferred=tuple(deferral for deferral in deferred if deferral.what)[:_MOST],
            next_steps=f.lines(fields.get("next_steps"), _MOST),
        )


class Challenging(_AfterScores, f.Form[Challenge]):
    def prompt(self, context_tokens: int) -> Prompt:
        agent = self.cue.agent
        persona = f"You are {agent.name}. {clip_tokens(agent.role, context_tokens // 20)}"
        task = paragraphs(self._result(context_tokens), "Say how it fails.")
        rules = paragraphs(persona, _CHALLENGE_RULES)
        return form_prompt(self.cue, rules, task, _CHALLENGE, context_tokens, 600)

    def read(self, fields: f.Fields) -> Challenge:
        failure, test = (f.line(fields.get(key), 600) for key in ("failure", "test"))
        if not failure:
            raise InvalidReply("the reply names no failure")
        return Challenge(name=self.cue.agent.name, failure=failure, test=test)


def _risk(entry: f.Fields) -> Risk | None:
    risk = f.line(entry.get("risk"))
    if not risk:
        return None
    odds, impact = (_LEVELS.get(f.line(entry.get(it)).lower()) for it in ("probability", "impact"))
    if not odds or not impact:
        raise InvalidReply("a risk's probability or impact is not low, medium or high")
    mitigation = f.line(entry.get("mitigation"))
    return Risk(risk=risk, probability=odds, impact=impact, mitigation=mitigation)
