"""The real discord.py against the stand-in, with a desk that only takes notes."""

import socket
from functools import partial

import pytest

from bcrew.i18n import in_language, tr
from bcrew_adapters.chat.surface import Proposal
from bcrew_adapters.discord.connection import connect
from bcrew_engine.debate.events import DebateOpened, Rules
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Agent
from standins.discord import DiscordServer


class FakeDesk:
    def __init__(self):
        self.summonses, self.threads, self.asked, self.heard = [], [], [], []
        self.opened, self.unsaid, self.lost, self.roster = [], [], [], []
        self.welcome = "**Reply** to join in."

    def propose(self, summons):
        self.summonses.append(summons)
        if summons.text in {"", "help"}:
            raise BadInput("desk.help", example="*bikes*")
        opened = DebateOpened(topic=summons.text, crew=(), rules=Rules(), opener=summons.opener)
        return Proposal(opened, self.welcome, summons.place)

    async def admit(self, proposal):
        return proposal

    async def open(self, proposal, thread, first_post_id=""):
        placed = {"thread": thread, "first_post_id": first_post_id}
        self.opened.append(proposal.opened.model_copy(update=placed))
        self.threads.append(thread)

    async def hosts(self, thread):
        self.asked.append(thread.id)
        return thread in self.threads

    async def hear(self, message):
        self.heard.append(message)

    async def unsay(self, thread, message_id):
        self.unsaid.append((thread, message_id))

    async def lose(self, thread):
        self.lost.append(thread)

    def agents(self):
        return self.roster

    def in_language(self, topic):
        return in_language(topic, None)

    def word(self, code, /, **facts):
        return tr(code, **facts) if code.startswith("discord.") else f"{code} {facts}"


@pytest.fixture
def desk():
    return FakeDesk()


@pytest.fixture
async def chat(request, caplog):
    async with DiscordServer(rate_limits=getattr(request, "param", False)) as server:
        yield server
    assert server.violations == []
    # The adapter survives a bug in a handler by logging it, which would hide the bug here.
    records = caplog.get_records("setup") + caplog.get_records("call")
    assert not [r for r in records if r.exc_info and r.name.endswith("discord.client")]


@pytest.fixture
def settings(chat):
    return {
        "token": chat.env["DISCORD_BOT_TOKEN"],
        "api_url": chat.env["DISCORD_API_URL"],
        "gateway_url": chat.env["DISCORD_GATEWAY_URL"],
    }


@pytest.fixture
def bot(settings, desk):
    """Each call is one run of the bot."""
    return partial(connect, desk, **settings)


@pytest.fixture
def closed_port():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield unlistening.getsockname()[1]


@pytest.fixture
async def surface(bot, chat):
    async with bot() as surface:
        await chat.connected()
        yield surface


@pytest.fixture
async def thread(surface, chat, desk):
    await chat.brainstorm("Deliver by bicycle?")
    return desk.threads[0]


@pytest.fixture
def devil():
    return Agent(
        id="devil", name="Devil", emoji="😈", color="#FF5733", text="", role="", interests=""
    )
