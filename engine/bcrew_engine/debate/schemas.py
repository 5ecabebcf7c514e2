"""The structured replies of a debate's calls, and how each becomes something that is stored.

Tests outside the project script a model by these keys: a bid's `score`, `point` and `move`, and a
reading's `intent` and `addressee`. Every quotation is checked against its source here.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, get_args

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
    create_model,
    model_validator,
)

from bcrew_engine.debate import events as e
from bcrew_engine.debate.ledger import Findings
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.structured import Line, Lowercase, Schema
from bcrew_engine.text import find_quote, one_line
from bcrew_engine.types import Agent, Bid, Move

NOBODY = "none"
_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)\s*(?:/\s*(\d{1,9})|%)?"
_BARE_SCORE = re.compile(rf"[\s*`]*{_NUMBER}[\s*`.]*")
_LABELLED_SCORE = re.compile(rf"\bscore\W*?[:=][\s*\"]*{_NUMBER}(?!\d|\s*(?:-|or|to)\s*\d)", re.I)
_LABELLED_FIELD = re.compile(r"^[^\w\n]*(point|move)\W*?:[\s*]*(.+)", re.IGNORECASE | re.MULTILINE)


def _score(given: object) -> int:
    """Also as a string or a fraction, such as "7/10". What is ambiguous is refused."""
    match = _BARE_SCORE.fullmatch(str(given))
    if not match:
        raise ValueError("it is not a number")
    number, scale = float(match[1]), int(match[2] or 100)
    # 0.8 could be a share or a very low score.
    if not scale or not 0 <= number <= scale or (scale == 100 and 0 < number < 1):
        raise ValueError("it is not from 0 to 100")
    return round(number * 100 / scale)


def _or_else(default: object) -> WrapValidator:
    """For a field that is not worth losing the whole reply over."""

    def validate(given: object, handler: Any) -> object:
        try:
            return handler(given)
        except ValidationError:
            return default

    return WrapValidator(validate)


def _one_of(*choices: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "enum": list(choices)})


_Score = Annotated[int, Field(ge=0, le=100), BeforeValidator(_score)]
_Move = Annotated[Move, Lowercase, _or_else("build")]
_Point = Annotated[Line, _or_else("")]


class _BidReply(Schema):
    @model_validator(mode="before")
    @classmethod
    def _from_labels(cls, given: Any) -> Any:
        """A server that ignores schemas may answer `85`, or `Score: 85` and other such lines."""
        if not isinstance(given, str):
            return given
        fields = {key.lower(): value for key, value in _LABELLED_FIELD.findall(given)}
        scores = {f"{number}/{scale or 100}" for number, scale in _LABELLED_SCORE.findall(given)}
        return fields | {"score": scores.pop() if len(scores) == 1 else given}

    def to_bid(self, agent: Agent, debate: Debate) -> Bid:
        bid = Bid(agent=agent.id, **self.model_dump())
        own = (it.number for it in debate.ledger.open_objections if it.agent == agent.id)
        return bid.model_copy(
            update={
                "point": one_line(bid.point, 200),
                "move": bid.move if bid.move != "conclude" or agent.facilitates else "build",
                "withdraws": bid.withdraws if bid.withdraws in own else 0,
            }
        )


class AgentBid(_BidReply):
    # The point comes first, so that the score is a verdict on it.
    point: _Point = ""
    move: Annotated[_Move, _one_of(*(it for it in get_args(Move) if it != "conclude"))] = "build"
    score: _Score
    withdraws: Annotated[int, _or_else(0)] = 0


class FacilitatorBid(_BidReply):
    point: _Point = ""
    move: _Move = "build"
    score: _Score


class CompactBid(_BidReply):
    # Allowed a single digit, a small model answers 0 or scores out of ten, and the debate ends.
    score: Annotated[_Score, WithJsonSchema({"type": "integer", "minimum": 10, "maximum": 99})]


def bid_schema(agent: Agent, *, compact: bool) -> type[_BidReply]:
    return CompactBid if compact else FacilitatorBid if agent.facilitates else AgentBid


class ReadingReply(Schema):
    intent: Annotated[e.Intent, Lowercase]
    addressee: str = NOBODY
    constraints: list[str] = Field(default=[])
    preferences: list[str] = Field(default=[])
    choice: str = ""

    def to_reading(self, text: str, offset: int = 0) -> e.Reading:
        """`text` is what was read, and begins at `offset` in the message."""
        if self.intent in e.NOT_FOR_THE_CREW:
            span = find_quote(self.choice, text) if self.intent == "decision" else None
            choice = span and (span[0] + offset, span[1] + offset)
            return e.Reading(intent=self.intent, choice=choice)
        # To lose a constraint is worse than to quote too much.
        whole = (0, len(text))
        constraints = {find_quote(it, text) or whole for it in self.constraints if it.strip()}
        constraints = {whole} if whole in constraints else constraints
        preferences = {
            span
            for span in filter(None, (find_quote(it, text) for it in self.preferences))
            if not any(start <= span[0] < span[1] <= end for start, end in constraints - {whole})
            and not any(span[0] <= start < end <= span[1] for start, end in constraints)
        }

        def placed(spans: set[e.Span]) -> tuple[e.Span, ...]:
            return tuple((start + offset, end + offset) for start, end in sorted(spans))

        return e.Reading(
            intent=self.intent, constraints=placed(constraints), preferences=placed(preferences)
        )


class CallReading(Schema):
    """Of a message to the bot outside any debate."""

    intent: Annotated[e.Intent, Lowercase, _one_of("input", "recall", "chatter")]
    addressee: Annotated[str, _one_of(NOBODY)] = NOBODY


class AfterwardsReading(CallReading):
    """Of a message in the thread of a debate that has stopped."""

    intent: Annotated[e.Intent, Lowercase, _one_of("input", "question", "chatter")]


class _Numbered(Schema):
    number: int


class SharedReading(Schema):
    """Of several messages: a reading of each, and one of them all together."""

    messages: Sequence[Any] = ()
    """`shared_reading_schema` gives them their type. One that does not fit it is None."""
    intent: Annotated[e.Intent, Lowercase, _or_else("input")] = "input"
    addressee: str = NOBODY

    def for_each(self, texts: Sequence[str]) -> list[ReadingReply | None]:
        """By message. None for one that the model did not read."""
        given = {it.number: it for it in self.messages if it}
        each = [given.get(number) for number in range(1, len(texts) + 1)]
        # A list that misses half of the messages may have the wrong numbers on the rest.
        if each.count(None) * 2 < len(texts):
            return each
        whole = ReadingReply(intent=self.intent, addressee=self.addressee, constraints=[texts[-1]])
        return [whole if self.intent == "chatter" else None] * (len(texts) - 1) + [whole]


@lru_cache(maxsize=64)
def reading_schema(agent_ids: tuple[str, ...]) -> type[ReadingReply]:
    return create_model("ReadingReply", __base__=ReadingReply, addressee=_addressee(agent_ids))


@lru_cache(maxsize=64)
def shared_reading_schema(agent_ids: tuple[str, ...]) -> type[SharedReading]:
    entry: Any = create_model("NumberedReading", __base__=(reading_schema(agent_ids), _Numbered))
    messages = Annotated[list[Annotated[entry, _or_else(None)]], _or_else([])]
    return create_model(
        "SharedReading",
        __base__=SharedReading,
        messages=(messages, []),
        addressee=_addressee(agent_ids),
    )


def _addressee(agent_ids: tuple[str, ...]) -> tuple[Any, str]:
    return Annotated[str, Lowercase, _one_of(NOBODY, *agent_ids)], NOBODY


class _SpeechNotes(Schema):
    number: int
    favours: Line = ""
    discusses: list[Line] = Field(default=[])
    objection: str = ""
    objection_to: Line = ""
    question_to_humans: str = ""
    guesses: list[str] = Field(default=[])
    discovery: str = ""
    only_repeats: bool = False

    def to_findings(self, speech: Speech) -> Findings:
        def said(quote: str) -> str:
            span = find_quote(quote, speech.text)
            return one_line(speech.text[slice(*span)], 400) if span else ""

        def name(text: str) -> str:
            return "" if text.lower() == NOBODY else one_line(text, 100)

        return Findings(
            number=self.number,
            agent=speech.agent.id,
            name=speech.agent.name,
            favours=name(self.favours),
            discusses=tuple(filter(None, map(name, self.discusses)))[:4],
            objection=said(self.objection),
            target=name(self.objection_to),
            question=said(self.question_to_humans),
            guesses=tuple(dict.fromkeys(filter(None, map(said, self.guesses))))[:3],
            discovery=said(self.discovery),
            repeats=self.only_repeats,
        )


class _SpeechIdeas(_SpeechNotes):
    ideas: list[Line] = Field(default=[])

    def to_findings(self, speech: Speech) -> Findings:
        ideas = tuple(filter(None, self.ideas))
        return super().to_findings(speech).model_copy(update={"ideas": ideas})


class LedgerReply(Schema):
    speeches: Sequence[_SpeechNotes]
    withdrawn_objections: list[int] = Field(default=[])
    answered_questions: list[int] = Field(default=[])
    corrected_guesses: list[str] = Field(default=[])

    def to_event(self, debate: Debate, numbers: range) -> e.LedgerUpdated:
        """`numbers` are those of the messages that the model was asked about."""
        notes = {it.number: it for it in self.speeches}
        messages = {number: debate.messages[number - 1] for number in numbers}
        speeches = {
            number: it
            for number, it in messages.items()
            if isinstance(it, Speech) and it.kind != "summary"
        }

        def has_spoken_again(number: int) -> bool:
            """Only an objection's author can withdraw it."""
            raised = debate.messages[number - 1] if 0 < number < numbers.stop else None
            later = (it.agent.id for at, it in speeches.items() if at > number)
            return isinstance(raised, Speech) and raised.agent.id in later

        last_reply = max((number for number in debate.replies if number in numbers), default=0)
        return e.LedgerUpdated(
            through=numbers[-1],
            speeches=tuple(notes[at].to_findings(it) for at, it in speeches.items() if at in notes),
            withdrawn_objections=tuple(filter(has_spoken_again, self.withdrawn_objections)),
            answered_questions=tuple(it for it in self.answered_questions if it < last_reply),
            corrected_guesses=tuple(
                guess.text
                for guess in debate.ledger.guesses
                if guess.number < last_reply
                and any(find_quote(it, guess.text) for it in self.corrected_guesses)
            ),
        )


class _IdeasLedgerReply(LedgerReply):
    speeches: Sequence[_SpeechIdeas]


def ledger_schema(debate: Debate) -> type[LedgerReply]:
    return _IdeasLedgerReply if debate.opened.mode.collects_ideas else LedgerReply


class RecapReply(Schema):
    recap: Annotated[str, Field(min_length=1)]
