"""Reading `.env`, which other programs share: only what touches our variables can stop us."""

import io
import re
from collections import defaultdict
from pathlib import Path

from dotenv.parser import parse_stream

from bcrew.config.entries import Entry, agreed
from bcrew.config.files import read_bytes, to_text
from bcrew.config.table import SETTINGS, nearest
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line

_VARIABLES = [setting.variable for setting in SETTINGS.values() if setting.variable]
_OUR_LINE = re.compile(
    rf"^[ \t]*(?:(?:export|set)[ \t]+)?({'|'.join(_VARIABLES)})\b.*", re.IGNORECASE | re.MULTILINE
)


def read_env_file(path: Path) -> tuple[dict[str, Entry], list[BadInput]]:
    """Our entries by variable, and warnings."""
    values = _values(path)
    spellings = defaultdict(list)
    warnings = []
    for key, text in values.items():
        if key.upper() in _VARIABLES:
            spellings[key.upper()].append(Entry(text, key, path, foreign=True))
        elif key.upper().startswith("BCREW") and (meant := nearest(key, 0.85)):
            key = one_line(key, 60)
            warnings.append(BadInput("settings.near_miss", file=path, key=key, meant=meant.name))
    return {name: entry for name, each in spellings.items() if (entry := agreed(each))}, warnings


def _values(path: Path) -> dict[str, str]:
    values = {}
    # Nothing is interpolated: `${OPENAI_API_KEY}` would carry a key in from the environment.
    for line in parse_stream(io.StringIO(_text(path))):
        if line.error and (ours := _OUR_LINE.search(line.original.string)):
            raise BadInput("settings.bad_line", file=path, name=ours[1].upper())
        if line.key:
            values[line.key] = (line.value or "").strip()
    return values


def _text(path: Path) -> str:
    data = read_bytes(path)
    try:
        return to_text(data, path)
    except BadInput:
        # Another program's comment in a legacy encoding is no reason to stop.
        rough = data.removeprefix(b"\xef\xbb\xbf").replace(b"\0", b"").decode("latin-1")
        ours = "\n".join(line[0] for line in _OUR_LINE.finditer(rough.replace("\r", "\n")))
        if ours and (b"\0" in data or not ours.isascii()):
            raise
        return ours
