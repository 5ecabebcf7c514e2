"""A new agent from a description, such as "a stingy CFO".

The model supplies only phrases. Each becomes one line that cannot open a heading or a code block,
so none can reach the Metadata section, and the id is made here from the name.
"""

import re
from dataclasses import dataclass

from bcrew_agents.looks import find_emoji
from bcrew_agents.names import slug
from bcrew_agents.parsing import parse_agent
from bcrew_engine.errors import BadInput, InvalidReply
from bcrew_engine.forms import STRING, Fields, Form, asking_for, line, object_of
from bcrew_engine.language import language_of
from bcrew_engine.prompt import Prompt
from bcrew_engine.text import clip_tokens, estimate_tokens, one_line, paragraphs, terms
from bcrew_engine.types import Agent

MAX_DESCRIPTION_CHARS = 2_000
_LONGEST_NAME = 40
_INTERESTS = ("speaks_up_when", "also_when", "and_when")
_SCHEMA = object_of(
    **dict.fromkeys(("name", "emoji", "role", "personality", "method", "sample"), STRING),
    **dict.fromkeys(_INTERESTS, STRING),
)
_RULES = """\
You create a character for a group that debates ideas on any subject. Make it opinionated and \
specific, true to the description, and unlike a helpful assistant.
name: its job or type, in one to three words.
emoji: one emoji.
role: one sentence on what it fights for.
personality: its temper and way of talking, in two short sentences.
method: at most five sentences addressed to it: how it tests an idea, what it pushes back on, and \
what changes its mind.
sample: a remark it might make.
speaks_up_when, also_when, and_when: three different moments in a debate that make it speak.\
"""
_FILE = """\
# {name}

## Metadata
emoji: {emoji}
color: {color}

## Role
{role}

## Personality
{personality}

## System Prompt
You were brought in as: {description}

{method}

## Interest Criteria
{interests}
"""


@dataclass(frozen=True)
class Drafting(Form[Agent]):
    """Raises `BadInput` for a description that is empty or too long."""

    description: str
    language: str | None = None
    """None means the description's."""

    def __post_init__(self) -> None:
        if len(self.description) > MAX_DESCRIPTION_CHARS:
            raise BadInput("agents.long_description", limit=MAX_DESCRIPTION_CHARS)
        if not terms(self.description):
            raise BadInput("agents.no_description")

    def prompt(self, context_tokens: int) -> Prompt:
        language = language_of(self.description, self.language) or "the description's language"
        tail = paragraphs(asking_for(_SCHEMA), f"Write in {language}.")
        room = context_tokens - estimate_tokens(_RULES + tail) - 2
        shared = clip_tokens(f"The character's description: {self._brief}", room)
        return Prompt(_RULES, shared, tail, max_output_tokens=1_000, schema=_SCHEMA)

    def read(self, fields: Fields) -> Agent:
        role, method = _phrase(fields.get("role")), _phrase(fields.get("method"), 1_500)
        if not role and not method:
            raise InvalidReply("the draft has no role")
        name = _name(_phrase(fields.get("name"))) or _name(self._brief) or "Guest"
        sample = _phrase(fields.get("sample")).strip('"“”')
        interests = dict.fromkeys(filter(None, (_phrase(fields.get(it)) for it in _INTERESTS)))
        parts = {
            "name": name,
            "role": role or _phrase(self._brief),
            "personality": _phrase(fields.get("personality")),
            "description": self._brief,
            "method": paragraphs(method, sample and f'You sound like this: "{sample}"'),
            "interests": "\n".join(f"- {it}" for it in interests or [_phrase(self._brief)]),
        }
        # Read twice, so that the file spells out the looks that would be picked for it.
        emoji = find_emoji(line(fields.get("emoji"), 40))
        bare = parse_agent(slug(name), _FILE.format(emoji=emoji, color="", **parts))
        return parse_agent(bare.id, _FILE.format(emoji=bare.emoji, color=bare.color, **parts))

    @property
    def _brief(self) -> str:
        return one_line(self.description, MAX_DESCRIPTION_CHARS)


def _phrase(value: object, limit: int = 400) -> str:
    return re.sub(r"^[-#>*+=`~<\s]+", "", line(value, limit))


def _name(text: str) -> str:
    """Its first clause, with no character that is markup, a mention or part of a path."""
    clause = re.split(r"[,;:(，、]|\s[-–—]\s|\.\s+(?=\w+\s\w+\s\w)", text)[0]
    words = re.sub(r"[][#*_`~<>@|\\/\"{}]|\.{2,}", " ", clause).split()
    if len(words) > 1 and words[0].lower() in ("a", "an", "the"):
        del words[0]
    while len(words) > 1 and len(" ".join(words)) > _LONGEST_NAME:
        words.pop()
    name = " ".join(words)[:_LONGEST_NAME].strip(" .!?")
    return name[:1].upper() + name[1:] if slug(name) else ""
