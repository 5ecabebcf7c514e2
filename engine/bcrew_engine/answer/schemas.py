"""The structured replies that lead to the answer and its record, and how each is stored.

Schemas use only what every provider enforces: fixed keys, enums, strings and arrays. Counts and
sums are put right here. A reply can still be refused, such as one that names no option at all.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BeforeValidator, Field, WithJsonSchema, create_model, model_validator

from bcrew_engine.answer import record
from bcrew_engine.answer.matrix import normalised
from bcrew_engine.answer.record import TOP_SCORE, Frame, Level
from bcrew_engine.debate.events import NotesWritten, QuestionsAsked
from bcrew_engine.structured import Line, Lowercase, Schema
from bcrew_engine.text import clip_tokens, one_line, printable, terms
from bcrew_engine.types import Agent

MAX_OPTIONS, MAX_CRITERIA = 5, 6
_MAX_POINTS, _MAX_ENTRIES = 4, 6

_Lines = Annotated[list[Line], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)]


class NotesReply(Schema):
    notes: str
    gist: Line = ""

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not self.notes.strip() and not self._ideas():
            raise ValueError("the notes are empty")
        return self

    def to_event(self, author: Agent, *, replies: int) -> NotesWritten:
        text, ideas = printable(self.notes).strip(), self._ideas()
        gist = self.gist or one_line(clip_tokens(text or ideas[0], 60), 400)
        return NotesWritten(
            agent=author.id, name=author.name, text=text, gist=gist, ideas=ideas, replies=replies
        )

    def _ideas(self) -> tuple[str, ...]:
        return ()


class _IdeasFirst(Schema):
    ideas: list[str] = Field(default=[])


class IdeaNotesReply(NotesReply, _IdeasFirst):
    def _ideas(self) -> tuple[str, ...]:
        return _distinct((one_line(it, 1_000) for it in self.ideas), 100)


def notes_schema(*, ideas: bool) -> type[NotesReply]:
    return IdeaNotesReply if ideas else NotesReply


class QuestionsReply(Schema):
    questions: _Lines

    def to_event(self) -> QuestionsAsked:
        return QuestionsAsked(questions=_distinct(self.questions, 3))


class _Named(Schema):
    name: Line = ""


N = TypeVar("N", bound=_Named)


class _TwoOrMore(Schema, Generic[N]):
    """Not every provider enforces `minItems`, but all enforce keys."""

    first: N
    second: N
    others: list[N] = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        padded: list[object] = [*given, {}, {}]
        return {"first": padded[0], "second": padded[1], "others": given[2:]}

    def by_name(self) -> list[list[N]]:
        """Entries with one name are one thing, and those with none are unused places."""
        found: dict[str, list[N]] = {}
        for entry in (self.first, self.second, *self.others):
            # C, C++ and C# are three options.
            key = " ".join(terms(entry.name.replace("+", "plus").replace("#", "sharp")))
            found.setdefault(key, []).append(entry)
        return [same for key, same in found.items() if key]


class _Option(_Named):
    pros: _Lines = Field(default=[])
    cons: _Lines = Field(default=[])
    objections: list[int] = Field(default=[])


class _Criterion(_Named):
    best: Line = ""
    weight: Annotated[
        float | None,
        Field(lt=1e12),
        BeforeValidator(lambda it: it.removesuffix("%") if isinstance(it, str) else it),
        WithJsonSchema({"type": "integer"}),
    ] = None


class FrameReply(Schema):
    no_choice: Line = ""
    options: _TwoOrMore[_Option]
    criteria: _TwoOrMore[_Criterion]

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        options, criteria = self.options.by_name(), self.criteria.by_name()
        if len(options) < 2 and (options or self.no_choice):
            return self
        if not options or not criteria:
            raise ValueError(f"the reply names no {'criteria' if options else 'options'}")
        if any(same[0].weight is None for same in criteria):
            raise ValueError("a criterion has no weight")
        return self

    def to_frame(self) -> Frame | record.Gap:
        options = {one_line(same[0].name, 100): same for same in self.options.by_name()}
        options = dict(list(options.items())[:MAX_OPTIONS])
        if len(options) < 2:
            return record.Gap(cause="no_choice", detail=self.no_choice)
        criteria = [same[0] for same in self.criteria.by_name()[:MAX_CRITERIA]]
        weights = normalised([it.weight or 0 for it in criteria], steps=1)
        return Frame(
            options=tuple(
                record.Option(
                    name=name,
                    pros=_distinct((it for one in same for it in one.pros), _MAX_POINTS),
                    cons=_distinct((it for one in same for it in one.cons), _MAX_POINTS),
                )
                for name, same in options.items()
            ),
            criteria=tuple(
                record.Criterion(name=one_line(it.name, 50), weight=weight, best=it.best)
                for it, weight in zip(criteria, weights, strict=True)
            ),
            objections={
                name: tuple(number for one in same for number in one.objections)
                for name, same in options.items()
            },
        )


def option_key(place: int) -> str:
    return f"option_{place + 1}"


def criterion_key(index: int) -> str:
    return f"criterion_{index + 1}"


# A sheet with a hole in it is refused whole: a missing score is not a zero.
_Score = Annotated[
    float,
    Field(ge=0, le=TOP_SCORE),
    BeforeValidator(lambda it: str(it).removesuffix(f"/{TOP_SCORE}")),
    WithJsonSchema({"type": "integer", "enum": list(range(TOP_SCORE + 1))}),
]


class ScoresReply(Schema):
    def to_sheet(self, agent: Agent, order: Sequence[int]) -> record.Sheet:
        """`order` is the options as this agent saw them. The reply's keys count places in it."""
        by_key = self.model_dump()
        rows = [by_key[option_key(order.index(option))] for option in range(len(order))]
        remarks = tuple(row.pop("remark", "") for row in rows)
        scores = tuple(tuple(row.values()) for row in rows)
        return record.Sheet(agent=agent.id, name=agent.name, scores=scores, remarks=remarks)


