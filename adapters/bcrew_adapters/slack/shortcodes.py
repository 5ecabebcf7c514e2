"""Slack's names for emoji. They are those of the emoji-data set, not Unicode's or GitHub's."""

import re
from functools import cache

from emoji_data_python import emoji_data

_FALLBACK = ":speech_balloon:"
_SHORTCODE = re.compile(r":([a-z0-9_+-]+):")
# Not the middle of "a:b:c" or "1:100:5".
_IN_TEXT = re.compile(rf"(?<![A-Za-z0-9]){_SHORTCODE.pattern}(?![A-Za-z0-9])")
# Variation selectors and skin tones.
_VARIANTS = re.compile("[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")


def shortcode(emoji: str) -> str:
    """One that is already a `:shortcode:` is kept, since it may be the workspace's own."""
    if _SHORTCODE.fullmatch(emoji):
        return emoji
    return _shortcodes().get(_VARIANTS.sub("", emoji), _FALLBACK)


def with_emoji(text: str) -> str:
    return _IN_TEXT.sub(lambda found: _emoji().get(found[1], found[0]), text)


@cache
def _shortcodes() -> dict[str, str]:
    pairs = ((_VARIANTS.sub("", emoji.char), f":{emoji.short_name}:") for emoji in emoji_data)
    return {plain: code for plain, code in pairs if plain}


@cache
def _emoji() -> dict[str, str]:
    return {name: emoji.char for emoji in emoji_data for name in emoji.short_names}
