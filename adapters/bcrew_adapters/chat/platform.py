"""The interface between the bot and a chat platform.

An adapter implements `Platform`, which the bot calls to post, and calls `Handlers` when people do
something. No SDK type or exception crosses this interface. A `Platform` raises `ThreadGone` if the
thread is deleted or closed to the bot, `PostRejected` if the platform refuses that one post, and
`Unavailable` for any other failure.
"""

from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, Protocol

from bcrew_engine.debate.events import DebateOpened, TokensSpent, now
from bcrew_engine.types import Agent, Person, Thread

Audience = Literal["public", "private", "shared"]
"""Who can read a channel: the whole workspace, only some of it, or outsiders too."""
Role = Literal["admin", "member", "guest"]
"""Someone from another workspace is a guest."""


@dataclass(frozen=True)
class Button:
    label: str
    """At most 75 characters."""
    command: str
    """The command that a click sends, such as `!bcrew end`. It is stored in the button itself."""


@dataclass(frozen=True)
class Post:
    """Something to post. Its text is untrusted, and must not ping anyone or unfurl a link."""

    key: str
    """Unique in its thread, and the same for every attempt to send it. At most 20 characters."""
    text: str
    """Markdown until `Platform.fit` has turned it into the platform's own markup."""
    agent: Agent | None = None
    """The agent whose name and emoji are shown. With None, the bot posts as itself."""
    footnote: str = ""
    """Plain text for a small line underneath. At most 300 characters."""
    buttons: tuple[Button, ...] = ()
    """At most ten. An edit replaces them, or with none removes them."""

    def in_parts(self, texts: Sequence[str]) -> list["Post"]:
        """Return a post for each text, with its own key. The last has the footnote and buttons."""
        parts = [Post(self.key, text, self.agent) for text in texts[:-1]]
        parts.append(replace(self, text=texts[-1]))
        return [replace(part, key=f"{self.key}.{n}") if n else part for n, part in enumerate(parts)]


@dataclass(frozen=True)
class Attachment:
    """A text file that the bot posts."""

    name: str
    """Chosen by the bot, never by a user. It has only letters, digits, hyphens and an extension."""
    text: str


@dataclass(frozen=True)
class FoundPost:
    """One of the bot's own posts or files, read back from its thread."""

    id: str
    matches: Callable[[Post | Attachment], bool]
    """Tells whether this is the given file, or a complete copy of the given post."""
    is_speech: bool = False
    """True for a speech, finished or not. Only a platform that streams needs to set it."""


@dataclass(frozen=True)
class ThreadHistory:
    missed: tuple["IncomingMessage", ...]
    """People's messages that the bot has not stored, oldest first."""
    ids: frozenset[str] | None
    """The id of every message in the thread, or None if they could not all be read."""
    edited: tuple["IncomingMessage", ...] = ()
    """The stored messages that have been edited at some time, as they are now."""


