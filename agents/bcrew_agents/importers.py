"""Chooses an id and a display name for a persona that was written for another tool."""

import re
from collections import Counter
from pathlib import Path

from bcrew_agents.avatar import without_emoji
from bcrew_agents.markdown import split_front_matter
from bcrew_agents.names import slug
from bcrew_engine.types import Agent

_KIND = re.compile(r"\.(?:agent|chatmode|prompt|instructions|persona)$", re.IGNORECASE)
_GENERIC = {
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
_PADDING = re.compile(
    r"(?: (?:sub-?)?(?:agent|chat|mode|personality|persona|instructions|prompt)){1,4}$", re.I
)
_NO_NAME = re.compile(
    r"(?:your |core )?(?:role|purpose|system|context|identity|overview|instructions|mission|goal"
    r"|objective|persona|description|introduction|version|task|rules)|(?:you|who|what|how) .*",
    re.IGNORECASE,
)
_ACRONYMS = ("ai", "api", "ceo", "cfo", "cto", "hr", "pm", "qa", "seo", "ui", "ux")
_MAX_WORDS = 5
_TEXT_SEARCHED = 8_000


def id_for(source: Path, agent: Agent) -> str:
    declared = split_front_matter(agent.text)[0].get("name", "")
    options = (_KIND.sub("", source.stem), declared, agent.name, source.absolute().parent.name)
    return next((it for it in map(slug, options) if it not in _GENERIC), "guest")


def foreign_name(declared: str, title: str, text: str) -> str:
    """`declared` is often only a slug, and `title` the title of a manual. May be empty."""
    declared = without_emoji(declared)
    if declared and not re.fullmatch(r"[a-z0-9_.-]+", declared):
        declared = re.sub(r"(?i)(?: chat)?(?: mode)? instructions$", "", declared)
        return _TAGLINE.split(declared)[0] if len(declared.split()) > _MAX_WORDS else declared
    short = _TAGLINE.split(title)[0].strip("*_ ")
    if "agent" not in declared.split("-")[-1:]:
        short = _PADDING.sub("", short)
    if short and len(short.split()) <= _MAX_WORDS and not _NO_NAME.fullmatch(short):
        return titled(short.lower(), text) if short.isupper() or short.islower() else short
    return titled(declared, text)


def titled(slug: str, text: str) -> str:
    """`graphql-api` as "GraphQL API", if that is how the text mostly writes those words."""
    slug = re.sub(r"\.(?:agent|chatmode)$", "", slug)
    written = Counter(re.findall(r"(?<![\w/.-])[A-Za-z]+(?![\w/-])", text[:_TEXT_SEARCHED]))

    def as_written(word: str) -> str:
        if word in _ACRONYMS:
            return word.upper()
        usual = next((it for it, _ in written.most_common() if it.lower() == word), word)
        shouted = usual.isupper() and len(usual) > 4
        return word.title() if shouted or usual[1:] == word[1:] else usual

    return " ".join(map(as_written, re.split(r"[-_\s]+", slug[:200]))).strip()
