"""Rewrites a persona in JSON as an agent's Markdown file: a character card, or one like it.

Version 1 of a card is a flat object. Versions 2 and 3 name their `spec`, and have it under `data`.
"""

import json
import re

from bcrew_agents.names import MAX_NAME_CHARS
from bcrew_agents.parser import MAX_FILE_KB, text_of
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line, paragraphs, printable

# In lower case and without underscores. Those that begin "char" or "world" predate version 1.
_SECTIONS = {
    "Role": ("role", "goal", "description", "charpersona"),
    "Personality": ("personality", "persona"),
    "System Prompt": ("systemprompt", "prompt", "instructions", "posthistoryinstructions"),
    "Background": ("backstory", "scenario", "worldscenario"),
    "How you sound": ("mesexample", "exampledialogue"),
}
_PERSONA_KEYS = {"firstmes"}.union(*_SECTIONS.values()) - {"description", "role", "goal"}
"""A name and a description alone could be anything, such as a `package.json`."""

_JSON_START = re.compile(r'(?:\[\s*)?\{\s*"')
_CHARACTER = re.compile(r"\{\{char\}\}|<(?:bot|char)>", re.IGNORECASE)
_USER = re.compile(r"\{\{user\}\}|<user>", re.IGNORECASE)
_NOT_FOR_MODELS = re.compile(
    r"\{\{(?:original|(?://|comment:|hidden_key:)[^{}]*)\}\}|<start>", re.IGNORECASE
)
# These would begin a section, such as Metadata with a model, or hide the sections that follow.
_BLOCK_MARK = re.compile(r"^([-*+>\d.) \t]*)(#|```|~~~|=+[ \t]*$)", re.MULTILINE)


def card_as_markdown(data: bytes, file: str, *, is_json: bool) -> str:
    """Empty for a file that is not JSON. `is_json` says that its name promises JSON."""
    if data.startswith(b"\x89PNG"):
        raise BadInput("agents.png_card", file=file)
    text = text_of(data, file)
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        if is_json or _JSON_START.match(text):
            raise BadInput("agents.bad_json", file=file, detail=one_line(str(error), 100)) from None
        return ""
    if isinstance(value, str) and not is_json:
        return ""  # Prose between quotation marks.
    fields = _fields(value)
    name = one_line(fields.get("name") or fields.get("charname", ""), MAX_NAME_CHARS)
    called = one_line(fields.get("nickname", ""), MAX_NAME_CHARS) or name
    sections = [
        f"## {heading}\n{body}"
        for heading, keys in _SECTIONS.items()
        if (body := paragraphs(*(_prose(fields.get(key, ""), called) for key in keys)))
    ]
    if not name or not sections:
        raise BadInput("agents.not_a_card", file=file)
    markdown = paragraphs(f"# {name}", *sections) + "\n"
    if len(markdown.encode()) > MAX_FILE_KB * 1024:
        raise BadInput("agents.too_big", file=file, limit=MAX_FILE_KB)
    return markdown


def _fields(value: object) -> dict[str, str]:
    """Its texts by key. Empty unless it is a persona."""
    if not isinstance(value, dict):
        return {}
    has_spec = str(value.get("spec")).startswith("chara_card")
    card = value["data"] if isinstance(value.get("data"), dict) and has_spec else value
    fields = {key.lower().replace("_", ""): it for key, it in card.items() if isinstance(it, str)}
    return fields if has_spec or _PERSONA_KEYS & fields.keys() else {}


def _prose(text: str, name: str) -> str:
    text = _USER.sub("the user", _NOT_FOR_MODELS.sub("", printable(text)))
    return _BLOCK_MARK.sub(r"\1\\\2", _CHARACTER.sub(lambda _: name, text).strip())