class Platform(Protocol):
    """What the bot can do on a platform. `send` and `edit` take only posts that `fit` returned."""

    @property
    def bot(self) -> str:
        """Tells this bot from every other, on any platform. A new token does not change it."""

    def is_in(self, workspace: str) -> bool:
        """Whether the bot is installed in that workspace or server."""

    @property
    def streams(self) -> bool:
        """Whether a speech can be streamed, which needs edits to keep the agent's name."""

    @property
    def connected(self) -> bool:
        """Whether people's messages are reaching this process."""

    @property
    def problem(self) -> str | None:
        """A few words, if a token, a proxy or a certificate is keeping the bot from working."""

    @property
    def connection_id(self) -> object:
        """Changes with each new connection, before which messages may have been missed."""

    @property
    def history_reads_per_minute(self) -> int:
        """How often all replicas together may call `history`."""

    def fit(self, post: Post) -> list[Post]:
        """Convert the Markdown, and split the post to fit the platform's limits. Cut no text."""

    async def send(self, thread: Thread, post: Post) -> str:
        """Post it, and return an id with which any process can later edit or delete it.

        This never retries a request that may have succeeded. After `Unavailable`, use
        `find_own_posts` to see whether the post is there.
        """

    async def edit(self, thread: Thread, post_id: str, post: Post) -> str:
        """Change a post, unless it has been deleted. Return its id, which may be a new one."""

    async def delete(self, thread: Thread, post_id: str) -> None:
        """Delete a post. It is not an error if it has been deleted already."""

    def has_capacity(self, thread: Thread) -> bool:
        """Whether the channel's rate limit has room for an optional edit of a streaming speech."""

    async def attach(self, thread: Thread, key: str, file: Attachment) -> str:
        """Like `send`, for a file. If files are not allowed, raise `PostRejected` with the fix."""

    async def find_own_posts(
        self, thread: Thread, after: str, crew: Sequence[Agent]
    ) -> list[FoundPost]:
        """Return the bot's posts since the post `after`, or since the start, oldest first.

        The list is empty if the bot has no permission to read the thread.
        """

    async def history(self, thread: Thread, known_ids: Container[str]) -> ThreadHistory:
        """Read the thread for people's messages, leaving out those in `known_ids`."""

    async def update_first_post(self, opened: DebateOpened, outcome: str) -> None:
        """Put `outcome` in the first post, in place of the welcome or of an earlier outcome.

        `outcome` is Markdown of at most 600 characters. Do nothing if the post cannot be changed.
        """

    async def read_thread(self, thread: Thread, most: int) -> list["IncomingMessage"]:
        """Return the newest `most` messages that are not our own, oldest first.

        The message that the thread hangs from counts, and so do other apps' messages. If the bot
        may not read the thread, raise `BadInput` with the fix.
        """

    async def find_linked(self, link: str, here: "Place") -> "LinkedMessage | None":
        """None unless `link` leads into this platform. Never raises, and reads no message."""

    async def open_thread(self, message: "IncomingMessage", title: str) -> None:
        """Make sure that `message.thread` exists and takes our posts, or raise `BadInput`."""

    async def respond(self, message: "IncomingMessage", post: Post) -> None:
        """Send a fitted post to where `message` was written, whether or not it is in a thread."""

    async def audience(self, place: "Place") -> Audience:
        """As it is now, never from a cache. In doubt it is "private". Never raises."""

    async def role(self, place: "Place", person_id: str) -> Role:
        """In doubt it is "guest". Never raises."""

    def link(self, opened: DebateOpened) -> str:
        """The address of a debate's first post. This makes no call."""

    async def acknowledge(self, message: "IncomingMessage") -> None:
        """Add a reaction to a person's message. Never raises, and never waits for a rate limit."""


@dataclass(frozen=True)
class Place:
    """A channel on a platform, where a debate's thread is or will be."""

    platform: str
    workspace: str
    channel: str

    @classmethod
    def of(cls, thread: Thread) -> "Place":
        return cls(thread.platform, thread.workspace, thread.channel)


@dataclass(frozen=True)
class SlashCommand:
    """Someone typed `/brainstorm`."""

    opener: Person
    place: Place
    text: str
    """The topic as typed, with any `--agents`, `--turns` and `--mode` still in it."""
    agents: str | None = None
    turns: int | None = None
    mode: str | None = None

    @property
    def asks_for_help(self) -> bool:
        return self.text.strip().lower() in ("", "help")


@dataclass(frozen=True)
class PendingDebate:
    """A valid `/brainstorm` command whose debate has no thread yet."""

    opened: DebateOpened
    """Its `topic` is plain text, never markup."""
    welcome: str
    """Markdown for the first post, under the topic: the crew, the mode and how to join in."""
    command: SlashCommand
    spent: tuple[TokensSpent, ...] = ()
    """The tokens that were spent on picking the crew and the mode."""


@dataclass(frozen=True)
class Upload:
    """A file that a person attached."""

    name: str
    size: int
    fetch: Callable[[int], Awaitable[bytes]]
    """Downloads the file, up to the given number of bytes. May raise `Unavailable`."""


@dataclass(frozen=True)
class Click:
    post_id: str
    """The message that has the button. A webhook's id is not part of it."""
    label: str


