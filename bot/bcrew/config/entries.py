"""A setting as someone wrote it, and how to show one without giving a secret away."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bcrew.i18n import tr
from bcrew_engine.errors import BadInput

_MASK = "****"
_KEY_SHAPED = re.compile(r"\b(?:sk-|xox[a-z]-|xapp-|AIza)[\w-]{8,}", re.IGNORECASE)
_ADDRESS = re.compile(
    r"(?P<scheme>\w+://)(?P<login>[^?]*@)?"
    r"(?P<place>(?:[\w.-]*|\[[\w:.]+\])(?::\d+)?(?:/[^?#@]*)?)(?P<query>\?[^@]*)?"
)


@dataclass(frozen=True)
class Entry:
    text: str = field(repr=False)
    spelling: str
    place: Path | Literal["command_line", "environment", "answer"]
    in_config: bool = False
    foreign: bool = False
    """From a file that may be another project's."""
    problem: BadInput | None = None
    """Raised only when the entry is read, so that the others can be shown and this one mended."""

    @property
    def where(self) -> str:
        return str(self.place) if isinstance(self.place, Path) else tr(f"settings.{self.place}")

    def __str__(self) -> str:
        return f"{self.spelling} ({self.where})"


def agreed(spellings: Sequence[Entry]) -> Entry | None:
    """The one entry that a file's spellings of a setting come to."""
    given = [entry for entry in spellings if entry.text or entry.problem]
    for other in given[1:]:
        if other.text != given[0].text:
            facts = {"file": other.place, "one": given[0].spelling, "other": other.spelling}
            return replace(given[0], problem=BadInput("settings.disagree", **facts))
    return given[0] if given else None


def mask_secret(secret: str) -> str:
    """The end of a long key tells which one it is, and is too little to use."""
    return _MASK + secret[-4:] if len(secret) >= 32 else _MASK


def mask_address(url: str) -> str:
    """In an address that is not well formed, the password could be anywhere."""
    if not (parts := _ADDRESS.fullmatch(url)):
        return _MASK
    login = f"{_MASK}@" if parts["login"] else ""
    query = f"?{_MASK}" if parts["query"] else ""
    return mask_strays(f"{parts['scheme']}{login}{parts['place']}{query}")


def mask_strays(text: str) -> str:
    """Hide a key that was pasted into the wrong setting."""
    return _KEY_SHAPED.sub(_MASK, text)
