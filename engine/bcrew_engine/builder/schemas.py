"""The JSON that each role replies with.

Reading is lenient: a value of the wrong type counts as empty, and a single item counts as a list
of one. A role that is still using its tools leaves its answer blank, in whatever way it likes, so
the answer is checked only when the role has finished (see `assignments`). Nothing is cut.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator
from pydantic.json_schema import SkipJsonSchema

from bcrew_engine.builder.contracts import SubtaskKind
from bcrew_engine.structured import Schema, bounded
from bcrew_engine.text import printable

T = TypeVar("T")

_READ_TOOLS = {
    "list": "the files under path",
    "read": "path, from line",
    "search": "for text, literally, under path",
}
_WRITE_TOOLS = _READ_TOOLS | {
    "write": "text as the whole of path",
    "replace": "old, which occurs once in path, by text",
    "delete": "path",
}
_IMPLEMENTER_TOOLS = _WRITE_TOOLS | {"test": "runs the test command on your code so far"}
_NOT_FOR_SMALL_MODELS = ("kind", "only_tests", "packages", "blocked")


def _as_text(value: object) -> str:
    # JSON can carry half of a surrogate pair, which cannot be written to a file.
    return value.encode(errors="ignore").decode() if isinstance(value, str) else ""


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _as_line_number(value: object) -> int:
    try:
        return max(1, int(float(str(value))))
    except (ValueError, OverflowError):
        return 1


def _folded(text: str) -> str:
    return " ".join(printable(text).split())


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


def _one_of(choices: Iterable[str]) -> Any:
    """Shows the model the choices, but accepts any text so that our own check can explain."""
    return Field(default="", json_schema_extra={"enum": list(choices)})


Verbatim = Annotated[str, BeforeValidator(_as_text)]
LineNumber = Annotated[int, BeforeValidator(_as_line_number)]
Flag = Annotated[bool, BeforeValidator(lambda value: value is True)]
Sentence = Annotated[Verbatim, AfterValidator(_folded)]
Word = Annotated[Sentence, AfterValidator(str.lower)]
Paragraph = Annotated[Verbatim, AfterValidator(lambda text: printable(text).strip())]
Items = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
Sentences = Annotated[Items[Sentence], AfterValidator(_distinct)]


class NestedSchema(Schema):
    """An object inside a reply. A bare string is taken as the value of the `shorthand` key."""

    shorthand: ClassVar[str] = ""

    @model_validator(mode="wrap")
    @classmethod
    def _from_anything(cls, given: Any, validate: Any) -> Any:
        return validate(given if isinstance(given, dict) else {cls.shorthand: given})


class Action(NestedSchema):
    tool: Sentence = _one_of(_WRITE_TOOLS)
    path: Verbatim = ""
    line: LineNumber = 1
    old: Verbatim = ""
    text: Verbatim = ""


class ReadAction(Action):
    tool: Sentence = _one_of(_READ_TOOLS)
    old: SkipJsonSchema[Verbatim] = ""


class ImplementerAction(Action):
    tool: Sentence = _one_of(_IMPLEMENTER_TOOLS)


class ToolReply(Schema):
    """Base of the replies of a role that may read and write files."""

    tools: ClassVar[Mapping[str, str]] = _WRITE_TOOLS
    """How the prompt describes each tool, by name."""
    actions: Items[Action] = ()
    done: Flag = False


class ReadOnlyReply(ToolReply):
    tools = _READ_TOOLS
    actions: Items[ReadAction] = ()


class KeyFileEntry(NestedSchema):
    path: Sentence = ""
    purpose: Sentence = ""


class ExplorationReply(ReadOnlyReply):
    summary: Paragraph = ""
    conventions: Sentences = ()
    key_files: Items[KeyFileEntry] = ()


class SubtaskEntry(NestedSchema):
    shorthand = "title"
    title: Sentence = ""
    done_when: Sentence = ""
    kind: Word = _one_of(get_args(SubtaskKind))
    only_tests: Flag = False


class TaskEntry(NestedSchema):
    title: Sentence = ""
    subtasks: Items[SubtaskEntry] = ()


class PlanReply(Schema):
    title: Sentence = ""
    assumptions: Sentences = ()
    tasks: Items[TaskEntry] = ()


class RepositoryPlanReply(PlanReply, ReadOnlyReply):
    paths: Sentences = ()
    packages: Sentences = ()
    blocked: Sentence = ""


class InvariantEntry(NestedSchema):
    shorthand = "rule"
    rule: Sentence = ""
    command: Verbatim = ""


class DesignReply(ReadOnlyReply):
    approach: Paragraph = ""
    decisions: Sentences = ()
    interfaces: Annotated[Items[Paragraph], AfterValidator(_distinct)] = ()
    files: Sentences = ()
    invariants: Items[InvariantEntry] = ()
    blocked: Sentence = ""


class NewTestEntry(NestedSchema):
    test: Sentence = ""
    checks: Sentence = ""


class ChangedTestEntry(NestedSchema):
    test: Sentence = ""
    reason: Sentence = ""


class WriterReply(ToolReply):
    summary: Sentence = ""
    blocked: Sentence = ""
    blocked_by: Word = _one_of(["nothing", "tests", "design", "plan"])


class QaReply(WriterReply):
    tests: Items[NewTestEntry] = ()
    amendments: Items[ChangedTestEntry] = ()


class ImplementationReply(WriterReply):
    tools = _IMPLEMENTER_TOOLS
    actions: Items[ImplementerAction] = ()


class ReviewEntry(NestedSchema):
    evidence: Sentence = ""
    holds: Annotated[object, Field(json_schema_extra={"type": "boolean"})] = None
    """Anything but true or false is sent back, rather than guessed at."""


def review_reply(keys: Iterable[str]) -> type[ReadOnlyReply]:
    """A reply with one `ReviewEntry` under each key."""
    fields: dict[str, Any] = {key: (ReviewEntry, ReviewEntry()) for key in keys}
    return create_model("ReviewReply", __base__=ReadOnlyReply, **fields)


class LessonsReply(Schema):
    decisions: Sentences = ()
    pitfalls: Sentences = ()


def for_small_model(schema: type[Schema]) -> type[Schema]:
    """Adds limits, without which a tiny model under a grammar may never finish its reply."""
    if issubclass(schema, WriterReply):
        return schema  # A limit would cut the files that they write.
    if issubclass(schema, PlanReply):
        # Nested lists multiply. And a tiny model fills in `kind` at random, which fails the plan.
        return bounded(schema, without=_NOT_FOR_SMALL_MODELS, max_items=4, max_chars=120)
    return bounded(schema, without=("blocked",), max_items=6, max_chars=300)
