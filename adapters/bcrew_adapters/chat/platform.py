"""What a chat platform must offer, and what it may ask of the bot.

Vendor types stop at the adapter, exceptions included: a `Platform` raises `ThreadGone` when
nobody can see the thread any more, `PostRejected` when the fault is in the post, and `Unavailable`
for any other failure.
"""

from collections.abc import Awaitable, Callable, Container, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from bcrew_engine.debate.events import DebateOpened, TokensSpent
from bcrew_engine.types import Agent, Person, Thread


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
    """Markdown until `Platform.fit` has turned it into the platform's own markup."""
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


@dataclass(frozen=True)
class Attachment:
    name: str
    """Ours, never a user's: letters, digits, hyphens and an ending."""
    text: str


@dataclass(frozen=True)
class FoundPost:
    """A post or file of ours, as read back from its thread."""

    id: str
    matches: Callable[[Post | Attachment], bool]
    """Whether it is that file, or the whole of that part."""
    is_speech: bool = False
    """Whole or not. Only a platform that streams need tell."""


@dataclass(frozen=True)
class ThreadHistory:
    missed: tuple["IncomingMessage", ...]
    """Oldest first."""
    ids: frozenset[str] | None
    """Of every message in the thread; None if they could not all be read."""


class Platform(Protocol):
    """The way out. `send` and `edit` take only what `fit` returned."""

    @property
    def streams(self) -> bool:
        """Whether a post keeps its agent's name through edits, so that a speech can grow."""

    @property
    def connected(self) -> bool:
        """Whether what people write is reaching this process."""

    @property
    def connection_id(self) -> object:
        """It changes with each new connection, before which messages may have been missed."""

    @property
    def history_reads_per_minute(self) -> int:
        """How many calls of `history` the platform can spare, for all replicas together."""

    def fit(self, post: Post) -> list[Post]:
        """Convert the markup and split it into one or more posts within the platform's limits.

        Nothing is cut. `Post.in_parts` makes the posts from the pieces.
        """

    async def send(self, thread: Thread, post: Post) -> str:
        """Return the id by which any later process can edit or delete the post.

        It is never sent twice. After `Unavailable` it may be there or not, and `find` tells.
        """

    async def edit(self, thread: Thread, post_id: str, post: Post) -> str:
        """Do nothing if the post has been deleted. Return its id, which may be a new one."""

    async def delete(self, thread: Thread, post_id: str) -> None:
        """Do nothing if the post has been deleted."""

    def has_capacity(self, thread: Thread) -> bool:
        """Whether the channel's rate limit can spare a frame of a speech that is still growing."""

    async def attach(self, thread: Thread, key: str, file: Attachment) -> str:
        """As `send`. Raise `PostRejected`, with the fix, if the file is not allowed."""

    async def find_own_posts(
        self, thread: Thread, after: str, crew: Sequence[Agent]
    ) -> list[FoundPost]:
        """Ours, oldest first, since the post `after` or the start. None if we may not read them."""

    async def history(self, thread: Thread, known_ids: Container[str]) -> ThreadHistory:
        """`heard` are the ids of the messages that are not wanted again."""

    async def update_first_post(self, opened: DebateOpened, outcome: str) -> None:
        """Put `outcome` in the first post, in place of the welcome or of an earlier outcome.

        It is Markdown of at most 600 characters. Do nothing if that post cannot be changed.
        """

    async def acknowledge(self, message: "IncomingMessage") -> None:
        """React to a person's message. Never raises, and never waits for a rate limit."""


@dataclass(frozen=True)
class Place:
    """The channel in which a thread is, or would be."""

    platform: str
    workspace: str
    channel: str


@dataclass(frozen=True)
class SlashCommand:
    """Someone typed `/brainstorm`."""

    opener: Person
    place: Place
    text: str
    """The topic as typed, with any `--agents` and `--turns` still in it."""
    agents: str | None = None
    turns: int | None = None

    @property
    def asks_for_help(self) -> bool:
        return self.text.strip().lower() in ("", "help")


@dataclass(frozen=True)
class PendingDebate:
    """A slash_command that is in order and only lacks a thread."""

    opened: DebateOpened
    """Its `topic` is plain text, never markup."""
    welcome: str
    """Markdown for the first post, under the topic: the crew, and how to join in."""
    place: Place
    spent: tuple[TokensSpent, ...] = ()
    """The tokens that were spent on picking the crew."""


@dataclass(frozen=True)
class Upload:
    """A file that a person attached."""

    name: str
    size: int
    fetch: Callable[[int], Awaitable[bytes]]
    """Its first so many bytes. May raise `Unavailable`."""


@dataclass(frozen=True)
class IncomingMessage:
    """A person wrote in a thread, or clicked a button there."""

    id: str
    """The same for every delivery of this message or click."""
    thread: Thread
    author: Person
    text: str
    """As the person sees it: no platform escapes, and mentions as `@name`."""
    to_person: bool = False
    """It begins with a mention of another person, not of the bot."""
    clicked: bool = False
    uploads: tuple[Upload, ...] = ()


class Handlers(Protocol):
    """The way in. Its methods raise `BcrewError`, which `word` turns into a sentence."""

    def parse_command(self, slash_command: SlashCommand) -> PendingDebate:
        """Check a slash_command. It asks no server, so it can run before the acknowledgement."""

    async def admit(self, pending: PendingDebate) -> PendingDebate:
        """Check the opener's allowance, and pick the crew if asked, before anything is posted."""

    async def open_debate(
        self, pending: PendingDebate, thread: Thread, first_post_id: str = ""
    ) -> None:
        """Store the debate and start the crew. The id is kept in `opened`, for `headline`."""

    async def find_debate(self, thread: Thread) -> str | None:
        """Whether a debate of ours is in `thread`. Messages elsewhere are none of our business."""

    async def on_message(self, debate_id: str, message: IncomingMessage) -> None:
        """Take a reply or a command, once however often it is delivered. Never raises."""

    async def on_message_deleted(self, debate_id: str, thread: Thread, message_id: str) -> None:
        """A message was deleted: erase it, if we hold it. Never raises."""

    async def on_thread_closed(self, thread: Thread) -> None:
        """The thread was deleted, locked or closed to us: stop its debate, if any. Never raises."""

    def agents(self) -> Sequence[Agent]:
        """Those that a crew can be picked from."""

    def in_language(self, topic: str) -> AbstractContextManager[None]:
        """Within this, `word` speaks the language of a debate on `topic`."""

    def tr(self, code: str, /, **facts: object) -> str:
        """A plain-text sentence from the locale files."""


Connector = Callable[[Handlers], AbstractAsyncContextManager[Platform]]
"""Connects on entry, or raises `BcrewError`. It calls the handlers until exit."""

GetPlatform = Callable[[str], Awaitable[Platform]]
"""Returns the platform with the given name, and waits for it to connect if necessary."""
