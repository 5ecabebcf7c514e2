"""A form is a question whose answer is a JSON object, and the code that reads that answer.

Schemas use only what every provider enforces: fixed keys, enums, strings and arrays. Whatever else
must hold, such as a count or a sum, is brought about by `read`, so any answer that fits is usable.
Some servers ignore schemas, so the prompt shows the shape too and nothing is taken on trust.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Generic, TypeVar

from bcrew_engine.errors import InvalidReply
from bcrew_engine.prompt import Prompt
from bcrew_engine.text import answer_in, one_line

T = TypeVar("T")
Schema = dict[str, Any]
Fields = Mapping[str, object]

STRING: Schema = {"type": "string"}


class Form(ABC, Generic[T]):
    routine: ClassVar[bool] = False
    """The cheap model, which bids, will do."""

    @abstractmethod
    def prompt(self, context_tokens: int) -> Prompt: ...

    @abstractmethod
    def read(self, fields: Fields) -> T:
        """May raise `InvalidReply`."""


def object_of(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def array_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def one_of(choices: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(choices)}


def two_or_more(item: Schema) -> Schema:
    """Not every provider enforces `minItems`. `items` reads this like an array."""
    return object_of(first=item, second=item, others=array_of(item))


def asking_for(schema: Schema) -> str:
    """The shape in words, for a server that takes no schema."""
    return f"Reply with one JSON object and nothing else, shaped like this:\n{_shape(schema)}"


def json_fields(reply: str) -> Fields:
    """The object in a reply, with or without a code fence, reasoning or chatter around it."""
    reply = answer_in(reply)
    try:
        found, _ = json.JSONDecoder(strict=False).raw_decode(reply, reply.index("{"))
    except (ValueError, RecursionError):
        raise InvalidReply("the reply holds no JSON object") from None
    return fields_of(found)


def fields_of(value: object) -> Fields:
    return {str(key).lower(): it for key, it in value.items()} if isinstance(value, dict) else {}


def items(value: object) -> list[object]:
    """An array, what `two_or_more` asks for, or a lone item."""
    if fields := fields_of(value):
        if "first" not in fields:
            return [value]
        return [fields["first"], fields.get("second"), *items(fields.get("others"))]
    return value if isinstance(value, list) else [value] if value else []


def line(value: object, limit: int = 400) -> str:
    return one_line(value, limit) if isinstance(value, str) else ""


def lines(value: object, most: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(line, items(value)))))[:most]


def number(value: object) -> float | None:
    """A finite number, also if it came as a string or with a percent sign."""
    try:
        found = float(str(value).strip().removesuffix("%"))
    except ValueError:
        return None
    return found if abs(found) < 1e12 else None


def _shape(schema: Schema) -> str:
    if "properties" in schema:
        fields = (f'"{name}": {_shape(it)}' for name, it in schema["properties"].items())
        return "{" + ", ".join(fields) + "}"
    if "items" in schema:
        return f"[{_shape(schema['items'])}]"
    if schema["type"] == "string":
        return '"' + "|".join(schema.get("enum", ["..."])) + '"'
    return "false" if schema["type"] == "boolean" else "0"
