"""Generates a new agent from a description, such as "a stingy CFO".

The model supplies only phrases. Each is reduced to one line that cannot start a heading or a code
block, so none can add to the Metadata section. The id is made from the name by code.
"""

import re
from functools import partial
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from bcrew_agents.avatar import find_emoji
from bcrew_agents.names import slug
from bcrew_agents.parser import parse_agent
from bcrew_engine.calls import Caller
from bcrew_engine.errors import BadInput
from bcrew_engine.language import language_of
from bcrew_engine.llm import Profile, Request, user_message
from bcrew_engine.structured import Schema, ask_for_json, bounded
from bcrew_engine.text import clip_tokens, estimate_tokens, one_line, paragraphs, terms
from bcrew_engine.types import Agent, Fault

_MAX_DESCRIPTION_CHARS = 2_000
_MAX_NAME_CHARS = 40
_INSTRUCTIONS = """\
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


def _phrase(value: object, limit: int = 400) -> str:
    """One line, without the characters that would start a Markdown block."""
    return re.sub(r"^[-#>*+=`~<\s]+", "", one_line(value, limit)) if isinstance(value, str) else ""


_Phrase = Annotated[str, BeforeValidator(_phrase)]


class AgentReply(Schema):
    name: _Phrase = ""
    emoji: _Phrase = ""
    role: _Phrase = ""
    personality: _Phrase = ""
    method: Annotated[str, BeforeValidator(lambda value: _phrase(value, 1_500))] = ""
    sample: _Phrase = ""
    speaks_up_when: _Phrase = ""
    also_when: _Phrase = ""
    and_when: _Phrase = ""

    @model_validator(mode="after")
    def _has_role(self) -> Self:
        if not self.role and not self.method:
            raise ValueError("the draft has no role")
        return self


def check_description(description: str) -> None:
    if len(description) > _MAX_DESCRIPTION_CHARS:
        raise BadInput("agents.long_description", limit=_MAX_DESCRIPTION_CHARS)
    if not terms(description):
        raise BadInput("agents.no_description")


async def generate_agent(
    caller: Caller, author: Agent, description: str, language: str | None
) -> Agent | Fault:
    """Calls the model of `author`. With no `language`, it writes in that of the description."""
    check_description(description)
    description = one_line(description, _MAX_DESCRIPTION_CHARS)
    compact = caller.is_compact(author)
    schema = bounded(AgentReply, max_chars=300) if compact else AgentReply
    reply = await caller.parse(author, partial(_request, description, language), schema)
    return reply if isinstance(reply, Fault) else agent_from(description, reply)


def _request(description: str, language: str | None, profile: Profile) -> Request:
    language = language_of(description, language) or "the description's language"
    tail = f"\n\n{ask_for_json(AgentReply)}\n\nWrite in {language}."
    room = profile.context_tokens - estimate_tokens(_INSTRUCTIONS + tail) - 2
    head = clip_tokens(f"The character's description: {description}", room)
    return Request(_INSTRUCTIONS, user_message(head, tail), max_output_tokens=1_000)


def agent_from(description: str, reply: AgentReply) -> Agent:
    description = one_line(description, _MAX_DESCRIPTION_CHARS)
    name = _name(reply.name) or _name(description) or "Guest"
    sample = reply.sample.strip('"“”')
    interests = dict.fromkeys(filter(None, (reply.speaks_up_when, reply.also_when, reply.and_when)))
    parts = {
        "name": name,
        "role": reply.role or _phrase(description),
        "personality": reply.personality,
        "description": description,
        "method": paragraphs(reply.method, sample and f'You sound like this: "{sample}"'),
        "interests": "\n".join(f"- {it}" for it in interests or [_phrase(description)]),
    }
    # The first parse picks a colour, and an emoji if needed. The final file states both.
    first = parse_agent(slug(name), _FILE.format(emoji=find_emoji(reply.emoji), color="", **parts))
    return parse_agent(first.id, _FILE.format(emoji=first.emoji, color=first.color, **parts))


def _name(text: str) -> str:
    """The first clause of `text`, without markup, mentions or path separators."""
    clause = re.split(r"[,;:(，、]|\s[-–—]\s|\.\s+(?=\w+\s\w+\s\w)", text)[0]
    words = re.sub(r"[][#*_`~<>@|\\/\"{}]|\.{2,}", " ", clause).split()
    if len(words) > 1 and words[0].lower() in ("a", "an", "the"):
        del words[0]
    while len(words) > 1 and len(" ".join(words)) > _MAX_NAME_CHARS:
        words.pop()
    name = " ".join(words)[:_MAX_NAME_CHARS].strip(" .!?")
    return name[:1].upper() + name[1:] if slug(name) else ""
