"""One request to a model, whatever its provider."""

from dataclasses import dataclass
from typing import Any

from bcrew_engine.text import estimate_tokens


@dataclass(frozen=True)
class Prompt:
    system: str
    shared: str
    """The start of the user's message, which later calls repeat: mark its end for caching."""
    tail: str
    """The rest of the user's message."""
    max_output_tokens: int
    schema: dict[str, Any] | None = None
    """The JSON Schema of the reply. The prompt asks for that shape in words too."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.system + self.shared + self.tail)


def join(*parts: str) -> str:
    """As paragraphs, leaving out the empty ones."""
    return "\n\n".join(part for part in parts if part)
