"""Handlers that only record their calls, to test the Slack adapter without the engine."""

import asyncio
from contextlib import asynccontextmanager

from bcrew.i18n import in_language, tr
from bcrew_adapters.chat.platform import PendingDebate
from bcrew_engine.debate.events import DebateOpened, Rules
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Agent

DEVIL = Agent(
    id="devil", name="Devil's Advocate", emoji="😈", color="#FF5733", text="", role="", interests=""
)


class FakeHandlers:
    def __init__(self):
        self.reopened = []
        self.debates = {}
        self.received = []
        self.called = []
        self.edited = []
        self.asked = []
        self.deleted = []
        self.closed = []
        self.admitted = []
        self.admit_error = None
        self.failure = None
        self.store_is_up = asyncio.Event()
        self.store_is_up.set()

    def parse_command(self, slash_command):
        if slash_command.text in {"", "help"} or "--agents" in slash_command.text:
            raise BadInput("handlers.refused", text=slash_command.text[:100])
        opened = DebateOpened(
            topic=slash_command.text, crew=(DEVIL,), rules=Rules(), opener=slash_command.opener
        )
        return PendingDebate(opened, "**Reply** to join in.", slash_command)

    def is_command_word(self, slash_command):
        return slash_command.text == "list"

    async def answer(self, slash_command):
        await self._reach_store()
        return "**1** debate: [Bicycles?](https://example.com/1)"

    def is_command(self, text):
        return text.startswith("!bcrew")

    async def on_call(self, message):
        await self._reach_store()
        self.called.append(message)

    async def on_message_edited(self, debate_id, message):
        self.edited.append(message)

    @asynccontextmanager
    async def admit(self, pending):
        self.admitted.append(pending)
        if self.admit_error:
            raise self.admit_error
        yield pending

    async def open_debate(self, pending, thread, first_post_id=""):
        await self._reach_store()
        self.debates[thread] = pending.opened.model_copy(update={"thread": thread})

    async def find_debate(self, thread):
        self.asked.append(thread)
        if self.failure:
            raise self.failure
        return thread.id if thread in self.debates else None

    async def on_message(self, debate_id, message):
        assert debate_id == message.thread.id
        await self._reach_store()
        self.received.append(message)

    async def on_message_deleted(self, debate_id, thread, message_id):
        self.deleted.append((thread, message_id))

    async def on_thread_open(self, thread):
        self.reopened.append(thread)

    async def on_thread_closed(self, thread):
        self.closed.append(thread)

    def in_language(self, topic):
        return in_language(topic, None)

    def tr(self, code, /, **facts):
        return tr(code, **facts) if code.startswith("slack.") else f"{code} {facts}"

    async def _reach_store(self):
        await self.store_is_up.wait()
        if self.failure:
            raise self.failure
