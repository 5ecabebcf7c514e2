"""What a check of `bcrew doctor` found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "warning", "failure"]
    """A warning is something that the bot works without."""
    code: str
    """Names a sentence in the locale files. Unless all is well, that sentence gives the fix."""
    facts: Mapping[str, object] = field(default_factory=dict)
