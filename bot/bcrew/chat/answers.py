"""What a message is owed once it is stored: a reaction, a post or a file.

It is all given in the background, so that the platform's acknowledgement waits for the store alone.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from hashlib import sha256

from bcrew.chat.publishing import Publisher
from bcrew.presenter import Presenter
from bcrew.router import Answer, Errand
from bcrew.wording import word, word_error
from bcrew_adapters.chat.surface import Message, Post, Surface
from bcrew_engine.errors import BcrewError, ThreadGone
from bcrew_engine.tasks import cancel

log = logging.getLogger(__name__)

_LAST_ANSWERS_S = 1


class Answers:
    def __init__(self, surface: Callable[[str], Awaitable[Surface]], presenter: Presenter) -> None:
        self._surface = surface
        self._presenter = presenter
        self._tasks: set[asyncio.Task[None]] = set()

    def give(
        self,
        message: Message,
        owed: Answer | Errand,
        *,
        note: str = "",
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """`then` is called once an errand is done."""
        task = asyncio.create_task(self._give(message, owed, note, then))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def aclose(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_LAST_ANSWERS_S)
        await cancel(*self._tasks)

    async def _give(
        self, message: Message, owed: Answer | Errand, note: str, then: Callable[[], None]
    ) -> None:
        surface = await self._surface(message.thread.platform)
        if not message.clicked and (callable(owed) or owed == Answer()):
            await surface.acknowledge(message)
        answer = await _run(owed, then) if callable(owed) else owed
        key = f"re{sha256(message.id.encode()).hexdigest()[:12]}"
        publisher = Publisher(surface, message.thread, self._presenter)
        try:
            if text := "\n\n".join(filter(None, (note, answer.text))):
                await publisher.publish(Post(key, text))
            if answer.file:
                await publisher.attach(f"{key}f", answer.file)
        except (ThreadGone, BcrewError) as error:
            log.warning("An answer could not be posted: %s", type(error).__name__)


async def _run(errand: Errand, then: Callable[[], None]) -> Answer:
    try:
        return await errand()
    except BcrewError as error:
        log.error("A command could not be carried out: %s", word_error(error))
        return Answer(word("chat.not_stored"))
    finally:
        then()
