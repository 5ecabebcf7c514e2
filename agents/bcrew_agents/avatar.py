"""An agent's emoji and colour: those in its file, or else ones picked the same way every time."""

import re
import unicodedata
import zlib

_HEX = re.compile(r"#?([0-9a-f]{6}|[0-9a-f]{3})", re.IGNORECASE)
# These are readable on both light and dark terminals, unlike the CSS colours of the same names.
_FALLBACK_COLORS = ("#D9822B", "#1FA2B8", "#D9569B", "#7D9F1F", "#7F86E8", "#B8962E")
_NAMED_COLORS = {
    "#E5484D": "red crimson",
    "#D9822B": "orange amber brown",
    "#B8962E": "yellow gold",
    "#3E9B4F": "green lime emerald",
    "#1FA2B8": "cyan teal turquoise",
    "#3B82F6": "blue navy sky",
    "#9A6AE0": "purple violet indigo",
    "#D9569B": "pink magenta rose fuchsia",
    "#8B8D98": "gray grey slate silver",
}
_FALLBACK_EMOJI = ("🦊", "🦉", "🐙", "🦄", "🐝", "🐢", "🦁", "🐳")
# Patterns for the start of a word. No built-in agent uses these emoji, so a crew's stay distinct.
_EMOJI_BY_PROFESSION = {
    "👿": "devil|contrarian|sceptic|skeptic|critic(?!al)",
    "🔐": "secur|privacy|penetration|threat",
    "📜": "legal|lawyer|complian|licen[cs]|regulat",
    "💵": "financ|fintech|cfo|accountan|payment|pricing|invest(?:or|ment)",
    "🩺": "health|medic|doctor|clinic|nurse",
    "🧪": r"test|qa\b|experiment|assumption|scien",
    "🐛": "debug|error|incident",
    "📝": "writer|writing|edit|content|document|translat",
    "📈": "market|sales|growth|seo",
    "📊": "analy|data|statistic",
    "🔎": "research|review|audit",
    "📐": "architect",
    "🎭": r"ux\b|ui\b|brand|creative|artist",
    "📅": "plan|project|scrum|schedul",
    "🧭": "product|strateg|manager",
    "🎓": "teach|tutor|mentor|coach|student",
    "📱": r"mobile|ios\b|android",
    "🌐": "cloud|network|devops|infra|deploy",
    "💻": "develop|engineer|program|cod(?:e|ing)|software",
}


def find_emoji(value: str) -> str:
    """The first emoji or `:shortcode:` in `value`, if any."""
    if _is_symbol(value.removesuffix("\ufe0f")):
        return value
    if ":" not in value and not any(map(_may_be_emoji, value)):
        return ""
    import emoji  # Slow to load, and most files do not need it.

    found = emoji.emoji_list(emoji.emojize(value.lower(), language="alias"))
    return found[0]["emoji"] if found else ""


def without_emoji(text: str) -> str:
    if text.count(":") < 2 and not any(map(_may_be_emoji, text)):
        return text
    import emoji

    return emoji.replace_emoji(emoji.emojize(text, language="alias")).strip()


def pick_emoji(agent_id: str, *clues: str) -> str:
    """Picks by the first clue that names a profession, or else by a hash of the id."""
    for clue in clues:
        for emoji, words in _EMOJI_BY_PROFESSION.items():
            if re.search(rf"\b(?:{words})", clue, re.IGNORECASE):
                return emoji
    return _pick(agent_id, _FALLBACK_EMOJI)


def color_for(agent_id: str, value: str) -> str:
    if match := _HEX.fullmatch(value):
        digits = match[1] if len(match[1]) == 6 else "".join(digit * 2 for digit in match[1])
        return f"#{digits.upper()}"
    named = (
        color
        for color, names in _NAMED_COLORS.items()
        if any(name in value.lower() for name in names.split())
    )
    return next(named, _pick(agent_id, _FALLBACK_COLORS))


def _is_symbol(text: str) -> bool:
    return len(text) == 1 and unicodedata.category(text) == "So"


def _may_be_emoji(character: str) -> bool:
    # An emoji that is newer than Python's Unicode tables has the category Cn (unassigned).
    return character == "\ufe0f" or unicodedata.category(character) in ("So", "Cn")


def _pick(agent_id: str, choices: tuple[str, ...]) -> str:
    return choices[zlib.crc32(agent_id.encode()) % len(choices)]
