"""Handles what people do on any chat platform: stores it, wakes the worker, and responds."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import TypeVar

import tenacity

from bcrew import logs
from bcrew.commands import HumanMessage, Response, Router, SlowCommand
from bcrew.documents import MAX_FILE_BYTES, check_count, check_size, document
from bcrew.i18n import error_text, in_language, tr
from bcrew.opening import DebateRequest, first_events
from bcrew.presenter import Presenter
from bcrew.server.backfill import Backfill
from bcrew.server.limits import StartLimits
from bcrew.server.publisher import PostWriter
from bcrew.server.reconcile import SentPosts
from bcrew.server.worker import request_pause
from bcrew.wiring import Services, load_agents, load_modes
from bcrew_adapters.background import BackgroundTasks
from bcrew_adapters.chat.platform import (
    GetPlatform,
    IncomingMessage,
    PendingDebate,
    Platform,
    Post,
    SlashCommand,
    Upload,
)
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, PostRejected, ThreadGone, Unavailable
from bcrew_engine.types import Agent, Document, Thread

log = logging.getLogger(__name__)

T = TypeVar("T")

_STORE_RETRY_S = 1
_PERMANENT_STORE_ERRORS = ("store.damaged", "store.newer")
_IDS_IN_HELP = 20
_POST_ATTEMPTS = 6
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
        self._limits = StartLimits(services.settings, services.store)
        self.responder = Responder(get_platform, self._presenter)
        self.backfill = Backfill(services.store, get_platform, self._store_message, wake)

    def parse_command(self, command: SlashCommand) -> PendingDebate:
        if command.asks_for_help:
            agents = ", ".join(agent.id for agent in self.agents()[:_IDS_IN_HELP])
            modes = ", ".join(list(self.modes())[:_IDS_IN_HELP])
            raise BadInput("chat.usage", agents=agents, modes=modes)
        if not self._limits.allows(command.place.channel):
            raise BadInput("chat.not_allowed", channel=command.place.channel)
        opened = _request_of(command).open(command.opener, self._settings)
        return PendingDebate(opened, self._presenter.welcome(opened), command)

    async def admit(self, pending: PendingDebate) -> PendingDebate:
        command, place, asked = pending.command, pending.command.place, pending.opened
        with _hiding_store_address():
            await self._limits.reserve(place, asked.opener)
            opened, spent = await first_events(_request_of(command), asked, self._services, place)
        return PendingDebate(opened, self._presenter.welcome(opened), command, spent)

    async def open_debate(
        self, pending: PendingDebate, thread: Thread, first_post_id: str = ""
    ) -> None:
        placed = {"thread": thread, "first_post_id": first_post_id}
        opened = pending.opened.model_copy(update=placed)
        try:
            with _hiding_store_address():
                debate_id = await self._store.create([opened, *pending.spent])
        finally:
            self._limits.release(pending.command.place, opened.opener)
        with logs.about(debate_id):
            log.info("Debate %s opened on %s.", debate_id, thread.platform)
        self._wake(thread.platform, debate_id)

    async def find_debate(self, thread: Thread) -> str | None:
        if not self._limits.allows(thread.channel):
            return None
        return await _retry_store(partial(self._store.find, thread))

    async def on_message(self, debate_id: str, message: IncomingMessage) -> None:
        async def store() -> None:
            with suppress(BadInput):  # The debate has just been erased.
                debate = await self.backfill.catch_up(await load(self._store, debate_id))
                await self._store_message(debate, message)

        try:
            await _retry_store(store)
        except BcrewError as error:
            log.error("A message could not be stored: %s", error_text(error))
            self.responder.respond(message, Response(tr("chat.not_stored")))

    async def on_message_deleted(self, debate_id: str, thread: Thread, message_id: str) -> None:
        async def erase() -> None:
            # A backfill in progress may have read the message, and be about to store it.
            await self.backfill.wait_for(thread.platform, debate_id)
            await self._store.erase(debate_id, message_id)
            self._wake(thread.platform, debate_id)

        await _store_deletion(erase)

    async def on_thread_closed(self, thread: Thread) -> None:
        async def pause() -> None:
            if debate_id := await self._store.find(thread):
                if (await load(self._store, debate_id)).phase in ("running", "ending"):
                    await request_pause(self._store, debate_id)
                self._wake(thread.platform, debate_id)

        await _store_deletion(pause)

    def agents(self) -> Sequence[Agent]:
        return list(load_agents(self._settings).agents.values())

    def modes(self) -> Mapping[str, str]:
        return {it: file.when_to_use for it, file in load_modes(self._settings).modes.items()}

    def in_language(self, topic: str) -> AbstractContextManager[None]:
        return in_language(topic, self._settings.language)

    def tr(self, code: str, /, **facts: object) -> str:
        return tr(code, **facts)

    async def _store_message(self, debate: Debate, message: IncomingMessage) -> None:
        """Store a live or a backfilled message, wake the worker, and respond to the author."""
        # The threads differ if the debate was erased and an imported session took its id.
        if debate.opened.thread != message.thread or not self._limits.allows(
            message.thread.channel
        ):
            return
        if message.uploads and await self._stored_by_another_replica(debate.id, message.id):
            return
        wake = partial(self._wake, message.thread.platform, debate.id)
        with logs.about(debate.id), in_language(debate.opened.topic, debate.opened.rules.language):
            documents, warning = await self._read_uploads(message.uploads, debate)
            said = HumanMessage(
                message.id, message.author, message.text, message.to_person, documents
            )
            try:
                response = await self._router.handle(debate, said)
            finally:
                # Also after an error: the write may have succeeded although we got no answer.
                wake()
            if response:
                self.responder.respond(message, response, warning=warning, after_command=wake)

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
                check_count(len(debate.documents) + len(documents) + 1)
                check_size(upload.name, upload.size)
                documents.append(document(upload.name, await upload.fetch(MAX_FILE_BYTES + 1)))
            except BcrewError as error:
                problems[self._presenter.error(error)] = None
        return tuple(documents), tr("input.unread", problems=" ".join(problems)) if problems else ""


class Responder:
    """Responds to a stored message with a reaction, a post or a file.

    It works in the background, so that acknowledging the platform's event waits only for the store.
    """

    def __init__(self, get_platform: GetPlatform, presenter: Presenter) -> None:
        self._get_platform = get_platform
        self._presenter = presenter
        self._tasks = BackgroundTasks()

    def respond(
        self,
        message: IncomingMessage,
        response: Response | SlowCommand,
        *,
        warning: str = "",
        after_command: Callable[[], None] = lambda: None,
    ) -> None:
        """If `response` is a slow command, run it first and then call `after_command`."""

        async def respond() -> None:
            platform = await self._get_platform(message.thread.platform)
            if callable(response) or response == Response():
                await platform.acknowledge(message)
            answer = await _run_command(response, after_command) if callable(response) else response
            text = "\n\n".join(filter(None, (warning, answer.text)))
            with suppress(ThreadGone, BcrewError):  # Each failure has been logged.
                async for attempt in tenacity.AsyncRetrying(
                    retry=tenacity.retry_if_exception(_may_succeed_later),
                    wait=tenacity.wait_exponential(),
                    stop=tenacity.stop_after_attempt(_POST_ATTEMPTS),
                    reraise=True,
                ):
                    with attempt:
                        again = attempt.retry_state.attempt_number > 1
                        await self._post(platform, message, replace(answer, text=text), again=again)

        self._tasks.run(respond())

    async def aclose(self, grace_s: float) -> None:
        await self._tasks.aclose(grace_s)

    async def _post(
        self, platform: Platform, message: IncomingMessage, answer: Response, *, again: bool
    ) -> None:
        key = f"re{sha256(message.id.encode()).hexdigest()[:12]}"
        after = "" if message.clicked else message.id
        try:
            # An attempt that seemed to fail may still have left its post in the thread.
            found = await platform.find_own_posts(message.thread, after, ()) if again else ()
            writer = PostWriter(platform, message.thread, self._presenter, SentPosts(), found)
            if answer.text:
                await writer.post(Post(key, answer.text))
            if answer.file:
                await writer.attach(f"{key}f", answer.file)
        except (ThreadGone, BcrewError) as error:
            log.warning("An answer could not be posted: %s", type(error).__name__)
            raise


def _request_of(command: SlashCommand) -> DebateRequest:
    """An option from the platform's own menu wins over the same one typed in the text."""
    typed = DebateRequest.parse(command.text)
    turns = typed.turns if command.turns is None else command.turns
    agents, mode = command.agents or typed.agents, command.mode or typed.mode
    return DebateRequest(typed.topic, agents, turns, mode)


def _may_succeed_later(error: BaseException) -> bool:
    return isinstance(error, BcrewError) and not isinstance(error, PostRejected)


async def _run_command(command: SlowCommand, after: Callable[[], None]) -> Response:
    try:
        return await command()
    except BcrewError as error:
        log.error("A command could not be carried out: %s", error_text(error))
        return Response(tr("chat.not_stored"))
    finally:
        after()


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


async def _store_deletion(change: Callable[[], Awaitable[None]]) -> None:
    try:
        await _retry_store(change)
    except BcrewError as error:
        log.error("A deletion could not be stored: %s", error_text(error))


async def _retry_store(call: Callable[[], Awaitable[T]]) -> T:
    """Retry for as long as the store is down, since the platform may never resend the event."""

    def is_outage(error: BaseException) -> bool:
        return isinstance(error, Unavailable) and error.code not in _PERMANENT_STORE_ERRORS

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_outage), wait=tenacity.wait_fixed(_STORE_RETRY_S)
    )
    return await retrying(call)
