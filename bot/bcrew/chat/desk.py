"""Takes in what people do on a chat platform."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from hashlib import sha256
from typing import TypeVar

from bcrew.opening import Request
from bcrew.presenter import Presenter
from bcrew.router import Router
from bcrew.wiring import Services, load_roster
from bcrew.wording import in_language, word, word_error
from bcrew_adapters.chat.surface import Message, Post, Proposal, Summons, Surface
from bcrew_engine.errors import BadInput, BcrewError, ThreadGone, Unavailable
from bcrew_engine.values import Agent, Thread

log = logging.getLogger(__name__)

T = TypeVar("T")

_STORE_WAITS_S = (1, 1, 2, 2, 4, 5, 5, 10, 10, 20)


class ChatDesk:
    def __init__(
        self,
        services: Services,
        surface: Callable[[str], Awaitable[Surface]],
        wake: Callable[[str], None],
    ) -> None:
        self._settings = services.settings
        self._store = services.store
        self._surface = surface
        self._wake = wake
        self._presenter = Presenter("chat")
        self._roster = partial(load_roster, services.settings)
        self._router = Router(services.store, self._roster, self._presenter)

    def propose(self, summons: Summons) -> Proposal:
        if summons.text.strip().lower() in ("", "help"):
            raise BadInput("chat.usage", agents=", ".join(self._roster().agents))
        typed = Request.parse(summons.text)
        turns = typed.turns if summons.turns is None else summons.turns
        request = Request(typed.topic, summons.agents or typed.agents, turns)
        opened = request.open(summons.opener, self._roster(), self._settings)
        return Proposal(opened, self._presenter.welcome(opened.crew))

    async def admit(self, summons: Summons) -> None:
        pass

    async def unsay(self, thread: Thread, message_id: str) -> None:
        pass

    async def lose(self, thread: Thread) -> None:
        pass

    def agents(self) -> Sequence[Agent]:
        return list(self._roster().agents.values())

    def in_language(self, topic: str) -> AbstractContextManager[None]:
        return in_language(topic, self._settings.language)

    async def open(self, proposal: Proposal, thread: Thread, first_post_id: str = "") -> None:
        placed = {"thread": thread, "first_post_id": first_post_id}
        try:
            debate_id = await self._store.create([proposal.opened.model_copy(update=placed)])
        except Unavailable as error:
            # Where the store is, is for whoever runs the bot to know.
            log.error("A debate could not be opened: %s", word_error(error))
            raise Unavailable("chat.store_down") from error
        log.info("Debate %s opened on %s.", debate_id, thread.platform)
        self._wake(debate_id)

    async def hosts(self, thread: Thread) -> bool:
        return await _patiently(partial(self._store.find, thread)) is not None

    async def hear(self, message: Message) -> None:
        try:
            answer = await _patiently(partial(self._route, message))
        except BcrewError as error:
            log.error("A message could not be stored: %s", word_error(error))
            answer = word("chat.not_stored")
        if answer:
            await self._answer(message, answer)

    def word(self, code: str, /, **facts: object) -> str:
        return word(code, **facts)

    async def _route(self, message: Message) -> str | None:
        debate_id = await self._store.find(message.thread)
        if not debate_id:
            return None
        try:
            return await self._router.hear(
                debate_id, message.id, message.author, message.text, to_person=message.to_person
            )
        finally:
            # Even after an error: the store may have taken the message and lost its answer.
            self._wake(debate_id)

    async def _answer(self, message: Message, text: str) -> None:
        surface = await self._surface(message.thread.platform)
        post = Post(f"re{sha256(message.id.encode()).hexdigest()[:12]}", text)
        try:
            for part in surface.fit(post):
                await surface.send(message.thread, part)
        except (ThreadGone, Unavailable) as error:
            log.warning("An answer could not be posted: %r", error)


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Outlast a restart of the store: a platform may never deliver this message again."""
    for wait_s in _STORE_WAITS_S:
        try:
            return await call()
        except Unavailable:
            await asyncio.sleep(wait_s)
    return await call()
