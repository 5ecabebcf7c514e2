"""The small immutable types that events, ports and adapters share."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import Literal

from pydantic import BaseModel, ConfigDict

FACILITATOR = "facilitator"
DEVIL = "devil"
DEFAULT_MODE = "decide"


class Value(BaseModel):
    """Frozen, and storable as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Agent(Value):
    id: str
    name: str
    emoji: str
    color: str
    """As `#RRGGBB`."""
    text: str
    """The whole Markdown file: the system prompt of a speech."""
    role: str
    interests: str
    """When it should raise its hand. May be empty."""
    provider: str | None = None
    model: str | None = None

    @property
    def label(self) -> str:
        return f"{self.emoji} {self.name}"

    @property
    def facilitates(self) -> bool:
        return self.id == FACILITATOR


class Mode(Value):
    """A kind of help, from a Markdown file. The default is for debates stored without one."""

    id: str = DEFAULT_MODE
    aim: str = ""
    """One sentence on what the crew is trying to do. Bids and the summary are told it."""
    debate: str = ""
    """Added to the rules of a speech."""
    notes: str = ""
    """What an agent's notes should hold."""
    answer: str = ""
    """What the answer should hold."""
    has_matrix: bool = True
    collects_ideas: bool = False
    techniques: tuple[str, ...] = ()
    """Ways to look for ideas. Each new input from a human starts a round with the next one."""


class Person(Value):
    id: str
    name: str


SourceKind = Literal["file", "image", "page", "message", "code", "search"]
"""An "image" is a model's description of one, and a "search" is what a web search quoted."""


class Section(Value):
    start: int
    """Its offset in the document's text. It ends where the next one starts."""
    label: str
    """As a citation shows it, such as "p. 7", "slide 3" or "sheet Sales"."""


EXCERPT, REPORT = "excerpt", "model's report"
"""The sections of a "search": the page's own words, and what a model said of it."""


class Document(Value):
    """Something that the crew has read. Parts of one file share its name."""

    name: str
    text: str
    kind: SourceKind = "file"
    url: str = ""
    sections: tuple[Section, ...] = ()
    """In order."""
    first_line: int = 0
    """If it is cited by line, the number that its first line has in the file."""

    def label_at(self, offset: int) -> str:
        index = bisect_right(self.sections, offset, key=attrgetter("start"))
        return self.sections[index - 1].label if index else ""


def count_files(documents: Iterable[Document]) -> int:
    """A file's parts count as one, and a folder's passages not at all."""
    return len({(it.name, it.url) for it in documents if it.kind != "code"})


class Citation(Value):
    """Words that code has found in a document."""

    source: str
    """The document's name."""
    url: str = ""
    """The document's, since two pages may have one title."""
    place: str = ""
    line: int = 0
    quote: str

    @property
    def label(self) -> str:
        name = f"{self.source}:{self.line}" if self.line else self.source
        return f"{name}, {self.place}" if self.place else name


class PastDecision(Value):
    """What an earlier debate came to, as a new one is told it."""

    id: str
    topic: str
    day: str
    result: str
    """What the humans decided, or else the start of the answer."""
    decided: bool = False
    turned_out: str = ""
    link: str = ""


class Thread(Value):
    """Where on a chat platform a debate takes place."""

    platform: str
    workspace: str
    channel: str
    id: str

    @property
    def key(self) -> str:
        # No workspace: people in a shared Slack channel reach one thread from several.
        return f"{self.platform}:{self.channel}:{self.id}"


Move = Literal["propose", "object", "ask", "build", "pass", "conclude"]


class Bid(Value):
    agent: str
    score: int
    """From 0 to 100, as the agent gave it."""
    point: str = ""
    move: Move = "build"
    withdraws: int = 0
    """The number of the agent's own objection that has been met, if any."""


BudgetScope = Literal["debate", "workspace", "daily"]


class Usage(Value):
    """The tokens and web searches of one call."""

    model: str
    """As `provider:model`."""
    input_tokens: int
    """All of them, the cached ones included."""
    output_tokens: int
    cached_tokens: int = 0
    searches: int = 0
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            model=self.model,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            searches=self.searches + other.searches,
            estimated=self.estimated or other.estimated,
        )


Cause = Literal[
    "no_key",
    "bad_key",
    "no_credit",
    "unknown_model",
    "cannot_load",  # a local model could not be fetched or started
    "busy",  # a rate limit or a 5xx
    "unreachable",
    "timeout",
    "invalid",  # empty, cut off or unreadable
    "overflow",
    "refused",  # any other rejection of the request
    "filtered",  # a content filter, or the model itself, would not have it
    "cannot_see",  # it takes no images
    "daily_quota",
    "bad_address",  # what is there is not a model's API
    "bad_certificate",
    "not_pulled",  # Ollama has not downloaded the model
    "no_workspace",  # an Anthropic key that needs a workspace's id
    "bad_setting",  # a provider's other setting is missing or malformed
    "no_package",  # a cloud's optional library is not installed
    "no_login",  # a cloud's credentials are missing or were refused
    "untrusted_address",  # an address from `.env` would be sent this machine's credentials
    "no_search",  # the server has no web search, or the account may not use it
]
_TEMPORARY = ("busy", "unreachable", "timeout", "invalid", "overflow", "refused", "filtered")


class Fault(Value):
    """Why a model call failed. It is stored and shown, so it never holds a key."""

    cause: Cause
    model: str
    """As `provider:model`."""
    detail: str = ""
    """One short line, usually the provider's own."""
    key_setting: str = ""
    """The variable to check: for most causes, the one that holds this provider's key."""
    waited_s: float = 0

    @property
    def lasting(self) -> bool:
        """Whether every call to this model will fail until a human changes something."""
        return self.cause not in _TEMPORARY
