"""One request to a model, whatever its provider."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from bcrew_engine.text import estimate_tokens


@dataclass(frozen=True)
class Prompt:
    system: str
    shared: str
    """The start of the user's message, which later calls may repeat."""
    tail: str
    """The rest of the user's message."""
    max_output_tokens: int
    schema: dict[str, Any] | None = None
    """The JSON Schema of the reply. The prompt asks for that shape in words too."""
    cuts: tuple[int, ...] | None = None
    """Where in `shared` the part that two calls have in common can end. None means at its end.

    Storing a prefix costs extra, so a prompt that no later call repeats has no cuts.
    """

    @property
    def blocks(self) -> list[str]:
        """The user's message, split at the cuts. All but the last block are worth caching."""
        message = f"{self.shared}\n\n{self.tail}"
        cuts = [len(self.shared)] if self.cuts is None else self.cuts
        ends = (at for at in cuts if at and self.tail)
        return [message[start:end] for start, end in pairwise([0, *ends, len(message)])]

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.system + self.shared + self.tail)
