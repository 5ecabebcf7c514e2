"""Handles what people do on any chat platform: stores it, and wakes the worker."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast
from uuid import uuid4

import tenacity

from bcrew import logs
from bcrew.commands.router import Delete, HumanMessage, Router, Unlogged, people_in
from bcrew.commands.syntax import MAX_REPLY_CHARS, VERBS, Command, Verb, parse_command
from bcrew.i18n import error_text, in_language, tr
from bcrew.memory import Asker
from bcrew.presenter import Presenter
from bcrew.server.backfill import Backfill
from bcrew.server.backlog import Backlog, Kind
from bcrew.server.calls import REDELIVERED_WITHIN_S, Calls, command_in, respond
from bcrew.server.deletion import Deletions
from bcrew.server.limits import allows_channel, check_channel, count_command, too_fast
from bcrew.server.links import note_added_links, with_links
from bcrew.server.listening import Hearing, hear, with_earlier
from bcrew.server.ownership import is_ours
from bcrew.server.starting import JOINED_MESSAGES, Starter, as_earlier, find_once_stored
from bcrew.server.uploads import needs_fetching, only_reader, read_uploads
from bcrew.wiring import Services, load_agents, load_modes
from bcrew_adapters.background import BackgroundTasks
from bcrew_adapters.chat.platform import (
    GetPlatform,
    IncomingMessage,
    PendingDebate,
    Place,
    Platform,
    SlashCommand,
)
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.events import (
    CommandAnswered,
    HumanInquired,
    PauseRequested,
    ThreadDeleted,
    ThreadReopened,
)
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, BcrewError, StaleLog, ThreadGone, Unavailable
from bcrew_engine.text import paragraphs
from bcrew_engine.types import Agent, Thread

log = logging.getLogger(__name__)

T = TypeVar("T")

_STORE_RETRY_S = 1
_PERMANENT_STORE_ERRORS = ("store.damaged", "store.newer")
_IDS_IN_HELP = 20
_COMMAND_START_CHARS = 100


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
        self._get_platform = get_platform
        self._tasks = BackgroundTasks()
        self._backlog = Backlog(self._tasks)
        self._starter = Starter(services, get_platform, wake)
        self._calls = Calls(services, get_platform, self._starter, self._pass_to_debate)
        self.deletions = Deletions(services, get_platform)
        self.backfill = Backfill(
            services.store, get_platform, self._store_message, self._store_edit, wake
        )

    def is_command_word(self, command: SlashCommand) -> bool:
        return command.text.strip().lower() in VERBS and not command.asks_for_help

    async def answer(self, command: SlashCommand) -> str:
        place = command.place
        asker = Asker(command.opener, place, await self._get_platform(place.platform))
        try:
            check_channel(self._settings, place)
            return await self._calls.obey(asker, Command(cast(Verb, command.text.strip().lower())))
        except BcrewError as error:
            return self._presenter.error(error)

    def parse_command(self, command: SlashCommand) -> PendingDebate:
        if command.asks_for_help:
            agents = ", ".join(agent.id for agent in self.agents()[:_IDS_IN_HELP])
            modes = ", ".join(list(self.modes())[:_IDS_IN_HELP])
            raise BadInput("chat.usage", agents=agents, modes=modes)
        check_channel(self._settings, command.place)
        return self._starter.parse_command(command)

    def admit(self, pending: PendingDebate) -> AbstractAsyncContextManager[PendingDebate]:
        return self._starter.admit(pending)

    async def open_debate(
        self, pending: PendingDebate, thread: Thread, first_post_id: str = ""
    ) -> None:
        await self._starter.store(pending.opened, thread, first_post_id, pending.spent)

    async def find_debate(self, thread: Thread) -> str | None:
        allowed = allows_channel(self._settings, thread)
        return await _retry_store(partial(self._find, thread)) if allowed else None

    def is_command(self, text: str) -> bool:
        return parse_command(text[:_COMMAND_START_CHARS]) is not None

    async def on_call(self, message: IncomingMessage) -> None:
        if (
            message.to_bot
            or message.where != "channel"
            or allows_channel(self._settings, message.thread)
        ):
            await _store_change(partial(self._calls.handle, message))

    async def on_message(self, debate_id: str, message: IncomingMessage) -> None:
        async def store() -> None:
            with suppress(BadInput):  # The debate has just been erased.
                debate = await self.backfill.catch_up(await load(self._store, debate_id))
                await self._store_message(debate, message)

        async def store_or_say_why() -> None:
            try:
                await _retry_store(store)
            except BcrewError as error:
                log.error("A message could not be stored: %s", error_text(error))
                self._tasks.run(self._respond_without_log(debate_id, message, error))

        await self._backlog.run(debate_id, store_or_say_why, self._kind(message))

    async def on_message_edited(self, debate_id: str, message: IncomingMessage) -> None:
        async def edit() -> None:
            await self.backfill.wait_for(message.thread.platform, debate_id)
            with suppress(BadInput):  # The debate has just been erased.
                for debate in await with_earlier(self._store, await load(self._store, debate_id)):
                    await self._store_edit(debate, message)

        await self._backlog.run(debate_id, partial(_store_change, edit))

    async def on_message_deleted(self, debate_id: str, thread: Thread, message_id: str) -> None:
        async def erase() -> None:
            # A backfill in progress may have read the message, and be about to store it.
            await self.backfill.wait_for(thread.platform, debate_id)
            await self._store.erase(debate_id, message_id)
            self._wake(thread.platform, debate_id)
            with suppress(BadInput):  # The debate has just been erased.
                newest = await load(self._store, debate_id)
                for debate in (await with_earlier(self._store, newest))[1:]:
                    await self._store.erase(debate.id, message_id)
                    self._wake(thread.platform, debate.id)

        await self._backlog.run(debate_id, partial(_store_change, erase))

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

    async def on_thread_deleted(self, thread: Thread) -> None:
        async def forget() -> None:
            if debate_id := await self._find(thread):
                await self._store.add(debate_id, ThreadDeleted(), key="thread deleted")

        await _store_change(forget)
        await self.on_thread_closed(thread)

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

    def _kind(self, message: IncomingMessage) -> Kind:
        if command := command_in(message, None):
            if command.verb == "pause":
                return "pause"
            if command.verb in ("continue", "end", "ask"):
                return "restart"
        # A direct message may start a new debate, which the next message must be able to find.
        is_slow = message.where != "direct" and needs_fetching(self._settings, message)
        return "slow" if is_slow else "other"

    async def _find(self, thread: Thread) -> str | None:
        debate_id = await find_once_stored(self._store, thread)
        if not debate_id or not (info := await self._store.info(debate_id)):
            return None
        platform = await self._get_platform(thread.platform)
        return debate_id if await is_ours(self._store, platform, debate_id, info) else None

    async def _reopen(self, debate: Debate) -> None:
        if debate.thread_closed:
            await self._store.add(debate.id, ThreadReopened(), key=f"reopened:{debate.position}")

    async def _pass_to_debate(self, message: IncomingMessage) -> bool:
        if debate_id := await self._find(message.thread):
            await self.on_message(debate_id, message)
        return bool(debate_id)

    async def _store_message(self, debate: Debate, message: IncomingMessage) -> None:
        """Store a live or a backfilled message, wake the worker, and show that it was seen."""
        thread = debate.opened.thread
        # The threads differ if the debate was erased and an imported session took its id.
        if (
            not thread
            or thread.key != message.thread.key
            or not allows_channel(self._settings, thread)
        ):
            return
        debate, hearing = await hear(self._services, debate, message)
        if hearing == "new":
            await self._calls.handle(message, (*debate.opened.follows, debate.id))
        elif hearing == "seen":
            self._tasks.run((await self._get_platform(thread.platform)).acknowledge(message))
        if hearing in ("new", "seen", "ignore"):
            return
        async with only_reader(self._services, debate.id, message) as is_new:
            if is_new:
                await self._store_heard(debate, message, hearing)

    async def _store_heard(
        self, debate: Debate, message: IncomingMessage, hearing: Hearing
    ) -> None:
        with logs.about(debate.id), in_language(debate.opened.topic, debate.opened.rules.language):
            try:
                await self._reopen(debate)
                if await self._within_limit(debate, message):
                    if hearing == "rejoin":
                        debate = await self._rejoined(debate, message)
                    await self._route(debate, message, is_review=hearing == "review")
            finally:
                # Also after an error: the write may have succeeded although we got no answer.
                self._wake(message.thread.platform, debate.id)

    async def _store_edit(self, debate: Debate, message: IncomingMessage) -> None:
        with in_language(debate.opened.topic, debate.opened.rules.language):
            edit = _as_written(message)
            await Router(self._services, self._presenter).edit(debate, edit)
            await note_added_links(self._settings, self._store, debate, edit)
        self._wake(message.thread.platform, debate.id)

    async def _within_limit(self, debate: Debate, message: IncomingMessage) -> bool:
        """Replies are not limited, and nor is a command that stops the crew from spending."""
        command = command_in(message, debate)
        if not command or command.stops(debate):
            return True
        verdict = await count_command(self._settings, self._store, message)
        if verdict != "allowed":
            warning = CommandAnswered(message_id=message.id, text=too_fast(self._settings, message))
            # Stored under the message's key, so that no backfill carries it out later.
            event = warning if verdict == "warn" else HumanInquired()
            await self._store.add(debate.id, event, key=message.id)
        return verdict == "allowed"

    async def _rejoined(self, debate: Debate, message: IncomingMessage) -> Debate:
        """The crew is called back to a thread that it has left, and reads what it has missed."""
        platform = await self._get_platform(message.thread.platform)
        keys = await self._store.keys(debate.id)
        with suppress(BadInput, ThreadGone, Unavailable):  # The call itself is still heard.
            history = await platform.read_thread(message.thread, JOINED_MESSAGES + 1)
            missed = [it for it in history if it.id not in keys]
            for reply in as_earlier(missed, message, people_in(debate)):
                await self._store.add(debate.id, reply, key=reply.message_id)
        return await load(self._store, debate.id)

    async def _route(self, debate: Debate, message: IncomingMessage, *, is_review: bool) -> None:
        platform = await self._get_platform(message.thread.platform)
        async with self._services.caller(debate) as (caller, calls):
            documents, problems = await read_uploads(
                message.uploads, debate.file_count, debate.crew, caller, debate.documents
            )
            said = replace(
                _as_written(message), documents=documents, problems=problems, is_review=is_review
            )
            said = await with_links(self._settings, platform, debate, said, caller)
        if calls:
            await self._store.add(debate.id, HumanInquired(calls=tuple(calls)), key=uuid4().hex)
        match await Router(self._services, self._presenter, platform).handle(debate, said):
            case Delete():
                await self._delete(debate.id, message, platform)
            case Unlogged(text):
                self._tasks.run(respond(platform, message, text))
            case None | CommandAnswered():
                pass
            case _:
                self._tasks.run(platform.acknowledge(message))

    async def _delete(self, debate_id: str, message: IncomingMessage, platform: Platform) -> None:
        # Delivered again, it would find the debate before this one in the same direct message.
        order = f"delete:{message.thread.key}:{message.id}"
        if not await self._store.hold(order, debate_id, REDELIVERED_WITHIN_S, most=1):
            return
        deletion = await self.deletions.note(debate_id, message)
        self._tasks.run(platform.acknowledge(message))
        self._tasks.run(self.deletions.finish(deletion))

    async def _respond_without_log(
        self, debate_id: str, message: IncomingMessage, error: BcrewError
    ) -> None:
        """A debate that cannot be loaded can still be deleted. Otherwise say so, once a minute."""
        platform = await self._get_platform(message.thread.platform)
        router, place = Router(self._services, self._presenter, platform), Place.of(message.thread)
        with suppress(BcrewError):
            damaged = error.code == "store.damaged"
            deleting = damaged and command_in(message, None) == Command("delete")
            info = await self._store.info(debate_id) if deleting else None
            if info and await router.may_decide(place, info.opener, message.author):
                await self._delete(debate_id, message, platform)
            elif await self._store.hold(f"unreadable:{debate_id}", uuid4().hex, 60, most=1):
                text = tr("chat.damaged" if damaged else "chat.not_stored", id=debate_id)
                await respond(platform, message, text)


def _as_written(message: IncomingMessage) -> HumanMessage:
    if message.where == "menu":
        chosen = paragraphs(message.text, message.quoted)[: MAX_REPLY_CHARS // 2]
        request = tr("team.brainstorm_this")
        return HumanMessage(message.id, message.author, request, to_bot=True, quoted=chosen)
    return HumanMessage(
        message.id,
        message.author,
        message.text,
        message.to_person,
        to_bot=message.to_bot,
        quoted=message.quoted,
        reply_to=message.reply_to,
        click=message.click,
    )


async def _store_change(change: Callable[[], Awaitable[None]]) -> None:
    try:
        await _retry_store(change)
    except BcrewError as error:
        log.error("Something that happened in a chat could not be stored: %s", error_text(error))


async def _retry_store(call: Callable[[], Awaitable[T]]) -> T:
    """Retry for as long as the store is down, since the platform may never resend the event."""

    def is_outage(error: BaseException) -> bool:
        return isinstance(error, Unavailable) and error.code not in _PERMANENT_STORE_ERRORS

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_outage), wait=tenacity.wait_fixed(_STORE_RETRY_S)
    )
    return await retrying(call)
