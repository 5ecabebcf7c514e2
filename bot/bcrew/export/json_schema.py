"""The shape of a session file. Keys may be in any letter case, and other keys are ignored."""

from datetime import UTC, date, datetime
from operator import itemgetter
from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from bcrew_engine.answer import record
from bcrew_engine.debate.events import Intent, Manner, SpeechKind
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Cause, Document, SourceKind

SPEECH_KINDS: dict[str, SpeechKind] = {it: it for it in get_args(SpeechKind) if it != "answer"}
MANNERS: dict[str, Manner] = {it: it for it in get_args(Manner) if it != "ask"}
_MOST_OF_EACH = 20
"""Options, criteria, scorers and past decisions."""
_MOST_VOTERS = 1_000


def _in_utc(at: datetime) -> datetime:
    """A time with no zone is taken as UTC, so that a file means the same on every machine."""
    try:
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the date is out of range") from None


def _not_blank(text: str) -> str:
    if not text:
        raise ValueError("it is empty")
    return text


def _clean(value: Any) -> Any:
    return printable(value.replace("\r\n", "\n")) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_clean)]
Line = Annotated[Text, AfterValidator(lambda text: one_line(text, 1_000))]
Name = Annotated[Text, AfterValidator(lambda text: one_line(text, 120))]
Url = Annotated[Text, AfterValidator(lambda text: one_line(text, 4_000))]
Words = Annotated[Text, AfterValidator(str.strip), AfterValidator(_not_blank)]
Label = Annotated[Name, AfterValidator(_not_blank)]
Id = Annotated[Label, AfterValidator(str.lower)]
Level = Annotated[record.Level, BeforeValidator(lambda it: str(it).strip().lower())]
Time = Annotated[datetime, AfterValidator(_in_utc)]
Score = Annotated[float, Field(ge=0, le=record.TOP_SCORE)]


class _Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = {_bare(name): to_camel(name) for name in cls.model_fields}
        return {keys.get(_bare(key), key): it for key, it in given.items() if it is not None}


def _bare(key: str) -> str:
    return key.strip().replace("_", "").lower()


class Section(_Part):
    start: Annotated[int, Field(ge=0)]
    label: Label


class File(_Part):
    name: Label
    text: Text
    kind: SourceKind = "file"
    url: Url = ""
    sections: list[Section] = []
    first_line: Annotated[int, Field(ge=0, le=10**9)] = 0

    def document(self) -> Document:
        sections = sorted((it.model_dump() for it in self.sections), key=itemgetter("start"))
        return Document.model_validate(self.model_dump() | {"sections": sections})


class Citation(_Part):
    quote: Line
    place: Name = ""
    line: Annotated[int, Field(ge=0, le=10**9)] = 0


class Source(_Part):
    name: Label
    url: Url = ""
    citations: list[Citation] = []


class Reading(_Part):
    intent: Intent = "input"
    constraints: list[Text] = []
    preferences: list[Text] = []


class Message(_Part):
    speaker: Id
    content: Text
    timestamp: Time | None = None
    name: Name = ""
    kind: Name = ""
    interrupted: bool = False
    on_the_side: bool = False
    reading: Reading | None = None
    documents: list[File] = []


class Persona(_Part):
    id: Id
    name: Label
    emoji: Annotated[Name, Field(max_length=20)]
    color: Annotated[str, Field(pattern=r"^#[0-9A-Fa-f]{6}$")]
    text: Text
    role: Text
    interests: Text


class Criterion(_Part):
    name: Label
    weight: Annotated[float, Field(ge=0, le=1e9)]
    best: Line = ""
    first_weight: Annotated[float, Field(ge=0, le=100)] | None = None


class Option(_Part):
    name: Label
    scores: dict[Label, Score]
    pros: tuple[Line, ...] = ()
    cons: tuple[Line, ...] = ()


class Scorer(_Part):
    agent: Id
    name: Label
    scores: dict[Label, dict[Label, Score]]
    remarks: dict[Label, Line] = {}


class Fault(_Part):
    cause: Cause
    model: Name
    detail: Line = ""
    key_setting: Name = ""
    waited_s: float = 0


class Absence(_Part):
    name: Label
    fault: Fault | None = None


class Quote(_Part):
    name: Label
    text: Line


class Objection(Quote):
    against: list[Label] | None = None


class Risk(_Part):
    risk: Line
    probability: Level
    impact: Level
    mitigation: Line = ""


class Deferral(_Part):
    what: Line
    why: Line = ""


class Challenge(_Part):
    name: Label
    failure: Line
    test: Line = ""
    faults: list[Line] = []


class Record(_Part):
    """What a record has with or without a matrix."""

    objections: list[Objection] = []
    challenge: Challenge | None = None
    reasons: list[Line] = []
    risks: list[Risk] = []
    assumptions: list[Line] = []
    deferred: list[Deferral] = []
    next_steps: list[Line] = []


class Decision(Record):
    criteria: Annotated[list[Criterion], Field(min_length=1, max_length=_MOST_OF_EACH)]
    options: Annotated[list[Option], Field(min_length=1, max_length=_MOST_OF_EACH)]
    scorers: Annotated[list[Scorer], Field(max_length=_MOST_OF_EACH)] = []
    missing: list[Absence] = []
    unsourced_figures: list[Quote] = []
    written_for: Name = ""
    follows_answer: bool = False
    departure: Line = ""


class Gap(Record):
    cause: record.GapCause
    guesses: list[Quote] = []
    detail: Line = ""
    fault: Fault | None = None


class Notes(_Part):
    agent: Id
    name: Label
    text: Text = ""
    gist: Text = ""


class Outcome(_Part):
    choice: Words
    by: Name = ""
    owner: Name = ""
    review_on: date | None = None


class Tally(_Part):
    option: Words
    voters: Annotated[list[Name], Field(max_length=_MOST_VOTERS)] = []
    votes: int | None = None

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.votes not in (None, len(self.voters)):
            raise ValueError("`votes` must be the number of names in `voters`")
        return self


class PastDecision(_Part):
    id: Name = ""
    topic: Words
    day: Name = ""
    result: Text
    decided: bool = False
    turned_out: Text = ""
    link: Line = ""


class Session(_Part):
    id: Name = ""
    topic: Words
    agents: list[Id]
    messages: list[Message]
    created_at: Time
    updated_at: Time | None = None
    mode: Id | None = None
    outcome: Outcome | None = None
    outcome_at: Time | None = None
    turned_out: Text = ""
    vote: Annotated[list[Tally], Field(max_length=_MOST_OF_EACH)] = []
    past_decisions: Annotated[list[PastDecision], Field(max_length=_MOST_OF_EACH)] = []
    answer: Text = ""
    answered_after: Annotated[int, Field(ge=0)] | None = None
    ideas: list[Line] = []
    notes: list[Notes] = []
    questions: list[Line] = []
    decision: Decision | None = None
    no_decision: Gap | None = None
    decided_after: Annotated[int, Field(ge=0)] | None = None
    outdated: bool = False
    personas: list[Persona] = []
    sources: list[Source] = []
    found: list[File] = []
    documents: list[File] = []
