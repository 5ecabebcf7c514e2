"""Structured replies: asking a model for JSON, and reading it into a pydantic model.

Some servers enforce a schema, some ignore it and some refuse it. So the prompt shows the shape too,
and every reply is validated here.
"""

import json
from functools import lru_cache, partial
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from bcrew_engine.errors import InvalidReply
from bcrew_engine.text import answer_in, one_line, sentences

M = TypeVar("M", bound=BaseModel)
JsonSchema = dict[str, Any]

_COMPACT_CHARS = 200

Line = Annotated[str, AfterValidator(partial(one_line, limit=400))]
"""A name or a sentence, with no line break or control character."""
Lowercase = BeforeValidator(lambda it: it.strip().lower() if isinstance(it, str) else it)


class Schema(BaseModel):
    """Base of the replies that we ask for. Keys may be in any case, and null counts as missing.

    A model is asked for every field. A default is what we assume if it leaves one out.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {str(key).lower(): value for key, value in given.items() if value is not None}


def parse_reply(reply: str, schema: type[M]) -> M:
    """Read the JSON object in `reply`, ignoring any code fence, reasoning or talk around it.

    A reply without one is handed to `schema` as a string. Raises `InvalidReply`.
    """
    found: object = answer_in(reply)
    try:
        found, _ = json.JSONDecoder(strict=False).raw_decode(str(found), str(found).index("{"))
    except (ValueError, RecursionError):
        problem = "the reply holds no JSON object"
    else:
        problem = ""
    try:
        return schema.model_validate(found)
    except ValidationError as error:
        raise InvalidReply(problem or _first_problem(error)) from None


@lru_cache(maxsize=256)
def json_schema(schema: type[BaseModel]) -> JsonSchema:
    """In the form that the most servers accept: no references, and every property required."""
    root = schema.model_json_schema()

    def plain(node: JsonSchema) -> JsonSchema:
        if "$ref" in node:
            return plain(root["$defs"][node["$ref"].rpartition("/")[2]])
        node = {key: it for key, it in node.items() if key not in _FOR_PEOPLE}
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if "items" in node:
            node["items"] = plain(node["items"])
        if "properties" in node:
            node["properties"] = {name: plain(it) for name, it in node["properties"].items()}
            node |= {"required": list(node["properties"]), "additionalProperties": False}
        return node

    return plain(root)


_FOR_PEOPLE = ("$defs", "title", "description", "default")


@lru_cache(maxsize=64)
def bounded(
    schema: type[M],
    *,
    without: tuple[str, ...] = (),
    max_items: int = 1,
    max_chars: int = _COMPACT_CHARS,
) -> type[M]:
    """`schema` as a small model is asked for it: short strings, short lists and fewer fields.

    Under a grammar, a tiny model may otherwise never stop. The fields `without` must have defaults.
    """

    def limited(node: JsonSchema) -> JsonSchema:
        if "properties" in node:
            fields = {key: it for key, it in node["properties"].items() if key not in without}
            return node | {"properties": {key: limited(it) for key, it in fields.items()}}
        if "items" in node:
            return node | {"items": limited(node["items"]), "maxItems": max_items}
        is_text = node.get("type") == "string" and "enum" not in node
        return node | {"maxLength": max_chars} if is_text else node

    sent = limited(json_schema(schema))
    members = {
        "model_json_schema": classmethod(lambda cls: sent),
        "_mend": model_validator(mode="before")(staticmethod(_without_cut_words)),
    }
    return type(schema.__name__, (schema,), members)


def _without_cut_words(given: Any) -> Any:
    """A grammar ends a string at its limit, even inside a word. Go back to a sentence or a word."""
    if isinstance(given, dict):
        return {key: _without_cut_words(it) for key, it in given.items()}
    if isinstance(given, list):
        return [_without_cut_words(it) for it in given]
    if not isinstance(given, str) or len(given) != _COMPACT_CHARS:
        return given
    return " ".join(sentences(given)[:-1]) or f"{given.rsplit(' ', 1)[0]}…"


def ask_for_json(schema: type[BaseModel]) -> str:
    """The sentence with which a prompt shows the shape of its reply."""
    example = json.dumps(_example(json_schema(schema)), ensure_ascii=False)
    return f"Reply with one JSON object and nothing else, shaped like this:\n{example}"


def _example(node: JsonSchema) -> object:
    match node.get("type"):
        case "object":
            return {name: _example(it) for name, it in node["properties"].items()}
        case "array":
            return [_example(node["items"])]
        case "string":
            return "|".join(node.get("enum", ["..."]))
        case "boolean":
            return False
    return 0


def _first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    place, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    return f"{place}: {problem}" if place else problem
