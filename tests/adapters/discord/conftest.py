"""The real discord.py against the stand-in server, with handlers that only record their calls."""

import socket
from contextlib import asynccontextmanager
from functools import partial

import pytest

from bcrew.i18n import in_language, tr
from bcrew_adapters.chat.platform import PendingDebate
from bcrew_adapters.discord.app import connect
from bcrew_engine.debate.events import DebateOpened, Rules
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Agent
from standins.discord import DiscordServer


class FakeHandlers:
    def __init__(self):
        self.reopened, self.calls, self.edited = [], [], []
        self.slash_commands, self.threads, self.asked, self.received = [], [], [], []
        self.opened, self.deleted, self.closed, self.registry = [], [], [], []
        self.welcome = "**Reply** to join in."

    def parse_command(self, slash_command):
        self.slash_commands.append(slash_command)
        if slash_command.text in {"", "help"}:
            raise BadInput("handlers.help", example="*bikes*")
        opened = DebateOpened(
            topic=slash_command.text, crew=(), rules=Rules(), opener=slash_command.opener
        )
        return PendingDebate(opened, self.welcome, slash_command)

    def is_command_word(self, slash_command):
        return slash_command.text == "list"

    async def answer(self, slash_command):
        self.slash_commands.append(slash_command)
        return "[Bikes](https://example.com/1) @everyone"

    def is_command(self, text):
        return text.startswith("!bcrew")

    async def on_call(self, message):
        self.calls.append(message)

    async def on_message_edited(self, debate_id, message):
        self.edited.append(message)

    @asynccontextmanager
    async def admit(self, pending):
        yield pending

    async def open_debate(self, pending, thread, first_post_id=""):
        placed = {"thread": thread, "first_post_id": first_post_id}
        self.opened.append(pending.opened.model_copy(update=placed))
        self.threads.append(thread)

    async def find_debate(self, thread):
        self.asked.append(thread.id)
        return thread.id if thread in self.threads else None

    async def on_message(self, debate_id, message):
        assert debate_id == message.thread.id
        self.received.append(message)

    async def on_message_deleted(self, debate_id, thread, message_id):
        self.deleted.append((thread, message_id))

    async def on_thread_open(self, thread):
        self.reopened.append(thread)

    async def on_thread_closed(self, thread):
        self.closed.append(thread)

    on_thread_deleted = on_thread_closed

    def agents(self):
        return self.registry

    def modes(self):
        return {"decide": "A choice.", "ideas": "Many ideas. " * 20}

    def in_language(self, topic):
        return in_language(topic, None)

    def tr(self, code, /, **facts):
        return tr(code, **facts) if code.startswith("discord.") else f"{code} {facts}"


@pytest.fixture
def handlers():
    return FakeHandlers()


@pytest.fixture
async def chat(request, caplog):
    async with DiscordServer(rate_limits=getattr(request, "param", False)) as server:
        yield server
    assert server.violations == []
    # The adapter survives a bug in a handler by logging it, which would hide the bug here.
    records = caplog.get_records("setup") + caplog.get_records("call")
    assert not [r for r in records if r.exc_info and r.name.endswith("discord.handlers")]


@pytest.fixture
def settings(chat):
    return {
        "token": chat.env["DISCORD_BOT_TOKEN"],
        "api_url": chat.env["DISCORD_API_URL"],
        "gateway_url": chat.env["DISCORD_GATEWAY_URL"],
    }


@pytest.fixture
def bot(settings, handlers):
    """Each call is one run of the bot."""
    return partial(connect, handlers, **settings)


@pytest.fixture
def closed_port():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield unlistening.getsockname()[1]


@pytest.fixture
async def platform(bot, chat):
    async with bot() as platform:
        await chat.connected()
        yield platform


@pytest.fixture
async def thread(platform, chat, handlers):
    await chat.brainstorm("Deliver by bicycle?")
    return handlers.threads[0]


@pytest.fixture
def devil():
    return Agent(
        id="devil", name="Devil", emoji="😈", color="#FF5733", text="", role="", interests=""
    )
