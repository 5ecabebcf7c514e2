"""Turns an exported session back into an event log. Its scores are trusted, but never its sums."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from bcrew.commands.syntax import MAX_REPLY_CHARS
from bcrew.export import json_schema as saved
from bcrew.export.json_export import SCHEMA, VERSION
from bcrew_adapters.files import read_start
from bcrew_agents.parser import parse_agent
from bcrew_agents.registry import MAX_CREW
from bcrew_engine.answer.matrix import normalised, ranking
from bcrew_engine.answer.record import Decision, Gap, Outlook, Sheet
from bcrew_engine.debate import events as e
from bcrew_engine.debate.events import MAX_TOPIC_CHARS
from bcrew_engine.debate.reducer import replay
from bcrew_engine.debate.schemas import ReadingReply
from bcrew_engine.errors import BadInput
from bcrew_engine.text import decode, one_line
from bcrew_engine.types import FACILITATOR, Agent, Citation, Mode, PastDecision, Person

T = TypeVar("T")

MAX_SESSION_MB = 20
_HUMAN = "user"
# It becomes part of a file's name and of a command line.
_USABLE_ID = re.compile(r"(?!last$)[A-Za-z0-9][A-Za-z0-9._-]{0,79}", re.IGNORECASE)


@dataclass(frozen=True)
class Imported:
    id: str
    """Empty if the file's cannot be used."""
    log: list[e.Event]


def read_session(
    path: Path, known: Mapping[str, Agent], rules: e.Rules, modes: Mapping[str, Mode]
) -> Imported:
    """An agent is as the file describes it, else as it is `known`, else only a name.

    The mode is the one of `modes` that has its id, else only a name.
    """
    session = _parse(path)
    speakers = {said.speaker: said.name for said in session.messages}
    crew_ids = [it for it in dict.fromkeys([FACILITATOR, *session.agents]) if it != _HUMAN]
    if len(crew_ids) > MAX_CREW:
        raise BadInput("agents.too_many", limit=MAX_CREW)
    personas = {persona.id: persona for persona in session.personas}
    agents = {
        agent_id: _agent(agent_id, speakers.get(agent_id, ""), personas.get(agent_id), known)
        for agent_id in dict.fromkeys([*crew_ids, *speakers])
        if agent_id != _HUMAN
    }
    opened = e.DebateOpened(
        at=session.created_at,
        topic=session.topic,
        crew=tuple(agents[agent_id] for agent_id in crew_ids),
        rules=rules,
        mode=modes.get(session.mode, Mode(id=session.mode)) if session.mode else Mode(),
        opener=Person(id="", name="User"),
        documents=tuple(it.document() for it in session.documents),
        past=tuple(PastDecision(**it.model_dump()) for it in session.past_decisions),
    )
    at = session.updated_at or session.created_at
    former = tuple(agent for agent in agents.values() if agent.id not in crew_ids)
    transcript = e.TranscriptImported(
        at=at,
        messages=_said(session),
        former=former,
        answer=session.answer,
        answered_after=session.answered_after,
        citations=tuple(
            Citation(source=source.name, url=source.url, **it.model_dump())
            for source in session.sources
            for it in source.citations
        ),
        found=tuple(it.document() for it in session.found),
        notes=tuple(e.NotesWritten(at=at, **it.model_dump()) for it in session.notes),
        ideas=tuple(filter(None, session.ideas)),
    )
    log: list[e.Event] = [opened, *_vote(session.vote, at)]
    log += [*_outcome(session, transcript, path), transcript]
    if session.questions:
        log.append(e.QuestionsAsked(at=at, questions=tuple(session.questions)))
    if verdict := _verdict(session, path):
        changes = {"at": at, "heard": session.decided_after}
        log.append(e.DecisionRecorded.of(verdict).model_copy(update=changes))
    if session.outdated:
        log.append(e.ReplyErased(at=at, message_id="", edited=True))
    log += [e.Shown(at=at)] * len(replay("", log).outbox)
    return Imported(session.id if _USABLE_ID.fullmatch(session.id) else "", log)


def _parse(path: Path) -> saved.Session:
    data = read_start(path, MAX_SESSION_MB * 2**20 + 1)
    if len(data) > MAX_SESSION_MB * 2**20:
        raise BadInput("sessions.too_big", file=path, limit=MAX_SESSION_MB)
    try:
        fields = json.loads(decode(data), strict=False)
    except UnicodeDecodeError:
        raise BadInput("input.not_utf8", file=path) from None
    except json.JSONDecodeError as error:
        raise BadInput(
            "sessions.not_json", file=path, line=error.lineno, detail=error.msg
        ) from None
    except (RecursionError, ValueError):
        fields = None
    if not isinstance(fields, dict) or fields.get("_schema", SCHEMA) != SCHEMA:
        raise BadInput("sessions.not_a_session", file=path)
    if isinstance(version := fields.get("_version"), int | float) and version > VERSION:
        raise BadInput("sessions.newer", file=path)
    try:
        session = saved.Session.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        detail = first["msg"].removeprefix("Value error, ")
        place = one_line(".".join(map(str, first["loc"])), 80)
        raise BadInput("sessions.bad_field", file=path, place=place, detail=detail) from None
    return _within_limits(session)


def _within_limits(session: saved.Session) -> saved.Session:
    if len(session.topic) > MAX_TOPIC_CHARS:
        raise BadInput("input.long_topic", length=len(session.topic), limit=MAX_TOPIC_CHARS)
    for number, said in enumerate(session.messages, 1):
        if len(said.content) > MAX_REPLY_CHARS:
            raise BadInput("sessions.long_message", number=number, limit=MAX_REPLY_CHARS)
    return session


