"""A setting as the user wrote it, and how to print one without revealing a secret."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bcrew.i18n import tr
from bcrew.settings.model import Setting
from bcrew_engine.errors import BadInput

_MASK = "****"
_LOOKS_LIKE_KEY = re.compile(r"\b(?:sk-|xox[a-z]-|xapp-|AIza)[\w-]{8,}", re.IGNORECASE)
_URL = re.compile(
    r"(?P<scheme>\w+://)(?P<login>[^?]*@)?"
    r"(?P<place>(?:[\w.-]*|\[[\w:.]+\])(?::\d+)?(?:/[^?#@]*)?)(?P<query>\?[^@]*)?"
)


@dataclass(frozen=True)
class Entry:
    text: str = field(repr=False)
    spelling: str
    """The name that it was written under."""
    place: Path | Literal["command_line", "environment", "answer"]
    in_config: bool = False
    untrusted: bool = False
    """It comes from a file that may be another project's."""
    problem: BadInput | None = None
    """Kept and not raised, so that other settings can still be shown and this one repaired."""

    @property
    def where(self) -> str:
        return str(self.place) if isinstance(self.place, Path) else tr(f"settings.{self.place}")

    def __str__(self) -> str:
        return f"{self.spelling} ({self.where})"


def merge_spellings(spellings: Sequence[Entry]) -> Entry | None:
    """One entry for a setting that a file has under several spellings, which must agree."""
    given = [entry for entry in spellings if entry.text or entry.problem]
    for other in given[1:]:
        if other.text != given[0].text:
            facts = {"file": other.place, "one": given[0].spelling, "other": other.spelling}
            return replace(given[0], problem=BadInput("settings.disagree", **facts))
    return given[0] if given else None


def display(setting: Setting, value: object) -> str:
    """The value as text for people, with any secret in it masked."""
    if setting.secret:
        # The end of a long key shows which key it is, and is too short to use.
        is_long_key = len(str(value)) >= 32 and not setting.name.endswith("_HEADERS")
        return _MASK + str(value)[-4:] if is_long_key else _MASK
    if setting.name.endswith(("_URL", "_ENDPOINT")):
        return mask_url(str(value))
    if isinstance(value, frozenset):
        return ",".join(sorted(value))
    return json.dumps(value) if isinstance(value, bool) else mask_keys(str(value))


def mask_url(url: str) -> str:
    """Hide the login and the query. A malformed address is hidden whole."""
    if not (parts := _URL.fullmatch(url)):
        return _MASK
    login = f"{_MASK}@" if parts["login"] else ""
    query = f"?{_MASK}" if parts["query"] else ""
    return mask_keys(f"{parts['scheme']}{login}{parts['place']}{query}")


def mask_keys(text: str) -> str:
    """Hide a key that was pasted into the wrong setting."""
    return _LOOKS_LIKE_KEY.sub(_MASK, text)
