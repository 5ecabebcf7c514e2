"""Starts a debate in a chat: after `/brainstorm`, or where someone has called the bot."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from uuid import uuid4

from bcrew import logs
from bcrew.commands.router import HumanMessage, named_apart, whole_text
from bcrew.commands.syntax import MAX_REPLY_CHARS, parse_command
from bcrew.i18n import error_text, tr
from bcrew.memory import Asker, Memory
from bcrew.opening import DebateRequest, first_events
from bcrew.presenter import Presenter
from bcrew.server.holds import holding
from bcrew.server.limits import RunningLimit
from bcrew.server.links import ChatLinks
from bcrew.server.uploads import read_uploads
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import (
    GetPlatform,
    IncomingMessage,
    PendingDebate,
    Place,
    Post,
    SlashCommand,
)
from bcrew_engine.debate import events as e
from bcrew_engine.debate.events import MAX_TOPIC_CHARS
from bcrew_engine.errors import BadInput, ThreadGone, Unavailable
from bcrew_engine.ports import Store
from bcrew_engine.text import one_line, paragraphs, printable
from bcrew_engine.types import Document, Person, Thread, count_files

log = logging.getLogger(__name__)

JOINED_MESSAGES = 200
FOLLOWED = "followed"
"""A key of each debate in a direct message that a newer one has followed."""
_JOINED_TURNS = 3
_FOLLOWS = 100
_OPENING_S, _OPENING_POLL_S = 60, 0.2
_PRESENTER = Presenter("chat")


class Starter:
    def __init__(
        self, services: Services, get_platform: GetPlatform, wake: Callable[[str, str], None]
    ) -> None:
        self._services = services
        self._settings = services.settings
        self._store = services.store
        self._get_platform = get_platform
        self._wake = wake

    def parse_command(self, command: SlashCommand) -> PendingDebate:
        request = _request_of(command)
        try:
            opened = request.open(command.opener, self._settings)
        except BadInput as error:
            if error.code not in ("agents.unknown", "agents.misspelt"):
                raise
            # The workspace may have kept that agent. `admit` asks the store.
            opened = replace(request, agents=None).open(command.opener, self._settings)
        return PendingDebate(opened, _PRESENTER.welcome(opened), command)

    @asynccontextmanager
    async def admit(self, pending: PendingDebate) -> AsyncIterator[PendingDebate]:
        command, request = pending.command, _request_of(pending.command)
        with _hiding_store_address():
            asker = await self._asker(command.opener, command.place)
            asked = request.open(asker.person, self._settings, await self._memory.agents(asker))
            async with self._limited(asked, command.place):
                async with self._services.caller(command.place) as (caller, calls):
                    links = ChatLinks(self._settings, asker, asked.crew, caller)
                    pages, unread = await links.read(asked.topic)
                asked = asked.model_copy(update={"documents": pages})
                opened, spent = await first_events(request, asked, self._services, asker)
                spent += e.TokensSpent.if_any(calls)
                async with self._holding_replies(command.place):
                    welcome = paragraphs(_PRESENTER.welcome(opened), unread)
                    yield PendingDebate(opened, welcome, command, spent)

    async def store(
        self, opened: e.DebateOpened, thread: Thread, first_post_id: str, rest: Sequence[e.Event]
    ) -> None:
        bot = (await self._get_platform(thread.platform)).bot
        placed = {"thread": thread, "bot": bot, "first_post_id": first_post_id}
        debate_id = await self._store.create([opened.model_copy(update=placed), *rest])
        with logs.about(debate_id):
            log.info("Debate %s opened on %s.", debate_id, thread.platform)
        self._wake(thread.platform, debate_id)

    async def answer_call(self, message: IncomingMessage, follows: tuple[str, ...]) -> None:
        """Debate in the message's thread. If people were talking there, read that first."""
        thread, place = message.thread, Place.of(message.thread)
        platform, request = await self._get_platform(thread.platform), _request_in(message)
        asker = await self._asker(message.author, place)
        asked = request.open(asker.person, self._settings, await self._memory.agents(asker))
        async with self._limited(asked, place), self._holding_replies(place):
            await platform.open_thread(message, asked.topic)
            history: Sequence[IncomingMessage] = ()
            if joined := message.where in ("thread", "menu"):
                history = await platform.read_thread(thread, JOINED_MESSAGES + 2)
            is_cut = len(history) > JOINED_MESSAGES + 1
            earlier = as_earlier(history, message, [message.author])
            asker = asker.with_readers(asker.person, earlier)
            async with self._services.caller(place) as (caller, calls):
                documents, problems = await read_uploads(message.uploads, 0, asked.crew, caller)
                pages, unread = await ChatLinks(self._settings, asker, asked.crew, caller).read(
                    "" if message.where == "menu" else message.text,
                    paragraphs(message.text, message.quoted, *(it.text for it in earlier)),
                    files=count_files(documents) + bool(message.quoted),
                )
            documents, problems = documents + pages, paragraphs(problems, unread)
            if message.quoted and message.where != "menu":
                documents += (Document(name=tr("team.quoted"), text=message.quoted),)
            called = {
                "called_by": message.id,
                "joined": joined,
                "documents": documents,
                "follows": follows[-_FOLLOWS:],
            }
            if joined and request.turns is None:
                turns = min(_JOINED_TURNS, asked.rules.max_turns)
                called["rules"] = asked.rules.model_copy(update={"max_turns": turns})
            asked = _with_topic(asked.model_copy(update=called), message, earlier, is_cut=is_cut)
            opened, spent = await first_events(request, asked, self._services, asker)
            spent += e.TokensSpent.if_any(calls)
            cut = tr("team.long_thread", limit=JOINED_MESSAGES) if is_cut else ""
            welcome = Post(uuid4().hex[:12], paragraphs(_PRESENTER.welcome(opened), cut, problems))
            post_ids = [await platform.send(thread, part) for part in platform.fit(welcome)]
            try:
                if follows:
                    await self._store.add(follows[-1], e.HumanInquired(), key=FOLLOWED)
                await self.store(opened, thread, post_ids[0], [*earlier, *spent])
            except Exception:
                with suppress(Unavailable, ThreadGone):  # Or people would talk to nobody.
                    for post_id in post_ids:
                        await platform.delete(thread, post_id)
                raise

    @property
    def _memory(self) -> Memory:
        return Memory(self._services)

    async def _asker(self, person: Person, place: Place) -> Asker:
        return Asker(person, place, await self._get_platform(place.platform))

    def _limited(self, asked: e.DebateOpened, place: Place) -> AbstractAsyncContextManager[None]:
        return RunningLimit(self._services, place.platform, asked.opener.id, asked.at).starting()

    def _holding_replies(self, place: Place) -> AbstractAsyncContextManager[None]:
        return holding(self._store, _openings_in(place), _OPENING_S)


