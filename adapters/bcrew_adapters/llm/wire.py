"""What passes between a call and either API, with no vendor's type in it."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from bcrew_engine.prompt import Prompt
from bcrew_engine.types import Cause

Option = Literal["schema", "thinking", "cache_key", "cache_marks", "usage", "max_tokens"]
"""A part of a request that a server may refuse, and that a call can do without."""


@dataclass(frozen=True)
class Request:
    model: str
    prompt: Prompt
    cache_key: str
    options: frozenset[Option]
    thinking: str | None
    """One of the provider's settings, if `options` has "thinking"."""
    output_tokens: int
    """The prompt's own limit, plus room for any thinking."""


class Piece(NamedTuple):
    """One event of a stream. Counts are running totals, and None where the event has none."""

    text: str = ""
    thought: str = ""
    finish: str | None = None
    """The server's own word for why it stopped."""
    input_tokens: int | None = None
    """All of them, the cached ones included."""
    cached_tokens: int | None = None
    output_tokens: int | None = None


class Failure(Exception):
    """A failed request. `said` is the server's text and may echo the key: never show it raw."""

    def __init__(
        self, cause: Cause, said: str = "", *, status: int | None = None, retry_after_s: float = 0
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.said = said
        self.status = status
        """Set if the server turned the request away before it began to answer."""
        self.retry_after_s = retry_after_s


class Api(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[list[Piece]]:
        """Yield what arrived together. Raise only `Failure`, with no time limit or retry."""

    async def aclose(self) -> None: ...