@dataclass(frozen=True)
class IncomingMessage:
    """A message that a person wrote, their click on a button, or their use of a message's menu."""

    id: str
    """The same for every delivery of this message or click."""
    thread: Thread
    """For a message that is in no thread, the one that would hang from it."""
    author: Person
    text: str
    """The text as the person sees it: without the platform's escapes, with mentions as `@name` and
    links with their addresses. A mention of the bot at its start is left out.
    """
    to_person: bool = False
    """True if it begins with a mention of another person, or is Discord's Reply to one."""
    click: Click | None = None
    uploads: tuple[Upload, ...] = ()
    to_bot: bool = False
    """It mentions the bot."""
    quoted: str = ""
    """Forwarded messages and pasted cells, as plain text. This is never read as a command."""
    reply_to: str = ""
    """The bot's message that it is a Reply to. A webhook's id is not part of it."""
    where: Literal["thread", "channel", "direct", "menu"] = "thread"
    """A reply in a thread of a direct message is in a "thread". For "menu", `author` used the
    menu, `id` is that use's own, and the text, quotations and files are the chosen message's.
    """
    tell_privately: Callable[[str], Awaitable[None]] | None = None
    """For a click or a menu: shows Markdown to its author alone. Never raises."""
    at: datetime = field(default_factory=now)
    """When it was first written."""
    by_app: bool = False
    """Another app wrote it. Such a message is only met when a thread or a link is read."""


@dataclass(frozen=True)
class LinkedMessage:
    """What a link into the platform leads to. The bot decides whether it may be read."""

    place: Place | None = None
    """None if it is no message, is in another workspace, or that is in doubt."""
    read: Callable[[], Awaitable[IncomingMessage | None]] | None = None
    """Returns None if it is gone or closed to the bot. Never raises."""


class Handlers(Protocol):
    """What an adapter calls when people do something. Errors are `BcrewError`s, worded by `tr`."""

    def parse_command(self, command: SlashCommand) -> PendingDebate:
        """Validate a command. This uses no network, so it can run before the acknowledgement."""

    def is_command_word(self, command: SlashCommand) -> bool:
        """True for such as `/brainstorm list`. Acknowledge it, and show `answer` privately."""

    async def answer(self, command: SlashCommand) -> str:
        """Return Markdown. Never raises."""

    def admit(self, pending: PendingDebate) -> AbstractAsyncContextManager[PendingDebate]:
        """Check the opener's limits, and have models pick the crew and the mode if asked to.

        This can take seconds, so enter it after the acknowledgement. Make the thread and call
        `open_debate` inside the block. Meanwhile every replica holds back the thread's replies.
        """

    async def open_debate(
        self, pending: PendingDebate, thread: Thread, first_post_id: str = ""
    ) -> None:
        """Store the debate and start it. `first_post_id` is stored for `update_first_post`."""

    async def find_debate(self, thread: Thread) -> str | None:
        """Return the id of the debate in `thread`. With none, only `on_call` applies there."""

    def is_command(self, text: str) -> bool:
        """Whether a message's raw text begins as a `!bcrew` command."""

    async def on_call(self, message: IncomingMessage) -> None:
        """Handle a mention, command, direct message or menu where no debate is. Never raises.

        It may be delivered more than once. This can take seconds.
        """

    async def on_message(self, debate_id: str, message: IncomingMessage) -> None:
        """Store a reply or a command, only once however often it is delivered. Never raises."""

    async def on_message_edited(self, debate_id: str, message: IncomingMessage) -> None:
        """Replace a stored reply's text, if that has changed. Never raises."""

    async def on_message_deleted(self, debate_id: str, thread: Thread, message_id: str) -> None:
        """Erase a deleted message from the store, if it is there. Never raises."""

    async def on_thread_closed(self, thread: Thread) -> None:
        """Pause the debate, if any, of a thread that is closed to us. Never raises."""

    async def on_thread_deleted(self, thread: Thread) -> None:
        """Its messages are gone too. Pause its debate, and stop remembering it. Never raises."""

    async def on_thread_open(self, thread: Thread) -> None:
        """The thread may have been unlocked. Post what fell due meanwhile. Never raises."""

    def agents(self) -> Sequence[Agent]:
        """Return the agents from which a crew can be picked."""

    def modes(self) -> Mapping[str, str]:
        """Return when to use each mode, by its id."""

    def in_language(self, topic: str) -> AbstractContextManager[None]:
        """Inside this context, `tr` uses the language of a debate on `topic`."""

    def tr(self, code: str, /, **facts: object) -> str:
        """Return a plain-text sentence from the locale files."""


Connector = Callable[[Handlers], AbstractAsyncContextManager[Platform]]
"""Connects on entry, or raises `BcrewError`. It calls the handlers until exit."""

GetPlatform = Callable[[str], Awaitable[Platform]]
"""Returns the platform with the given name, and waits for it to connect if necessary."""