async def find_once_stored(store: Store, thread: Thread) -> str | None:
    """People can reply in a thread a moment before some replica has stored its debate."""
    debate_id, openings = await store.find(thread), None
    while not debate_id and openings != set():
        await asyncio.sleep(_OPENING_POLL_S if openings else 0)
        under_way = set(await store.holders(_openings_in(thread)))
        openings = under_way & (openings or under_way)
        debate_id = await store.find(thread)
    return debate_id


def as_earlier(
    history: Sequence[IncomingMessage], call: IncomingMessage, known: Sequence[Person]
) -> list[e.HumanReplied]:
    """What people wrote before `call`. Its commands are not obeyed, and its files are not read."""
    people = {person.id: person for person in known}
    replies = []
    for it in history:
        files = tuple(Document(name=one_line(file.name, 120), text="") for file in it.uploads)
        said = HumanMessage(it.id, it.author, it.text, documents=files, quoted=it.quoted)
        if it.id != call.id and not parse_command(it.text) and (text := whole_text(said)):
            author = people.setdefault(it.author.id, named_apart(it.author, people.values()))
            replies.append(
                e.HumanReplied(
                    at=it.at,
                    message_id=it.id,
                    author=author,
                    text=text[:MAX_REPLY_CHARS],
                    manner="earlier",
                    by_app=it.by_app,
                )
            )
    return replies[-JOINED_MESSAGES:]


def _with_topic(
    opened: e.DebateOpened,
    call: IncomingMessage,
    earlier: Sequence[e.HumanReplied],
    *,
    is_cut: bool,
) -> e.DebateOpened:
    """Note which messages the topic quotes, so that it follows when one is edited or deleted."""
    if call.where == "menu":
        start = printable(call.text).strip()
        chosen = next((it for it in earlier if start and it.text.startswith(start)), None)
        return opened.quoting(chosen.message_id, opened.topic) if chosen else opened
    opened = opened.quoting(call.id, opened.topic)
    if earlier and not is_cut:  # "Settle this" alone would make a poor title.
        return opened.quoting(earlier[0].message_id, earlier[0].text)
    return opened


def _request_in(message: IncomingMessage) -> DebateRequest:
    quoted = one_line(message.quoted, 300)
    files = ", ".join(one_line(it.name, 120) for it in message.uploads)
    if message.where == "menu":  # Someone else may have written it, so it gives no options.
        return DebateRequest(
            message.text[:MAX_TOPIC_CHARS].strip() or quoted or files or tr("team.settle")
        )
    typed = DebateRequest.parse(message.text)
    unsaid = tr("team.settle") if message.where == "thread" else quoted or files
    return replace(typed, topic=typed.topic.strip() or unsaid)


def _openings_in(place: Place | Thread) -> str:
    return f"opening:{place.platform}:{place.channel}"


def _request_of(command: SlashCommand) -> DebateRequest:
    """An option from the platform's own menu wins over the same one typed in the text."""
    typed = DebateRequest.parse(command.text)
    turns = typed.turns if command.turns is None else command.turns
    agents, mode = command.agents or typed.agents, command.mode or typed.mode
    return DebateRequest(typed.topic, agents, turns, mode)


@contextmanager
def _hiding_store_address() -> Iterator[None]:
    """Log a store error in full, and raise one that does not tell a chat where the store is."""
    try:
        yield
    except Unavailable as error:
        if not error.code.startswith("store."):
            raise
        log.error("A debate could not be opened: %s", error_text(error))
        raise Unavailable("chat.store_down") from error
