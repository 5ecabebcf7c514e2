"""Chooses an id and a display name for a persona that was written for another tool."""

import re
from collections import Counter
from pathlib import Path

from bcrew_agents.avatar import without_emoji
from bcrew_agents.markdown import split_front_matter
from bcrew_agents.names import slug
from bcrew_engine.types import Agent

_KIND_SUFFIX = re.compile(r"\.(?:agent|chatmode|prompt|instructions|persona)$", re.IGNORECASE)
_GENERIC_IDS = {
    "",
    "skill",
    "agent",
    "agents",
    "claude",
    "persona",
    "prompt",
    "readme",
    "index",
    "soul",
}

_TAGLINE = re.compile(r"\s[-–—|]\s|[:：]\s|\s\(")
_GENERIC_SUFFIX = re.compile(
    r"(?: (?:sub-?)?(?:agent|chat|mode|personality|persona|instructions|prompt)){1,4}$", re.I
)
_GENERIC_TITLE = re.compile(
    r"(?:your |core )?(?:role|purpose|system|context|identity|overview|instructions|mission|goal"
    r"|objective|persona|description|introduction|version|task|rules)|(?:you|who|what|how) .*",
    re.IGNORECASE,
)
_ACRONYMS = ("ai", "api", "ceo", "cfo", "cto", "hr", "pm", "qa", "seo", "ui", "ux")
_MAX_WORDS = 5
_TEXT_SEARCHED = 8_000


def id_for(source: Path, agent: Agent) -> str:
    declared = split_front_matter(agent.text)[0].get("name", "")
    options = (
        _KIND_SUFFIX.sub("", source.stem),
        declared,
        agent.name,
        source.absolute().parent.name,
    )
    return next((it for it in map(slug, options) if it not in _GENERIC_IDS), "guest")


def display_name(declared: str, title: str, text: str) -> str:
    """Picks a display name, or returns an empty string.

    `declared` is the `name:` field, which is often only a slug. `title` is the first heading, which
    is often too long or too general.
    """
    declared = without_emoji(declared)
    if declared and not re.fullmatch(r"[a-z0-9_.-]+", declared):
        declared = re.sub(r"(?i)(?: chat)?(?: mode)? instructions$", "", declared)
        return _TAGLINE.split(declared)[0] if len(declared.split()) > _MAX_WORDS else declared
    short = _TAGLINE.split(title)[0].strip("*_ ")
    if "agent" not in declared.split("-")[-1:]:
        short = _GENERIC_SUFFIX.sub("", short)
    if short and len(short.split()) <= _MAX_WORDS and not _GENERIC_TITLE.fullmatch(short):
        return title_case(short.lower(), text) if short.isupper() or short.islower() else short
    return title_case(declared, text)


def title_case(slug: str, text: str) -> str:
    """Turns `graphql-api` into "GraphQL API", with the capitals that `text` mostly uses."""
    slug = re.sub(r"\.(?:agent|chatmode)$", "", slug)
    written = Counter(re.findall(r"(?<![\w/.-])[A-Za-z]+(?![\w/-])", text[:_TEXT_SEARCHED]))

    def as_written(word: str) -> str:
        if word in _ACRONYMS:
            return word.upper()
        usual = next((it for it, _ in written.most_common() if it.lower() == word), word)
        all_caps = usual.isupper() and len(usual) > 4
        return word.title() if all_caps or usual[1:] == word[1:] else usual

    return " ".join(map(as_written, re.split(r"[-_\s]+", slug[:200]))).strip()