@lru_cache(maxsize=64)
def scores_schema(options: int, criteria: int, *, remarks: bool) -> type[ScoresReply]:
    fields: dict[str, Any] = {"remark": (Line, "")} if remarks else {}
    fields |= {criterion_key(index): _Score for index in range(criteria)}
    row = create_model("Scores", __base__=Schema, **fields)
    rows: dict[str, Any] = {option_key(place): row for place in range(options)}
    return create_model("ScoresReply", __base__=ScoresReply, **rows)


class _Risk(Schema):
    risk: Line
    probability: Annotated[Level, Lowercase]
    impact: Annotated[Level, Lowercase]
    mitigation: Line = ""


class _Deferral(Schema):
    what: Line
    why: Line = ""


class OutlookReply(Schema):
    reasons: _Lines = Field(default=[])
    risks: list[_Risk] = Field(default=[])
    assumptions: _Lines = Field(default=[])
    deferred: list[_Deferral] = Field(default=[])
    next_steps: _Lines = Field(default=[])

    @model_validator(mode="after")
    def _has_a_field(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("the reply has none of the fields that were asked for")
        return self

    def to_outlook(self) -> record.Outlook:
        risks = (record.Risk(**it.model_dump()) for it in self.risks if it.risk)
        deferred = (record.Deferral(**it.model_dump()) for it in self.deferred if it.what)
        return record.Outlook(
            reasons=_distinct(self.reasons, _MAX_ENTRIES),
            risks=tuple(risks)[:_MAX_ENTRIES],
            assumptions=_distinct(self.assumptions, _MAX_ENTRIES),
            deferred=tuple(deferred)[:_MAX_ENTRIES],
            next_steps=_distinct(self.next_steps, _MAX_ENTRIES),
        )


class DepartureReply(OutlookReply):
    departure: str = ""


class ChallengeReply(Schema):
    faults: list[str] = Field(default=[])
    failure: str
    test: str = ""

    @model_validator(mode="after")
    def _names_a_failure(self) -> Self:
        if not self.failure.strip():
            raise ValueError("the reply names no failure")
        return self

    def to_challenge(self, agent: Agent) -> record.Challenge:
        failure, test = one_line(self.failure, 600), one_line(self.test, 600)
        faults = _distinct((one_line(it, 600) for it in self.faults), _MAX_ENTRIES)
        return record.Challenge(name=agent.name, failure=failure, test=test, faults=faults)


def _distinct(lines: Iterable[str], most: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, lines)))[:most]


class LookUpsReply(Schema):
    look_ups: list[str]

    @property
    def queries(self) -> list[str]:
        return [one_line(it, 200) for it in self.look_ups[:5]]


class BallotReply(Schema):
    best_ideas: list[Line]
