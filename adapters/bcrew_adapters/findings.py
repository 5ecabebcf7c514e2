"""The result of a check: one line in the report of `bcrew doctor`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bcrew_engine.errors import BcrewError


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "warning", "failure"]
    """With a warning the bot still works; with a failure it does not."""
    code: str
    """Names a sentence in the locale files. For a problem, that sentence gives the fix."""
    facts: Mapping[str, object] = field(default_factory=dict)


def failure(error: BcrewError) -> Finding:
    return Finding("failure", error.code, error.facts)
