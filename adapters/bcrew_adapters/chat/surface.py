"""What a chat platform must offer, and what it may ask of the bot.

Vendor types stop at the adapter, exceptions included: a `Surface` raises `ThreadGone` when
nobody can see the thread any more, `PostRejected` when the fault is in the post, and `Unavailable`
for any other failure.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.values import Agent, Person, Thread


@dataclass(frozen=True)
class Button:
    label: str
    command: str
    """What a click stands for, such as `!bcrew end`. It travels in the button itself."""


@dataclass(frozen=True)
class Post:
    """Every text here is untrusted: none of it may ping anyone or unfurl a link."""

    key: str
    """The same each time this post is sent, and unique in its thread. At most 20 characters."""
    text: str
    """Markdown until `Surface.fit` has turned it into the platform's own markup."""
    agent: Agent | None = None
    """Whose name and emoji it goes under. None is the bot's own voice."""
    footnote: str = ""
    """Plain text for a small line underneath. At most 300 characters."""
    buttons: tuple[Button, ...] = ()

    def in_parts(self, texts: Sequence[str]) -> list["Post"]:
        """A post for each text, with its own key. The last has the footnote and the buttons."""
        parts = [Post(self.key, text, self.agent) for text in texts[:-1]]
        parts.append(replace(self, text=texts[-1]))
        return [replace(part, key=f"{self.key}.{n}") if n else part for n, part in enumerate(parts)]


class Surface(Protocol):
    """The way out. `send` and `edit` take only what `fit` returned."""

    @property
    def streams(self) -> bool:
        """Whether a post keeps its agent's name through edits, so that a speech can grow."""

    def fit(self, post: Post) -> list[Post]:
        """Convert the markup and split it into one or more posts within the platform's limits.

        Nothing is cut. `Post.in_parts` makes the posts from the pieces.
        """

    async def send(self, thread: Thread, post: Post) -> str:
        """Return the id by which any later process can edit or delete the post."""

    async def edit(self, thread: Thread, post_id: str, post: Post) -> None:
        """Do nothing if the post has been deleted."""

    async def delete(self, thread: Thread, post_id: str) -> None:
        """Do nothing if the post has been deleted."""


@dataclass(frozen=True)
class Summons:
    """Someone typed `/brainstorm`."""

    opener: Person
    text: str
    """The topic as typed, with any `--agents` and `--turns` still in it."""
    agents: str | None = None
    turns: int | None = None


@dataclass(frozen=True)
class Proposal:
    """A summons that is in order and only lacks a thread."""

    opened: DebateOpened
    """Its `topic` is plain text, never markup."""
    welcome: str
    """Markdown for the first post, under the topic: the crew, and how to join in."""


@dataclass(frozen=True)
class Message:
    """A person wrote in a thread, or clicked a button there."""

    id: str
    """The same for every delivery of this message or click."""
    thread: Thread
    author: Person
    text: str
    """As the person sees it: no platform escapes, and mentions as `@name`."""
    to_person: bool = False
    """It begins with a mention of another person, not of the bot."""


class Desk(Protocol):
    """The way in. Its methods raise `BcrewError`, which `word` turns into a sentence."""

    def propose(self, summons: Summons) -> Proposal:
        """Check a summons. It asks no server, so it can run before the acknowledgement."""

    async def open(self, proposal: Proposal, thread: Thread) -> None:
        """Store the debate and start the crew."""

    async def hosts(self, thread: Thread) -> bool:
        """Whether a debate of ours is in `thread`. Messages elsewhere are none of our business."""

    async def hear(self, message: Message) -> None:
        """Take a reply or a command, once however often it is delivered. Never raises."""

    def word(self, code: str, /, **facts: object) -> str:
        """A plain-text sentence from the locale files."""


Platform = Callable[[Desk], AbstractAsyncContextManager[Surface]]
"""Connects on entry, or raises `BcrewError`; feeds the desk until exit."""
