"""Takes in what people do on a chat platform."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TypeVar
from uuid import uuid4

from bcrew import logs
from bcrew.i18n import error_text, in_language, tr
from bcrew.opening import Request, first_events
from bcrew.presenter import Presenter
from bcrew.router import Answer, Router, Said
from bcrew.server.admission import Admission
from bcrew.server.answers import Answers
from bcrew.server.catching_up import CatchUp
from bcrew.server.uploads import is_read_elsewhere, read_uploads
from bcrew.wiring import Services, load_roster
from bcrew_adapters.chat.surface import Message, Proposal, Summons, Surface
from bcrew_engine.debate.events import PauseRequested
from bcrew_engine.debate.loading import load
from bcrew_engine.errors import BadInput, BcrewError, Unavailable
from bcrew_engine.types import Agent, Thread

log = logging.getLogger(__name__)

T = TypeVar("T")

_STORE_WAIT_S = 1
_WILL_NOT_PASS = ("store.damaged", "store.newer")
_AGENTS_NAMED = 20


class ChatDesk:
    def __init__(
        self,
        services: Services,
        surface: Callable[[str], Awaitable[Surface]],
        wake: Callable[[str, str], None],
    ) -> None:
        self._services = services
        self._settings = services.settings
        self._store = services.store
        self._wake = wake
        self._presenter = Presenter("chat")
        self._roster = partial(load_roster, services.settings)
        self._router = Router(services, self._presenter)
        self._admission = Admission(services.settings, services.store)
        self.answers = Answers(surface, self._presenter)
        self.catch_up = CatchUp(services.store, surface, self._take, wake)

    def propose(self, summons: Summons) -> Proposal:
        roster = self._roster()
        if summons.text.strip().lower() in ("", "help"):
            raise BadInput("chat.usage", agents=", ".join(list(roster.agents)[:_AGENTS_NAMED]))
        if not self._admission.allows(summons.place.channel):
            raise BadInput("chat.not_allowed", channel=summons.place.channel)
        typed = Request.parse(summons.text)
        turns = typed.turns if summons.turns is None else summons.turns
        request = Request(typed.topic, summons.agents or typed.agents, turns)
        opened = request.open(summons.opener, roster, self._settings)
        return Proposal(opened, self._presenter.welcome(opened.crew), summons.place)

    async def admit(self, proposal: Proposal) -> Proposal:
        place, asked = proposal.place, proposal.opened
        with _store_kept_private():
            await self._admission.admit(place, asked.opener)
            if len(asked.crew) > 1:
                return proposal
            opened, more = await first_events(asked, self._roster(), self._services, place)
        return Proposal(opened, self._presenter.welcome(opened.crew), place, more)

    async def open(self, proposal: Proposal, thread: Thread, first_post_id: str = "") -> None:
        placed = {"thread": thread, "first_post_id": first_post_id}
        opened = proposal.opened.model_copy(update=placed)
        try:
            with _store_kept_private():
                debate_id = await self._store.create([opened, *proposal.more])
        finally:
            self._admission.settled(proposal.place, opened.opener)
        with logs.about(debate_id):
            log.info("Debate %s opened on %s.", debate_id, thread.platform)
        self._wake(thread.platform, debate_id)

    async def hosts(self, thread: Thread) -> bool:
        if not self._admission.allows(thread.channel):
            return False
        return await _patiently(partial(self._store.find, thread)) is not None

    async def hear(self, message: Message) -> None:
        try:
            await _patiently(partial(self._route, message))
        except BcrewError as error:
            log.error("A message could not be stored: %s", error_text(error))
            self.answers.give(message, Answer(tr("chat.not_stored")))

    async def unsay(self, thread: Thread, message_id: str) -> None:
        async def erase(debate_id: str) -> None:
            # A reading of the thread that is under way may still have the message.
            await self.catch_up.under_way(thread.platform, debate_id)
            await self._store.erase(debate_id, message_id)

        await self._change(thread, erase)

    async def lose(self, thread: Thread) -> None:
        async def pause(debate_id: str) -> None:
            if (await load(self._store, debate_id)).phase in ("running", "ending"):
                await self._store.add(debate_id, PauseRequested(), key=uuid4().hex)

        await self._change(thread, pause)

    def agents(self) -> Sequence[Agent]:
        return list(self._roster().agents.values())

    def in_language(self, topic: str) -> AbstractContextManager[None]:
        return in_language(topic, self._settings.language)

    def word(self, code: str, /, **facts: object) -> str:
        return tr(code, **facts)

    async def _route(self, message: Message) -> None:
        thread = message.thread
        if self._admission.allows(thread.channel) and (debate_id := await self._store.find(thread)):
            with suppress(BadInput):  # It has been erased meanwhile.
                await self.catch_up.go_first(thread.platform, debate_id)
                await self._take(debate_id, message)

    async def _take(self, debate_id: str, message: Message) -> None:
        if not self._admission.allows(message.thread.channel):
            return
        if message.uploads and await is_read_elsewhere(self._store, debate_id, message.id):
            return
        debate = await load(self._store, debate_id)
        wake = partial(self._wake, message.thread.platform, debate_id)
        with logs.about(debate_id), in_language(debate.opened.topic, debate.opened.rules.language):
            documents, unread = await read_uploads(message.uploads, debate, self._presenter)
            said = Said(message.id, message.author, message.text, message.to_person, documents)
            try:
                owed = await self._router.hear(debate, said)
            finally:
                # Even after an error: the store may have taken the message and lost its answer.
                wake()
            if owed:
                self.answers.give(message, owed, note=unread, then=wake)

    async def _change(self, thread: Thread, change: Callable[[str], Awaitable[None]]) -> None:
        try:
            if debate_id := await _patiently(partial(self._store.find, thread)):
                await _patiently(partial(change, debate_id))
                self._wake(thread.platform, debate_id)
        except BcrewError as error:
            log.error("A deletion could not be stored: %s", error_text(error))


@contextmanager
def _store_kept_private() -> Iterator[None]:
    """Where the store is, is for whoever runs the bot to know."""
    try:
        yield
    except Unavailable as error:
        if not error.code.startswith("store."):
            raise
        log.error("A debate could not be opened: %s", error_text(error))
        raise Unavailable("chat.store_down") from error


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Outlast any outage of the store: a platform may never deliver this message again."""
    while True:
        try:
            return await call()
        except Unavailable as error:
            if error.code in _WILL_NOT_PASS:
                raise
            await asyncio.sleep(_STORE_WAIT_S)
