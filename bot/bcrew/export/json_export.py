"""A session as JSON. `json_import` reads it back."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

from pydantic.alias_generators import to_camel

from bcrew.export.decision_text import DecisionText, humans_constraints
from bcrew.presenter import speech_text
from bcrew_engine.answer.matrix import flips
from bcrew_engine.answer.record import Decision, Gap, Sheet
from bcrew_engine.debate.events import HumanReplied, OutcomeDecided
from bcrew_engine.debate.replies import documents_in
from bcrew_engine.debate.state import Answer, Debate, Message, Speech, Verdict
from bcrew_engine.types import Citation, Document, Value

SCHEMA, VERSION = "bcrew-session", 1
_NOTES_FIELDS = {"agent", "name", "text", "gist"}

Json = dict[str, object]


def timestamp(at: datetime) -> str:
    return at.astimezone(UTC).replace(microsecond=0, tzinfo=None).isoformat() + "Z"


def as_json(debate: Debate) -> Json:
    spoke = [said.agent for said in debate.messages if isinstance(said, Speech)]
    agents = {agent.id: agent for agent in (*debate.crew, *spoke)} | {a.id: a for a in debate.crew}
    return {
        "id": debate.id,
        "topic": debate.opened.topic,
        "mode": debate.opened.mode.id,
        "agents": [agent.id for agent in debate.crew],
        "messages": [_message(n, said) for n, said in enumerate(debate.transcript, 1)],
        "createdAt": timestamp(debate.opened.at),
        "updatedAt": timestamp(debate.updated_at),
        "_schema": SCHEMA,
        "_version": VERSION,
        **_humans_part(debate),
        "answer": debate.answer.text if debate.answer else "",
        **_position("answeredAfter", debate.answer, debate),
        **_verdict(debate),
        **_position("decidedAfter", debate.verdict, debate),
        **_non_empty(outdated=debate.record_is_outdated),
        "ideas": [idea.text for idea in debate.ideas],
        "sources": [_source(*it) for it in debate.sources],
        **_non_empty(pastDecisions=[_camel(it.model_dump()) for it in debate.opened.past]),
        "notes": [it.model_dump(include=_NOTES_FIELDS) for it in debate.notes.values()],
        # Not the models that they ran on: an imported file does not choose where prompts go.
        "personas": [it.model_dump(exclude={"provider", "model"}) for it in agents.values()],
        **_non_empty(questions=list(debate.asked or ())),
        **_non_empty(documents=_files(debate.opened.documents), found=_files(_found(debate))),
    }


def _source(document: Document, citations: Sequence[Citation]) -> Json:
    quoted = [it.model_dump(exclude={"source", "url"}, exclude_defaults=True) for it in citations]
    known = document.model_dump(include={"name", "kind", "url"}, exclude_defaults=True)
    return known | _non_empty(citations=quoted)


def _found(debate: Debate) -> list[Document]:
    """What no human gave."""
    given = {*debate.opened.documents, *chain(*map(documents_in, debate.human_replies))}
    return [it for it in debate.documents if it not in given]


def _files(documents: Sequence[Document]) -> list[Json]:
    return [_camel(it.model_dump(mode="json", exclude_defaults=True)) for it in documents]


def outcome_json(decided: OutcomeDecided) -> Json:
    return {
        "choice": decided.choice,
        "by": decided.by,
        "owner": decided.owner or None,
        "reviewOn": decided.review_on and decided.review_on.isoformat(),
    }


def _humans_part(debate: Debate) -> Json:
    decided = debate.outcome and debate.outcome.decided
    tally = debate.vote.tally if debate.vote else []
    return {"outcome": decided and outcome_json(decided)} | _non_empty(
        outcomeAt=decided and timestamp(decided.at),
        turnedOut=debate.review and debate.review.text,
        vote=[{"option": option, "votes": len(names), "voters": names} for option, names in tally],
    )


def decision_json(decision: Decision, debate: Debate) -> Json:
    found = DecisionText(decision)
    names = [criterion.name for criterion in decision.criteria]
    options = [
        decision.options[it.option].model_dump()
        | {"scores": dict(zip(names, it.scores, strict=True)), "total": it.total}
        for it in sorted(found.ranking, key=lambda standing: standing.option)
    ]
    return {
        "missing": [absence.model_dump(exclude_none=True) for absence in decision.missing],
        "question": debate.opened.topic,
        "constraints": _dumped(*humans_constraints(debate)),
        "criteria": [_camel(it.model_dump(exclude_none=True)) for it in decision.criteria],
        "options": options,
        "recommended": found.winner.name,
        "margin": round(found.winner.total - found.ranking[:2][-1].total, 2),
        "flips": [
            {"criterion": flip.criterion.name, "weight": flip.weight, "winner": flip.winner}
            for flip in flips(decision)
        ],
        "scorers": [_sheet(sheet, decision) for sheet in decision.sheets if sheet.agent],
        "dissent": _dumped(*found.dissent(found.winner)),
        "objections": [it.model_dump(exclude_none=True) for it in decision.objections],
        "unsourcedFigures": _dumped(*decision.guesses),
        "writtenFor": decision.options[decision.written_for].name,
        **_non_empty(followsAnswer=decision.follows_answer, departure=decision.departure),
        **_challenge_and_outlook(decision),
    }


def _challenge_and_outlook(outcome: Decision | Gap) -> Json:
    challenge = outcome.challenge and outcome.challenge.model_dump(exclude_defaults=True)
    outlook = outcome.outlook.model_dump() if outcome.outlook else {}
    return _non_empty(challenge=challenge) | _camel(outlook)


def _verdict(debate: Debate) -> Json:
    """The one key `decision` or `noDecision`, if the debate has come to either."""
    outcome = debate.verdict and debate.verdict.outcome
    if isinstance(outcome, Gap):
        gap = outcome.model_dump(exclude_none=True, exclude={"challenge", "outlook"})
        return {"noDecision": gap | _challenge_and_outlook(outcome)}
    return {"decision": decision_json(outcome, debate)} if outcome else {}


def _position(key: str, result: Answer | Verdict | None, debate: Debate) -> Json:
    """How many messages came before `result`, if any came after it."""
    heard = result.heard if result else len(debate.messages)
    before = len(replace(debate, messages=debate.messages[:heard]).transcript)
    return {key: before} if before < len(debate.transcript) else {}


def _sheet(sheet: Sheet, decision: Decision) -> Json:
    criteria = [criterion.name for criterion in decision.criteria]
    options = [option.name for option in decision.options]
    rows = (dict(zip(criteria, scores, strict=True)) for scores in sheet.scores)
    return {
        "agent": sheet.agent,
        "name": sheet.name,
        "scores": dict(zip(options, rows, strict=True)),
        "remarks": dict(zip(options, sheet.remarks, strict=False)),
    }


def _message(number: int, said: Message) -> Json:
    common = {"id": str(number), "timestamp": timestamp(said.at)}
    if isinstance(said, Speech):
        return common | {
            "speaker": said.agent.id,
            "name": said.agent.name,
            "kind": said.kind,
            "content": speech_text(said),
            "interrupted": said.interrupted,
            **_non_empty(onTheSide=said.on_the_side),
        }
    return common | {
        "speaker": "user",
        "name": said.author.name,
        "kind": "reply" if said.manner == "ask" else said.manner,
        "content": said.text,
        **_non_empty(documents=_files(said.documents), reading=_reading(said)),
    }


def _reading(reply: HumanReplied) -> Json | None:
    if not reply.reading:
        return None
    preferences = [reply.text[start:end] for start, end in reply.reading.preferences]
    return {
        "intent": reply.reading.intent,
        "constraints": reply.constraints,
        "preferences": preferences,
    }


def _dumped(*values: Value) -> list[Json]:
    return [value.model_dump() for value in values]


def _camel(fields: Json) -> Json:
    return {to_camel(name): value for name, value in fields.items()}


def _non_empty(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
