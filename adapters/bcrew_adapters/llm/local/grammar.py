"""Any form, from its own prompt, under a grammar so tight that a small model has to finish."""

import re

from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.prompts import Prompt
from bcrew_adapters.llm.local.sentences import INVENTIVE
from bcrew_engine import prompt as hosted
from bcrew_engine.forms import Fields, Schema, fields_of, json_fields
from bcrew_engine.text import paragraphs

_MOST_ITEMS = 6
_LEAST_CHARS, _MOST_CHARS = 40, 300
_CHARS_PER_TOKEN = 3
_LARGEST_NUMBER = 9_999


async def fill(call: Call, prompt: hosted.Prompt, context_tokens: int) -> Fields:
    # The server's window holds three prompts, and so one with an answer of twice its size.
    most_tokens = context_tokens * 2
    schema = prompt.schema or {"type": "object"}
    share = min(prompt.max_output_tokens, most_tokens) * _CHARS_PER_TOKEN // max(1, _texts(schema))
    chars = max(_LEAST_CHARS, min(share, _MOST_CHARS))
    text = await call.render(Prompt(paragraphs(prompt.shared, prompt.tail), "", prompt.system))
    bound = bounded(schema, chars)
    reply = await call.complete(text, json_schema=bound, n_predict=most_tokens, **INVENTIVE)
    return fields_of(_tidied(json_fields(reply.text), chars))


def bounded(schema: Schema, chars: int) -> Schema:
    if "enum" in schema or "pattern" in schema:
        return schema
    if "properties" in schema:
        parts = {name: bounded(part, chars) for name, part in schema["properties"].items()}
        return schema | {"properties": parts}
    if "items" in schema:
        return {"maxItems": _MOST_ITEMS} | schema | {"items": bounded(schema["items"], chars)}
    limits: dict[str, Schema] = {
        "string": {"maxLength": chars},
        "integer": {"minimum": -_LARGEST_NUMBER, "maximum": _LARGEST_NUMBER},
    }
    return limits.get(schema["type"], {}) | schema


def _texts(schema: Schema) -> int:
    """How many free texts an answer can hold."""
    if "properties" in schema:
        return sum(map(_texts, schema["properties"].values()))
    if "items" in schema:
        return _MOST_ITEMS * _texts(schema["items"])
    return schema["type"] == "string" and "enum" not in schema


def _tidied(value: object, chars: int) -> object:
    """A text that the grammar cut short goes back to its last whole sentence, or else word."""
    match value:
        case dict():
            return {key: _tidied(it, chars) for key, it in value.items()}
        case list():
            return [_tidied(it, chars) for it in value]
        case str() if len(value) == chars:
            whole = re.match(r".*[.!?](?=\s|$)", value, re.DOTALL)
            return whole[0] if whole else f"{value.rsplit(maxsplit=1)[0]}…" if value.strip() else ""
    return value
