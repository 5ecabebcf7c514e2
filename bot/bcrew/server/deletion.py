"""Carries out `!bcrew delete`.

Other commands survive a crash because they are in the debate's log. This one erases that log, so it
is first written down beside it, without any of the debate's text. Whichever replica finds that note
erases the debate, says so in the thread and removes the note.
"""

import asyncio
import logging
import time
from contextlib import suppress
from hashlib import sha256
from uuid import uuid4

from bcrew.commands.router import let_responses_out
from bcrew.i18n import error_text, tr
from bcrew.presenter import Presenter
from bcrew.server.limits import RunningLimit
from bcrew.server.publisher import PostWriter
from bcrew.server.reconcile import SentPosts
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import GetPlatform, IncomingMessage, Platform, Post
from bcrew_engine.debate.event_log import delete
from bcrew_engine.errors import BcrewError, PostRejected, ThreadGone
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Thread, Value

log = logging.getLogger(__name__)

_KEPT_FOR_S = 86_400


class Deletion(Value):
    debate_id: str
    thread: Thread
    message_id: str
    response: str


class Deletions:
    def __init__(self, services: Services, get_platform: GetPlatform) -> None:
        self._services = services
        self._store = services.store
        self._lease_s = services.settings.lease_s
        self._get_platform = get_platform

    async def note(self, debate_id: str, message: IncomingMessage) -> Deletion:
        """Once this returns, the debate will be erased, even if this process dies."""
        deletion = Deletion(
            debate_id=debate_id,
            thread=message.thread,
            message_id=message.id,
            response=tr("chat.deleted"),
        )
        platform = await self._get_platform(message.thread.platform)
        await self._store.hold(_notes_of(platform), deletion.model_dump_json(), _KEPT_FOR_S)
        return deletion

    async def run(self, platform: str) -> None:
        """Finish the deletions that failed, or whose replica died, until cancelled."""
        notes = _notes_of(await self._get_platform(platform))
        while True:
            with suppress(BcrewError):  # The worker's sweep logs an outage of the store.
                for note in await self._store.holders(notes):
                    await self.finish(Deletion.model_validate_json(note), again=True)
            await asyncio.sleep(self._lease_s / 2)

    async def finish(self, deletion: Deletion, *, again: bool = False) -> None:
        """Do nothing if another attempt is under way, here or on another replica."""
        lease = f"deleting:{deletion.thread.key}", uuid4().hex, self._lease_s
        try:
            if not await self._store.hold(*lease, most=1):
                return
            work = asyncio.create_task(self._erase_and_say_so(deletion, again=again))
            try:
                while not (await asyncio.wait([work], timeout=self._lease_s / 2))[0]:
                    await self._store.hold(*lease, most=1)
                work.result()
            finally:
                await cancel(work)
        except BcrewError as error:
            log.warning(
                "Deleting %s will be tried again: %s", deletion.debate_id, error_text(error)
            )

    async def _erase_and_say_so(self, deletion: Deletion, *, again: bool) -> None:
        thread, began = deletion.thread, time.monotonic()
        platform = await self._get_platform(thread.platform)
        # An imported session may have taken the id since an earlier attempt.
        if await self._store.find(thread) == deletion.debate_id:
            await let_responses_out(self._store, deletion.debate_id)
            if info := await self._store.info(deletion.debate_id):
                await RunningLimit.of(self._services, info).release()
            await delete(self._store, deletion.debate_id)
        key = f"re{sha256(deletion.message_id.encode()).hexdigest()[:12]}"
        with suppress(ThreadGone, PostRejected):
            found = await platform.find_own_posts(thread, deletion.message_id, ()) if again else ()
            writer = PostWriter(platform, thread, Presenter("chat"), SentPosts(), found)
            await writer.post(post := Post(key, deletion.response))
            if time.monotonic() - began > self._lease_s:  # Another replica may have said it too.
                found = await platform.find_own_posts(thread, deletion.message_id, ())
                copies = [it.id for it in found if it.matches(platform.fit(post)[0])]
                await writer.delete(copies[1:])
        await self._store.release(_notes_of(platform), deletion.model_dump_json())


def _notes_of(platform: Platform) -> str:
    return f"deletions:{platform.bot}"
