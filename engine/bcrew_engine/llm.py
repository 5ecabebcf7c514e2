"""The port to a language model. It knows nothing of debates: the engine writes every prompt."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from pydantic import BaseModel

from bcrew_engine.text import estimate_tokens
from bcrew_engine.types import Agent, Usage

M = TypeVar("M", bound=BaseModel)

_IMAGE_TOKENS = 1_600
"""About the most that a provider charges for one image."""
SEARCH_RESULT_TOKENS = 12_000
"""What is set aside for one web search's results. Neither provider has a limit for them."""


@dataclass(frozen=True)
class Text:
    text: str
    cache: bool = False
    """A later request may repeat everything up to the end of this part, so it is worth caching."""


@dataclass(frozen=True)
class Image:
    data: bytes
    media_type: str


@dataclass(frozen=True)
class ChatMessage:
    parts: tuple[Text | Image, ...]
    """Text parts are joined as they are, with nothing between them."""
    role: Literal["user", "assistant"] = "user"

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))


@dataclass(frozen=True)
class Request:
    system: str
    messages: tuple[ChatMessage, ...]
    """The last one is the user's."""
    max_output_tokens: int
    """For the answer alone. An adapter adds room if its model cannot be kept from thinking."""
    cache_key: str = ""
    """The same for requests that are likely to share a prefix."""

    @property
    def image_count(self) -> int:
        return sum(isinstance(part, Image) for it in self.messages for part in it.parts)

    @property
    def input_tokens(self) -> int:
        """An estimate."""
        text = self.system + "".join(message.text for message in self.messages)
        return estimate_tokens(text) + self.image_count * _IMAGE_TOKENS


def user_message(*parts: str | Text | Image) -> tuple[ChatMessage, ...]:
    """The messages of a request that has only one. Empty strings are left out."""
    return (ChatMessage(tuple(Text(it) if isinstance(it, str) else it for it in parts if it)),)


@dataclass(frozen=True)
class Profile:
    """What the engine must know about a model to write prompts for it."""

    context_tokens: int
    """The most that one request's input should take."""
    compact: bool = False
    """A small model. It gets shorter prompts, and is spared the calls that a debate can lack."""
    parallel: bool = True
    """False if it answers one call at a time, so that overlapping calls gains nothing."""


class Meter(Protocol):
    async def reserve(self, tokens: int) -> None:
        """Call before each request, with the most that it can cost. May raise `OverBudget`."""

    def __call__(self, usage: Usage) -> None:
        """Call after each request that cost tokens, with an estimate if the server gave none."""


class LLM(Protocol):
    """Calls raise `ModelError`, keep their own time limit, never retry, and may be cancelled."""

    @property
    def name(self) -> str:
        """As `provider:model`."""

    @property
    def profile(self) -> Profile:
        """After an `overflow` fault its `context_tokens` is lower, unless it is at its minimum."""

    async def prepare(self) -> None:
        """Load what a call needs, once. The first call does this if nobody has."""

    def stream(self, request: Request, meter: Meter) -> AsyncGenerator[str]:
        """Yield text as it arrives. Ending without an error means that the reply is complete."""

    async def parse(self, request: Request, schema: type[M], meter: Meter) -> M:
        """Ask for JSON that fits `schema`. A reply that does not fit is an `invalid` fault."""

    async def aclose(self) -> None: ...


@dataclass(frozen=True)
class CitedPage:
    """The provider's own statement that a part of a reply rests on a page that its search found."""

    url: str
    title: str
    report: str
    """That part of the reply, in the model's words."""
    excerpt: str = ""
    """The page's own words, if the provider gives them."""


class WebSearcher(Protocol):
    async def search(self, request: Request, most: int, meter: Meter) -> list[CitedPage]:
        """Answer with at most `most` web searches. This behaves like a call of an `LLM`."""


@dataclass(frozen=True)
class Models:
    main: LLM
    """Speaks and writes."""
    cheap: LLM
    """Bids, reads humans' messages and keeps the ledger. It may be the main one."""
    web: WebSearcher | None = None
    """The main one with its provider's web search, if there is one."""


ModelsFor = Callable[[Agent], Models]
Prompt = Callable[[Profile], Request]
"""Writes a request that fits a model. It is called again if the first one overflowed."""
