"""What a message is owed once it is stored: a reaction, a post or a file.

It is all given in the background, so that the platform's acknowledgement waits for the store alone.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from hashlib import sha256

from bcrew.i18n import error_text, tr
from bcrew.presenter import Presenter
from bcrew.router import Answer, Errand
from bcrew.server.background import Background
from bcrew.server.publishing import PostWriter
from bcrew.server.trail import Posted
from bcrew_adapters.chat.rota import retry_s
from bcrew_adapters.chat.surface import Message, Post, Surface
from bcrew_engine.errors import BcrewError, PostRejected, ThreadGone

log = logging.getLogger(__name__)

_TRIES = 6


class Answers:
    def __init__(self, surface: Callable[[str], Awaitable[Surface]], presenter: Presenter) -> None:
        self._surface = surface
        self._presenter = presenter
        self._background = Background()

    def give(
        self,
        message: Message,
        owed: Answer | Errand,
        *,
        note: str = "",
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """`then` is called once an errand is done."""
        self._background.run(self._give(message, owed, note, then))

    async def aclose(self, grace_s: float) -> None:
        await self._background.aclose(grace_s)

    async def _give(
        self, message: Message, owed: Answer | Errand, note: str, then: Callable[[], None]
    ) -> None:
        surface = await self._surface(message.thread.platform)
        if not message.clicked and (callable(owed) or owed == Answer()):
            await surface.acknowledge(message)
        answer = await _run(owed, then) if callable(owed) else owed
        answer = replace(answer, text="\n\n".join(filter(None, (note, answer.text))))
        for failures in range(_TRIES):
            try:
                await self._post(surface, message, answer, again=failures > 0)
                return
            except (ThreadGone, BcrewError) as error:
                log.warning("An answer could not be posted: %s", type(error).__name__)
                if isinstance(error, ThreadGone | PostRejected):
                    return
            await asyncio.sleep(retry_s(failures))

    async def _post(
        self, surface: Surface, message: Message, answer: Answer, *, again: bool
    ) -> None:
        key = f"re{sha256(message.id.encode()).hexdigest()[:12]}"
        after = "" if message.clicked else message.id
        found = await surface.find(message.thread, after, ()) if again else ()
        publisher = PostWriter(surface, message.thread, self._presenter, Posted(), found)
        if answer.text:
            await publisher.publish(Post(key, answer.text))
        if answer.file:
            await publisher.attach(f"{key}f", answer.file)


async def _run(errand: Errand, then: Callable[[], None]) -> Answer:
    try:
        return await errand()
    except BcrewError as error:
        log.error("A command could not be carried out: %s", error_text(error))
        return Answer(tr("chat.not_stored"))
    finally:
        then()
