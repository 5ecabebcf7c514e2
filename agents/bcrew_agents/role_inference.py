"""Infers a role and interests for a file that lacks those sections. An agent's bids need both.

Loading a file calls no model, so these are patterns for the layouts that other tools use.
"""

import re
from collections.abc import Mapping

from bcrew_agents.avatar import without_emoji
from bcrew_agents.markdown import SETTING, MarkdownOutline
from bcrew_engine.text import one_line, sentences

_EXAMPLES = re.compile(r"\bExamples?(?: include)?:|<example", re.IGNORECASE)
# Claude Code's descriptions mostly say when to call the agent, not what it is.
_USE_WHEN = re.compile(r"(?:proactively |must be )?(?:used?|invoke|call|triggers?)\b", re.I)
_USE_WHEN_PREFIX = re.compile(
    r"^(?:proactively )?(?:use|invoke|call) (?:this \w+ |proactively )*", re.I
)
_INTRODUCTION = re.compile(r"^(?:You are|You're|Act as|あなたは|당신은|你是).+(?:\n\w.+)*", re.M)
_WHEN_HEADING = r"when to (?:use|invoke|call)\b.*"
_EXPERTISE_HEADING = (
    r"(?:\w+ ){0,3}(?:expertise|focus(?: areas)?|responsibilities|capabilities|competencies"
    r"|specialties|specializations?|mission|purpose|role)|.{0,6}(?:役割|역할|职责|角色)"
)
_BULLET = re.compile(r"^(?:[-*+]|\d+\.)[ \t]+(.+)", re.MULTILINE)
_SUBHEADING = re.compile(r"^#+[ \t]+(?:\d+\. )?(.+)", re.MULTILINE)
_MAX_POINTS = 6
_MAX_ROLE_CHARS = 600


def infer_role(fields: Mapping[str, str], outline: MarkdownOutline) -> str:
    """Falls back to the start of the text if the file has no description or introduction."""
    what, when = _described(fields)
    prose = [SETTING.sub("", part).strip() for part in outline.prose]
    if fields.get("role") or (fields.get("title") and not what):
        declared = filter(None, map(fields.get, ("title", "role", "identity")))
        return _flat(". ".join(part.rstrip(".") for part in declared))
    introduction = _INTRODUCTION.search("\n\n".join(prose)) if fields else None
    # After "Use when…", the rest of a description is seldom the whole role.
    about = (introduction[0] if introduction else "", " ".join(what))
    found = about if _USE_WHEN.match(fields.get("description", "")) else reversed(about)
    if role := next(filter(None, (*found, " ".join(when))), ""):
        return _flat(role)
    return outline.under("system prompt") or next(filter(None, prose), "")


def infer_interests(fields: Mapping[str, str], outline: MarkdownOutline) -> str:
    what, when = _described(fields)
    declared = (
        fields.get(key, "") for key in ("whentouse", "when_to_use", "capabilities", "focus")
    )
    points = [*map(_without_prefix, filter(None, declared)), *map(_without_prefix, when)]
    points += _points(outline.under(_WHEN_HEADING) or _after_label(outline.preamble))
    points += _points(outline.under(_EXPERTISE_HEADING))
    if not points and fields:
        points = what or [fields.get("identity", "")]
    kept = list(dict.fromkeys(filter(None, (_flat(point, 300) for point in points))))
    return "\n".join(f"- {point}" for point in kept[:_MAX_POINTS])


def _described(fields: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Splits the description into sentences on what the agent is, and on when to call it."""
    description = _EXAMPLES.split(fields.get("description", "").replace("\\n", " "))[0]
    parts = sentences(one_line(description, 2_000))
    when = [part for part in parts if _USE_WHEN.match(part)]
    return [part for part in parts if part not in when], when


def _without_prefix(sentence: str) -> str:
    rest = _USE_WHEN_PREFIX.sub("", sentence)
    return rest[:1].upper() + rest[1:]


def _after_label(text: str) -> str:
    """Returns the list after a bold "When to use:", which some files have instead of a heading."""
    found = re.search(r"^\W{0,4}when to use\W{0,4}\n((?:[-*+] .+\n?)+)", text, re.I | re.M)
    return found[1] if found else ""


def _points(section: str) -> list[str]:
    """Returns a section's subheadings if it has three or more, or else its bullets."""
    headings, bullets = _SUBHEADING.findall(section), _BULLET.findall(section)
    points = headings if len(headings) > 2 else bullets
    return [without_emoji(one_line(point, 300)).rstrip(":") for point in points[:_MAX_POINTS]]


def _flat(text: str, limit: int = _MAX_ROLE_CHARS) -> str:
    return one_line(text.replace("**", ""), limit)
