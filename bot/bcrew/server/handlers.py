"""Handles what people do on any chat platform: stores it, and wakes the worker."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import TypeVar
from uuid import uuid4

import tenacity

from bcrew import logs
from bcrew.commands import Delete, HumanMessage, Router, parse_command
from bcrew.documents import MAX_FILE_BYTES, check_count, check_size, document
from bcrew.i18n import error_text, in_language, tr
from bcrew.memory import Asker
from bcrew.opening import DebateRequest, first_events
from bcrew.presenter import Presenter, escape_markdown
from bcrew.server.backfill import Backfill
from bcrew.server.deletion import Deletions
from bcrew.server.limits import RunningLimit, count_command
from bcrew.server.ownership import is_ours
from bcrew.wiring import Services, load_agents, load_modes
from bcrew_adapters.background import BackgroundTasks
from bcrew_adapters.chat.platform import (
    GetPlatform,
    IncomingMessage,
    PendingDebate,
    Place,
    Post,
    SlashCommand,
    Upload,
)
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.events import (
    CommandAnswered,
    HumanInquired,
    PauseRequested,
    ThreadReopened,
)
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, StaleLog, ThreadGone, Unavailable
from bcrew_engine.types import Agent, Document, Thread

log = logging.getLogger(__name__)

T = TypeVar("T")

_STORE_RETRY_S = 1
_PERMANENT_STORE_ERRORS = ("store.damaged", "store.newer")
_IDS_IN_HELP = 20
_OPENING_S, _OPENING_POLL_S = 60, 0.2
_DOWNLOAD_POLLS, _DOWNLOAD_POLL_S = 80, 0.25


class ChatHandlers:
    """Implements `Handlers`, where each method is documented."""

    def __init__(
        self, services: Services, get_platform: GetPlatform, wake: Callable[[str, str], None]
    ) -> None:
        self._services = services
        self._settings = services.settings
        self._store = services.store
        self._wake = wake
        self._presenter = Presenter("chat")
        self._router = Router(services, self._presenter)
        self._get_platform = get_platform
        self._tasks = BackgroundTasks()
        self.deletions = Deletions(services, get_platform)
        self.backfill = Backfill(services.store, get_platform, self._store_message, wake)

    def parse_command(self, command: SlashCommand) -> PendingDebate:
        if command.asks_for_help:
            agents = ", ".join(agent.id for agent in self.agents()[:_IDS_IN_HELP])
            modes = ", ".join(list(self.modes())[:_IDS_IN_HELP])
            raise BadInput("chat.usage", agents=agents, modes=modes)
        if not self._serves(command.place):
            raise BadInput("chat.not_allowed", channel=command.place.channel)
        opened = _request_of(command).open(command.opener, self._settings)
        return PendingDebate(opened, self._presenter.welcome(opened), command)

    @asynccontextmanager
    async def admit(self, pending: PendingDebate) -> AsyncIterator[PendingDebate]:
        command, place, asked = pending.command, pending.command.place, pending.opened
        opening = _openings_in(place), uuid4().hex
        with _hiding_store_address():
            async with RunningLimit(
                self._services, place.platform, asked.opener.id, asked.at
            ).starting():
                request = _request_of(command)
                asker = Asker(asked.opener, place, await self._get_platform(place.platform))
                opened, spent = await first_events(request, asked, self._services, asker)
                await self._store.hold(*opening, _OPENING_S)
                try:
                    yield PendingDebate(opened, self._presenter.welcome(opened), command, spent)
                finally:
                    with suppress(Unavailable):
                        await self._store.release(*opening)

    async def open_debate(
        self, pending: PendingDebate, thread: Thread, first_post_id: str = ""
    ) -> None:
        bot = (await self._get_platform(thread.platform)).bot
        placed = {"thread": thread, "bot": bot, "first_post_id": first_post_id}
        debate_id = await self._store.create(
            [pending.opened.model_copy(update=placed), *pending.spent]
        )
        with logs.about(debate_id):
            log.info("Debate %s opened on %s.", debate_id, thread.platform)
        self._wake(thread.platform, debate_id)

    async def find_debate(self, thread: Thread) -> str | None:
        return await _retry_store(partial(self._find, thread)) if self._serves(thread) else None

    async def on_message(self, debate_id: str, message: IncomingMessage) -> None:
        async def store() -> None:
            with suppress(BadInput):  # The debate has just been erased.
                debate = await self.backfill.catch_up(await load(self._store, debate_id))
                await self._store_message(debate, message)

        try:
            await _retry_store(store)
        except BcrewError as error:
            log.error("A message could not be stored: %s", error_text(error))
            self._tasks.run(self._respond_without_log(debate_id, message, error))

    async def on_message_deleted(self, debate_id: str, thread: Thread, message_id: str) -> None:
        async def erase() -> None:
            # A backfill in progress may have read the message, and be about to store it.
            await self.backfill.wait_for(thread.platform, debate_id)
            await self._store.erase(debate_id, message_id)
            self._wake(thread.platform, debate_id)

        await _store_change(erase)

    async def on_thread_closed(self, thread: Thread) -> None:
        async def pause() -> None:
            if debate_id := await self._find(thread):
                # Only one of the replicas that hear of it may ask, or each would post a notice.
                while (debate := await load(self._store, debate_id)).phase in ("running", "ending"):
                    with suppress(StaleLog):
                        key = f"closed:{debate.position}"
                        await self._store.add(
                            debate_id, PauseRequested(), key=key, after=debate.position
                        )
                self._wake(thread.platform, debate_id)

        await _store_change(pause)

    async def on_thread_open(self, thread: Thread) -> None:
        async def reopen() -> None:
            if debate_id := await self._find(thread):
                await self._reopen(await load(self._store, debate_id))
                self._wake(thread.platform, debate_id)

        await _store_change(reopen)

    def agents(self) -> Sequence[Agent]:
        return list(load_agents(self._settings).agents.values())

    def modes(self) -> Mapping[str, str]:
        return {it: file.when_to_use for it, file in load_modes(self._settings).modes.items()}

    def in_language(self, topic: str) -> AbstractContextManager[None]:
        return in_language(topic, self._settings.language)

    def tr(self, code: str, /, **facts: object) -> str:
        return tr(code, **facts)

    async def aclose(self, grace_s: float) -> None:
        await self._tasks.aclose(grace_s)

    def _serves(self, place: Place | Thread) -> bool:
        allowed = self._settings.allowed_channels
        return not allowed or place.channel in allowed

    async def _find(self, thread: Thread) -> str | None:
        """People can reply in a new thread a moment before some replica has stored its debate."""
        debate_id, openings = await self._store.find(thread), None
        while not debate_id and openings != set():
            await asyncio.sleep(_OPENING_POLL_S if openings else 0)
            under_way = set(await self._store.holders(_openings_in(thread)))
            openings = under_way & (openings or under_way)
            debate_id = await self._store.find(thread)
        if not debate_id or not (info := await self._store.info(debate_id)):
            return None
        platform = await self._get_platform(thread.platform)
        return debate_id if await is_ours(self._store, platform, debate_id, info) else None

    async def _reopen(self, debate: Debate) -> None:
        if debate.thread_closed:
            await self._store.add(debate.id, ThreadReopened(), key=f"reopened:{debate.position}")

    async def _store_message(self, debate: Debate, message: IncomingMessage) -> None:
        """Store a live or a backfilled message, wake the worker, and show that it was seen."""
        thread = debate.opened.thread
        # The threads differ if the debate was erased and an imported session took its id.
        if not thread or thread.key != message.thread.key or not self._serves(thread):
            return
        if message.uploads and await self._stored_by_another_replica(debate.id, message.id):
            return
        with logs.about(debate.id), in_language(debate.opened.topic, debate.opened.rules.language):
            try:
                await self._reopen(debate)
                if await self._within_limit(debate, message):
                    await self._route(debate, message)
            finally:
                # Also after an error: the write may have succeeded although we got no answer.
                self._wake(thread.platform, debate.id)

    async def _within_limit(self, debate: Debate, message: IncomingMessage) -> bool:
        """Replies are not limited, and nor is a command that stops the crew from spending."""
        command = parse_command(message.text)
        if not command or command.stops(debate):
            return True
        verdict = await count_command(self._settings, self._store, message)
        if verdict != "allowed":
            text = tr(
                "chat.too_fast",
                name=escape_markdown(message.author.name),
                limit=self._settings.person_commands,
            )
            warning = CommandAnswered(message_id=message.id, text=text)
            # Stored under the message's key, so that no backfill carries it out later.
            event = warning if verdict == "warn" else HumanInquired()
            await self._store.add(debate.id, event, key=message.id)
        return verdict == "allowed"

    async def _route(self, debate: Debate, message: IncomingMessage) -> None:
        documents, problems = await self._read_uploads(message.uploads, debate)
        said = HumanMessage(
            message.id, message.author, message.text, message.to_person, documents, problems
        )
        match await self._router.handle(debate, said):
            case Delete():
                await self._delete(debate.id, message)
            case None | CommandAnswered():
                pass
            case _:
                self._tasks.run(self._acknowledge(message))

    async def _delete(self, debate_id: str, message: IncomingMessage) -> None:
        deletion = await self.deletions.note(debate_id, message)
        self._tasks.run(self._acknowledge(message))
        self._tasks.run(self.deletions.finish(deletion))

    async def _acknowledge(self, message: IncomingMessage) -> None:
        await (await self._get_platform(message.thread.platform)).acknowledge(message)

    async def _respond_without_log(
        self, debate_id: str, message: IncomingMessage, error: BcrewError
    ) -> None:
        """A debate that cannot be loaded can still be deleted. Otherwise say so, once a minute."""
        with suppress(BcrewError, ThreadGone):
            command, damaged = parse_command(message.text), error.code == "store.damaged"
            info = await self._store.info(debate_id) if damaged else None
            if command and command.verb == "delete" and info and info.opener == message.author.id:
                await self._delete(debate_id, message)
            elif await self._store.hold(f"unreadable:{debate_id}", uuid4().hex, 60, most=1):
                platform = await self._get_platform(message.thread.platform)
                text = tr("chat.damaged" if damaged else "chat.not_stored", id=debate_id)
                [post] = platform.fit(Post(uuid4().hex[:12], text))
                await platform.send(message.thread, post)

    async def _stored_by_another_replica(self, debate_id: str, message_id: str) -> bool:
        """A message may reach every replica. The first downloads its files, and the rest wait."""
        first = not await self._store.tally({}, {f"download:{message_id}": 1}, 1)
        for _ in range(_DOWNLOAD_POLLS):
            if (stored := message_id in await self._store.keys(debate_id)) or first:
                return stored
            await asyncio.sleep(_DOWNLOAD_POLL_S)
        return False

    async def _read_uploads(
        self, uploads: Sequence[Upload], debate: Debate
    ) -> tuple[tuple[Document, ...], str]:
        """Return the files that can be read, and a warning that names the others."""
        documents: list[Document] = []
        problems: dict[str, None] = {}
        for upload in uploads:
            try:
                check_count(debate.file_count + len(documents) + 1)
                check_size(upload.name, upload.size)
                data = await upload.fetch(MAX_FILE_BYTES + 1)
                documents.append(await asyncio.to_thread(document, upload.name, data))
            except BcrewError as error:
                problems[self._presenter.error(error)] = None
        return tuple(documents), tr("input.unread", problems=" ".join(problems)) if problems else ""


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


async def _store_change(change: Callable[[], Awaitable[None]]) -> None:
    try:
        await _retry_store(change)
    except BcrewError as error:
        log.error("A change to a thread could not be stored: %s", error_text(error))


async def _retry_store(call: Callable[[], Awaitable[T]]) -> T:
    """Retry for as long as the store is down, since the platform may never resend the event."""

    def is_outage(error: BaseException) -> bool:
        return isinstance(error, Unavailable) and error.code not in _PERMANENT_STORE_ERRORS

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_outage), wait=tenacity.wait_fixed(_STORE_RETRY_S)
    )
    return await retrying(call)
