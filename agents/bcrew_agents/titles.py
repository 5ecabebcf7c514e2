"""The name that people see, for a file that was written for another tool."""

import re
from collections import Counter

from bcrew_agents.looks import without_emoji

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
_MOST_WORDS = 5
_TEXT_SEARCHED = 8_000


def foreign_name(declared: str, title: str, text: str) -> str:
    """`declared` is often only a slug, and `title` the title of a manual. May be empty."""
    declared = without_emoji(declared)
    if declared and not re.fullmatch(r"[a-z0-9_.-]+", declared):
        declared = re.sub(r"(?i)(?: chat)?(?: mode)? instructions$", "", declared)
        return _TAGLINE.split(declared)[0] if len(declared.split()) > _MOST_WORDS else declared
    short = _TAGLINE.split(title)[0].strip("*_ ")
    if "agent" not in declared.split("-")[-1:]:
        short = _PADDING.sub("", short)
    if short and len(short.split()) <= _MOST_WORDS and not _NO_NAME.fullmatch(short):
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
