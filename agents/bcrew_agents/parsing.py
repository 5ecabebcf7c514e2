"""Reading an agent out of Markdown. Only the text is required; everything else has a fallback."""

import re
import zlib
from itertools import pairwise

from markdown_it import MarkdownIt

from bcrew_engine.text import one_line, printable
from bcrew_engine.values import Agent

_FRONT_MATTER = re.compile(r"\A---\n(.*?)\n---\s*\n", re.DOTALL)
_SETTING = re.compile(r"^[-*+ \t]*(emoji|colou?r|provider|model)\** *:(?:\*\*)?(.*)$", re.I | re.M)
_COLOR = re.compile(r"#?([0-9a-f]{6}|[0-9a-f]{3})", re.IGNORECASE)
# Each can be read on a light terminal and on a dark one.
_COLORS = ("#D9822B", "#1FA2B8", "#D9569B", "#7D9F1F", "#7F86E8", "#B8962E")
_EMOJI = ("🦊", "🦉", "🐙", "🦄", "🐝", "🐢", "🦁", "🐳")


def parse_agent(agent_id: str, text: str) -> Agent:
    text = printable(text).strip()
    title, sections = _outline(_FRONT_MATTER.sub("", text))
    settings = _front_settings(text) | _settings(sections.get("metadata", "") + "\n" + sections[""])
    prose = (sections.get("role"), sections.get("system prompt"), *sections.values())
    role = next(filter(None, (_SETTING.sub("", part or "").strip() for part in prose)), "")
    pick = zlib.crc32(agent_id.encode())
    return Agent(
        id=agent_id,
        name=one_line(title or re.sub(r"[-_]+", " ", agent_id).title(), 60),
        emoji=_emoji(settings.get("emoji", "")) or _EMOJI[pick % len(_EMOJI)],
        color=_color(settings.get("color", "")) or _COLORS[pick % len(_COLORS)],
        text=text,
        role=role[:2_000],
        interests=sections.get("interest criteria", "")[:2_000],
        provider=settings.get("provider", "").lower() or None,
        model=settings.get("model") or None,
    )


def _outline(text: str) -> tuple[str, dict[str, str]]:
    """The title, and the text under each other heading; under "" what comes before those."""
    lines = text.split("\n")
    tokens = MarkdownIt("zero").enable(["heading", "fence"]).parse(text)
    title, name, start = "", "", 0
    sections: dict[str, str] = {}
    for token, inline in pairwise(tokens):
        if token.type != "heading_open" or not token.map or token.tag not in ("h1", "h2"):
            continue
        sections[name] = sections.get(name, "") + "\n".join(lines[start : token.map[0]])
        heading, start = inline.content.strip("*_: "), token.map[1]
        if token.tag == "h1" and not title and not name:
            title = heading
        else:
            name = heading.lower()
    sections[name] = sections.get(name, "") + "\n".join(lines[start:])
    return title, {name: body.strip() for name, body in sections.items()}


def _front_settings(text: str) -> dict[str, str]:
    front = _FRONT_MATTER.match(text)
    settings = _settings(front[1]) if front else {}
    # Files written for other tools have aliases there, such as `model: inherit`.
    if "provider" not in settings and ":" not in settings.get("model", ""):
        settings.pop("model", None)
    return settings


def _settings(text: str) -> dict[str, str]:
    found = reversed(_SETTING.findall(text))
    return {
        key.lower().replace("ou", "o"): value.partition(" # ")[0].strip(" \t`'\"")
        for key, value in found
    }


def _emoji(value: str) -> str:
    if not value or (not value.isascii() and len(value) <= 2):
        return value
    import emoji  # Slow to load, and most files do not need it.

    found = emoji.emoji_list(emoji.emojize(value, language="alias"))
    return found[0]["emoji"] if found else ""


def _color(value: str) -> str:
    match = _COLOR.fullmatch(value)
    if not match:
        return ""
    digits = match[1] if len(match[1]) == 6 else "".join(digit * 2 for digit in match[1])
    return f"#{digits.upper()}"