def _agent(
    agent_id: str, name: str, persona: saved.Persona | None, known: Mapping[str, Agent]
) -> Agent:
    if persona:
        return Agent(**persona.model_dump())
    bare = parse_agent(agent_id, f"# {name or agent_id.title()}\n\nArgue as your name suggests.")
    agent = known.get(agent_id, bare)
    return agent.model_copy(update={"name": name or agent.name})


def _said(session: saved.Session) -> tuple[e.PastSpeech | e.HumanReplied, ...]:
    speeches = [said for said in session.messages if said.speaker != _HUMAN]
    # With no kinds to go by, the facilitator's last word is the summary.
    summary = speeches[-1] if speeches and speeches[-1].speaker == FACILITATOR else None
    return tuple(
        _reply(number, said, said.timestamp or session.created_at)
        if said.speaker == _HUMAN
        else e.PastSpeech(
            at=said.timestamp or session.created_at,
            speaker=said.speaker,
            kind=saved.SPEECH_KINDS.get(said.kind) or ("summary" if said is summary else "turn"),
            text=said.content,
            interrupted=said.interrupted,
            on_the_side=said.on_the_side,
        )
        for number, said in enumerate(session.messages, 1)
    )


def _reply(number: int, said: saved.Message, at: datetime) -> e.HumanReplied:
    reading = said.reading and ReadingReply(**said.reading.model_dump())
    return e.HumanReplied(
        at=at,
        message_id=f"imported-{number}",
        author=Person(id=said.name if said.name != "User" else "", name=said.name or "User"),
        text=said.content,
        manner=saved.MANNERS.get(said.kind, "reply"),
        documents=tuple(it.document() for it in said.documents),
        reading=reading.to_reading(said.content) if reading else None,
    )


def _vote(tally: Sequence[saved.Tally], at: datetime) -> list[e.Event]:
    """These events follow the log's first, so the vote's position is 2."""
    ballots = (
        e.VoteCast(at=at, vote=2, voter=Person(id=f"imported-{index}-{n}", name=name), option=index)
        for index, row in enumerate(tally)
        for n, name in enumerate(row.voters)
    )
    options = tuple(row.option for row in tally)
    return [e.VoteOpened(at=at, options=options), *ballots] if tally else []


def _outcome(session: saved.Session, transcript: e.TranscriptImported, file: Path) -> list[e.Event]:
    if not session.outcome:
        return []
    at = session.outcome_at or transcript.at
    decided = e.OutcomeDecided(at=at, announce=False, **session.outcome.model_dump())
    if not session.turned_out:
        return [decided]
    for said in reversed(transcript.messages):
        if isinstance(said, e.HumanReplied) and said.manner == "review":
            # This blank copy gives the outcome the reply's id. The transcript then replaces it.
            return [decided, said.erased()]
    raise BadInput("record.no_review", file=file)


def _verdict(session: saved.Session, file: Path) -> Decision | Gap | None:
    if session.decision:
        return _decision(session.decision, file)
    return Gap.model_validate(_fields(session.no_decision)) if session.no_decision else None


def _fields(given: saved.Record) -> dict[str, Any]:
    """In a file, the outlook's keys are among the outcome's own."""
    has_outlook = given.model_fields_set & Outlook.model_fields.keys()
    return given.model_dump() | {"outlook": given.model_dump() if has_outlook else None}


def _decision(given: saved.Decision, file: Path) -> Decision:
    criteria, options = ([it.name for it in each] for each in (given.criteria, given.options))
    for names in (criteria, options):
        name, count = Counter(map(str.casefold, names)).most_common(1)[0]
        if count > 1:
            raise BadInput("sessions.named_twice", file=file, name=name)
    means = tuple(_pick(it.scores, criteria, file, it.name) for it in given.options)
    fields = _fields(given)
    weights = normalised([criterion.weight for criterion in given.criteria])
    for criterion, weight in zip(fields["criteria"], weights, strict=True):
        criterion["weight"] = weight
    fields["guesses"] = fields["unsourced_figures"]
    decision = Decision.model_validate(
        fields | {"written_for": 0, "sheets": [Sheet(agent="", name="", scores=means)]}
    )
    if sheets := tuple(_sheet(scorer, options, criteria, file) for scorer in given.scorers):
        by_agent = decision.model_copy(update={"sheets": sheets})
        # If they disagree, someone has corrected an option's scores by hand.
        if [it.scores for it in ranking(by_agent)] == [it.scores for it in ranking(decision)]:
            decision = by_agent
    leader = given.written_for if given.written_for in options else ranking(decision)[0].name
    return decision.model_copy(update={"written_for": options.index(leader)})


def _sheet(scorer: saved.Scorer, options: list[str], criteria: list[str], file: Path) -> Sheet:
    rows = _pick(scorer.scores, options, file, scorer.name)
    return Sheet(
        agent=scorer.agent,
        name=scorer.name,
        scores=tuple(_pick(row, criteria, file, scorer.name) for row in rows),
        remarks=tuple(scorer.remarks.get(name, "") for name in options) if scorer.remarks else (),
    )


def _pick(scores: Mapping[str, T], names: Sequence[str], file: Path, whose: str) -> tuple[T, ...]:
    by_name = {name.casefold(): score for name, score in scores.items()}
    if lacking := next((name for name in names if name.casefold() not in by_name), None):
        raise BadInput("sessions.no_score", file=file, whose=whose, name=lacking)
    return tuple(by_name[name.casefold()] for name in names)
